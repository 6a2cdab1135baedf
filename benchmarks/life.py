"""Refusals and idle GPUs on mixed clouds where servers come and go.

Run ``python -m benchmarks.life``. Each cloud is drawn at random, and both
schedulers get the same requests on it.
"""

import argparse
import collections
import logging
import statistics
import warnings

from rp_weigher.sandbox.nova import offline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--clouds', type=int, default=200)
    parser.add_argument('--first-seed', type=int, default=10_000)
    parser.add_argument(
        '--workers', type=int, default=1, help='they start with the cloud'
    )
    parser.add_argument(
        '--pressure',
        type=int,
        default=0,
        metavar='BOOTS',
        help='put a new third of the hosts under pressure after so many',
    )
    parser.add_argument(
        '--no-devices',
        action='store_true',
        help='leave out the scarce devices, and the requests for them',
    )
    parser.add_argument(
        '--passthrough',
        action='store_true',
        help='make the GPUs PCI devices that are not in Placement',
    )
    parser.add_argument(
        '--late',
        action='store_true',
        help='send only plain and GPU requests until long after it has filled',
    )
    parser.add_argument(
        '--local-disks',
        action='store_true',
        help='have some hosts run out of disk before anything else',
    )
    parser.add_argument(
        '--server-limit',
        action='store_true',
        help='have the larger hosts reach max_instances_per_host',
    )
    parser.add_argument(
        '--huge-pages',
        action='store_true',
        help='have some requests need huge pages, in place of a trait',
    )
    parser.add_argument(
        '--locality',
        choices=['nics', 'guests'],
        help='have only some hosts offer a NIC that is near the GPU, or a '
        'port that is near a NUMA guest',
    )
    args = parser.parse_args()
    offline.require_sim_extra('nova', 'placement', 'numpy')
    warnings.simplefilter('ignore')
    logging.disable(logging.WARNING)
    from benchmarks import life_draws
    from benchmarks import life_runs

    asked = collections.Counter[str]()
    # Each has stock Nova's first.
    refused = collections.Counter[str](), collections.Counter[str]()
    pairs, with_gpus, better = [], [0, 0], 0
    for seed in range(args.first_seed, args.first_seed + args.clouds):
        life = life_draws.drawn(seed, has_one_ratio=bool(seed % 3))
        if args.no_devices:
            life = life_draws.without_devices(life)
        if args.late:
            life = life_draws.with_late_demand(life)
        if args.passthrough:
            life = life_draws.with_passthrough(life)
        if args.local_disks:
            life = life_draws.with_local_disks(life)
        if args.server_limit:
            life = life_draws.with_server_limit(life)
        if args.huge_pages:
            life = life_draws.with_unmarked_hosts(life)
        if args.locality == 'nics':
            life = life_draws.with_nics(life)
        elif args.locality == 'guests':
            life = life_draws.with_numa_guests(life)
        life = life._replace(
            workers=args.workers, pressure_lasts=args.pressure
        )
        stock, ours = pair = life_runs.play(life, True), life_runs.play(life)
        pairs.append(pair)
        asked += stock.asked
        kinds = [kind.name for kind in life.kinds if kind.takes_gpus]
        for side, outcome in enumerate(pair):
            refused[side].update(outcome.refused)
            if any(stock.refused[kind] for kind in kinds):
                with_gpus[side] += sum(outcome.refused[k] for k in kinds)
        better += any(life_runs.harms(stock, ours))
        if found := list(life_runs.harms(ours, stock)):
            lasting = life_runs.lasting_harms(life) or 'none'
            print(f'Cloud {seed}: {found}. Over other histories: {lasting}')

    def row(name: str, *figures: float) -> None:
        print(f'{name:48}', *(f'{round(each, 2):>10}' for each in figures))

    print(f'\n{args.clouds} clouds; stock is worse beyond noise on {better}')
    print(f'{"":48} {"stock":>10} {"rp-weigher":>10}')
    for kind, count in asked.most_common():
        row(f'{kind}: refused of {count}', *(each[kind] for each in refused))
    row('GPU boots refused, where stock refuses some', *with_gpus)
    sides = list(zip(*pairs, strict=True))
    row(
        'idle GPUs (%)',
        *(100 * statistics.fmean(o.idle_gpus for o in side) for side in sides),
    )
    row(
        "busiest host's vCPUs for each CPU",
        *(statistics.fmean(o.busiest for o in side) for side in sides),
    )


if __name__ == '__main__':
    main()

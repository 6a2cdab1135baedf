"""How long ``rp-weigher plan`` takes on large clouds, and what it adds.

Run ``python -m benchmarks.planning_scale DATA CASE``. Times are CPU time.
"""

import argparse
import math
import pathlib
import resource
import time
from typing import TYPE_CHECKING, Any

from benchmarks import planning
from rp_weigher.sandbox.nova import offline

if TYPE_CHECKING:
    from benchmarks.planning_model import Kind
    from benchmarks.planning_model import Site

# The trace, its hosts and its servers.
SIZES = {'medium': ('numa_vms', 280, 2089), 'large': ('openb', 1200, 8000)}
MOVES = 50


def timed(data: pathlib.Path, size: str, seed: int, hosts: int | None) -> None:
    from benchmarks import planning_greedy as greedy
    from benchmarks import planning_sites as sites
    from rp_weigher.planner import consolidate
    from rp_weigher.planner import empty
    from rp_weigher.planner import relieve
    from rp_weigher.planner import room_for

    trace, usual, servers = SIZES[size]
    hosts = hosts or usual
    servers = servers * hosts // usual
    if trace == 'openb':
        site, requests = sites.openb(data, hosts, seed)
    else:
        site, requests = sites.numa_vms(data, hosts, seed, are_alike=True)
    sites.churn(site, requests, seed, lambda now: len(now.guests) >= servers)
    kind = planning.wanted_of(requests)
    now = int(site.room(kind).sum())
    left, _ = greedy.make_room(site, [(kind, 1)], MOVES, math.inf)
    print(f'{hosts} hosts, {len(site.guests)} servers, {MOVES} moves')
    print(f'greedy: room for {now}, then {left.room(kind).sum()}')
    few = min(5, math.ceil(hosts / 10))
    flavors = [kind.name]
    goals: dict[str, tuple[planning.Goal, dict[str, Any]]] = {
        'consolidate --flavor': (
            consolidate.plan,
            {'only': 'devices', 'flavors': flavors},
        ),
        'consolidate': (consolidate.plan, {}),
        'consolidate --goal devices': (consolidate.plan, {'only': 'devices'}),
        'room-for': (room_for.plan, {'flavors': flavors, 'count': now + few}),
        'empty': (empty.plan, {'hosts': [f'host-{n}' for n in range(few)]}),
        'relieve': (relieve.plan, {}),
    }
    for name, (goal, fields) in goals.items():
        start = time.process_time()
        with planning.context_of(site, [kind], MOVES, **fields) as context:
            loaded = time.process_time()
            plan = goal(context)
            print(
                f'{name}: {time.process_time() - loaded:.1f} s after '
                f'{loaded - start:.1f} s of loading; {len(plan.steps)} moves; '
                f'{[tuple(each) for each in plan.measures]}',
                flush=True,
            )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f'peak memory: {peak / 1024:.0f} MiB')


def allocated(data: pathlib.Path, seed: int) -> None:
    """Fills the cloud, plans, and offers again what was refused."""
    from benchmarks import packing_data
    from benchmarks import planning_sites as sites
    from rp_weigher.planner import consolidate

    cloud, pods = packing_data.openb(data, 'default', seed)
    site = sites.site_of(cloud)
    gpus = site.parts.sum()
    refused = _offer(site, list(map(sites.kind_of, pods)))
    before = 100 - 100 * site.parts.sum() / gpus
    with planning.context_of(site, refused, MOVES, only='devices') as context:
        moves = len(consolidate.plan(context).steps)
        providers, guests = context.bench.cloud.providers, list(site.guests)
        for movable in context.cluster.movables:
            guest = guests[int(movable.server.name.rpartition('-')[2])]
            if guest.host != movable.host:
                held = map(providers.get, movable.seated.claim['allocations'])
                parts = [int(p.name[-1]) for p in held if p and p.parent]
                site.remove(guest)
                site.add(guest._replace(host=movable.host, parts=tuple(parts)))
    _offer(site, refused)
    after = 100 - 100 * site.parts.sum() / gpus
    print(
        f'GPUs allocated: {before:.2f}%, {after:.2f}% after {moves} moves: '
        f'{(after - before) * gpus / 100_000:+.1f} GPUs'
    )


def _offer(site: 'Site', kinds: list['Kind']) -> list['Kind']:
    """Places each by the paper's BestFit. Returns those that do not fit."""
    import numpy as np

    refused = []
    for kind in kinds:
        if len(hosts := np.flatnonzero(site.room(kind))):
            left = (
                site.roots[hosts, 0] / 128 + site.parts[hosts].sum((1, 2)) / 8
            )
            site.add(site.guest_on(int(hosts[left.argmin()]), kind, True))
        else:
            refused.append(kind)
    return refused


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=pathlib.Path)
    parser.add_argument('case', choices=[*SIZES, 'allocated'])
    parser.add_argument('--seed', type=int, default=0)
    parser.add_argument('--hosts', type=int, help='for medium and large')
    args = parser.parse_args()
    offline.require_sim_extra('nova', 'placement', 'numpy')
    for trace in planning.TRACES:
        if not (args.data / trace).is_dir():
            parser.exit(0, f'Skipped: {args.data / trace} is missing.\n')
    if args.case in SIZES:
        timed(args.data, args.case, args.seed, args.hosts)
    else:
        allocated(args.data, args.seed)


if __name__ == '__main__':
    main()

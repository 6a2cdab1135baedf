"""How jobs and groups lie over racks and switches, against stock Nova.

Run ``python -m benchmarks.domains DATA``. Every request goes through Nova's
real scheduler and a real Placement.
"""

import argparse
import logging
import pathlib
import statistics
import warnings

from rp_weigher.sandbox.nova import offline

CASES = {'jobs': 'lingjun', 'groups': 'numa_vms'}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=pathlib.Path, help='holds the traces')
    parser.add_argument('--only', action='append', choices=CASES)
    parser.add_argument('--seeds', type=int, default=1)
    parser.add_argument('--requests', type=int, help='play only the first')
    args = parser.parse_args()
    offline.require_sim_extra('nova', 'placement', 'numpy')
    warnings.simplefilter('ignore')
    logging.disable(logging.WARNING)
    from benchmarks import domain_cases

    for name in args.only or CASES:
        if not (args.data / CASES[name]).is_dir():
            print(f'Skipping {name}: no {args.data / CASES[name]}')
            continue
        case = getattr(domain_cases, name)
        for contestant in domain_cases.CONTESTANTS[name]:
            runs = [
                case(args.data, contestant, n, args.requests)
                for n in range(args.seeds)
            ]
            figures = '; '.join(
                f'{key} {statistics.fmean(run[key] for run in runs):.2f}'
                for key in runs[0]
            )
            print(f'{name}, {contestant}: {figures}', flush=True)


if __name__ == '__main__':
    main()

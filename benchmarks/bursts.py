"""Boots lost and claims failed when requests come together, against stock.

Run ``python -m benchmarks.bursts``. Every request goes through Nova's real
scheduler, a real Placement and the compute node's own claim.
"""

import argparse
import logging
import statistics
import warnings

from rp_weigher.sandbox.nova import offline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seeds', type=int, default=5)
    parser.add_argument('--boots', type=int, help="in place of each case's")
    args = parser.parse_args()
    seeds = range(args.seeds)
    offline.require_sim_extra('nova', 'placement')
    warnings.simplefilter('ignore')
    logging.disable(logging.ERROR)
    from benchmarks import burst_cases

    print('Means of lost boots, failed claims and late refusals')
    for name, case in burst_cases.CASES.items():
        case = case._replace(boots=args.boots or case.boots)
        figures = []
        for is_stock in (True, False):
            runs = [burst_cases.run(case, is_stock, seed) for seed in seeds]
            means = map(statistics.fmean, zip(*runs, strict=True))
            figures.append(', '.join(f'{mean:.1f}' for mean in means))
        stock, ours = figures
        print(f'{name}, {case.boots} boots: stock {stock}; ours {ours}')


if __name__ == '__main__':
    main()

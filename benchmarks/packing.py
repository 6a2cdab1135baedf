"""How much each configuration fits into a cloud, on public traces.

Run ``python -m benchmarks.packing DATA``. Every run goes through the
simulator, and so through Nova's real weighers and our real rules. All the
experiments together take about 35 minutes of CPU.
"""

import argparse
from collections.abc import Iterator, Sequence
import functools
import json
import logging
import multiprocessing
import pathlib
import resource
import sys
import time
from typing import Any, NamedTuple
import warnings

from rp_weigher.sandbox.nova import offline

POD_LISTS = ('default', 'cpu250', 'multigpu50', 'gpushare60', 'gpuspec25')
GPU_CONTESTANTS = ('stock', 'default', 'defragment')
VM_CONTESTANTS = ('stock', 'stock packing', 'defragment')


class Experiment(NamedTuple):
    case: str  # a function of packing_cases
    directory: str
    variants: Sequence[str]
    contestants: Sequence[str]
    seeds: int = 3


EXPERIMENTS = {
    'paper': Experiment('openb', 'openb', ['default'], ['Random', 'BestFit']),
    'openb': Experiment('openb', 'openb', POD_LISTS, GPU_CONTESTANTS),
    'workers': Experiment('openb', 'openb', POD_LISTS, ['four workers'], 1),
    'small': Experiment('small', 'openb', ['default'], GPU_CONTESTANTS, 10),
    'numa': Experiment('numa', 'numa_vms', ['C1', 'C2'], VM_CONTESTANTS),
    'azure': Experiment('azure', 'azure_vms', ['2017'], VM_CONTESTANTS, 10),
    'scale': Experiment('scale', 'openb', ['11000', '22000'], ['default'], 1),
}


class Run(NamedTuple):
    experiment: str
    variant: str
    contestant: str
    seed: int


def _runs(args: argparse.Namespace) -> Iterator[Run]:
    for name in args.only or EXPERIMENTS:
        experiment = EXPERIMENTS[name]
        if not (args.data / experiment.directory).is_dir():
            print(f'Skipping {name}: no {args.data / experiment.directory}')
            continue
        for seed in range(1, (args.seeds or experiment.seeds) + 1):
            for variant in args.variant or experiment.variants:
                for contestant in experiment.contestants:
                    if contestant in (args.contestant or [contestant]):
                        yield Run(name, variant, contestant, seed)


def _measure(data: pathlib.Path, run: Run) -> tuple[Run, dict[str, float]]:
    from benchmarks import packing_cases

    case = getattr(packing_cases, EXPERIMENTS[run.experiment].case)
    began = time.process_time()
    figures = case(data, run.variant, run.contestant, run.seed)
    return run, figures | {
        'CPU seconds': time.process_time() - began,
        'peak MiB': resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=pathlib.Path, help='holds the traces')
    parser.add_argument('--only', action='append', choices=EXPERIMENTS)
    parser.add_argument('--contestant', action='append')
    parser.add_argument(
        '--variant',
        action='append',
        help='a pod list, a trace or a number of requests, in place of the '
        "experiment's own",
    )
    parser.add_argument('--seeds', type=int, help='in place of its own number')
    parser.add_argument('--jobs', type=int, default=1)
    parser.add_argument(
        '--results',
        type=pathlib.Path,
        help='keeps each finished run, and skips those that it has',
    )
    parser.add_argument('--plot', help='an image file for the openb figures')
    return parser.parse_args()


def main() -> None:
    args = _parse()
    offline.require_sim_extra('nova', 'placement', 'numpy', 'matplotlib')
    warnings.simplefilter('ignore')
    logging.disable(logging.WARNING)
    from benchmarks import packing_cases  # noqa: F401 (once, for every fork)

    done: dict[Any, dict[str, float]] = {}
    if args.results and args.results.exists():
        for line in args.results.read_text().splitlines():
            key, figures = json.loads(line)
            done[Run(*key)] = figures
    runs = list(_runs(args))
    # A process for each run, so that its peak memory is its own.
    with multiprocessing.get_context('fork').Pool(
        args.jobs, maxtasksperchild=1
    ) as pool:
        measure = functools.partial(_measure, args.data)
        for run, figures in pool.imap_unordered(
            measure, [run for run in runs if run not in done]
        ):
            done[run] = figures
            line = json.dumps([run, figures])
            print(line, file=sys.stderr)
            if args.results:
                with args.results.open('a') as file:
                    print(line, file=file)

    from benchmarks import packing_report

    results = {run: done[run] for run in runs}
    packing_report.show(results)
    if args.plot:
        packing_report.plot(results, args.plot)


if __name__ == '__main__':
    main()

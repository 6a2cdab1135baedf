"""What scoring costs: ``select_destinations`` with nothing to wait for."""

import argparse
import dataclasses
import gc
import logging
import os
import statistics
import sys
import warnings

from benchmarks import replay
from benchmarks import scheduling_cases
from rp_weigher.cloud.data import Flavor

CASES = scheduling_cases.CASES


def median_times(runner: replay.Replay, rounds: int) -> tuple[float, ...]:
    """Stock's seconds, ours, and the ratio within a round."""
    pairs = []
    for number in range(rounds):
        order = (False, True) if number % 2 else (True, False)
        seconds = {plugin: runner.cpu_seconds(plugin) for plugin in order}
        stock, ours = seconds[False], seconds[True]
        pairs.append((stock, ours, ours / stock))
    return tuple(map(statistics.median, zip(*pairs, strict=True)))


def compare(case: scheduling_cases.Case, rounds: int) -> str:
    with replay.replaying(case) as runner:
        if 'resource_provider_strategy' in case.options:
            _teach_a_mix(runner)
        if case.filters:  # each round takes half a minute
            rounds = min(rounds, 5)
        stock, ours, ratio = median_times(runner, rounds)
    title = case.title.format(f'{case.hosts:,}')
    return (
        f'{title}: stock {stock * 1000:.0f} ms, ours {ours * 1000:.0f} '
        f'ms, {ratio:.2f}x (at most {case.target}x)'
        + (' MISSED' if ratio > case.target else '')
    )


def _teach_a_mix(runner: replay.Replay) -> None:
    """A mix of one shape would flatter a strategy that learns."""
    host = runner.scheduler.cloud.hosts[0].name
    for number in range(128):
        specs = {'resources:VGPU': str(1 + number % 8)}
        vcpus = 2 * (1 + number // 8 % 4)
        flavor = Flavor('mix', vcpus, vcpus * 2048, 20, specs)
        runner.select(True, runner.scheduler.spec(flavor, force_hosts=[host]))


def scaling(most: int, rounds: int) -> str:
    lines, results = [], []
    for hosts in (most // 10, most):
        case = dataclasses.replace(CASES['added'], hosts=hosts)
        with replay.replaying(case) as runner:
            stock, ours, _ = median_times(runner, min(rounds, 5))
            peaks = runner.peak_bytes(False), runner.peak_bytes(True)
        results.append((stock, ours, *peaks))
        lines.append(
            f'{hosts} hosts: stock {stock * 1000:.0f} ms and '
            f'{peaks[0] / 1e6:.1f} MB, ours {ours * 1000:.0f} ms and '
            f'{peaks[1] / 1e6:.1f} MB'
        )
    growth = [large / small for small, large in zip(*results, strict=True)]
    lines.append(
        f'Growth (at most 12x): time {growth[1]:.1f}x (stock '
        f'{growth[0]:.1f}x), memory {growth[3]:.1f}x (stock {growth[2]:.1f}x)'
    )
    return '\n'.join(lines)


def leak(requests: int) -> str:
    """Every request has a flavor of its own, to fill any unbounded cache."""
    case = dataclasses.replace(CASES['defragment'], hosts=3)
    blocks = []
    with replay.replaying(case) as runner:
        extra_specs = runner.spec.flavor.extra_specs
        warm_up = requests // 5
        for first, count in ((0, warm_up), (warm_up, requests)):
            for number in range(first, first + count):
                trait = f'trait:CUSTOM_{number}'
                extra_specs[trait] = 'preferred'
                runner.select(True)
                del extra_specs[trait]
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    return (
        f'{requests} requests after a warm-up: {blocks[1] - blocks[0]:+} '
        f'allocated blocks, on {blocks[0]}'
    )


def main() -> None:
    names = [*CASES, 'scaling', 'leak']
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('cases', nargs='*', help=f'of: {", ".join(names)}')
    parser.add_argument('--rounds', type=int, default=15)
    parser.add_argument(
        '--hosts',
        type=int,
        help="in place of each case's own number; for scaling, the most",
    )
    parser.add_argument(
        '--requests', type=int, default=10_000, help='for leak'
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f'no such case: {", ".join(sorted(unknown))}')

    warnings.simplefilter('ignore')
    # As in production: our INFO line is formatted and written.
    logging.basicConfig(level=logging.INFO, filename=os.devnull)
    for name in arguments.cases or names:
        if name == 'scaling':
            print(
                scaling(arguments.hosts or 10_000, arguments.rounds),
                flush=True,
            )
        elif name == 'leak':
            print(leak(arguments.requests), flush=True)
        else:
            hosts = arguments.hosts or CASES[name].hosts
            case = dataclasses.replace(CASES[name], hosts=hosts)
            print(compare(case, arguments.rounds), flush=True)


if __name__ == '__main__':
    main()

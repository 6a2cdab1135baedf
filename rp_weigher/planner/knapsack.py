"""Chooses at most one eviction set a host, for most gain or fewest moves."""

from collections.abc import Callable, Sequence

import numpy as np

from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.migration.eviction_sets import EvictionSet

# Past this many moves, or this much gain, each host's best rate is taken.
MAX_SIZE = 1000
# A move outweighs any memory, in GiB; a gain outweighs any moves.
_MOVE, _GAIN = 1e6, 1e6 * (MAX_SIZE + 1)

Options = Sequence[Sequence[EvictionSet]]  # by host


def choose(
    options: Options, budget: int, wanted: int | None
) -> list[EvictionSet]:
    """With the best rate first. ``wanted`` is the gain that is enough."""
    options = [
        fit
        for each in options
        if (fit := [c for c in each if c.cost <= budget])
    ]
    chosen = None
    reachable = sum(max(c.gain for c in each) for each in options)
    if wanted is not None and wanted <= min(reachable, MAX_SIZE):
        chosen = _fewest_moves(options, wanted)
    if chosen is None or sum(each.cost for each in chosen) > budget:
        dearest = sum(max(c.cost for c in each) for each in options)
        if budget <= min(dearest, MAX_SIZE):
            chosen = _most_gain(options, budget)
        else:
            chosen = [min(each, key=_rate) for each in options]
    return sorted(chosen, key=_rate)


def _rate(eviction: EvictionSet) -> tuple[float, int]:
    return -eviction.gain / eviction.cost, eviction.memory_mb


def _price(eviction: EvictionSet) -> float:
    return eviction.cost * _MOVE + eviction.memory_mb / 1024


def _fewest_moves(options: Options, wanted: int) -> list[EvictionSet]:
    start = np.full(wanted + 1, -np.inf)
    start[0] = 0
    return _solve(options, start, lambda c: (c.gain, -_price(c)), True)


def _most_gain(options: Options, budget: int) -> list[EvictionSet]:
    start = np.zeros(budget + 1)
    return _solve(
        options, start, lambda c: (c.cost, c.gain * _GAIN - _price(c)), False
    )


def _solve(
    options: Options,
    best: Floats,
    size_and_score: Callable[[EvictionSet], tuple[int, float]],
    may_overshoot: bool,
) -> list[EvictionSet]:
    """``best[n]`` is the top score with a size of n, as hosts are added."""
    picks = []
    for each in options:
        before = np.concatenate(
            [np.full(len(best), best[0] if may_overshoot else -np.inf), best]
        )
        rows = [best]
        for size, score in map(size_and_score, each):
            size = min(size, len(best))
            rows.append(
                before[len(best) - size : 2 * len(best) - size] + score
            )
        table = np.array(rows)
        picks.append(table.argmax(axis=0))
        best = table.max(axis=0)
    chosen, left = [], len(best) - 1
    for each, pick in zip(reversed(options), reversed(picks), strict=True):
        if number := pick[left]:
            chosen.append(each[number - 1])
            left = max(left - size_and_score(chosen[-1])[0], 0)
    return chosen

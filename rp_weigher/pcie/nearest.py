"""Packs devices into groups, from the leaves of the PCIe tree upwards."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
import dataclasses
import functools
import heapq
import itertools

from rp_weigher.pcie import address
from rp_weigher.pcie import topology

# How many functions there are of each of a kind's models.
Counts = tuple[int, ...]
_Rank = list[tuple[int, tuple[int, str]]]


@dataclasses.dataclass(frozen=True, eq=False)
class Unit:
    """The functions of one IOMMU group: a group takes all or none."""

    functions: Sequence[topology.Function]
    counts: Counts
    # From the widest place that a group may span down to the unit's card.
    path: topology.Path


def pack(
    units: Sequence[Unit], need: Counts, is_free: Callable[[Unit], bool]
) -> Iterator[list[Unit]]:
    """Yield sets of units that add up to ``need``, deepest place first.

    The units are in address order. The caller marks a set as no longer free
    before asking for the next.
    """
    places = collections.defaultdict(list)
    for unit in units:
        for depth in range(1, len(unit.path) + 1):
            places[unit.path[:depth]].append(unit)

    for place in sorted(places, key=len, reverse=True):
        pool = [unit for unit in places[place] if is_free(unit)]
        below = slice(len(place), len(place) + 1)
        branches = collections.defaultdict(list)
        for unit in pool:
            branches[unit.path[below]].append(unit)
        ranks: dict[Unit, _Rank] = {}
        changed = pool
        while True:
            shapes = collections.defaultdict(list)
            for unit in pool:
                shapes[unit.counts].append(unit)
            amounts = _amounts({s: len(u) for s, u in shapes.items()}, need)
            if amounts is None:
                break
            ranks.update(_rank(changed, need, len(place)))
            yield [
                unit
                for shape, n in amounts.items()
                for unit in heapq.nsmallest(
                    n, shapes[shape], ranks.__getitem__
                )
            ]

            spent = set(itertools.filterfalse(is_free, pool))
            pool = list(itertools.filterfalse(spent.__contains__, pool))
            # Only the branches that lost a unit need ranking again.
            changed = []
            for branch in {unit.path[below] for unit in spent}:
                left = [u for u in branches[branch] if u not in spent]
                branches[branch] = left
                changed += left


def _rank(
    units: Sequence[Unit], need: Counts, depth: int
) -> dict[Unit, _Rank]:
    """Put the branches that supply most of a group first, at every level.

    A group then spans as few branches as it can. Ties go by address.
    """

    def branches(unit: Unit) -> list[topology.Path]:
        return [unit.path[: n + 1] for n in range(depth, len(unit.path))]

    def rank(held: Sequence[Unit]) -> tuple[int, tuple[int, str]]:
        totals = map(sum, zip(*(unit.counts for unit in held), strict=True))
        first = held[0].functions[0].address
        return -sum(map(min, totals, need)), address.sort_key(first)

    contents = collections.defaultdict(list)
    for unit in units:
        for branch in branches(unit):
            contents[branch].append(unit)
    ranks = {branch: rank(held) for branch, held in contents.items()}
    return {
        u: [*map(ranks.__getitem__, branches(u)), rank([u])] for u in units
    }


def _amounts(
    stock: Mapping[Counts, int], need: Counts
) -> dict[Counts, int] | None:
    """Decide how many units of each shape make exactly ``need``."""
    for index, wanted in enumerate(need):
        if sum(shape[index] * n for shape, n in stock.items()) < wanted:
            return None
    # Larger shapes first: single functions can fill any gap later.
    shapes = sorted(stock, key=sum, reverse=True)

    @functools.cache
    def search(index: int, left: Counts) -> dict[Counts, int] | None:
        if not any(left):
            return {}
        if index == len(shapes):
            return None
        shape = shapes[index]
        pairs = list(zip(left, shape, strict=True))
        most = min(stock[shape], *(a // b for a, b in pairs if b))
        least = most if sum(shape) == 1 else 0
        for n in range(most, least - 1, -1):
            rest = search(index + 1, tuple(a - n * b for a, b in pairs))
            if rest is not None:
                return {shape: n, **rest}
        return None

    return search(0, need)

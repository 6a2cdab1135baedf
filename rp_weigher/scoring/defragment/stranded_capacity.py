"""How much of a plain host's free capacity the coming requests could not use.

It is what would be left over if the host were filled with one shape, averaged
over the shapes by how much they ask for. An average request counts about 1.
"""

import collections
from collections.abc import Callable, Mapping, Sequence
import functools
from typing import NamedTuple

from rp_weigher.scoring import mixes
from rp_weigher.scoring.defragment import stranded_devices

# Those that ask for the most. Each costs time whenever a host has changed.
MAX_SHAPES = 32
# What a NUMA node has, in the order of a Node.
NODE_CLASSES = ('VCPU', 'PCPU', 'MEMORY_MB')

Node = tuple[float, float, float]
Free = tuple[tuple[str, int], ...]


class _Shape(NamedTuple):
    shape: mixes.Shape
    amounts: Sequence[tuple[str, int]]
    # What one guest node takes: the position in a Node, and the amount.
    cell: Sequence[tuple[int, float]]
    worth: float  # of one more server of this shape


class CapacityMeasure:
    def __init__(
        self,
        mix: mixes.Mix,
        is_device: Callable[[str], bool],
        is_valued: Callable[[str], bool],
    ) -> None:
        plain = [
            (shape, shape.totals(), weight)
            for shape, weight in mix.weights
            if not any(is_device(piece[0]) for piece in shape.pieces)
        ]
        # A host is seldom short of disk, so what is left of it is no loss.
        classes = {c for _, totals, _ in plain for c in totals} - {'DISK_GB'}
        classes = set(filter(is_valued, classes))

        def demand(totals: Mapping[str, int]) -> float:
            return sum(totals[c] / sums[c] for c in totals if c in classes)

        sums = _sums(plain)
        plain.sort(key=lambda item: -item[2] * demand(item[1]))
        del plain[MAX_SHAPES:]
        sums = _sums(plain)
        requests = sum(weight for _, _, weight in plain)
        # Most requests have two classes that count: CPU and memory.
        self.values = {c: requests / sums[c] / 2 for c in classes if sums[c]}
        self._shapes = [
            _Shape(
                shape,
                list(totals.items()),
                [
                    (position, totals[name] / shape.numa_nodes)
                    for position, name in enumerate(NODE_CLASSES)
                    if shape.numa_nodes and name in totals
                ],
                sum(
                    self.values[name] * amount * weight * amount / sums[name]
                    for name, amount in totals.items()
                    if name in self.values
                ),
            )
            for shape, totals, weight in plain
        ]
        remember = functools.lru_cache(4 * stranded_devices.MAX_REMEMBERED)
        self.stranded = remember(self._stranded)

    def _stranded(
        self, free: Free, nodes: tuple[Node, ...], traits: frozenset[str]
    ) -> float:
        left = dict(free)
        total = sum(self.values.get(name, 0.0) * n for name, n in free)
        # A host with no disk of its own has a shared one.
        left.setdefault('DISK_GB', 2**62)
        for shape, amounts, cell, worth in self._shapes:
            servers = 2**62
            for name, amount in amounts:
                if (fit := left.get(name, 0) // amount) < servers:
                    servers = fit
            if servers <= 0 or not (
                traits.issuperset(shape.required)
                and traits.isdisjoint(shape.forbidden)
            ):
                continue
            if nodes and cell:
                cells = [
                    max(int(min([node[i] // need for i, need in cell])), 0)
                    for node in nodes
                ]
                servers = min(servers, _guests(cells, shape.numa_nodes))
            total -= worth * servers
        return total


def _sums(
    shapes: Sequence[tuple[object, Mapping[str, int], float]],
) -> dict[str, float]:
    sums: dict[str, float] = collections.defaultdict(float)
    for _, totals, weight in shapes:
        for name, amount in totals.items():
            sums[name] += weight * amount
    return sums


def _guests(cells: list[int], width: int) -> int:
    """How many guests fit, each with its cells on different nodes."""
    cells.sort()
    # A node with more than its share can give each guest only one cell.
    while width > 1 and cells and cells[-1] * width > sum(cells):
        cells.pop()
        width -= 1
    return sum(cells) // width

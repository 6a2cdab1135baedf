"""What one server takes from one class of host, and so how many fit.

Every function takes rows of free bins, and answers for each row.
"""

from collections.abc import Iterator, Sequence
import dataclasses
import enum
import itertools

import numpy as np

from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.needs import Bundle
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.counting.needs import Need
from rp_weigher.sandbox.counting.needs import least
from rp_weigher.sandbox.counting.needs import least_near
from rp_weigher.sandbox.counting.needs import most_sets

NUMA = 'NUMA nodes'
# Starts the name of a need for devices that are not in Placement.
POOLED = 'PCI '


class Certainty(enum.IntEnum):
    """``count`` is never too low. This says when it is right."""

    # It depends on choices that only the scheduler can make.
    BOUND = enum.auto()
    # Repeating ``take`` gives the answer.
    STEPS = enum.auto()
    EXACT = enum.auto()


@dataclasses.dataclass(frozen=True)
class NodeNeeds:
    """What a guest cell takes on one NUMA node."""

    needs: tuple[Need | Bundle, ...]
    # Nova tries the nodes in this order. Each key adds up (column, factor)
    # pairs.
    keys: tuple[tuple[tuple[int, int], ...], ...]

    def count(self, free: Ints) -> Ints:
        return least(self.needs, free)

    def key(self, free: Ints, number: int) -> Ints:
        terms = (free[:, at] * factor for at, factor in self.keys[number])
        return sum(terms, np.zeros(len(free), np.int64))


@dataclasses.dataclass(frozen=True)
class Sizing:
    needs: tuple[Need | Bundle, ...]
    nodes: tuple[NodeNeeds, ...]
    cells: int  # 0 for a server with no NUMA topology
    certainty: Certainty

    def count(self, free: Ints) -> Ints:
        count = least(self.needs, free)
        if self.cells:
            count = np.minimum(count, most_sets(self._cells(free), self.cells))
        return count

    def limits(self, free: Ints) -> list[str]:
        """What runs out first. What Placement counts is named if it ties."""
        needs = [n for n in self.needs if isinstance(n, Need) and n.binds]
        names = [need.name for need in needs]
        counts = [need.count(free) for need in needs]
        if 'PCPU' in names:
            # Its other option is VCPU, which only the NUMA nodes rule out.
            pcpu = needs[at := names.index('PCPU')]
            counts[at] = np.maximum(pcpu.slots(free)[:, 0], self.count(free))
        for name, (slots, copies) in self.slots(free).items():
            names.append(name)
            counts.append(slots // copies)
        for bundle in self.needs:
            if isinstance(bundle, Bundle):
                names.append(bundle.name)
                counts.append(bundle.count(free))
        if self.cells:
            names.append(NUMA)
            counts.append(most_sets(self._cells(free), self.cells))
        return [names[first] for first in np.argmin(counts, axis=0)]

    def slots(self, free: Ints) -> dict[str, tuple[Ints, int]]:
        """By name: the slots on all nodes, and how many one server takes."""
        found: dict[str, tuple[Ints, int]] = {}
        for needs in self._sets_of_needs():
            for need in {n.name: n for n in needs if n.name != NUMA}.values():
                slots = need.slots(free).sum(axis=1)
                if need.name in found:
                    slots += found[need.name][0]
                found[need.name] = slots, need.copies
        return found

    def is_in_doubt(self, free: Ints) -> Mask:
        """Whether the order of the scheduler's choices can matter."""
        doubt = np.full(len(free), self.certainty is Certainty.BOUND)
        for need in itertools.chain(*self._sets_of_needs()):
            if need.is_isolated and len(need.options) > need.copies:
                slots = need.slots(free)
                doubt |= (slots.max(1) > 1) & (
                    (slots > 0).sum(1) > need.copies
                )
        return doubt

    def nearness(self, free: Ints, wanted: Ints) -> Floats:
        """Grows as the count comes nearer to ``wanted``."""
        parts = [need.nearness(free) for need in self.needs if need.binds]
        if self.cells:
            near = np.array([least_near(n.needs, free) for n in self.nodes])
            if self.cells > 1:
                near = np.minimum(near, wanted)
            parts.append(near.sum(axis=0) / self.cells)
        nearness: Floats = np.minimum(parts, wanted).mean(axis=0)
        return nearness

    def take(self, free: Ints) -> Ints:
        """What is left after one server. It must fit in every row."""
        left, rows = free.copy(), np.arange(len(free))
        for need in self.needs:
            need.take(left, rows)
        if self.cells:
            keys = [
                np.stack([node.key(free, number) for node in self.nodes], 1)
                for number in reversed(range(len(self.nodes[0].keys)))
            ]
            order = np.lexsort([*keys, self._cells(free) == 0], axis=1)
            for number, node in enumerate(self.nodes):
                on_it = rows[(order[:, : self.cells] == number).any(axis=1)]
                for need in node.needs if len(on_it) else ():
                    need.take(left, on_it)
        return left

    def count_by_steps(self, free: Ints) -> Ints:
        counts, rows = np.zeros(len(free), np.int64), np.arange(len(free))
        while len(rows):
            fits = self.count(free) > 0
            rows, free = rows[fits], self.take(free[fits])
            counts[rows] += 1
        return counts

    def _sets_of_needs(self) -> Iterator[Sequence[Need]]:
        """The host's, each node's and each place's."""
        for needs in [self.needs, *(node.needs for node in self.nodes)]:
            yield [need for need in needs if isinstance(need, Need)]
            for bundle in needs:
                if isinstance(bundle, Bundle):
                    yield from bundle.places

    def _cells(self, free: Ints) -> Ints:
        return np.stack([node.count(free) for node in self.nodes], axis=1)

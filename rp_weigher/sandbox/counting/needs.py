"""One thing that a server takes from a host, and how often it is there.

Every function takes rows of free bins, and answers for each row.
"""

from collections.abc import Iterable
import dataclasses
import functools

import numpy as np
import numpy.typing as npt

from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.scoring.fit import room

Floats = npt.NDArray[np.float64]


@dataclasses.dataclass(frozen=True)
class Need:
    """``copies`` times, the ``amounts`` from the columns of any one option."""

    name: str
    options: tuple[tuple[int, ...], ...]
    amounts: tuple[int, ...]
    copies: int = 1
    # Each copy from another option.
    is_isolated: bool = False
    # The first option that has room is taken, and not the fullest.
    is_ordered: bool = False
    # False for what is counted as used, but refuses nothing.
    binds: bool = True

    @functools.cached_property
    def _columns(self) -> Ints:
        return np.array(self.options, np.int64).reshape(-1, len(self.amounts))

    def slots(self, free: Ints) -> Ints:
        """By row and option."""
        slots: Ints = free[:, self._columns[:, 0]] // self.amounts[0]
        for part, amount in enumerate(self.amounts[1:], 1):
            slots = np.minimum(
                slots, free[:, self._columns[:, part]] // amount
            )
        return np.maximum(slots, 0)

    def count(self, free: Ints) -> Ints:
        if self.is_isolated:
            return most_sets(self.slots(free), self.copies)
        count: Ints = self.slots(free).sum(axis=1) // self.copies
        return count

    def nearness(self, free: Ints) -> Floats:
        """``count``, and a fraction that grows as one more comes near."""
        slots = (free[:, self._columns] / self.amounts).min(axis=2).clip(0)
        whole = np.floor(slots)
        near: Floats = (whole + (slots - whole) ** 2 / 2).sum(axis=1)
        return near / self.copies

    def take(self, free: Ints, rows: Ints) -> None:
        """Changes those rows."""
        if len(self.options) == 1:
            for column, amount in zip(
                self.options[0], self.amounts, strict=True
            ):
                free[rows, column] -= amount * self.copies
            return
        is_taken = np.zeros((len(rows), len(self.options)), bool)
        for _ in range(self.copies):
            left = free[rows]
            size = 0 if self.is_ordered else left[:, self._columns[:, 0]]
            is_open = (self.slots(left) > 0) & ~is_taken
            chosen = np.where(is_open, size, np.inf).argmin(axis=1)
            free[rows[:, None], self._columns[chosen]] -= self.amounts
            is_taken[np.arange(len(rows)), chosen] = self.is_isolated


@dataclasses.dataclass(frozen=True)
class Bundle:
    """Needs that a hard rule keeps in one place: a NUMA node, or a switch."""

    name: str
    # For each place, the needs with only the options that are there.
    places: tuple[tuple[Need, ...], ...]
    binds = True

    def count(self, free: Ints) -> Ints:
        counts = (least(place, free) for place in self.places)
        return sum(counts, np.zeros(len(free), np.int64))

    def nearness(self, free: Ints) -> Floats:
        near = (least_near(place, free) for place in self.places)
        return sum(near, np.zeros(len(free)))

    def take(self, free: Ints, rows: Ints) -> None:
        """From the fullest place that has room."""
        counts = np.array([least(place, free[rows]) for place in self.places])
        chosen = np.where(counts > 0, counts, np.inf).argmin(axis=0)
        for number, place in enumerate(self.places):
            for need in place:
                need.take(free, rows[chosen == number])


def most_sets(slots: Ints, size: int) -> Ints:
    """How many sets of ``size`` different columns each row has slots for.

    With the j largest left aside, the others must fill size - j of each set.
    """
    if size > slots.shape[1]:
        return np.zeros(len(slots), np.int64)
    sums = slots.sum(axis=1, keepdims=True)
    if size > 1:
        sums = np.sort(slots, axis=1).cumsum(axis=1)[:, -size:]
    sets: Ints = (sums // np.arange(1, size + 1)).min(axis=1)
    return sets


def least(needs: Iterable[Need | Bundle], free: Ints) -> Ints:
    least = np.full(len(free), room.UNLIMITED)
    for need in needs:
        if need.binds:
            least = np.minimum(least, need.count(free))
    return least


def least_near(needs: Iterable[Need | Bundle], free: Ints) -> Floats:
    near: Floats = np.min([n.nearness(free) for n in needs if n.binds], axis=0)
    return near

"""One request's Sizing on every host."""

from collections.abc import Iterator

import numpy as np

from rp_weigher.sandbox.counting import sizer
from rp_weigher.sandbox.counting.bins import Bins
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.sizing import Certainty
from rp_weigher.sandbox.counting.sizing import Sizing
from rp_weigher.sandbox.filters.filtering import Filtering


class Sizes:
    """``free`` has a row for each of ``hosts``, which are indexes."""

    def __init__(self, bins: Bins, filtering: Filtering) -> None:
        prepared = filtering.prepared
        # Without NUMA nodes, only PCPU shows which hosts can pin.
        may_fall_back = bool(prepared.spec.numa_topology) or not any(
            'PCPU' in each.node.root.inventories for each in bins.layouts
        )
        numbers: dict[Sizing, int] = {}
        # By host: its Sizing's number, or -1 where it can never fit.
        self.numbers: Ints = np.full(len(bins.layouts), -1)
        for hosts in bins.host_classes:
            layout = bins.layouts[hosts[0]]
            if filtering.suits(layout.node) and (
                sizing := sizer.of(prepared, layout, may_fall_back)
            ):
                self.numbers[hosts] = numbers.setdefault(sizing, len(numbers))
        self.sizings = list(numbers)

    def on(self, host: int) -> Sizing | None:
        number = int(self.numbers[host])
        return self.sizings[number] if number >= 0 else None

    def parts(self, hosts: Ints) -> Iterator[tuple[Sizing, Ints]]:
        """Each Sizing, and the places in ``hosts`` that it is for."""
        numbers = self.numbers[hosts]
        for number, sizing in enumerate(self.sizings):
            if len(places := np.flatnonzero(numbers == number)):
                yield sizing, places

    def count(self, free: Ints, hosts: Ints) -> Ints:
        """No more than this can fit."""
        counts = np.zeros(len(hosts), np.int64)
        for sizing, places in self.parts(hosts):
            counts[places] = sizing.count(free[places])
        return counts

    def is_exact(self, free: Ints, hosts: Ints) -> bool:
        """Whether ``count`` holds whichever devices and nodes are chosen."""
        return not self.is_in_doubt(free, hosts) and all(
            sizing.certainty is Certainty.EXACT
            for sizing, _ in self.parts(hosts)
        )

    def is_in_doubt(self, free: Ints, hosts: Ints) -> bool:
        """Whether the order of the scheduler's choices can matter."""
        return any(
            sizing.is_in_doubt(free[places]).any()
            for sizing, places in self.parts(hosts)
        )

    def take(self, free: Ints, hosts: Ints) -> Ints:
        left = free.copy()
        for sizing, places in self.parts(hosts):
            left[places] = sizing.take(free[places])
        return left

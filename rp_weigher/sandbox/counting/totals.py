"""Adds a host's bins up by resource class."""

from collections.abc import Sequence

import numpy as np

from rp_weigher.sandbox.counting.bins import Bins
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.needs import Floats


class Totals:
    """A result has a column for each class, and omits shared providers."""

    def __init__(self, bins: Bins, classes: Sequence[str]) -> None:
        self._bins, self._hosts = bins, np.arange(len(bins.layouts))
        self._is_of = np.zeros((*bins.free.shape, len(classes)))
        for host, layout in enumerate(bins.layouts):
            for provider in layout.node.tree:
                for name in provider.inventories.keys() & set(classes):
                    column = layout.columns[provider.uuid, name]
                    self._is_of[host, column, classes.index(name)] = 1
        self.capacity = self.of(bins.capacity, self._hosts)

    def of(self, rows: Ints, hosts: Ints) -> Floats:
        """``rows`` are of bins, one for each of ``hosts``."""
        totals: Floats = np.einsum('hb,hbc->hc', rows, self._is_of[hosts])
        return totals

    def free(self) -> Floats:
        """By host."""
        free: Floats = np.einsum('hb,hbc->hc', self._bins.free, self._is_of)
        return free

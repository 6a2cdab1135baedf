"""Nova's weight handler on arrays, around Nova's own weighers."""

from collections.abc import Sequence
from typing import Any

from nova.scheduler import weights
import numpy as np
from numpy import typing as npt

from rp_weigher.nova_plugin.weigher import ResourceProviderWeigher
from rp_weigher.sandbox.fleet import Node

Floats = npt.NDArray[np.float64]
Indexes = npt.NDArray[np.intp]


class Weighing:
    """With no server group, Nova's weighers look at the host alone.

    So they are asked again only when a host changes. A weigher from another
    package is asked about every host, every time.
    """

    def __init__(self, weighers: Sequence[Any], nodes: Sequence[Node]) -> None:
        self._hosts = [weights.WeighedHost(node.state, 0.0) for node in nodes]
        self._columns: list[tuple[Any, Floats, Floats | None]] = []
        for weigher in weighers:
            multipliers = np.array(
                [weigher.weight_multiplier(node.state) for node in nodes],
                dtype=float,
            )
            is_novas = type(weigher).__module__.startswith('nova.')
            if multipliers.any():
                raw = np.zeros(len(nodes)) if is_novas else None
                self._columns.append((weigher, multipliers, raw))

    def refresh(self, indexes: list[int], spec: Any) -> None:
        hosts = [self._hosts[index] for index in indexes]
        for weigher, _, raw in self._columns:
            if raw is not None:
                found = weigher.weigh_objects(hosts, spec)
                for index, value in zip(indexes, found, strict=True):
                    raw[index] = value

    def weights(self, indexes: Indexes, ours: Floats, spec: Any) -> Floats:
        """In Nova's order and with its arithmetic, so that ties are too."""
        total = np.zeros(len(indexes))
        has_ours = False
        for weigher, multipliers, raw in self._columns:
            if isinstance(weigher, ResourceProviderWeigher):
                total += 0.0 if has_ours else ours
                has_ours = True
                continue
            if raw is None:
                hosts = [self._hosts[index] for index in indexes]
                values = np.array(weigher.weigh_objects(hosts, spec), float)
            elif not weigher.minval and not np.count_nonzero(raw):
                continue
            else:
                values = raw[indexes]
            low = values.min() if weigher.minval is None else weigher.minval
            high = values.max() if weigher.maxval is None else weigher.maxval
            if low != high:
                total += multipliers[indexes] * ((values - low) / (high - low))
        return total

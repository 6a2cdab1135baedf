"""Nova's weight handler on arrays, around Nova's own weighers."""

from collections.abc import Sequence
from typing import Any

from nova.scheduler import weights
import numpy as np
from numpy import typing as npt

from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.nova_plugin.weigher import ResourceProviderWeigher
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.node import Node
from rp_weigher.scoring.rule import Facts

Floats = npt.NDArray[np.float64]
Indexes = npt.NDArray[np.intp]

_OF_REQUEST = Facts.PROJECT | Facts.IMAGE | Facts.GROUP_MEMBERS


def multipliers(
    weighers: Sequence[Any], class_name: str, nodes: Sequence[Node]
) -> Floats:
    """By host, with its aggregates' metadata. 0 if the weigher is not on."""
    named = [each for each in weighers if type(each).__name__ == class_name]
    return np.array(
        [sum(w.weight_multiplier(n.state) for w in named) for n in nodes],
        float,
    )


class Weighing:
    """Asks a weigher about a host again only when the host changes.

    One that we do not know, or that reads the request's project, image or
    group, is asked about every host, every time.
    """

    def __init__(self, weighers: Sequence[Any], fleet: Fleet) -> None:
        self._fleet, nodes = fleet, fleet.nodes
        self._hosts = [weights.WeighedHost(node.state, 0.0) for node in nodes]
        self._seen = np.full(len(nodes), -1)
        self._columns: list[tuple[Any, Floats, Floats | None]] = []
        self._of_groups = []
        for weigher in weighers:
            multipliers = np.array(
                [weigher.weight_multiplier(node.state) for node in nodes],
                dtype=float,
            )
            facts = declarations.always(weigher)
            is_known = declarations.is_known(weigher)
            if is_known and facts == Facts.GROUP_MEMBERS:
                self._of_groups.append(weigher)
            if multipliers.any():
                is_cached = is_known and not facts & _OF_REQUEST
                raw = np.zeros(len(nodes)) if is_cached else None
                self._columns.append((weigher, multipliers, raw))

    def _refresh(self, indexes: Indexes, spec: Any) -> None:
        versions = self._fleet.versions
        stale = indexes[versions[indexes] != self._seen[indexes]]
        if not len(stale):
            return
        self._seen[stale] = versions[stale]
        hosts = [self._hosts[index] for index in stale.tolist()]
        for host, index in zip(hosts, stale.tolist(), strict=True):
            host.obj = self._fleet.nodes[index].state
        for weigher, _, raw in self._columns:
            if raw is not None:
                raw[stale] = weigher.weigh_objects(hosts, spec)

    def weights(self, indexes: Indexes, ours: Floats, spec: Any) -> Floats:
        """In Nova's order and with its arithmetic, so that ties are too."""
        self._refresh(indexes, spec)
        total = np.zeros(len(indexes))
        has_ours = False
        for weigher, multipliers, raw in self._columns:
            if isinstance(weigher, ResourceProviderWeigher):
                total += 0.0 if has_ours else ours
                has_ours = True
                continue
            if weigher in self._of_groups and not spec.instance_group:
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

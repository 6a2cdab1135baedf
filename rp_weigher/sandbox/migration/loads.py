"""The hosts' load, as the moves of a plan change it."""

from collections.abc import Sequence

import numpy as np

from rp_weigher.cloud.data import Server
from rp_weigher.sandbox import busy_cpus
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.scoring import names
from rp_weigher.scoring.policy import MEASURED_TRAITS

# CPUs are counted in whole parts, so that undoing a move leaves no trace.
PARTS = 10**6


class Loads:
    """With no measurement in the cloud, every load is 0."""

    def __init__(self, fleet: Fleet, servers: Sequence[Server]) -> None:
        found = busy_cpus.of(fleet)
        policies = [fleet.policy(n.uuid) for n in fleet.nodes]
        # By host.
        self.cpus = _parts(found.cpus)
        self.busy = _parts(found.of_hosts)
        self.target = _parts(
            np.multiply(found.cpus, [p.load_target / 100 for p in policies])
        )
        self.is_measured: Mask = np.array(found.is_measured, bool)
        # Its pressure traits, unless the operator has chosen not to mind them.
        self.pressure = [
            {
                trait
                for trait in MEASURED_TRAITS.intersection(
                    map(names.canonical, node.root.traits)
                )
                if policy.avoided_traits.get(trait)
                and policy.avoided_trait_multiplier
            }
            for node, policy in zip(fleet.nodes, policies, strict=True)
        ]
        self.is_pressured: Mask = np.array([*map(bool, self.pressure)], bool)
        # By server's number.
        self.use = _parts([found.of_servers[each.uuid] for each in servers])

    def shift(self, number: int, source: int, target: int) -> None:
        self.busy[source] -= self.use[number]
        self.busy[target] += self.use[number]

    def shares(self) -> Floats:
        shares: Floats = self.busy / np.maximum(self.cpus, 1)
        return shares

    def excess(self) -> Ints:
        """By host: what it has above its target."""
        excess: Ints = np.maximum(self.busy - self.target, 0)
        return excess

    def overload(self, number: int) -> Floats:
        """By host: how far above its target it would be with that server."""
        use = self.use[number]
        excess = np.maximum(self.busy + use - self.target, 0) * bool(use)
        shares: Floats = excess / np.maximum(self.cpus, 1)
        return shares

    def too_hot_for(self, number: int) -> Mask:
        hosts: Mask = self.is_pressured | (self.overload(number) > 0)
        return hosts


def _parts(cpus: Sequence[float] | Floats) -> Ints:
    parts: Ints = np.rint(np.multiply(cpus, PARTS)).astype(np.int64)
    return parts

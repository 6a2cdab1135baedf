"""How many CPUs each host and each server keeps busy, as far as is known."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rp_weigher.cloud.data import Server
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import names
from rp_weigher.scoring.policy import MEASURED_TRAITS

# CPUs are counted in whole parts, so that undoing a move leaves no trace.
PARTS = 10**6


class BusyCpus(NamedTuple):
    # By host's index: its shared CPUs, and how many of them are busy.
    cpus: list[float]
    of_hosts: list[float]
    # False where that is only what its vCPUs would use on the other hosts.
    is_measured: list[bool]
    # By UUID.
    of_servers: dict[str, float]


def known_use(server: Server) -> float | None:
    if not server.is_running or not server.shared_vcpus:
        return 0.0
    return None if server.load is None else server.load * server.shared_vcpus


def of(fleet: Fleet) -> BusyCpus:
    """What its measured servers leave of a host's load goes by vCPUs."""
    servers = collections.defaultdict(list)
    for server in fleet.cloud.servers.values():
        servers[server.host].append(server)
    hosts, known, unknown_vcpus = [], [], []
    for node in fleet.nodes:
        host = node.host(False).shared_cpus()
        # The CPUs that are reserved in Placement are measured all the same.
        if inventory := node.root.inventories.get('VCPU'):
            host = host._replace(cpus=inventory.total)
        uses = [
            (use, server.shared_vcpus)
            for server in servers[node.uuid]
            if (use := known_use(server)) is not None
        ]
        known.append(sum(use for use, _ in uses))
        unknown_vcpus.append(max(host.vcpus - sum(n for _, n in uses), 0))
        load = node.compute.host.load
        load = host.load if load is None else load
        if load is None and known[-1] and not unknown_vcpus[-1]:
            load = known[-1] / (host.cpus or 1)
        hosts.append(host._replace(load=load))
    typical = cpu_load.CloudLoad.of(hosts)
    found = BusyCpus([], [], [], {})
    for host, least, vcpus in zip(hosts, known, unknown_vcpus, strict=True):
        busy = max(typical.expected(host) * host.cpus if typical else 0, least)
        found.cpus.append(host.cpus)
        found.of_hosts.append(busy)
        found.is_measured.append(host.load is not None and bool(host.cpus))
        each = min((busy - least) / (vcpus or 1), 1)
        for server in servers[host.uuid]:
            use = known_use(server)
            found.of_servers[server.uuid] = (
                each * server.shared_vcpus if use is None else use
            )
    return found


class Loads:
    """As a plan's moves change them. With no measurement, each is 0."""

    def __init__(self, fleet: Fleet, servers: Sequence[Server]) -> None:
        found = of(fleet)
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

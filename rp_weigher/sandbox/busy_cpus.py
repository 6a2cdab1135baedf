"""How many CPUs each host and each server keeps busy, as far as is known."""

import collections
from typing import NamedTuple

from rp_weigher.cloud.data import Server
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.scoring import cpu_load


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

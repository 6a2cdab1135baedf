"""What one run is judged by."""

import collections
from collections.abc import Iterable, Iterator, Mapping
import dataclasses
from typing import Any

from rp_weigher.cloud.data import Inventory
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.fleet import Seated
from rp_weigher.sandbox.node import Node
from rp_weigher.scoring import names
from rp_weigher.scoring.fit import places
from rp_weigher.simulator import workload
from rp_weigher.simulator.outcome import OVERCOMMITTED
from rp_weigher.simulator.outcome import Outcome

# An overcommitted host is crowded from this share of its capacity.
CROWDED = 0.9


def count_server(outcome: Outcome, placed: Placed) -> None:
    candidate = placed.candidate
    for name in placed.prepared.request.classes.intersection(OVERCOMMITTED):
        if ratio := overcommit(placed.node, name):
            before = outcome.overcommit.get(name, 0)
            outcome.overcommit[name] = max(before, ratio)
    outcome.pressured.add(
        any(
            names.canonical(trait).startswith(workload.PRESSURE_PREFIX)
            for trait in candidate.host.traits
        )
    )
    request = placed.prepared.request
    for trait, group, preferred in request.specs.wishes:
        if not group:
            traits = candidate.traits()
        elif group in candidate.mappings:
            uuid = candidate.mappings[group][0]
            traits = candidate.host.providers[uuid].traits
        else:
            continue
        is_there = not names.spellings(trait).isdisjoint(traits)
        outcome.preferences.add(is_there == preferred)
    for rule in placed.prepared.soft:
        outcome.preferences.add(rule.holds(request, candidate))
    if nodes := placed.server.numa_nodes:
        for node in _device_nodes(placed):
            if node is not None:
                outcome.local_devices.add(node in nodes)


def overcommit(node: Node, name: str) -> float:
    """What is allocated, for each unit that the host really has for guests."""
    stocks = _stocks(node, name)
    real = sum(each.total - each.reserved for each in stocks)
    return sum(each.used for each in stocks) / real if real else 0.0


def is_crowded(node: Node) -> bool:
    return any(
        overcommit(node, name) > 1
        and all(s.used >= CROWDED * s.capacity for s in _stocks(node, name))
        for name in OVERCOMMITTED
    )


def _stocks(node: Node, name: str) -> list[Inventory]:
    return [p.inventories[name] for p in node.tree if name in p.inventories]


def _device_nodes(placed: Placed) -> Iterable[int | None]:
    counted = set()
    for pool in placed.server.devices:
        counted.add(pool.get('rp_uuid'))
        yield from [pool['numa_node']] * pool['count']
    host = placed.candidate.host
    for uuid in placed.candidate.allocations.keys() - counted - {host.uuid}:
        yield places.place_of(host, uuid).node


@dataclasses.dataclass
class Totals:
    """Over the whole cloud, by class. PCI pools count as classes too."""

    capacity: collections.Counter[str]
    used: collections.Counter[str]
    # By host's UUID: its devices that Placement does not count, used or not.
    pools: dict[str, collections.Counter[str]]

    @classmethod
    def of(cls, fleet: Fleet) -> 'Totals':
        totals = cls(collections.Counter(), collections.Counter(), {})
        for provider in fleet.cloud.providers.values():
            for name, held in provider.inventories.items():
                totals.capacity[name] += held.capacity
                totals.used[name] += held.used
        for node in fleet.nodes:
            taken = pooled(_devices_taken(fleet, node))
            totals.pools[node.uuid] = taken + pooled(
                node.state.pci_stats.pools
            )
            totals.capacity.update(totals.pools[node.uuid])
            totals.used.update(taken)
        return totals

    def add(self, placed: Placed | Seated, sign: int) -> None:
        for allocation in placed.claim['allocations'].values():
            for name, amount in allocation['resources'].items():
                self.used[name] += sign * amount
        for name, count in pooled(placed.server.devices).items():
            self.used[name] += sign * count

    def shares(self, amounts: collections.Counter[str]) -> dict[str, float]:
        return {
            name: amounts[name] / capacity
            for name, capacity in self.capacity.items()
            if capacity
        }


def pooled(pools: Iterable[Mapping[str, Any]]) -> collections.Counter[str]:
    """The devices that Placement does not count, by class."""
    counts: collections.Counter[str] = collections.Counter()
    for pool in pools:
        if 'rp_uuid' not in pool:
            counts[pool_class(pool)] += pool['count']
    return counts


def _devices_taken(fleet: Fleet, node: Node) -> Iterator[Mapping[str, Any]]:
    """By the servers on the node, as far as the cloud's file tells."""
    for uuid in node.compute.instances:
        if server := fleet.cloud.servers.get(uuid):
            yield from node.compute.holding(server).devices


def pool_class(pool: Mapping[str, Any]) -> str:
    name = 'PCI ' + f'{pool.get("vendor_id")}:{pool.get("product_id")}'.lower()
    network = pool.get('physical_network')
    return f'{name} on {network}' if network else name

"""What one run is judged by."""

import collections
from collections.abc import Iterable, Mapping, Sequence
import dataclasses

from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Node
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.scoring import names
from rp_weigher.scoring.numa import places
from rp_weigher.scoring.request_pass import Pass
from rp_weigher.simulator import workload
from rp_weigher.simulator.outcome import Outcome


def count_server(outcome: Outcome, placed: Placed) -> None:
    candidate = placed.candidate
    outcome.pressured.add(
        any(
            names.canonical(trait).startswith(workload.PRESSURE_PREFIX)
            for trait in candidate.host.traits
        )
    )
    request = placed.demand.request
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
    for rule in placed.demand.soft:
        outcome.preferences.add(rule.holds(request, candidate))
    if nodes := placed.server.numa_nodes:
        for node in _device_nodes(placed):
            if node is not None:
                outcome.local_devices.add(node in nodes)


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

    @classmethod
    def of(cls, cloud: Cloud) -> 'Totals':
        totals = cls(collections.Counter(), collections.Counter())
        for provider in cloud.providers.values():
            for name, held in provider.inventories.items():
                totals.capacity[name] += held.capacity
                totals.used[name] += held.used
        for host in cloud.hosts:
            for pool in host.pci_pools:
                if 'rp_uuid' not in pool.tags:
                    name = _pool_class(pool.vendor_id, pool.product_id)
                    totals.capacity[name] += pool.count
        return totals

    def add(self, placed: Placed, sign: int) -> None:
        for amounts in placed.candidate.allocations.values():
            for name, amount in amounts.items():
                self.used[name] += sign * amount
        for pool in placed.server.devices:
            if 'rp_uuid' not in pool:
                name = _pool_class(pool['vendor_id'], pool['product_id'])
                self.used[name] += sign * pool['count']

    def shares(self, amounts: collections.Counter[str]) -> dict[str, float]:
        return {
            name: amounts[name] / capacity
            for name, capacity in self.capacity.items()
            if capacity
        }


def stranded(
    fleet: Fleet, flavors: Sequence[Filtering]
) -> collections.Counter[str]:
    """What is free, on a provider where none of the flavors can take it."""
    total: collections.Counter[str] = collections.Counter()
    by_kind = all(flavor.by_kind for flavor in flavors)
    passes = {each: fleet.start_pass(each.demand, 1) for each in flavors}
    known: dict[int, collections.Counter[str]] = {}
    for node in fleet.nodes:
        if not by_kind or node.kind not in known:
            known[node.kind] = _stranded_on(node, passes)
        total += known[node.kind]
    return total


def _stranded_on(
    node: Node, passes: Mapping[Filtering, Pass | None]
) -> collections.Counter[str]:
    kinds = node.provider_kinds
    free: collections.Counter[tuple[int | None, str]] = collections.Counter()
    for provider in node.tree:
        for name, held in provider.inventories.items():
            free[kinds[provider.uuid], name] += held.capacity - held.used
    for pool in node.state.pci_stats.pools:
        if 'rp_uuid' not in pool:
            name = _pool_class(pool['vendor_id'], pool['product_id'])
            free[None, name] += pool['count']
    free = +free
    for flavor, run in passes.items():
        request = flavor.demand.request
        pools = {
            _pool_class(spec.get('vendor_id'), spec.get('product_id'))
            for pci in request.pci_requests
            for spec in pci.specs
        }
        wanted = pools | request.classes
        if not any(name in wanted for _, name in free):
            continue
        for claim in flavor.claims(node, run):
            for name in pools:
                del free[None, name]
            for uuid, allocation in claim['allocations'].items():
                for name in allocation['resources']:
                    del free[kinds[uuid], name]
    found: collections.Counter[str] = collections.Counter()
    for (_, name), amount in free.items():
        found[name] += amount
    return found


def _pool_class(vendor: object, product: object) -> str:
    return 'PCI ' + f'{vendor}:{product}'.lower()

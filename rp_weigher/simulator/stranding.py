"""What is free at the end of a run, but of no use to a flavor, or to any."""

import collections
from collections.abc import Iterator, Mapping
import itertools
from typing import NamedTuple

from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.node import Node
from rp_weigher.scoring import model
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.simulator import measures
from rp_weigher.simulator.outcome import Holding
from rp_weigher.simulator.outcome import HostUse
from rp_weigher.simulator.outcome import Outcome

# More numbered groups than this can have billions of candidates. If such a
# flavor fits, it is taken to reach every provider that could serve a group.
MAX_LISTED = 2

_Amounts = collections.Counter[str]
# A kind of provider, or None for the PCI pools, and a class.
_Place = tuple[int | None, str]


class _Flavor:
    def __init__(
        self, filtering: Filtering, cycle: SchedulingCycle | None
    ) -> None:
        self._filtering = filtering
        self._cycle = cycle
        request = filtering.prepared.request
        self._pools = {
            measures.pool_class(spec)
            for pci in request.pci_requests
            for spec in pci.specs
        }
        self.classes = self._pools | request.classes
        # What it is judged by: its devices, or else its CPUs.
        self.main = (self.classes - model.HOST_CLASSES) or (
            self.classes & model.CPU_CLASSES
        )

    def reaches(self, node: Node) -> set[_Place]:
        """What one more server of this flavor could take from."""
        taken = set(self._taken(node))
        found: set[_Place] = {(node.provider_kinds[u], c) for u, c in taken}
        return found | {(None, name) for name in self._pools if taken}

    def _taken(self, node: Node) -> Iterator[tuple[str, str]]:
        """Each provider's UUID, with a class."""
        filtering, prepared = self._filtering, self._filtering.prepared
        offer = None
        if (
            prepared.queries
            and len({*prepared.request.groups} - {''}) > MAX_LISTED
        ):
            offer = prepared.queries[0].offer(node.root, node.providers)
        if offer is None:
            claims = filtering.claims(node, self._cycle)
        elif (
            filtering.claims(node, self._cycle)
            if self._cycle
            else (filtering.stock_takes(node))
        ):
            claims = list(offer.bases)
            for suffix, uuids in offer.able.items():
                names = prepared.request.groups[suffix].resources
                yield from itertools.product(uuids, names)
        else:
            return
        for claim in claims:
            for uuid, allocation in claim['allocations'].items():
                yield from ((uuid, name) for name in allocation['resources'])


class _OnHost(NamedTuple):
    free: _Amounts
    for_all: _Amounts
    by_flavor: Mapping[str, _Amounts]


def measure(
    outcome: Outcome,
    fleet: Fleet,
    totals: measures.Totals,
    filterings: Mapping[str, Filtering],
) -> None:
    flavors = {
        name: _Flavor(each, fleet.start_cycle(each.prepared, 1))
        for name, each in filterings.items()
    }
    by_kind = all(each.by_kind for each in filterings.values())
    known: dict[int, _OnHost] = {}
    for_all: _Amounts = collections.Counter()
    by_flavor = {name: for_all.copy() for name in flavors}
    for node in fleet.nodes:
        if not by_kind or node.kind not in known:
            known[node.kind] = _on_host(node, flavors)
        found = known[node.kind]
        for_all.update(found.for_all)
        for name, amounts in found.by_flavor.items():
            by_flavor[name].update(amounts)
        outcome.hosts.append(_use(node, totals.pools[node.uuid], found))
    outcome.stranded = totals.shares(for_all)
    outcome.stranded_by_flavor = {
        (name, each): share
        for name, amounts in by_flavor.items()
        for each, share in totals.shares(amounts).items()
        if each in flavors[name].main
    }
    outcome.whole_hosts = sum(host.is_whole for host in outcome.hosts)


def _on_host(node: Node, flavors: Mapping[str, _Flavor]) -> _OnHost:
    free: collections.Counter[_Place] = collections.Counter()
    for provider in node.tree:
        kind = node.provider_kinds[provider.uuid]
        for name, held in provider.inventories.items():
            free[kind, name] += held.capacity - held.used
    for name, count in measures.pooled(node.state.pci_stats.pools).items():
        free[None, name] += count
    free = +free

    def by_class(places: set[_Place]) -> _Amounts:
        amounts: _Amounts = collections.Counter()
        for place in places:
            amounts[place[1]] += free[place]
        return amounts

    unreached, by_flavor = set(free), {}
    for name, flavor in flavors.items():
        main = {place for place in free if place[1] in flavor.main}
        if main or any(place[1] in flavor.classes for place in unreached):
            reached = flavor.reaches(node)
            unreached -= reached
            by_flavor[name] = by_class(main - reached)
    return _OnHost(by_class(set(free)), by_class(unreached), by_flavor)


def _use(node: Node, pools: _Amounts, found: _OnHost) -> HostUse:
    capacity = pools.copy()
    for provider in node.tree:
        for name, held in provider.inventories.items():
            capacity[name] += held.capacity
    classes = {
        name: Holding(size, size - found.free[name], found.for_all[name])
        for name, size in capacity.items()
        if size
    }
    host = node.compute.host
    is_empty = not node.compute.instances and not any(
        each.used for each in classes.values()
    )
    return HostUse(classes, is_empty and host.is_enabled and host.is_up)

"""What is free at the end of a run, but of no use to a flavor, or to any.

A kind of device that the workload never asks for is idle, not stranded.
"""

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence
import itertools
from typing import Any, NamedTuple

from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.node import Node
from rp_weigher.scoring import model
from rp_weigher.simulator import measures
from rp_weigher.simulator.outcome import Holding
from rp_weigher.simulator.outcome import HostUse
from rp_weigher.simulator.outcome import Outcome

# More numbered groups than this can have billions of candidates. If such a
# flavor fits, it is taken to reach every provider that could serve a group.
MAX_LISTED = 2

# The tags that tell the classes of PCI pools apart.
_POOL_TAGS = 'vendor_id', 'product_id', 'physical_network'

_Amounts = collections.Counter[str]
# A kind of provider, or None for the PCI pools, and a class.
_Place = tuple[int | None, str]


class _Request:
    def __init__(
        self, filtering: Filtering, fleet: Fleet, pools: Mapping[str, Any]
    ) -> None:
        """``pools`` has the tags of each class of PCI pool."""
        self._filtering = filtering
        self._cycle = fleet.start_cycle(filtering.prepared, 1)
        request = filtering.prepared.request
        self._pools = {
            name
            for pci in request.pci_requests
            if not pci.groups
            for spec in pci.specs
            for name, tags in pools.items()
            if all(
                str(spec[key]).lower() == str(tags.get(key)).lower()
                for key in _POOL_TAGS
                if key in spec
            )
        }
        self.classes = self._pools | request.classes
        # What it is judged by: its devices, or else its CPUs.
        self.main = (self.classes - model.HOST_CLASSES) or (
            self.classes & model.CPU_CLASSES
        )

    def reaches(self, node: Node) -> set[_Place]:
        """What one more server could take from."""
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
    filterings: Mapping[str, Sequence[Filtering]],
) -> None:
    """``filterings`` has each way in which each flavor was asked for."""
    pools = {
        measures.pool_class(tags): tags
        for node in fleet.nodes
        for tags in (
            *node.state.pci_stats.pools,
            *(vars(pool) | pool.tags for pool in node.compute.host.pci_pools),
        )
    }
    flavors = {
        name: [_Request(each, fleet, pools) for each in ways]
        for name, ways in filterings.items()
    }
    asked = model.HOST_CLASSES.union(
        *(each.classes for ways in flavors.values() for each in ways)
    )
    by_kind = all(f.by_kind for ways in filterings.values() for f in ways)
    known: dict[int, _OnHost] = {}
    for_all: _Amounts = collections.Counter()
    by_flavor = {name: for_all.copy() for name in flavors}
    for node in fleet.nodes:
        if not by_kind or node.kind not in known:
            known[node.kind] = _on_host(node, flavors, asked)
        found = known[node.kind]
        for_all.update(found.for_all)
        for name, amounts in found.by_flavor.items():
            by_flavor[name].update(amounts)
        outcome.hosts.append(_use(node, totals.pools[node.uuid], found, asked))
    outcome.stranded = totals.shares(for_all)
    outcome.stranded_by_flavor = {
        (name, each): share
        for name, amounts in by_flavor.items()
        for each, share in totals.shares(amounts).items()
        if any(each in request.main for request in flavors[name])
    }
    outcome.whole_hosts = sum(host.is_whole for host in outcome.hosts)


def _on_host(
    node: Node,
    flavors: Mapping[str, Sequence[_Request]],
    asked: Collection[str],
) -> _OnHost:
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

    unreached = {place for place in free if place[1] in asked}
    by_flavor = {}
    for name, requests in flavors.items():
        main, reached = set[_Place](), set[_Place]()
        for request in requests:
            its_main = {place for place in free if place[1] in request.main}
            if its_main or any(c in request.classes for _, c in unreached):
                main |= its_main
                reached |= request.reaches(node)
        unreached -= reached
        by_flavor[name] = by_class(main - reached)
    return _OnHost(by_class(set(free)), by_class(unreached), by_flavor)


def _use(
    node: Node, pools: _Amounts, found: _OnHost, asked: Collection[str]
) -> HostUse:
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
    shown = {name: held for name, held in classes.items() if name in asked}
    return HostUse(shown, is_empty and host.is_enabled and host.is_up)

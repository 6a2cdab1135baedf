"""Works out a request's Sizing on one class of host."""

import collections
from collections.abc import Iterator, Mapping, Sequence
import dataclasses
import math

from rp_weigher.cloud.data import Provider
from rp_weigher.sandbox.counting import bundles
from rp_weigher.sandbox.counting import cell_needs
from rp_weigher.sandbox.counting.bins import HostColumns
from rp_weigher.sandbox.counting.needs import Bundle
from rp_weigher.sandbox.counting.needs import Need
from rp_weigher.sandbox.counting.sizing import POOLED
from rp_weigher.sandbox.counting.sizing import Certainty
from rp_weigher.sandbox.counting.sizing import NodeNeeds
from rp_weigher.sandbox.counting.sizing import Sizing
from rp_weigher.sandbox.placement.memory_placement import Query
from rp_weigher.sandbox.placement.memory_placement import QueryGroup
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import topology
from rp_weigher.scoring.fit import pci_fit


def of(
    prepared: PreparedRequest, layout: HostColumns, may_fall_back: bool
) -> Sizing | None:
    """None if it would not fit even on the empty host.

    ``may_fall_back`` lets a pinned guest take VCPU where there is no PCPU.
    """
    root = layout.providers[0]
    for query in prepared.queries[: 1 + may_fall_back]:
        if query.root.allows(root.traits):
            sizer = _Sizer(prepared, layout, query)
            if sizing := sizer.sizing():
                return sizing
    return None


class _Sizer:
    def __init__(
        self, prepared: PreparedRequest, layout: HostColumns, query: Query
    ) -> None:
        self._request = request = prepared.request
        self._layout, self._query = layout, query
        self._rules = prepared.hard
        # The request groups that each need serves.
        self._groups: dict[Need, Sequence[str]] = {}
        # The request's spec already omits what the cloud file lacks.
        self._guest = request.guest if prepared.spec.numa_topology else None
        has_pools = prepared.spec.pci_requests.requests
        self._devices = request.pci_requests if has_pools else ()
        self._falls_back = len(prepared.queries) > 1 and bool(self._guest)
        is_exact = not query.subtrees and not any(
            name.startswith(device_kinds.PCIE_GROUP_PREFIX)
            for name in request.classes
        )
        self._certainty = Certainty.EXACT if is_exact else Certainty.BOUND

    def sizing(self) -> Sizing | None:
        plain = list(self._unsuffixed())
        suffixed = list(self._suffixed())
        pooled = [(each, self._pooled(each)) for each in self._devices]
        needs = [*suffixed, *(need for _, need in pooled), *plain]
        if not all(need.options for need in needs):
            return None
        self._doubt(_overlap(needs))
        if self._query.isolates:
            self._doubt(self._share_providers(suffixed))
        self._groups |= {need: each.groups for each, need in pooled}
        is_alone = bool(self._guest and len(self._guest.cells) == 1)
        local = self._local(pooled) if is_alone else []
        bundled = self._bundled(needs, local)
        if not self._guest:
            return Sizing(tuple(bundled), (), 0, self._certainty)
        nodes, is_exact = cell_needs.of(
            self._guest, self._layout, bool(pooled)
        )
        self._doubt(not is_exact)
        cells = len(self._guest.cells)
        if len(nodes) < cells:
            return None
        if is_alone:
            near = [each for each in bundled if self._is_near(each, local)]
            bundled = [each for each in bundled if each not in near]
            nodes = {n: self._with(near, local, n, nodes[n]) for n in nodes}
        elif pooled:
            self._doubt(len(self._layout.numa_nodes) > cells)
            # Those two policies refuse a device that is on no node.
            self._doubt(
                any(pool.node is None for pool in self._layout.pools.values())
            )
        elif len(nodes) > cells:
            self._certainty = min(self._certainty, Certainty.STEPS)
        return Sizing(
            tuple(bundled), tuple(nodes.values()), cells, self._certainty
        )

    def _bundled(
        self, needs: Sequence[Need], local: Sequence[Need]
    ) -> list[Need | Bundle]:
        """A rule that arithmetic cannot follow is left out, and is a doubt."""
        found: list[Need | Bundle] = list(needs)
        for rule in self._rules if self._certainty > Certainty.BOUND else ():
            members = bundles.members(rule, self._groups)
            bundle = None
            if members and all(need in found for need in members):
                bundle = bundles.of(rule, members, self._layout)
            if bundle and all(
                len(self._nodes_of(place, local)) < 2
                for place in bundle.places
            ):
                found = [bundle, *(n for n in found if n not in members)]
            else:
                self._doubt(True)
        return found

    def _doubt(self, condition: bool) -> None:
        if condition:
            self._certainty = Certainty.BOUND

    def _options(
        self, providers: Sequence[Provider], names: Sequence[str]
    ) -> tuple[tuple[int, ...], ...]:
        columns = self._layout.columns
        return tuple(
            tuple(columns[p.uuid, n] for n in names) for p in providers
        )

    def _unsuffixed(self) -> Iterator[Need]:
        group = self._query.groups.get('', QueryGroup())
        providers = self._layout.providers
        spreads = list(self._query.unsuffixed(group, providers[0], providers))
        sizes = []
        for place, (name, amount) in enumerate(group.resources.items()):
            able = list({s[place].uuid: s[place] for s in spreads}.values())
            sizes.append(len(able))
            need = Need(name, self._options(able, [name]), (amount,))
            if name == 'PCPU' and able and self._falls_back:
                need = self._with_fallback(need, group)
            yield need
        # A required trait can tie one class's provider to another's.
        self._doubt(len(spreads) != math.prod(sizes))

    def _with_fallback(self, need: Need, group: QueryGroup) -> Need:
        """With PCPU spent, Nova asks for VCPU, and the NUMA nodes decide."""
        root = self._layout.providers[0]
        if 'VCPU' in group.resources or 'VCPU' not in root.inventories:
            return need
        options = need.options + self._options([root], ['VCPU'])
        return dataclasses.replace(need, options=options, is_ordered=True)

    def _suffixed(self) -> Iterator[Need]:
        pooled = {suffix for each in self._devices for suffix in each.groups}
        alike: dict[Need, list[str]] = collections.defaultdict(list)
        for suffix, group in self._query.groups.items():
            if suffix and suffix not in pooled and group.resources:
                able = self._query.able(suffix, self._layout.providers)
                names, amounts = zip(*group.resources.items(), strict=True)
                need = Need(
                    '+'.join(names), self._options(able, names), amounts
                )
                alike[need].append(suffix)
                self._check_units(able, group.resources, len(alike[need]))
        for one, suffixes in alike.items():
            copies = len(suffixes)
            is_isolated = self._query.isolates and copies > 1
            need = dataclasses.replace(
                one, copies=copies, is_isolated=is_isolated
            )
            self._groups[need] = suffixes
            yield need

    def _check_units(
        self, able: Sequence[Provider], amounts: Mapping[str, int], copies: int
    ) -> None:
        """``max_unit`` also limits what several groups take together."""
        self._doubt(
            copies > 1
            and not self._query.isolates
            and any(
                (held := provider.inventories[name]).max_unit
                < min(held.capacity, amount * copies)
                for provider in able
                for name, amount in amounts.items()
            )
        )

    def _pooled(self, request: topology.PciRequest) -> Need:
        """Each option is a pool and, with PCI in Placement, its inventory."""
        layout = self._layout
        keys, pools = list(layout.pools), list(layout.pools.values())
        usable = sorted(pci_fit.resolve(request, pools).usable)
        if not request.groups:
            return Need(
                POOLED + _device_name(request),
                tuple((layout.columns[keys[n]],) for n in usable),
                (1,),
                request.amount,
                is_ordered=True,
            )
        suffix = request.groups[0]
        [name] = self._query.groups[suffix].resources
        able = {p.uuid for p in self._query.able(suffix, layout.providers)}
        options = tuple(
            (layout.columns[keys[n]], layout.columns[pools[n].provider, name])
            for n in usable
            if pools[n].provider in able
        )
        is_isolated = self._query.isolates and request.amount > 1
        return Need(name, options, (1, 1), request.amount, is_isolated)

    def _share_providers(self, needs: Sequence[Need]) -> bool:
        owners = [
            {self._layout.provider_of(option[0]) for option in need.options}
            for need in needs
        ]
        return len(set().union(*owners)) < sum(map(len, owners))

    def _node_of(self, option: tuple[int, ...]) -> int | None:
        layout = self._layout
        first = len(layout.columns) - len(layout.pools)
        return list(layout.pools.values())[option[0] - first].node

    def _local(
        self, pooled: Sequence[tuple[topology.PciRequest, Need]]
    ) -> list[Need]:
        """The devices that must be on the one node of the guest."""
        sockets = {node.socket for node in self._layout.numa_nodes} - {None}
        has_own_sockets = len(sockets) == len(self._layout.numa_nodes)
        local = []
        for request, need in pooled:
            nodes = set(map(self._node_of, need.options))
            policy = request.numa_policy
            # Nova hides the far devices if enough are near, even where those
            # are not the ones that a rule or a trait calls for.
            self._doubt(
                policy == 'preferred'
                and bool(self._rules or self._is_choosy(request))
            )
            if policy == 'preferred' or (
                policy == 'legacy' and nodes == {None}
            ):
                continue
            if (policy == 'legacy' and None in nodes) or (
                policy == 'socket' and not has_own_sockets
            ):
                self._doubt(True)
            else:
                local.append(need)
        return local

    def _is_choosy(self, request: topology.PciRequest) -> bool:
        """Whether Placement rules out a pool that its spec matches."""
        pools = list(self._layout.pools.values())
        usable = pci_fit.resolve(request, pools).usable
        return len(self._pooled(request).options) < len(usable)

    def _nodes_of(
        self, place: Sequence[Need], local: Sequence[Need]
    ) -> set[int | None]:
        """Of those of a place's devices that must be on the guest's node."""
        bound = {option for need in local for option in need.options}
        options = (option for need in place for option in need.options)
        return set(map(self._node_of, bound.intersection(options)))

    def _is_near(self, need: Need | Bundle, local: Sequence[Need]) -> bool:
        if isinstance(need, Need):
            return need in local
        return any(self._nodes_of(place, local) for place in need.places)

    def _with(
        self,
        near: Sequence[Need | Bundle],
        local: Sequence[Need],
        number: int,
        node: NodeNeeds,
    ) -> NodeNeeds:
        """The node's needs, and its share of those that must be near it."""
        own: list[Need | Bundle] = []
        for need in near:
            if isinstance(need, Need):
                options = [
                    o for o in need.options if self._node_of(o) == number
                ]
                own.append(dataclasses.replace(need, options=tuple(options)))
            else:
                places = [
                    place
                    for place in need.places
                    if self._nodes_of(place, local) == {number}
                ]
                own.append(dataclasses.replace(need, places=tuple(places)))
        return dataclasses.replace(node, needs=(*own, *node.needs))


def _overlap(needs: Sequence[Need]) -> bool:
    columns = [c for need in needs for option in need.options for c in option]
    return len(columns) > len(set(columns))


def _device_name(request: topology.PciRequest) -> str:
    spec = request.specs[0] if request.specs else {}
    keys = 'physical_network', 'vendor_id', 'product_id'
    return ':'.join(str(spec[key]) for key in keys if spec.get(key))

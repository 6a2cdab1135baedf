"""Asks Nova's filters and our rules about one flavor on one host."""

from collections.abc import Hashable, Iterable
import itertools
from typing import Any

from rp_weigher.conf import options
from rp_weigher.conf import policies
from rp_weigher.nova_plugin import candidates
from rp_weigher.sandbox import local_scheduler
from rp_weigher.sandbox import memory_placement
from rp_weigher.sandbox.demand import Demand
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Node
from rp_weigher.scoring import ranking
from rp_weigher.scoring.policy import Policy

Claims = list[memory_placement.Json]

# With no server group or hint, these read only a node's ``setting``.
_SETTING_FILTERS = frozenset(
    {
        'AggregateImagePropertiesIsolation',
        'AggregateInstanceExtraSpecsFilter',
        'AggregateMultiTenancyIsolation',
        'AggregateTypeAffinityFilter',
        'AllHostsFilter',
        'ComputeFilter',
        'DifferentHostFilter',
        'ImagePropertiesFilter',
        'SameHostFilter',
        'ServerGroupAffinityFilter',
        'ServerGroupAntiAffinityFilter',
    }
)


class _CheapToClone:
    """A RequestSpec, for NUMATopologyFilter.

    The filter clones all of it for every host, but changes only the guest's
    topology.
    """

    def __init__(self, spec: Any) -> None:
        self._spec = spec

    def __getattr__(self, name: str) -> Any:
        return getattr(self._spec, name)

    def __contains__(self, name: str) -> bool:
        return name in self._spec

    def obj_clone(self) -> '_CheapToClone':
        clone = _CheapToClone(self._spec)
        vars(clone)['numa_topology'] = self._spec.numa_topology.obj_clone()
        return clone


class Judge:
    """``by_kind`` says whether hosts of one kind get the same answers."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        fleet: Fleet,
        demand: Demand,
    ) -> None:
        self.demand = demand
        self._fleet = fleet
        self._weigher = weigher = scheduler.weigher
        # How many child providers one candidate can use.
        self._width = sum(
            1 if suffix else len(fleet.child_classes & group.resources.keys())
            for suffix, group in demand.request.groups.items()
        )
        self._wants_group = any(
            name.startswith(candidates.PCIE_GROUP_PREFIX)
            for group in demand.request.groups.values()
            for name in group.resources
        )
        self._has_fallback = len(demand.queries) > 1
        self._settings: dict[Hashable, bool] = {}
        self._setting_filters: list[Any] = []
        self._filters: list[tuple[Any, Any]] = []  # each with its spec
        self.by_kind = not weigher or all(
            rule.__module__.startswith('rp_weigher.scoring.')
            for rule in weigher.rules.values()
        )
        for one in scheduler.manager.host_manager.enabled_filters:
            self._add_filter(one)

    def _add_filter(self, one: Any) -> None:
        spec, name = self.demand.spec, type(one).__name__
        if not type(one).__module__.startswith('nova.'):
            name = ''
        if name in _SETTING_FILTERS:
            self._setting_filters.append(one)
        elif name == 'NUMATopologyFilter':
            self._filters += [(one, _CheapToClone(spec))] * bool(
                spec.numa_topology
            )
        elif name == 'PciPassthroughFilter':
            self._filters += [(one, spec)] * bool(spec.pci_requests.requests)
        elif name != 'ComputeCapabilitiesFilter' or any(
            key.startswith('capabilities:')
            or hasattr(self._fleet.nodes[0].state, key)
            for key in self.demand.flavor.extra_specs
        ):
            self._filters.append((one, spec))
            self.by_kind = False

    def distinct_claims(self, node: Node, index: int = 0) -> Claims:
        """What passes, less what only swaps identical providers."""
        return self.passing(node, self._distinct(node), index)

    def takes(self, node: Node, index: int = 0) -> bool:
        if self._filters or self._weigher:
            return bool(self.distinct_claims(node, index))
        return bool(
            self.passing(node, itertools.islice(self._distinct(node), 1))
        )

    def _distinct(self, node: Node) -> Iterable[memory_placement.Json]:
        providers = node.providers
        if self.by_kind:
            providers = node.representatives(self._width + self._has_fallback)
        return self.demand.candidates(node.root, providers)

    def passing(
        self,
        node: Node,
        found: Iterable[memory_placement.Json],
        index: int = 0,
    ) -> Claims:
        """``index`` is the server's in its request."""
        demand, state = self.demand, node.state
        if node.setting not in self._settings:
            self._settings[node.setting] = all(
                one.host_passes(state, demand.spec)
                for one in self._setting_filters
            )
        claims = list(found) if self._settings[node.setting] else []
        if self._weigher and (demand.hard or self._wants_group):
            claims = [claim for claim in claims if self._allows(node, claim)]
        for one, spec in self._filters:
            if index and not one.run_filter_for_index(index):
                continue
            state.allocation_candidates = claims
            if not claims or not one.host_passes(state, spec):
                return []
            claims = state.allocation_candidates
        return claims

    def _allows(self, node: Node, claim: memory_placement.Json) -> bool:
        demand = self.demand
        candidate = self._fleet.candidate(node, demand, claim)
        providers = candidate.host.providers
        return all(
            amount == providers[uuid].inventories[name].capacity
            for uuid, amounts in candidate.allocations.items()
            for name, amount in amounts.items()
            if name.startswith(candidates.PCIE_GROUP_PREFIX)
        ) and all(
            rule.holds(demand.request, candidate) for rule in demand.hard
        )

    def best(
        self,
        node: Node,
        claims: Claims,
        ranker: ranking.Ranker,
        policy: Policy,
    ) -> ranking.Score:
        candidate, demand = self._fleet.candidate, self.demand
        return ranker.best(
            policy, [candidate(node, demand, claim) for claim in claims]
        )


def policies_of(policy: Policy, nodes: Iterable[Node]) -> list[Policy]:
    """For each node, with its aggregates' overrides."""
    known: dict[Hashable, Policy] = {}
    found = []
    for node in nodes:
        metadata = frozenset(
            item
            for aggregate in node.state.aggregates
            for item in aggregate.metadata.items()
            if item[0].startswith(options.PREFIX)
        )
        if metadata not in known:
            known[metadata], _ = policies.with_overrides(policy, metadata)
        found.append(known[metadata])
    return found

"""The candidates that Nova's filters leave one flavor on one host."""

from collections.abc import Hashable, Iterable
import itertools
from typing import Any

from rp_weigher.sandbox import local_scheduler
from rp_weigher.sandbox.demand import Demand
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Node
from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.request_pass import Pass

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


class Filtering:
    """``by_kind`` says whether hosts of one kind get the same answers."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        fleet: Fleet,
        demand: Demand,
    ) -> None:
        self.demand = demand
        self._fleet = fleet
        # How many child providers one candidate can use.
        self._width = sum(
            1 if suffix else len(fleet.child_classes & group.resources.keys())
            for suffix, group in demand.request.groups.items()
        )
        self._has_fallback = len(demand.queries) > 1
        self._settings: dict[Hashable, bool] = {}
        self._setting_filters: list[Any] = []
        self._filters: list[tuple[Any, Any]] = []  # each with its spec
        self.by_kind = all(
            rule.__module__.startswith('rp_weigher.scoring.')
            for rule in demand.rules.values()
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

    def claims(
        self, node: Node, run: Pass | None, index: int = 0, every: bool = False
    ) -> list[Claim]:
        """What passes, less what only swaps identical providers.

        ``run`` is None for stock Nova. ``index`` is the server's in its
        request. With ``every``, identical providers are listed too.
        """
        if run is None:
            return self.passing(node, self._distinct(node, True), index)
        offered = [*self._distinct(node, bool(run.alike(node.uuid)), every)]
        return self.passing(node, run.admit(node.uuid, offered), index)

    def stock_takes(self, node: Node, index: int = 0) -> bool:
        offered = self._distinct(node, True)
        if not self._filters:
            offered = itertools.islice(offered, 1)
        return bool(self.passing(node, offered, index))

    def passing(
        self, node: Node, offered: Iterable[Claim], index: int = 0
    ) -> list[Claim]:
        state = node.state
        if node.setting not in self._settings:
            self._settings[node.setting] = all(
                one.host_passes(state, self.demand.spec)
                for one in self._setting_filters
            )
        claims = list(offered) if self._settings[node.setting] else []
        for one, spec in self._filters:
            if index and not one.run_filter_for_index(index):
                continue
            state.allocation_candidates = claims
            if not claims or not one.host_passes(state, spec):
                return []
            claims = state.allocation_candidates
        return claims

    def _distinct(
        self, node: Node, collapsed: bool, every: bool = False
    ) -> Iterable[Claim]:
        providers = node.providers
        if self.by_kind and not every:
            providers = node.representatives(self._width + self._has_fallback)
        return self.demand.candidates(node.root, providers, collapsed)

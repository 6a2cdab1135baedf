"""The candidates that Nova's filters leave one flavor on one host."""

from collections.abc import Hashable, Iterable
import itertools
import re
from typing import Any

import nova.conf

from rp_weigher.nova_plugin import counting_filters
from rp_weigher.nova_plugin import groups
from rp_weigher.nova_plugin import internals
from rp_weigher.nova_plugin.savings import filters
from rp_weigher.sandbox import local_scheduler
from rp_weigher.sandbox.demand import Demand
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Node
from rp_weigher.scoring import card_choice
from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.request_pass import Pass
from rp_weigher.scoring.search.offer import Offer
from rp_weigher.scoring.search.search import Search

# These read only a node's ``setting``.
_SETTING_FILTERS = frozenset(
    {
        'AggregateImagePropertiesIsolation',
        'AggregateInstanceExtraSpecsFilter',
        'AggregateMultiTenancyIsolation',
        'AggregateTypeAffinityFilter',
        'AllHostsFilter',
        'ComputeFilter',
        'ImagePropertiesFilter',
    }
)
# These pass every host for a request that lacks the group or the hint.
_GROUP_FILTERS = ('ServerGroupAffinityFilter', 'ServerGroupAntiAffinityFilter')
_HINTS = {
    'DifferentHostFilter': 'different_host',
    'JsonFilter': 'query',
    'SameHostFilter': 'same_host',
    'SimpleCIDRAffinityFilter': 'build_near_host_ip',
}
# These judge candidates. Nova's other filters judge the host as a whole.
_FITTING_FILTERS = ('NUMATopologyFilter', 'PciPassthroughFilter')
_COUNTING_FILTERS = ('AggregateNumInstancesFilter', 'NumInstancesFilter')
# What ComputeCapabilitiesFilter may read that a boot changes.
_USAGE = re.compile(r'free_|_used|num_|limits|stats|instances')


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
        # By setting: the filter that refuses it, if one does.
        self._settings: dict[Hashable, str | None] = {}
        # The filter that last left a host no candidate.
        self.last_refuser: str | None = None
        # Whether a boot can change only what arithmetic counts.
        self.is_steady = True
        self._setting_filters: list[Any] = []
        self._filters: list[tuple[Any, Any]] = []  # each with its spec
        self.by_kind = all(
            rule.__module__.startswith('rp_weigher.scoring.')
            for rule in demand.rules.values()
        )
        hosts = scheduler.manager.host_manager
        self._has_foreign_code = internals.has_foreign_code(hosts)
        for one in hosts.enabled_filters:
            self._add_filter(one)

    def _add_filter(self, one: Any) -> None:
        spec, name = self.demand.spec, type(one).__name__
        if not type(one).__module__.startswith('nova.'):
            name = ''
        if name in _SETTING_FILTERS:
            self._setting_filters.append(one)
        elif name == 'NUMATopologyFilter':
            self._filters += [(one, filters.cheap_to_clone(spec))] * bool(
                spec.numa_topology
            )
        elif name == 'PciPassthroughFilter':
            self._filters += [(one, spec)] * bool(spec.pci_requests.requests)
        elif self._can_refuse(name):
            self._filters.append((one, spec))
            self.by_kind = False
            self.is_steady &= bool(name) and not self._reads_usage(name)

    def _reads_usage(self, name: str) -> bool:
        return name == 'ComputeCapabilitiesFilter' and any(
            _USAGE.search(key)
            for key in self.demand.flavor.extra_specs
            if key.startswith('capabilities:') or ':' not in key
        )

    def _can_refuse(self, name: str) -> bool:
        spec = self.demand.spec
        if name in _GROUP_FILTERS:
            return bool(spec.instance_group)
        if name in _HINTS:
            return _HINTS[name] in groups.hints_of(spec)
        return name != 'ComputeCapabilitiesFilter' or any(
            key.startswith(('capabilities:', 'hw:maxphysaddr'))
            or hasattr(self._fleet.nodes[0].state, key)
            for key in self.demand.flavor.extra_specs
        )

    def claims(
        self, node: Node, run: Pass | None, index: int = 0, every: bool = False
    ) -> list[Claim]:
        """What passes, less what only swaps identical providers.

        ``run`` is None for stock Nova. ``index`` is the server's in its
        request. With ``every``, identical providers are listed too.
        """
        if run is None:
            return self.passing(node, self._distinct(node, True), index)
        if offer := self.demand.offer(node.root, node.providers):
            return self._searched(node, run, offer, index, every)
        offered = [*self._distinct(node, bool(run.alike(node.uuid)), every)]
        return self.passing(node, run.admit(node.uuid, offered), index)

    def stock_takes(self, node: Node, index: int = 0) -> bool:
        offered = iter(self._distinct(node, True))
        while some := list(itertools.islice(offered, 1)):
            if self.passing(node, some, index):
                return True
            # It was refused for itself, whatever the candidate.
            if self._settings[node.setting]:
                break
        return False

    def passing(
        self, node: Node, offered: Iterable[Claim], index: int = 0
    ) -> list[Claim]:
        state = node.state
        claims = [] if self._setting_refuser(node) else list(offered)
        for one, spec in self._filters:
            if index and not one.run_filter_for_index(index):
                continue
            state.allocation_candidates = claims
            if not claims:
                return []
            if not one.host_passes(state, spec):
                self.last_refuser = type(one).__name__
                return []
            claims = state.allocation_candidates
        return claims

    def best(
        self, node: Node, run: Pass | None, index: int = 0
    ) -> Claim | None:
        """What the scheduler claims if this host wins, or is the only one."""
        if run and run.domains.hard and run.domains.cause(run.path(node.uuid)):
            return None
        claims = self.claims(node, run, index, node.has_cards and bool(run))
        if run and len(claims) > 1:
            run.rank({node.uuid: claims})
            card_choice.settle(run, node.uuid, claims)
        return claims[0] if claims else None

    def suits(self, node: Node) -> bool:
        """By what no server can change, and that hosts of a build share."""
        host = node.compute.host
        return (
            host.is_enabled and host.is_up and not self._setting_refuser(node)
        )

    def refuser(self, node: Node) -> str | None:
        """A filter of Nova's that refuses the host, whatever the candidate."""
        for one, spec in self._filters:
            name = type(one).__name__
            if (
                type(one).__module__.startswith('nova.')
                and name not in _FITTING_FILTERS
                and not one.host_passes(node.state, spec)
            ):
                return name
        return self._setting_refuser(node)

    def most_servers(self, node: Node, wanted: int) -> tuple[int, str]:
        """By the filters that count a host's servers; and the strictest."""
        most = wanted, ''
        for one, spec in self._filters:
            if (name := type(one).__name__) in _COUNTING_FILTERS:
                fits = counting_filters.most_servers(
                    [one], spec, node.state, wanted
                )
                most = min(most, (fits, name))
        return most

    def _setting_refuser(self, node: Node) -> str | None:
        if node.setting not in self._settings:
            refusing = (
                type(one).__name__
                for one in self._setting_filters
                if not one.host_passes(node.state, self.demand.spec)
            )
            self._settings[node.setting] = next(refusing, None)
        return self._settings[node.setting]

    def _searched(
        self, node: Node, run: Pass, offer: Offer, index: int, every: bool
    ) -> list[Claim]:
        limit = nova.conf.CONF.scheduler.max_placement_results
        search = Search(run, {node.uuid: offer}, limit, self._has_foreign_code)
        built = search.build(node.uuid)
        while not (passed := self.passing(node, built, index)):
            if not (built := search.more(node.uuid)):
                return []
        if every:
            run.rerank(node.uuid, passed)
            search.vary(node.uuid, passed, is_winner=True)
        return passed

    def _distinct(
        self, node: Node, collapsed: bool, every: bool = False
    ) -> Iterable[Claim]:
        providers = node.providers
        if self.by_kind and not every:
            providers = node.representatives(self._width + self._has_fallback)
        # There can be billions, and Nova never hears of more than its limit.
        return itertools.islice(
            self.demand.candidates(node.root, providers, collapsed),
            nova.conf.CONF.scheduler.max_placement_results,
        )

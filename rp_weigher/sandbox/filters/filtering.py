"""The candidates that Nova's filters leave one flavor on one host."""

from collections.abc import Iterable, Sequence
import itertools
import math
from typing import Any, NamedTuple

import nova.conf
from nova.scheduler.filters import numa_topology_filter

from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.nova_plugin.compat.optimizations import filters
from rp_weigher.nova_plugin.hosts import host_states
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle import card_choice
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.rule import Facts
from rp_weigher.scoring.search.offer import Offer
from rp_weigher.scoring.search.search import Search

# A filter that reads only these gives one answer for each ``Node.setting``.
_OF_SETTING = Facts.SETTINGS | Facts.PROJECT | Facts.IMAGE
# These are the same on all hosts of one kind.
_OF_KIND = _OF_SETTING | Facts.RESOURCES | Facts.LOAD


class _Filter(NamedTuple):
    nova: Any
    spec: Any
    facts: Facts


class Filtering:
    """``by_kind`` says whether hosts of one kind get the same answers."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        fleet: Fleet,
        prepared: PreparedRequest,
    ) -> None:
        self.prepared = prepared
        self.fleet = fleet
        # How many child providers one candidate can use.
        self._width = sum(
            1 if suffix else len(fleet.child_classes & group.resources.keys())
            for suffix, group in prepared.request.groups.items()
        )
        self._has_fallback = len(prepared.queries) > 1
        # By setting: the filter that refuses it, if one does.
        self._settings: dict[int, str | None] = {}
        # The filter that last left a host no candidate.
        self.last_refuser: str | None = None
        # Whether a boot can change only what arithmetic counts.
        self.is_steady = True
        self._setting_filters: list[Any] = []
        self._filters: list[_Filter] = []
        shared = _OF_KIND
        if prepared.request.server_group is None:
            shared |= Facts.GROUP_MEMBERS
        self.by_kind = all(r.facts in shared for r in prepared.rules.values())
        hosts = scheduler.manager.host_manager
        self._has_foreign_code = declarations.has_foreign_code(hosts)
        for one in hosts.enabled_filters if fleet.nodes else ():
            facts = declarations.facts(
                one, prepared.spec, fleet.nodes[0].state
            )
            self.by_kind &= facts in shared
            if facts:
                self._add_filter(one, facts)

    def _add_filter(self, one: Any, facts: Facts) -> None:
        spec = self.prepared.spec
        if facts in _OF_SETTING:
            self._setting_filters.append(one)
            return
        if type(one) is numa_topology_filter.NUMATopologyFilter:
            spec = filters.cheap_to_clone(spec)
        self._filters.append(_Filter(one, spec, facts))
        # Arithmetic follows Nova's own filters on resources and on counts.
        unfollowed = Facts.USAGE
        if not declarations.is_known(one):
            unfollowed |= ~(_OF_SETTING | Facts.IDENTITY)
        self.is_steady &= not facts & unfollowed

    def claims(
        self,
        node: Node,
        cycle: SchedulingCycle | None,
        index: int = 0,
        every: bool = False,
    ) -> list[AllocationRequest]:
        """What passes, less what only swaps identical providers.

        ``cycle`` is None for stock Nova. ``index`` is the server's in its
        request. With ``every``, identical providers are listed too.
        """
        if cycle is None:
            return self.passing(node, self._distinct(node, True), index)
        every = every or cycle.request.target_picks_devices
        if offer := self.prepared.offer(node.root, node.providers):
            return self._searched(node, cycle, offer, index, every)
        offered = [*self._distinct(node, bool(cycle.alike(node.uuid)), every)]
        return self.passing(node, cycle.admit(node.uuid, offered), index)

    def scores(
        self,
        nodes: Sequence[Node],
        cycle: SchedulingCycle | None,
        index: int = 0,
        are_all: bool = False,
    ) -> list[float]:
        """NaN where it cannot go, and elsewhere 0 for stock Nova."""
        if cycle is None:
            return [
                0.0 if self.stock_takes(node, index) else math.nan
                for node in nodes
            ]
        offers = {
            node.uuid: claims
            for node in nodes
            if (claims := self.claims(node, cycle, index))
        }
        ranked = cycle.rank(offers, are_all)
        totals = dict(zip(offers, ranked, strict=True))
        return [totals.get(node.uuid, math.nan) for node in nodes]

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
        self, node: Node, offered: Iterable[AllocationRequest], index: int = 0
    ) -> list[AllocationRequest]:
        state = node.state
        claims = [] if self._setting_refuser(node) else list(offered)
        for one, spec, _ in self._filters:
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
        self, node: Node, cycle: SchedulingCycle | None, is_named: bool = False
    ) -> AllocationRequest | None:
        """What the scheduler claims if this host wins, or is the only one."""
        if broken_domain_rule(node, cycle):
            return None
        claims = self.claims(node, cycle, every=node.has_cards and bool(cycle))
        if is_named:
            claims = without_pools(node, claims) or claims
        if cycle and len(claims) > 1:
            cycle.rank({node.uuid: claims})
            card_choice.settle(cycle, node.uuid, claims)
        return claims[0] if claims else None

    def suits(self, node: Node) -> bool:
        """By what no server can change, and that hosts of a class share."""
        host = node.compute.host
        return (
            host.is_enabled and host.is_up and not self._setting_refuser(node)
        )

    def refuser(self, node: Node) -> str | None:
        """A filter that refuses the host, whatever the candidate."""
        for one, spec, facts in self._filters:
            judges_candidates = Facts.RESOURCES in facts
            if not (judges_candidates or one.host_passes(node.state, spec)):
                return type(one).__name__
        return self._setting_refuser(node)

    def most_servers(self, node: Node, wanted: int) -> tuple[int, str]:
        """By the filters that count a host's servers; and the strictest."""
        most = wanted, ''
        for one, spec, facts in self._filters:
            if facts & ~Facts.SETTINGS == Facts.SERVER_COUNT:
                fits = host_states.most_servers(
                    [one], spec, node.state, wanted
                )
                most = min(most, (fits, type(one).__name__))
        return most

    def _setting_refuser(self, node: Node) -> str | None:
        if node.setting not in self._settings:
            refusing = (
                type(one).__name__
                for one in self._setting_filters
                if not one.host_passes(node.state, self.prepared.spec)
            )
            self._settings[node.setting] = next(refusing, None)
        return self._settings[node.setting]

    def _searched(
        self,
        node: Node,
        cycle: SchedulingCycle,
        offer: Offer,
        index: int,
        every: bool,
    ) -> list[AllocationRequest]:
        limit = nova.conf.CONF.scheduler.max_placement_results
        search = Search(
            cycle, {node.uuid: offer}, limit, self._has_foreign_code
        )
        built = search.build(node.uuid)
        while not (passed := self.passing(node, built, index)):
            if not (built := search.more(node.uuid)):
                return []
        if every:
            cycle.rerank(node.uuid, passed)
            search.vary(node.uuid, passed, is_winner=True)
        return passed

    def _distinct(
        self, node: Node, collapsed: bool, every: bool = False
    ) -> Iterable[AllocationRequest]:
        providers = node.providers
        if self.by_kind and not every:
            providers = node.representatives(self._width + self._has_fallback)
        # There can be billions, and Nova never hears of more than its limit.
        return itertools.islice(
            self.prepared.candidates(node.root, providers, collapsed),
            nova.conf.CONF.scheduler.max_placement_results,
        )


def without_pools(
    node: Node, claims: Iterable[AllocationRequest]
) -> list[AllocationRequest]:
    """Those that Nova asks for first, when a request names the host."""
    pools = {pool.provider.uuid for pool in node.pools}
    return [c for c in claims if pools.isdisjoint(c['allocations'])]


def broken_domain_rule(
    node: Node, cycle: SchedulingCycle | None
) -> str | None:
    """A hard one. A host whose domain is not known meets no such rule."""
    if cycle and cycle.domains.hard:
        return cycle.domains.cause(cycle.path(node.uuid))
    return None

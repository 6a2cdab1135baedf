"""Watches one pass of a LocalScheduler, and changes nothing in it."""

from collections.abc import Mapping
from typing import Any

from rp_weigher.sandbox import internals
from rp_weigher.sandbox import local_scheduler
from rp_weigher.scoring import listeners


class Watch:
    """Hosts are known by their compute nodes' UUIDs."""

    def __init__(self, scheduler: local_scheduler.LocalScheduler) -> None:
        self.heard = scheduler.record()
        # Nova's queries to Placement, and the providers that they found.
        self.queries: list[str] = []
        self.offered: set[str] = set()
        self.is_cut_off = False
        self.is_refused_by_placement = False
        # host -> the filter that removed it
        self.filtered: dict[str, str] = {}
        # Nova's WeighedHosts, best first.
        self.weighed: list[Any] = []
        # host -> weigher -> what it added to Nova's weight
        self.terms: dict[str, dict[str, float]] = {}

        self._hosts = scheduler.computes.keys()
        self._ours = scheduler.weigher
        self._totals: dict[str, float] = {}
        self._weigher: Any = None
        manager = scheduler.manager.host_manager
        client = scheduler.manager.placement_client
        wrap = internals.around
        self._undo = [
            wrap(client, 'get_allocation_candidates', self._query),
            wrap(manager, 'get_weighed_hosts', self._weigh_all),
            *(
                wrap(f, 'filter_all', self._filter)
                for f in manager.enabled_filters
            ),
            *(wrap(w, 'weigh_objects', self._weigh) for w in manager.weighers),
        ]

    def stop(self) -> None:
        """Before the scheduler is asked anything else."""
        for undo in self._undo:
            undo()
        if self._ours:
            self._ours.listeners.remove(self.heard)

    @property
    def removed(self) -> Mapping[str, str]:
        """By name: the hosts that rp-weigher removed, and why."""
        if self.heard.refusals:
            return self.heard.refusals[0].removed
        return self.heard.decisions[0].removed if self.heard.decisions else {}

    @property
    def cannot_enforce(self) -> bool:
        """Whether a fault made rp-weigher refuse the request."""
        fatal = listeners.Where.HARD_SPEC, listeners.Where.PLUGIN
        return any(
            fault.where in fatal for fault in self.heard.faults
        ) and any(refusal.hard_specs for refusal in self.heard.refusals)

    def _query(self, _: Any, call: Any, context: Any, query: Any) -> Any:
        self.queries.append(query.to_querystring())
        answer = call(context, query)
        self.is_refused_by_placement |= not answer or answer[0] is None
        found = (answer and answer[0]) or []
        self.offered.update(u for each in found for u in each['allocations'])
        limit = local_scheduler.CONF.scheduler.max_placement_results
        # With more candidates than that, the limit was on hosts.
        hosts = len(self.offered.intersection(self._hosts))
        self.is_cut_off |= len(found) == limit or hosts >= limit
        return answer

    def _filter(self, owner: Any, call: Any, hosts: Any, spec: Any) -> Any:
        passed = list(call(hosts, spec) or ())
        for state in passed:
            # It may have failed before, with other candidates.
            self.filtered.pop(state.uuid, None)
        for state in set(hosts).difference(passed):
            self.filtered[state.uuid] = type(owner).__name__
        return passed

    def _weigh(self, owner: Any, call: Any, hosts: Any, spec: Any) -> Any:
        self._close_term(hosts)
        self._weigher = owner
        return call(hosts, spec)

    def _weigh_all(self, _: Any, call: Any, hosts: Any, spec: Any) -> Any:
        weighed = call(hosts, spec)
        self._close_term(weighed)
        self.weighed = list(weighed)
        return weighed

    def _close_term(self, weighed: Any) -> None:
        """A weigher's term is how far it moved Nova's running total."""
        for host in weighed:
            uuid = host.obj.uuid
            terms = self.terms.setdefault(uuid, {})
            if self._weigher not in (None, self._ours):
                name = type(self._weigher).__name__
                moved = host.weight - self._totals[uuid]
                terms[name] = terms.get(name, 0.0) + moved
            self._totals[uuid] = host.weight

"""Watches one pass of a LocalScheduler, and changes nothing in it."""

from collections.abc import Callable
from typing import Any

from rp_weigher.sandbox import local_scheduler


class Watch:
    """Hosts are known by their compute nodes' UUIDs."""

    def __init__(self, scheduler: local_scheduler.LocalScheduler) -> None:
        self.decisions = scheduler.record_decisions()
        self.session: Any = None
        # Nova's queries to Placement, and the providers that they found.
        self.queries: list[str] = []
        self.offered: set[str] = set()
        self.is_cut_off = False
        # host -> the filter that removed it
        self.filtered: dict[str, str] = {}
        # Nova's WeighedHosts, best first.
        self.weighed: list[Any] = []
        # host -> weigher -> what it added to Nova's weight
        self.terms: dict[str, dict[str, float]] = {}

        self._ours = scheduler.weigher
        self._totals: dict[str, float] = {}
        self._weigher: Any = None
        manager = scheduler.manager.host_manager
        client = scheduler.manager.placement_client
        _around(client, 'get_allocation_candidates', self._query)
        _around(manager, 'get_weighed_hosts', self._weigh_all)
        for each in manager.enabled_filters:
            _around(each, 'filter_all', self._filter)
        for each in manager.weighers:
            _around(each, 'weigh_objects', self._weigh)
        if self._ours:
            _around(self._ours, 'start_session', self._start)

    def _start(self, _: Any, call: Any, context: Any) -> Any:
        self.session = call(context)
        return self.session

    def _query(self, _: Any, call: Any, context: Any, query: Any) -> Any:
        self.queries.append(query.to_querystring())
        answer = call(context, query)
        found = (answer and answer[0]) or []
        self.offered.update(u for each in found for u in each['allocations'])
        limit = local_scheduler.CONF.scheduler.max_placement_results
        self.is_cut_off |= len(found) >= limit
        return answer

    def _filter(self, owner: Any, call: Any, hosts: Any, spec: Any) -> Any:
        passed = list(call(hosts, spec) or ())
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


def _around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """On this one object, which lives no longer than its scheduler."""
    call = getattr(owner, name)
    setattr(owner, name, lambda *args: wrapper(owner, call, *args))

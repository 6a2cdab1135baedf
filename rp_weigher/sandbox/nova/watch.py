"""Watches one request to a LocalScheduler, and changes nothing in it."""

from collections.abc import Mapping
import contextlib
import functools
from typing import Any

from rp_weigher.nova_plugin.hosts.watcher import Watcher
from rp_weigher.sandbox import internals
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.scoring.results import listeners


class Watch:
    """Hosts are known by their compute nodes' UUIDs."""

    def __init__(self, scheduler: local_scheduler.LocalScheduler) -> None:
        self.heard = scheduler.record()
        # Nova's queries to Placement, and the providers that they found.
        self.queries: list[str] = []
        self.offered: set[str] = set()
        self.is_cut_off = False
        self.is_refused_by_placement = False

        self._hosts = scheduler.computes.keys()
        self._ours = scheduler.weigher
        self._watcher = Watcher(scheduler.weigher)
        manager = scheduler.manager.host_manager
        client = scheduler.manager.placement_client
        self._undo = contextlib.ExitStack()
        self._undo.enter_context(self._watcher.watching(manager))
        self._undo.callback(
            internals.around(client, 'get_allocation_candidates', self._query)
        )

    def stop(self) -> None:
        """Before the scheduler is asked anything else."""
        self._undo.close()
        if self._ours:
            self._ours.listeners.remove(self.heard)

    @functools.cached_property
    def filtered(self) -> dict[str, str]:
        """By host: the filter that removed it. Read it after ``stop``."""
        return self._watcher.funnel.removed_by_filters()

    @property
    def weighed(self) -> list[Any]:
        """Nova's WeighedHosts, best first."""
        return self._watcher.weighed

    def terms(self, host: str) -> dict[str, float]:
        """What each weigher but ours added to Nova's weight."""
        return self._watcher.terms(host)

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

"""Builds each host's candidates by search, after a narrowed query."""

from typing import Any

import nova.conf

from rp_weigher.nova_plugin.request.backend import NovaBackend
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.search.search import Search


class SearchedBackend(NovaBackend):
    """If the search may have missed what Placement has, a retry asks it."""

    _search: Search | None = None
    _is_in_doubt = False

    def start(self, retry: Retry | None) -> SchedulingCycle:
        source = self._session.source
        as_stock = retry is not None and retry.as_stock
        if self._is_in_doubt or (as_stock and self._can_ask_placement()):
            self.answer = source.ask_as_nova()
        cycle = super().start(retry)
        self._search, self._is_in_doubt = None, False
        if source.offers:
            self._search = Search(
                cycle,
                source.offers,
                nova.conf.CONF.scheduler.max_placement_results,
                self._session.has_foreign_code,
            )
            self.attempt.build, self.attempt.sieves = self._build, True
        return cycle

    def filter(self, hosts: list[Any], index: int) -> list[Any]:
        """A host whose candidates all fail gets more, and is tried again."""
        passed = super().filter(hosts, index)
        while search := self._search:
            kept = set(passed)
            hosts = [h for h in hosts if h not in kept and _refill(search, h)]
            if not hosts:
                break
            passed += super().filter(hosts, index)
        return passed

    def expand(self, host: str, is_winner: bool) -> None:
        if self._search:
            self._search.vary(host, self.candidates(host), is_winner)

    def refresh(self) -> None:
        if self._search is None:
            super().refresh()
            return
        self.reload()
        for state in self.ranked:
            if state.uuid not in self.full:
                self._search.repair(state.uuid, state.allocation_candidates)
        self.drop_taken_candidates()

    def was_partial(self) -> bool:
        if self._search and (
            self._search.gave_up or self._session.source.gave_up
        ):
            self._is_in_doubt = self._can_ask_placement()
        return self._is_in_doubt or super().was_partial()

    def _can_ask_placement(self) -> bool:
        source = self._session.source
        return bool(self._search) and source.can_afford_novas_query

    def _build(self, host: str) -> list[AllocationRequest] | None:
        if self._search and host in self._search.offers:
            return self._search.build(host)
        return None


def _refill(search: Search, state: Any) -> bool:
    # Nova's filters leave the candidates of a host that fails for itself.
    if state.allocation_candidates and not search.has_foreign_code:
        return False
    state.allocation_candidates = search.more(state.uuid)
    return bool(state.allocation_candidates)

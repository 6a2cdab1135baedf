"""Brings one attempt more hosts and candidates, as Nova's filters need."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from rp_weigher.nova_plugin.guard import Guard
from rp_weigher.nova_plugin.shortlist import Shortlist
from rp_weigher.scoring.search.search import Search

# Nova's filters, on some HostStates.
Filter = Callable[[list[Any]], Iterable[Any] | None]
# From UUIDs to HostStates that have their candidates.
Load = Callable[[list[str]], list[Any]]


class Supply(NamedTuple):
    """With neither part, Nova has everything from the start."""

    search: Search | None = None
    shortlist: Shortlist | None = None

    def filtered(
        self,
        states: Iterable[Any],
        run_filters: Filter,
        load: Load | None,
        guard: Guard,
    ) -> list[Any]:
        """``load`` is None after the first server."""
        passed = self._with_refills(list(states), run_filters, guard)
        while load and self.shortlist and self.shortlist.has_more:
            if not (uuids := self.shortlist.more(passed)):
                break
            passed += self._with_refills(load(uuids), run_filters, guard)
        return passed

    def _with_refills(
        self, states: list[Any], run_filters: Filter, guard: Guard
    ) -> list[Any]:
        passed: list[Any] = []
        while states:
            passed += run_filters(states) or ()
            failed = set(states).difference(passed)
            states = []
            if self.search and not guard.has_failed:
                with guard:
                    states = [s for s in failed if _refill(self.search, s)]
        return passed


def _refill(search: Search, state: Any) -> bool:
    # Nova's filters leave the candidates of a host that fails for itself.
    if state.allocation_candidates and not search.has_foreign_code:
        return False
    state.allocation_candidates = search.more(state.uuid)
    return bool(state.allocation_candidates)

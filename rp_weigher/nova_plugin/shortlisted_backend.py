"""Loads the hosts of a shortlist, and others only as the filters need."""

from collections.abc import Callable
from typing import Any

from rp_weigher.nova_plugin.backend import NovaBackend
from rp_weigher.nova_plugin.shortlist import Shortlist
from rp_weigher.scoring.cycle.backend import Backend
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.backend import Wrapper
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle


class ShortlistedBackend(Wrapper[list[Any]]):
    """An attempt that follows a failed one has no shortlist."""

    def __init__(
        self,
        inner: Backend[list[Any]],
        base: NovaBackend,
        make: Callable[[SchedulingCycle, Any], Shortlist | None],
    ) -> None:
        """``make`` takes the cycle and the RequestSpec."""
        super().__init__(inner)
        self._base = base
        self._make = make
        self._shortlist: Shortlist | None = None

    def start(self, retry: Retry | None) -> SchedulingCycle | None:
        cycle, self._shortlist = self._inner.start(retry), None
        if cycle and (retry is None or retry.is_after_race):
            self._shortlist = self._make(cycle, self._base.spec)
        return cycle

    def hosts(self, index: int) -> list[Any]:
        base, shortlist = self._base, self._shortlist
        if index or shortlist is None:
            return self._inner.hosts(index)
        uuids = shortlist.first(*base.answer, base.spec, base.attempt.servers)
        return self._load(shortlist, uuids)

    def filter(self, hosts: list[Any], index: int) -> list[Any]:
        passed, shortlist = self._inner.filter(hosts, index), self._shortlist
        while index == 0 and shortlist and (uuids := shortlist.more(passed)):
            passed += self._inner.filter(self._load(shortlist, uuids), index)
        return passed

    def reopen(self, alternates: int) -> list[Any] | None:
        """The shortlist may have too few hosts in a winner's cell."""
        base, shortlist = self._base, self._shortlist
        reopened = self._inner.reopen(alternates)
        if shortlist is None or reopened is not None:
            return reopened
        taken = {choice.host for choice in base.claimed}
        free = [state for state in base.ranked if state.uuid not in taken]
        added: list[Any] = []
        for cell in sorted(set(map(base.cell, taken)), key=str):
            while sum(s.cell_uuid == cell for s in free + added) < alternates:
                if not (uuids := shortlist.more_in(cell)):
                    break
                added += self._inner.filter(self._load(shortlist, uuids), 0)
        return [*base.remaining(), *added] if added else None

    def was_partial(self) -> bool:
        if self._shortlist and self._shortlist.has_more:
            return True
        return self._inner.was_partial()

    def _load(self, shortlist: Shortlist, uuids: list[str]) -> list[Any]:
        admitted, loaded = self._base.load(uuids), self._base.attempt.states
        for uuid in uuids:
            if uuid in loaded:
                shortlist.learn(loaded[uuid])
        return admitted

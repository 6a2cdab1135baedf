"""Gives up an attempt on a partial answer as soon as that shows."""

from typing import Any

from rp_weigher.nova_plugin.accelerator import Accelerator
from rp_weigher.nova_plugin.attempt import Answer
from rp_weigher.nova_plugin.backend import NovaBackend
from rp_weigher.scoring.cycle.backend import Backend
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.backend import Wrapper
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle


class PartialBackend(Wrapper[list[Any]]):
    """It also counts each claim in the answers that the worker keeps."""

    def __init__(
        self,
        inner: Backend[list[Any]],
        base: NovaBackend,
        accelerator: Accelerator,
    ) -> None:
        super().__init__(inner)
        self._base, self._accelerator = base, accelerator
        self._answers = accelerator.partial
        # Whether Placement has refused a claim from a reused answer.
        self._is_stale = False

    def start(self, retry: Retry | None) -> SchedulingCycle | None:
        self._is_stale = False
        if (
            retry
            and self._answers.are_used
            and (fresh := self._accelerator.ask_afresh())
        ):
            self._base.answer = Answer(*fresh)
        return self._inner.start(retry)

    def filter(self, hosts: list[Any], index: int) -> list[Any]:
        passed = self._inner.filter(hosts, index)
        # The hosts of the query that was not made would now be on the list.
        if self._answers.lacks_fallback and self._accelerator.ran_out_of_hosts:
            return []
        return passed

    def claim(self, index: int, host: str) -> bool:
        if self._is_stale:
            return False
        if not self._inner.claim(index, host):
            self._is_stale = self._answers.is_reused
            return False
        self._answers.recent.count(self._base.claimed[-1].candidate)
        return True

    def refresh(self) -> None:
        if not self._is_stale:
            self._inner.refresh()

    def release(self) -> bool:
        if self._base.claimed:
            self._answers.recent.clear()
        return self._inner.release()

    def was_partial(self) -> bool:
        return self._answers.are_used or self._inner.was_partial()

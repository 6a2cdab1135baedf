"""Which attempt follows one that has failed, and when to stop.

Before we refuse a request, we try whatever stock Nova might have placed.
"""

from collections.abc import Iterable
import itertools

from rp_weigher.scoring.cycle.backend import Attempted
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.fit import room

# So that no hint can cause more than three times stock Nova's claims.
MAX_CLAIMING_ATTEMPTS = 3


class Attempts:
    def __init__(
        self, backend: Attempted, servers: int, may_plan: bool = True
    ) -> None:
        """``may_plan`` is whether one can follow another plan for domains."""
        self._backend = backend
        self._servers = servers
        self._may_plan = may_plan
        self._last = Retry()
        # How many attempts have claimed in vain.
        self._spent = 0
        self._has_raced = False
        # Whether it has held all its claims, and given them up.
        self._has_fitted = False

    def after(
        self, cycle: SchedulingCycle | None, claimed: int
    ) -> Retry | None:
        """Releases an attempt's claims, and returns the next, if any.

        ``claimed`` servers had found a host. There is no cycle if the attempt
        made stock Nova's choices.
        """
        last, retry, fits = self._last, None, claimed == self._servers
        self._has_fitted |= fits and not last.is_rehearsal
        if fits and last.is_rehearsal:
            retry = last._replace(is_rehearsal=False)
        elif fits and self._backend.crowded_a_host():
            retry = last
        elif cycle and not fits:
            self._spent += bool(claimed) and not last.is_rehearsal
            retry = self._with_other_choices(cycle, claimed)
        if not self._backend.release():
            return None
        if retry is None and self._backend.lost_a_race():
            retry = Retry(as_stock=fits and last.as_stock, is_after_race=True)
            self._spent, self._has_raced = 0, True
        elif retry is None:
            if fits or not self._has_fitted:
                return None
            # A claim that failed on its way to Placement may work next time.
            retry, self._has_fitted = Retry(), False
        # A refusal that is checked again must not cost its claims again.
        if self._has_raced and not fits and self._servers > 1:
            retry = retry._replace(is_rehearsal=True)
        self._last = retry
        return retry

    def _with_other_choices(
        self, cycle: SchedulingCycle, claimed: int
    ) -> Retry | None:
        # Stock Nova would ignore a hard domain rule, so it sets no standard.
        # Otherwise the last attempt is kept for its choices.
        follows_stock = not cycle.domains.hard
        if self._spent >= MAX_CLAIMING_ATTEMPTS - follows_stock:
            return Retry(as_stock=True) if follows_stock else None
        plan = cycle.domains.retry_state() if self._may_plan else None
        if plan or self._backend.was_partial():
            return Retry(retry_state=plan, is_rehearsal=plan is not None)
        if follows_stock and _stock_might_fit(
            cycle, claimed, self._servers, self._backend.offered()
        ):
            return Retry(as_stock=True)
        return None


def _stock_might_fit(
    cycle: SchedulingCycle, claimed: int, servers: int, hosts: Iterable[str]
) -> bool:
    """Our choice for one server can take the room that another needed."""
    if not claimed:
        return False
    fits = (
        room.at_most(cycle.request, cycle.ledger.host(host, False))
        for host in hosts
    )
    return any(claimed + n >= servers for n in itertools.accumulate(fits))

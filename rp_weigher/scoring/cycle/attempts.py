"""Which attempt follows one that has failed, and when to stop.

Before we refuse a request, we try whatever stock Nova might have placed.
"""

from collections.abc import Generator, Iterable
import itertools
from typing import NamedTuple, Protocol

from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.fit import room

# So that no hint can cause more than three times stock Nova's claims.
MAX_CLAIMING_ATTEMPTS = 3


class Ending(NamedTuple):
    """Of an attempt whose claims are not to be kept."""

    # None if the attempt made stock Nova's choices.
    cycle: SchedulingCycle | None
    # How many servers had found a host.
    claimed: int


class Attempted(Protocol):
    """What ran the attempt. ``Backend`` says what each method is for."""

    def offered(self) -> Iterable[str]: ...

    def was_partial(self) -> bool: ...

    def release(self) -> bool: ...

    def lost_a_race(self) -> bool: ...


def attempts(
    backend: Attempted, servers: int, may_plan: bool = True
) -> Generator[Retry | None, Ending, None]:
    """Yields None for the first. Send it how each ended, to get the next.

    It releases each attempt's claims, so none is left when it stops.
    ``may_plan`` is whether an attempt can follow another plan for domains.
    """
    retry: Retry | None = None
    # How many attempts have claimed in vain.
    spent, has_raced = 0, False
    while True:
        cycle, claimed = yield retry
        last, retry, fits = retry or Retry(), None, claimed == servers
        if fits and last.is_rehearsal:
            retry = last._replace(is_rehearsal=False)
        elif cycle and not fits:
            spent += bool(claimed) and not last.is_rehearsal
            # Stock Nova would ignore a hard domain rule, so it sets no
            # standard. Otherwise the last attempt is kept for its choices.
            follows_stock = not cycle.domains.hard
            if spent < MAX_CLAIMING_ATTEMPTS - follows_stock:
                plan = cycle.domains.retry_state() if may_plan else None
                if plan or backend.was_partial():
                    rehearses = plan is not None
                    retry = Retry(retry_state=plan, is_rehearsal=rehearses)
                elif follows_stock and _stock_might_fit(
                    cycle, claimed, servers, backend.offered()
                ):
                    retry = Retry(as_stock=True)
            elif follows_stock:
                retry = Retry(as_stock=True)
        if not backend.release():
            return
        if retry is None:
            if not backend.lost_a_race():
                return
            retry = Retry(as_stock=fits and last.as_stock, is_after_race=True)
            spent, has_raced = 0, True
        # A refusal that is checked again must not cost its claims again.
        if has_raced and not fits and servers > 1:
            retry = retry._replace(is_rehearsal=True)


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

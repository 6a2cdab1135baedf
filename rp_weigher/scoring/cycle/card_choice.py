"""Picks among a ranked host's equally good candidates, by their cards."""

from collections.abc import Sequence

from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.devices import cards
from rp_weigher.scoring.devices import scarce


def settle(
    cycle: SchedulingCycle, host: str, held: list[AllocationRequest]
) -> None:
    """Looks closer at the host that won, for the cards of its devices."""
    policy = cycle.ledger.computes.policy(host)
    if len(held) < 2 or not (
        cycle.has_rules(host) and scarce.may_take(cycle.request, policy)
    ):
        return
    if cards.are_shared(found := cards_of(cycle, host, held[0], True)):
        totals = [score.total for score in cycle.score_each(host, held)]
        most = max(totals)
        tied = [n for n, total in enumerate(totals) if total == most]
        choose(cycle, host, held, tied, found)


def cards_of(
    cycle: SchedulingCycle, host: str, best: AllocationRequest, may_ask: bool
) -> cards.Cards:
    """``may_ask`` allows a call to Placement, for the providers' names."""
    computes = cycle.ledger.computes
    [one], policy = cycle.candidates(host, [best]), computes.policy(host)
    asks = may_ask and cards.needs_names(one, policy)
    names = computes.provider_names(host) if asks else {}
    return cards.of(one.host, policy, names)


def choose(
    cycle: SchedulingCycle,
    host: str,
    held: list[AllocationRequest],
    tied: Sequence[int],
    found: cards.Cards,
) -> None:
    """Moves to the front whichever of these keeps best to its cards."""
    policy, chosen = cycle.ledger.computes.policy(host), tied[0]
    if cards.are_shared(found):
        candidates = cycle.candidates(host, [held[number] for number in tied])
        merits = [cards.merit(each, policy, found) for each in candidates]
        chosen = tied[merits.index(max(merits))]
    cycle.put_first(host, held, chosen)

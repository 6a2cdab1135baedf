"""Picks among a ranked host's equally good candidates, by their cards."""

from collections.abc import Mapping, Sequence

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
    [best] = cycle.candidates(host, held[:1])
    names: Mapping[str, str] = {}
    if cards.needs_names(best, policy):
        names = cycle.ledger.computes.provider_names(host)
    if cards.are_shared(cards.of(best.host, policy, names)):
        totals = [score.total for score in cycle.score_each(host, held)]
        most = max(totals)
        tied = [n for n, total in enumerate(totals) if total == most]
        choose(cycle, host, held, tied, names)


def choose(
    cycle: SchedulingCycle,
    host: str,
    held: list[AllocationRequest],
    tied: Sequence[int],
    names: Mapping[str, str] | None = None,
) -> None:
    """Moves to the front whichever of these keeps best to its cards."""
    policy, chosen = cycle.ledger.computes.policy(host), tied[0]
    candidates = cycle.candidates(host, [held[number] for number in tied])
    found = cards.of(candidates[0].host, policy, names or {})
    if cards.are_shared(found):
        merits = [cards.merit(each, policy, found) for each in candidates]
        chosen = tied[merits.index(max(merits))]
    cycle.put_first(host, held, chosen)

"""Picks among a ranked host's equally good claims, by their cards."""

from collections.abc import Mapping, Sequence

from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.cycle.scheduling_cycle import Pass
from rp_weigher.scoring.devices import cards
from rp_weigher.scoring.devices import scarce


def settle(run: Pass, host: str, held: list[Claim]) -> None:
    """Looks closer at the host that won, for the cards of its devices."""
    policy = run.ledger.computes.policy(host)
    if len(held) < 2 or not (
        run.has_rules(host) and scarce.may_take(run.request, policy)
    ):
        return
    [best] = run.candidates(host, held[:1])
    names: Mapping[str, str] = {}
    if cards.needs_names(best, policy):
        names = run.ledger.computes.provider_names(host)
    if cards.are_shared(cards.of(best.host, policy, names)):
        totals = [score.total for score in run.score_each(host, held)]
        most = max(totals)
        tied = [n for n, total in enumerate(totals) if total == most]
        choose(run, host, held, tied, names)


def choose(
    run: Pass,
    host: str,
    held: list[Claim],
    tied: Sequence[int],
    names: Mapping[str, str] | None = None,
) -> None:
    """Moves to the front whichever of these keeps best to its cards."""
    policy, chosen = run.ledger.computes.policy(host), tied[0]
    candidates = run.candidates(host, [held[number] for number in tied])
    found = cards.of(candidates[0].host, policy, names or {})
    if cards.are_shared(found):
        merits = [cards.merit(each, policy, found) for each in candidates]
        chosen = tied[merits.index(max(merits))]
    run.put_first(host, held, chosen)

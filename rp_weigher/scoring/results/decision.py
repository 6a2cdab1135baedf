"""Why one host won."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rp_weigher.scoring import mixes
from rp_weigher.scoring.results import ranking

# The term that stands for all the other weighers together.
NOVA = 'nova'

# What decides where no rule or weigher does.
ONLY_HOST = 'being the only host'
TIE = 'a tie'
CHANCE = 'host_subset_size or a failed claim'

# A lead smaller than this is rounding, not a preference.
_NOISE = 1e-10


class Standing(NamedTuple):
    """One host's place in one decision."""

    score: ranking.Score
    # Nova's final weight; None when Nova had only one host to weigh.
    weight: float | None
    # What each of Nova's other weighers added to it, by its class's name.
    weighers: Mapping[str, float] = {}

    @property
    def host(self) -> str:
        return self.score.candidate.host.name

    def terms(self) -> dict[str, float]:
        terms = self.score.by_rule()
        if self.weight is not None:
            terms[NOVA] = self.weight - self.score.total
        return terms

    def named_terms(self) -> dict[str, float]:
        return with_weighers(self.terms(), self.weighers)


def with_weighers(
    terms: Mapping[str, float], weighers: Mapping[str, float]
) -> dict[str, float]:
    """With each of Nova's weighers, if they are known, in place of NOVA."""
    if not weighers:
        return dict(terms)
    return {k: v for k, v in terms.items() if k != NOVA} | dict(weighers)


def told_apart(words: Sequence[str], points: Sequence[float]) -> Sequence[str]:
    """Two hosts' reasons, with their points if the words are the same."""
    if words[0] != words[1]:
        return words
    for digits in range(3, 18):
        shown = [f'{value:.{digits}g} points' for value in points]
        if shown[0] != shown[1]:
            break
    return [_joined(words[0], each) for each in shown]


def _joined(*words: str) -> str:
    return ', '.join(filter(None, words))


def deciding_term(
    winner: Mapping[str, float], runner_up: Mapping[str, float]
) -> str | None:
    """The term that gave the winner most of its lead; None if it has none."""
    leads = {
        name: winner.get(name, 0.0) - runner_up.get(name, 0.0)
        for name in sorted({*winner, *runner_up})
    }
    if sum(leads.values()) < _NOISE:
        return None
    return max(leads, key=leads.__getitem__)


class Decision(NamedTuple):
    """The placing of one server."""

    request_id: str | None
    instance: str | None
    # The winner, then the others in Nova's order.
    standings: Sequence[Standing]
    # host -> the hard rule, or other cause, that removed it
    removed: Mapping[str, str]
    # How many hosts passed the filters; ``standings`` may list fewer.
    hosts_ranked: int
    # The mix of recent requests, if any host was scored by it.
    mix: mixes.Mix | None
    # Whether Nova alone takes a host that we would not.
    disagrees: bool = False
    # In shadow mode, what we would have decided. Its runner-up is Nova's
    # choice, if that differs in the host or the devices.
    shadow: 'Decision | None' = None

    @property
    def winner(self) -> Standing:
        return self.standings[0]

    @property
    def runner_up(self) -> Standing | None:
        return self.standings[1] if len(self.standings) > 1 else None

    def decided_by(self) -> str:
        if self.runner_up is None:
            return ONLY_HOST
        winner = self.winner.named_terms()
        runner_up = self.runner_up.named_terms()
        if term := deciding_term(winner, runner_up):
            return term
        return CHANCE if deciding_term(runner_up, winner) else TIE

    def reason(self) -> str:
        pairs = zip(self.standings, self.reasons(), strict=False)
        return '; '.join(f'{one.host}: {text}' for one, text in pairs if text)

    def reasons(self) -> Sequence[str]:
        """What the deciding rule or weigher saw on each of the best two."""
        name, pair = self.decided_by(), self.standings[:2]
        if name in (ONLY_HOST, TIE, CHANCE):
            return ()
        scores = [standing.score for standing in pair]
        words = [score.reasons().get(name, '') for score in scores]
        if words[0] == words[1]:
            words = [
                _joined(words[0], one.detail(name, other))
                for one, other in (scores, scores[::-1])
            ]
        points = [standing.named_terms().get(name, 0.0) for standing in pair]
        return told_apart(words, points)

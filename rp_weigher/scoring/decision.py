"""Why one host won."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rp_weigher.scoring import mixes
from rp_weigher.scoring import ranking

# The term that stands for all the other weighers together.
NOVA = 'nova'

# A lead smaller than this is rounding, not a preference.
_NOISE = 1e-10


class Standing(NamedTuple):
    """One host's place in one decision."""

    score: ranking.Score
    # Nova's final weight; None when Nova had only one host to weigh.
    weight: float | None

    @property
    def host(self) -> str:
        return self.score.candidate.host.name

    def terms(self) -> dict[str, float]:
        terms = self.score.by_rule()
        if self.weight is not None:
            terms[NOVA] = self.weight - self.score.total
        return terms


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
    # What ``defragment`` expected, if any host was scored by it.
    mix: mixes.Mix | None

    @property
    def winner(self) -> Standing:
        return self.standings[0]

    @property
    def runner_up(self) -> Standing | None:
        return self.standings[1] if len(self.standings) > 1 else None

    def decided_by(self) -> str:
        if self.runner_up is None:
            return 'being the only host'
        winner, runner_up = self.winner.terms(), self.runner_up.terms()
        if term := deciding_term(winner, runner_up):
            return term
        if deciding_term(runner_up, winner):
            return 'host_subset_size or a failed claim'
        return 'a tie'

    def reason(self) -> str:
        """What the deciding rule saw on the two hosts."""
        name = self.decided_by()
        return '; '.join(
            f'{standing.host}: {reason}'
            for standing in (self.winner, self.runner_up)
            if standing and (reason := standing.score.reasons().get(name))
        )

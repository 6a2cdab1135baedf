"""Between equal hosts, prefers the one with the fewest unrequested traits."""

from collections.abc import Collection

from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import REFERENCE, Policy

# What an unrequested trait costs: enough to settle a tie, and no more.
TRAIT_COST = 1e-9


def requested_traits(request: model.Request, policy: Policy) -> frozenset[str]:
    """Those required or preferred, in every spelling."""
    wished = [wish.trait for wish in request.specs.wishes if wish.preferred]
    wanted = [*request.required_traits, *wished, *policy.preferred_traits]
    return frozenset().union(*map(names.spellings, wanted))


def counted(traits: Collection[str], policy: Policy) -> Collection[str]:
    if '*' in policy.traits:
        return traits
    return [trait for trait in traits if policy.is_counted[trait]]


class Plainest(rule.Rule):
    matters = rule.Matters.TIE
    reads = rule.Reads.HOST

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        # To be measured does not make a host special.
        self._free = requested_traits(request, policy) | cpu_load.TRAITS

    def applies(self) -> bool:
        # That formula counts traits in its own way.
        return self.policy.strategy != REFERENCE

    def score(self, candidate: model.Candidate) -> float:
        return -TRAIT_COST * self._unrequested(candidate)

    def detail(self, candidate: model.Candidate) -> str:
        return f'{self._unrequested(candidate)} unrequested trait(s)'

    def _unrequested(self, candidate: model.Candidate) -> int:
        traits = counted(candidate.traits(), self.policy)
        return len(traits) - len(self._free.intersection(traits))

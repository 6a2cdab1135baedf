"""Prefers candidates that meet the flavor's ``rp_weigher:prefer`` rules."""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.policy import Policy

# More rules than this share the points, to stay below one trait.
MAX_SCORE = 5


class AffinityRule(rule.Rule):
    """One for each rule that holds."""

    # What a flavor asks for beats all that we assume.
    worth = 120.0
    outweighs_room = True
    symmetric = True
    facts = rule.Facts.RESOURCES

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._constraints, _ = constraints.soft(request)

    def applies(self) -> bool:
        return bool(self._constraints)

    def score(self, candidate: model.Candidate) -> float:
        rules = len(self._constraints)
        met = rules - len(self._broken(candidate))
        return met * min(1.0, MAX_SCORE / rules)

    def reason(self, candidate: model.Candidate) -> str:
        broken = self._broken(candidate)
        return f'misses {"; ".join(broken)}' if broken else 'meets every rule'

    def _broken(self, candidate: model.Candidate) -> list[str]:
        return [
            constraint.clause.text
            for constraint in self._constraints
            if not constraint.holds(self.request, candidate)
        ]

"""Prefers candidates that meet the flavor's ``rp_weigher:prefer`` rules."""

from rp_weigher.scoring import constraints
from rp_weigher.scoring import model
from rp_weigher.scoring import policy as policy_module
from rp_weigher.scoring import rule


class AffinityRule(rule.Rule):
    """The share of the rules that hold."""

    # A little over locality: what a flavor asks for beats what we assume.
    worth = 120.0
    symmetric = True

    def __init__(
        self, request: model.Request, policy: policy_module.Policy
    ) -> None:
        super().__init__(request, policy)
        self._constraints, _ = constraints.soft(request)

    def applies(self) -> bool:
        return bool(self._constraints)

    def score(self, candidate: model.Candidate) -> float:
        return 1 - len(self._broken(candidate)) / len(self._constraints)

    def reason(self, candidate: model.Candidate) -> str:
        broken = self._broken(candidate)
        return f'misses {"; ".join(broken)}' if broken else 'meets every rule'

    def _broken(self, candidate: model.Candidate) -> list[str]:
        return [
            constraint.clause.text
            for constraint in self._constraints
            if not constraint.holds(self.request, candidate)
        ]

"""The ``reference`` strategy: the formula proposed for Nova itself."""

import math

from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import REFERENCE, Policy
from rp_weigher.scoring.rules.capacity import by_class
from rp_weigher.scoring.rules.capacity import plainest


class Reference(rule.Rule):
    """The mean of a resource score and of requested / present traits."""

    matters = rule.Matters.CAPACITY
    reads = rule.Reads.AMOUNTS

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._requested = plainest.requested_traits(request, policy)

    def applies(self) -> bool:
        return self.policy.strategy == REFERENCE

    def score(self, candidate: model.Candidate) -> float:
        present = plainest.counted(candidate.traits(), self.policy)
        present = set(present) - (cpu_load.TRAITS - self._requested)
        traits = len(self._requested.intersection(present)) / (
            len(present) or 1
        )
        score = (self._resource_score(candidate) + traits) / 2
        return score if self.policy.weight_multiplier >= 0 else 1 - score

    def reason(self, candidate: model.Candidate) -> str:
        return by_class.describe(candidate, self.policy)

    def _resource_score(self, candidate: model.Candidate) -> float:
        """Every class of the flattened tree counts, requested or not."""
        amounts = by_class.amounts(candidate)
        totals = dict(candidate.host.totals())
        for name, (_, capacity, used) in amounts.items():
            if not any(
                name in candidate.allocations.get(uuid, ())
                for uuid in candidate.host.tree
            ):
                totals[name] = model.Inventory(capacity, used)  # shared
        scores, weights = [], []
        for name, (capacity, used) in totals.items():
            amount = amounts[name][0] if name in amounts else 0
            weights.append(self.policy.settings[name].weight)
            scores.append(
                weights[-1] * by_class.spread(amount, capacity, used)
            )
        return math.fsum(scores) / (math.fsum(weights) or 1.0)

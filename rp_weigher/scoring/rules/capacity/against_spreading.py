"""Lets a strategy that packs work beside Nova's weighers that spread."""

import math

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import Policy

# Nova's weighers give a point for an empty host's free room, and more as the
# emptiest host fills. This outweighs them until that one is half full.
TIMES = 2.0


class AgainstSpreading(rule.Rule):
    """TIMES * each weigher's multiplier * the share in use of its class."""

    matters = rule.Matters.CAPACITY
    reads = rule.Reads.HOST

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._multipliers = policy.spread_by_nova

    def applies(self) -> bool:
        return bool(self._multipliers)

    def score(self, candidate: model.Candidate) -> float:
        totals = candidate.host.totals()
        return TIMES * math.fsum(
            [
                multiplier * min(held.used / held.capacity, 1)
                for name, multiplier in self._multipliers.items()
                if (held := totals.get(name)) and held.capacity
            ]
        )

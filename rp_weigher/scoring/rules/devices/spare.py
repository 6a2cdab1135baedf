"""Prefers hosts with no idle devices of a class that is not requested."""

import functools
import math

from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring import rule
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import scale

# One idle device costs this share less than very many do.
FEW = 0.2


class Spare(rule.Rule):
    """-idle_cost * (1 - FEW / sqrt(free)), for the dearest class.

    Classes are not added up: the functions of one card are a class each.
    """

    matters = rule.Matters.ASSUMED

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        if not request.has_untracked_pci:
            self.reads = rule.Reads.HOST
        # It would drown that strategy's close calls.
        self._few = 0.0 if policy.defragments else FEW
        self._costs = names.Lookup(
            functools.partial(scale.idle_cost, request=request, policy=policy)
        )

    def applies(self) -> bool:
        return self.request.cloud_has_devices

    def score(self, candidate: model.Candidate) -> float:
        if not scarce.stock(candidate.host, self.policy):
            return 0.0
        return min(self._idle(candidate).values(), default=0.0)

    def reason(self, candidate: model.Candidate) -> str:
        return ', '.join(f'idle {n}' for n in sorted(self._idle(candidate)))

    def detail(self, candidate: model.Candidate) -> str:
        return scarce.describe_stock(candidate.host, self.policy)

    def _idle(self, candidate: model.Candidate) -> dict[str, float]:
        stock = scarce.stock(candidate.host, self.policy)
        taken = scarce.taken(self.request, candidate, self.policy)
        return {
            name: -self._costs[name] * (1 - self._few / math.sqrt(free))
            for name, (_, free) in stock.items()
            if free and name not in taken
        }

"""Prefers hosts with no idle devices of a class that is not requested."""

from collections.abc import Collection
import math

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import stranding
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import scale

# Keeps the rule below locality on a host with many kinds of device.
MAX_IDLE_CLASSES = 4


class Spare(rule.Rule):
    """Each idle class costs STEP + SLOPE * free / capacity."""

    matters = rule.Matters.ASSUMED

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        if not request.has_untracked_pci:
            self.reads = rule.Reads.HOST
        # Where the mix asks for a class, it measures how much is at stake.
        self._measured: Collection[str] = ()
        if request.mix and stranding.is_learnt(request, policy):
            self._measured = request.mix.classes
        self._slope = 0.0 if policy.defragments else scale.SLOPE

    def score(self, candidate: model.Candidate) -> float:
        if not scarce.stock(candidate.host, self.policy):
            return 0.0
        return math.fsum([score for score, _ in self._idle(candidate)])

    def reason(self, candidate: model.Candidate) -> str:
        return ', '.join(f'idle {name}' for _, name in self._idle(candidate))

    def detail(self, candidate: model.Candidate) -> str:
        return scarce.describe_stock(candidate.host, self.policy)

    def _idle(self, candidate: model.Candidate) -> list[tuple[float, str]]:
        stock = scarce.stock(candidate.host, self.policy)
        taken = scarce.taken(self.request, candidate, self.policy)
        idle = []
        for name, (capacity, free) in stock.items():
            if free and name not in taken:
                slope = 0.0 if name in self._measured else self._slope
                idle.append(
                    (-scale.STEP - slope * free / (capacity or free + 1), name)
                )
        return sorted(idle)[:MAX_IDLE_CLASSES]

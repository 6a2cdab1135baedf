"""Prefers the place that strands the fewest devices for requests to come."""

import math

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import stranding
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import scale

# Close calls are hundredths of a device, and must outweigh Nova's weighers.
# Whole devices must not outweigh locality. So the scale is logarithmic.
CLOSE_CALL = 0.02
HEIGHT = 0.6 * scale.STEP
MOST = 3 * scale.STEP


class Learnt(rule.Rule):
    """-HEIGHT * asinh(cost / CLOSE_CALL), within MOST either way."""

    matters = rule.Matters.PACKING

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        if request.guest is None and not request.has_untracked_pci:
            self.reads = rule.Reads.AMOUNTS
        self._applies = stranding.is_learnt(request, policy)
        if self._applies:
            self._coming = stranding.expected(request, policy)

    def applies(self) -> bool:
        return self._applies

    def score(self, candidate: model.Candidate) -> float:
        if not (change := self._change(candidate)):
            return 0.0
        score = -HEIGHT * math.asinh(change.cost / CLOSE_CALL)
        return max(min(score, MOST), -MOST)

    def reason(self, candidate: model.Candidate) -> str:
        change = self._change(candidate)
        return change.in_words(self._coming.mix) if change else ''

    def detail(self, candidate: model.Candidate) -> str:
        return scarce.describe_stock(candidate.host, self.policy)

    def _change(self, candidate: model.Candidate) -> stranding.Change | None:
        """None on a host with no device that the mix asks for."""
        if not scarce.stock(candidate.host, self.policy):
            return None
        free = candidate.host.derived(stranding.FreeCapacity, self._coming)
        return (
            free.change(self.request, candidate) if free.has_devices else None
        )

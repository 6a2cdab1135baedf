"""Avoids a host whose last devices are promised to builds on their way.

Placement arbitrates neither NUMA nodes nor the devices outside it. Until the
compute node reports, every request would see the same ones free.
"""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.fit import room
from rp_weigher.scoring.rules.devices import scale

# More than stranding can make up.
COST = 7 * scale.STEP


class InFlight(rule.Rule):
    """-COST if those builds, were they like this one, would leave no room."""

    matters = rule.Matters.PACKING
    reads = rule.Reads.HOST

    def applies(self) -> bool:
        return room.can_be_refused_late(self.request)

    def score(self, candidate: model.Candidate) -> float:
        is_taken = room.is_spoken_for(self.request, candidate.host)
        return -COST if is_taken else 0.0

    def reason(self, candidate: model.Candidate) -> str:
        if self.score(candidate):
            return 'builds in flight may take what is left'
        return ''

"""Keeps room on the hosts that some requests cannot do without.

Servers that keep off a GPU host must go somewhere. They should not crowd the
only hosts with SR-IOV, with some trait, of some size or in some zone.
"""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import special_needs
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import scale

# In steps. It makes up for an idle device.
EACH = 1.2
# Keeps the rule below locality.
MOST_NEEDS = 3


class SpecialHosts(rule.Rule):
    """EACH * step for each need of recent requests that the host cannot meet.

    It counts what a host lacks, so that what every host has changes nothing.
    """

    matters = rule.Matters.ROOM
    reads = rule.Reads.HOST

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._needs = special_needs.beside(request, policy)
        self._each = EACH * scale.step(policy)

    def applies(self) -> bool:
        # That strategy counts traits and sizes itself, in finer steps.
        return self._needs is not None and not self.policy.defragments

    def score(self, candidate: model.Candidate) -> float:
        unmet = special_needs.unmet(candidate.host, self._needs)
        return self._each * min(len(unmet), MOST_NEEDS)

    def reason(self, candidate: model.Candidate) -> str:
        unmet = special_needs.unmet(candidate.host, self._needs)
        needs = ' or '.join(unmet[:MOST_NEEDS])
        return needs and f'no use to requests for {needs}'

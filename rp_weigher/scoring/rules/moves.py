"""On a move, prefers the PCI devices that the target will take anyway.

The target's claim for a move ignores Placement: it picks the guest's NUMA
nodes and devices afresh. If the scheduler has claimed others, a live migration
can fail, and any other move leaves the server with allocations for both.
"""

import collections

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.fit import numa_fit
from rp_weigher.scoring.fit import pci_fit


class MovesRule(rule.Rule):
    """0 if they agree. Else down to -2, and -1 more if out of reach."""

    worth = 10_000.0
    symmetric = True
    # It tells identical devices apart, but gives like hosts the same score.
    # Whoever lists candidates keeps twins for ``target_picks_devices``.
    facts = rule.Facts.RESOURCES

    def applies(self) -> bool:
        return self.request.target_picks_devices

    def score(self, candidate: model.Candidate) -> float:
        if not (share := self._share_passed_over(candidate)):
            return 0.0
        # The share lets a search improve one device at a time.
        return -1 - share - self._is_out_of_reach(candidate)

    def reason(self, candidate: model.Candidate) -> str:
        if not self._share_passed_over(candidate):
            return ''
        return 'the compute node would take other PCI devices'

    def _share_passed_over(self, candidate: model.Candidate) -> float:
        """Of the claimed devices; 0 if the target's choice is not known."""
        if not (taken := numa_fit.landing(self.request, candidate).devices):
            return 0.0
        claimed = collections.Counter(
            provider
            for pci in self.request.pci_requests
            for provider in candidate.providers_of(pci.groups)
        )
        asked = claimed.total()
        for pool, amount in taken:
            claimed[pool.provider or ''] -= amount
        return (+claimed).total() / asked

    def _is_out_of_reach(self, candidate: model.Candidate) -> bool:
        """Whether a live migration could not have them from its nodes."""
        nodes = numa_fit.landing(self.request, candidate).nodes
        claimed = pci_fit.needs(self.request, candidate, as_claimed=True)
        return pci_fit.take(candidate.host, claimed, nodes) is None

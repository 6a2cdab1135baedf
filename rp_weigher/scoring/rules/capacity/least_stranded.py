"""The ``defragment`` strategy: strand the least for the requests to come."""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import stranding
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy


class LeastStranded(rule.Rule):
    """From 0 to 1, and 0.5 for a placement that changes nothing.

    cost = more stranded + EMPTINESS_COST * emptiness
    score = 0.5 - 0.5 * cost / (1 + |cost|)
    """

    matters = rule.Matters.CAPACITY

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        if request.guest is None and not request.has_untracked_pci:
            self.reads = rule.Reads.AMOUNTS
        if policy.defragments:
            self._coming = stranding.expected(request, policy)
            if scarce.may_take(request, policy):
                self.matters = rule.Matters.PACKING

    def applies(self) -> bool:
        return self.policy.defragments

    def score(self, candidate: model.Candidate) -> float:
        cost = self._change(candidate).cost
        return 0.5 - 0.5 * cost / (1 + abs(cost))

    def reason(self, candidate: model.Candidate) -> str:
        return self._change(candidate).in_words(
            stranding.learnt_mix(self.request, self.policy)
        )

    def _change(self, candidate: model.Candidate) -> stranding.Change:
        free = candidate.host.derived(stranding.FreeCapacity, self._coming)
        return free.change(self.request, candidate)

"""The base of the preferences on how a server fills a host's devices."""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import stranding
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy


class Filling(rule.Rule):
    """Stands back for the learnt demand, which does this better."""

    matters = rule.Matters.PACKING

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        if not request.has_untracked_pci:
            self.reads = rule.Reads.AMOUNTS

    def applies(self) -> bool:
        policy = self.policy
        return scarce.may_take(self.request, policy) and not (
            policy.defragments or stranding.is_learnt(self.request, policy)
        )

"""Prefers hosts and NUMA nodes whose scarce devices would not be wasted."""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import REFERENCE
from rp_weigher.scoring.rules.devices import clear_nodes
from rp_weigher.scoring.rules.devices import feed
from rp_weigher.scoring.rules.devices import in_flight
from rp_weigher.scoring.rules.devices import learnt
from rp_weigher.scoring.rules.devices import pack
from rp_weigher.scoring.rules.devices import spare


class DevicesRule(rule.Combined):
    worth = 10.0
    symmetric = True
    facts = rule.Facts.RESOURCES
    preferences = (
        spare.Spare,
        learnt.Learnt,
        pack.Pack,
        feed.Feed,
        clear_nodes.ClearNodes,
        in_flight.InFlight,
    )

    def applies(self) -> bool:
        # Whoever picks the reference formula wants exactly that.
        return self.policy.strategy != REFERENCE

    def reason(self, candidate: model.Candidate) -> str:
        return super().reason(candidate) or 'no idle devices'

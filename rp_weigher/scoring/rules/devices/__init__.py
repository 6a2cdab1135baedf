"""Prefers the place that costs later requests the least, on a cloud with
scarce devices.
"""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import REFERENCE
from rp_weigher.scoring.rules.devices import clear_nodes
from rp_weigher.scoring.rules.devices import headroom
from rp_weigher.scoring.rules.devices import in_flight
from rp_weigher.scoring.rules.devices import small_last
from rp_weigher.scoring.rules.devices import spare
from rp_weigher.scoring.rules.devices import special_hosts
from rp_weigher.scoring.rules.devices import stranded


class DevicesRule(rule.Combined):
    """The first three draw servers together; the next three limit the harm."""

    worth = 10.0
    symmetric = True
    facts = rule.Facts.SETTINGS | rule.Facts.RESOURCES
    preferences = (
        spare.Spare,
        stranded.Stranded,
        clear_nodes.ClearNodes,
        headroom.Headroom,
        special_hosts.SpecialHosts,
        small_last.SmallLast,
        in_flight.InFlight,
    )

    def applies(self) -> bool:
        # Whoever picks the reference formula wants exactly that.
        return self.policy.strategy != REFERENCE

    def reason(self, candidate: model.Candidate) -> str:
        return super().reason(candidate) or 'no idle devices'

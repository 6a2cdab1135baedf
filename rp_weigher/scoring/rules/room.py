"""Keeps room for later requests while pressure or locality steers servers.

The hosts that they favour may be the only ones that some requests can use. So
may the coolest, which is why the load rule has the same parts.
"""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import PACK, REFERENCE, Policy
from rp_weigher.scoring.rules.devices import headroom
from rp_weigher.scoring.rules.devices import small_last
from rp_weigher.scoring.rules.devices import special_hosts


def packs(policy: Policy) -> bool:
    return policy.defragments or PACK in map(
        policy.strategy_of, ('VCPU', 'MEMORY_MB')
    )


class Room(headroom.Headroom):
    """The price on room, where the devices rule does not charge it.

    Without it, a host of idle servers would be filled to the brim.
    """

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        # With nothing to outweigh, more than half would crowd special hosts.
        if not request.seeks_locality:
            self._overcommit /= 2

    def applies(self) -> bool:
        return not (self.request.cloud_has_devices or packs(self.policy))

    def _after(self, candidate: model.Candidate) -> headroom.Use:
        use = super()._after(candidate)
        # The price on overcommit is a guess at a load that is not measured.
        if self.request.minds_load:
            return headroom.Use(use.in_use, 0.0, 0.0)
        return use


class SpecialRoom(special_hosts.SpecialHosts):
    """The devices rule's price on special hosts only offsets its own pull."""

    # No other part of this rule looks after sizes or devices.
    _shared_factor = 1.0

    def _is_needed(self) -> bool:
        return not packs(self.policy)


class SmallRoom(small_last.SmallLast):
    """Where the devices rule does not leave small hosts until last."""

    def _is_needed(self) -> bool:
        return not (self.request.cloud_has_devices or packs(self.policy))


class RoomRule(rule.Combined):
    """Where neither the devices rule nor the load rule keeps room."""

    worth = 10.0
    symmetric = True
    facts = rule.Facts.SETTINGS | rule.Facts.RESOURCES
    preferences = Room, SpecialRoom, SmallRoom

    def _is_needed(self) -> bool:
        request = self.request
        return (
            request.is_steered
            and not (request.cloud_has_devices or request.minds_load)
            # Whoever picks the reference formula wants exactly that.
            and self.policy.strategy != REFERENCE
        )

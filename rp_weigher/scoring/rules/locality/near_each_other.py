"""Prefers devices that share a PCIe switch, or else a NUMA node."""

from collections.abc import Sequence
import itertools
import math

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import scale
from rp_weigher.scoring.rules.locality import devices

SAME_SWITCH, SAME_NODE = 1.0, 0.5
# For a guest with NUMA nodes, this only settles near-ties.
SHARE_WITH_GUEST = 0.1


def closeness(found: Sequence[places.Place]) -> float:
    """The mean over all pairs of devices."""
    pairs = [
        SAME_SWITCH
        if one.switches & other.switches
        else SAME_NODE * bool(one.shares_node(other))
        for one, other in itertools.combinations(found, 2)
    ]
    return math.fsum(pairs) / len(pairs) if pairs else 0.0


class NearEachOther(rule.Rule):
    matters = rule.Matters.ASSUMED

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._share = scale.locality_share(request, policy)
        if request.guest:
            self._share *= SHARE_WITH_GUEST

    def applies(self) -> bool:
        return self.request.most_devices > 1

    def score(self, candidate: model.Candidate) -> float:
        return self._share * closeness(
            devices.places_of(self.request, candidate, self.policy)
        )

    def reason(self, candidate: model.Candidate) -> str:
        found = devices.places_of(self.request, candidate, self.policy)
        parts = [
            # For a guest with NUMA nodes, NearGuest has said where they are.
            '' if self.request.guest else devices.describe(found),
            'on one switch' if closeness(found) == SAME_SWITCH else '',
        ]
        return ', '.join(filter(None, parts))

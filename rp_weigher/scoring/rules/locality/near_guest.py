"""Prefers devices on the guest's own NUMA nodes."""

from collections.abc import Sequence

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.fit import numa_fit
from rp_weigher.scoring.fit import pci_fit
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import scale
from rp_weigher.scoring.rules.locality import devices

# How near a device is to the guest. An unknown place might be local.
LOCAL, SAME_SOCKET, UNKNOWN, FAR = 1.0, 0.5, 0.25, 0.0
# The rest is for how near the devices are to each other.
SHARE = 0.9

_GUEST_CLASSES = model.CPU_CLASSES | {'MEMORY_MB'}


class NearGuest(rule.Rule):
    """SHARE * the mean nearness of the devices."""

    matters = rule.Matters.ASSUMED

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._share = SHARE * scale.locality_share(request, policy)
        if not request.most_devices:
            self.reads = rule.Reads.HOST

    def applies(self) -> bool:
        return self.request.guest is not None

    def score(self, candidate: model.Candidate) -> float:
        found = devices.places_of(self.request, candidate, self.policy)
        if not found:
            return 0.0
        nodes = numa_fit.landing(self.request, candidate).nodes
        nearness = _nearness(candidate, nodes, found)
        return self._share * sum(nearness) / len(nearness)

    def reason(self, candidate: model.Candidate) -> str:
        nodes = numa_fit.landing(self.request, candidate).nodes
        parts = [
            f'guest on node {"+".join(map(str, nodes))}' if nodes else '',
            devices.describe(
                devices.places_of(self.request, candidate, self.policy)
            ),
        ]
        return ', '.join(filter(None, parts))


def _nearness(
    candidate: model.Candidate,
    nodes: Sequence[int],
    of_devices: Sequence[places.Place],
) -> list[float]:
    host = candidate.host
    if len(host.numa_nodes) == 1:
        return [LOCAL]
    # Where an operator models NUMA providers, the candidate says it itself.
    homes = [
        places.place_of(host, uuid)
        for uuid, resources in candidate.allocations.items()
        if uuid != host.uuid and not _GUEST_CLASSES.isdisjoint(resources)
    ]
    found = []
    for place in of_devices:
        if nodes and place.node is not None:
            known = [place.node in nodes]
        else:
            answers = map(place.shares_node, homes)
            known = [answer for answer in answers if answer is not None]
        if not known:
            found.append(UNKNOWN)
        elif any(known):
            found.append(LOCAL)
        elif place.node in pci_fit.same_socket(host, nodes):
            found.append(SAME_SOCKET)
        else:
            found.append(FAR)
    return found

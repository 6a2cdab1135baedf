"""Prefers devices near the guest and near each other, and even nodes."""

from collections.abc import Sequence
import itertools
import math

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.numa import numa_fit
from rp_weigher.scoring.numa import pci_fit
from rp_weigher.scoring.numa import places
from rp_weigher.scoring.policy import PACK, REFERENCE, Policy
from rp_weigher.scoring.rules import even_nodes

# How near a device is to the guest. An unknown place might be local.
LOCAL, SAME_SOCKET, UNKNOWN, FAR = 1.0, 0.5, 0.25, 0.0
# How near two devices are to each other.
SAME_SWITCH, SAME_NODE = 1.0, 0.5
# For a guest with NUMA nodes, the latter only settles near-ties.
CLOSENESS_SHARE = 0.1
# 0.4 points each way, so that soft affinity (1 point) still outweighs it.
EVENNESS_SHARE = 0.004

_GUEST_CLASSES = model.CPU_CLASSES | {'MEMORY_MB'}


class LocalityRule(rule.Rule):
    worth = 100.0
    symmetric = True

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._device_groups = [
            suffix
            for suffix, group in request.groups.items()
            if not model.HOST_CLASSES.issuperset(group.resources)
        ]
        self._packs = policy.directed(policy.strategy) == PACK
        self._evens = not (policy.strategy == REFERENCE or policy.defragments)

    def applies(self) -> bool:
        request = self.request
        devices = sum(p.amount for p in request.pci_requests if not p.groups)
        for suffix in self._device_groups:
            classes = request.groups[suffix].resources.keys()
            devices += 1 if suffix else len(classes - model.HOST_CLASSES)
        return request.guest is not None or devices > 1

    def score(self, candidate: model.Candidate) -> float:
        devices = self._devices(candidate)
        guest = self.request.guest
        if guest is None:
            return _closeness(devices)
        nodes = numa_fit.landing(self.request, candidate).nodes
        score = 0.0
        if devices:
            nearness = _nearness(candidate, nodes, devices)
            score += (1 - CLOSENESS_SHARE) * sum(nearness) / len(nearness)
            score += CLOSENESS_SHARE * _closeness(devices)
        if nodes and self._evens:
            measure = even_nodes.fullness if self._packs else even_nodes.gain
            score += EVENNESS_SHARE * measure(guest, candidate.host, nodes)
        return score

    def reason(self, candidate: model.Candidate) -> str:
        devices = self._devices(candidate)
        nodes = numa_fit.landing(self.request, candidate).nodes
        parts = []
        if nodes:
            parts.append(f'guest on node {"+".join(map(str, nodes))}')
        if devices:
            where = sorted(
                '?' if place.node is None else str(place.node)
                for place in devices
            )
            parts.append(f'devices on node {"+".join(where)}')
        if _closeness(devices) == SAME_SWITCH:
            parts.append('on one switch')
        return ', '.join(parts)

    def _devices(self, candidate: model.Candidate) -> list[places.Place]:
        host = candidate.host
        found = [
            places.place_of(host, uuid)
            for uuid in candidate.providers_of(self._device_groups)
            if uuid != host.uuid
            and uuid in host.tree
            and not model.HOST_CLASSES.issuperset(candidate.allocations[uuid])
        ]
        if self.request.has_untracked_pci:
            landing = numa_fit.landing(self.request, candidate)
            for pool, amount in landing.devices:
                counted = (pool.provider, pool.port_provider)
                if not any(uuid in candidate.allocations for uuid in counted):
                    found += [places.Place(pool.node)] * amount
        return found


def _nearness(
    candidate: model.Candidate,
    nodes: Sequence[int],
    devices: Sequence[places.Place],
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
    for place in devices:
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


def _closeness(devices: Sequence[places.Place]) -> float:
    """The mean over all pairs of devices."""
    pairs = [
        SAME_SWITCH
        if one.switches & other.switches
        else SAME_NODE * bool(one.shares_node(other))
        for one, other in itertools.combinations(devices, 2)
    ]
    return math.fsum(pairs) / len(pairs) if pairs else 0.0

"""A server's devices, and where on the host they would be."""

from collections.abc import Sequence

from rp_weigher.scoring import model
from rp_weigher.scoring.numa import numa_fit
from rp_weigher.scoring.numa import places


def most(request: model.Request) -> int:
    """How many it can have."""
    count = sum(pci.amount for pci in request.pci_requests if not pci.groups)
    for suffix, group in request.groups.items():
        classes = group.resources.keys() - model.HOST_CLASSES
        count += bool(classes) if suffix else len(classes)
    return count


def places_of(
    request: model.Request, candidate: model.Candidate
) -> list[places.Place]:
    host = candidate.host
    found = [
        places.place_of(host, uuid)
        for suffix, group in request.groups.items()
        if not model.HOST_CLASSES.issuperset(group.resources)
        for uuid in candidate.mappings[suffix]
        if uuid != host.uuid
        and uuid in host.tree
        and not model.HOST_CLASSES.issuperset(candidate.allocations[uuid])
    ]
    if request.has_untracked_pci:
        for pool, amount in numa_fit.landing(request, candidate).devices:
            counted = (pool.provider, pool.port_provider)
            if not any(uuid in candidate.allocations for uuid in counted):
                found += [places.Place(pool.node)] * amount
    return found


def describe(found: Sequence[places.Place]) -> str:
    nodes = sorted('?' if p.node is None else str(p.node) for p in found)
    return f'devices on node {"+".join(nodes)}' if nodes else ''

"""A server's devices, and where on the host they would be."""

from collections.abc import Sequence

from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import model
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.fit import numa_fit
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.policy import Policy


def places_of(
    request: model.Request, candidate: model.Candidate, policy: Policy
) -> list[places.Place]:
    """An SEV context or a CPU tier is no device, and has no place."""
    host = candidate.host
    devices = host.derived(_device_providers, policy)
    found = [
        places.place_of(host, uuid)
        for suffix, group in request.groups.items()
        if not model.HOST_CLASSES.issuperset(group.resources)
        for uuid in candidate.mappings[suffix]
        if uuid in devices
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


def _device_providers(host: model.Host, policy: Policy) -> set[str]:
    stock = scarce.stock(host, policy)
    return {
        uuid
        for uuid, provider in host.tree.items()
        for name in (provider.inventories if provider.parent else ())
        if name in stock
        or scarce.nature(name, provider, host, policy)
        is not device_kinds.OF_THE_HOST
    }

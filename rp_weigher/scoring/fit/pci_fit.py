"""Predicts which PCI pools the compute node will take devices from."""

import collections
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring import topology

# Keys of an alias that are meant for Placement, not for matching pools.
_PLACEMENT_KEYS = ('resource_class', 'traits', 'rp_uuids')


class PciNeed(NamedTuple):
    """A PCI request, resolved against one host's pools (by index)."""

    amount: int
    numa_policy: str
    matching: tuple[int, ...]
    # Nova applies the NUMA policy first, and only then narrows to these.
    usable: frozenset[int]
    # What the candidate has already chosen, as (pool, amount).
    chosen: tuple[tuple[int, int], ...] | None = None


def needs(
    request: model.Request,
    candidate: model.Candidate,
    as_claimed: bool = False,
) -> tuple[PciNeed, ...]:
    """With ``as_claimed``, even a move is held to the candidate's devices."""
    host = candidate.host
    key = (request, 'needs')
    if key not in host.memo:
        host.memo[key] = [
            resolve(pci_request, host.pci_pools)
            for pci_request in request.pci_requests
        ]
    port_groups = list(request.groups_named(model.PORTS))
    resolved = []
    for pci_request, need in zip(
        request.pci_requests, host.memo[key], strict=True
    ):
        if pci_request.groups and (
            as_claimed or not request.target_picks_devices
        ):
            providers = candidate.providers_of(pci_request.groups)
            need = _tied_to_providers(need, providers, host.pci_pools)
        elif port_groups and pci_request.port is not None:
            need = _tied_to_port(need, pci_request, port_groups, candidate)
        resolved.append(need)
    return tuple(resolved)


def take(
    host: model.Host, wanted: Sequence[PciNeed], nodes: Collection[int]
) -> dict[int, int] | None:
    """Devices taken by pool, for a guest on ``nodes``; None if too few."""
    free = [pool.free for pool in host.pci_pools]
    taken: dict[int, int] = {}
    for need in wanted:
        chosen = dict(need.chosen or ())
        pools = [
            index
            for index in _near(host, need, nodes, free)
            if index in need.usable and free[index] >= chosen.get(index, 1)
        ]
        if sum(free[index] for index in pools) < need.amount:
            return None
        missing = need.amount
        for index in pools:
            amount = chosen.get(index) or min(missing, free[index])
            if amount:
                missing -= amount
                free[index] -= amount
                taken[index] = taken.get(index, 0) + amount
    return taken


def less_claimed(host: model.Host) -> list[topology.PciPool]:
    """Its pools, less the devices that only Placement shows as taken so far.

    A node reports what a live migration took up to a minute late.
    """
    pools = []
    for pool in host.pci_pools:
        provider = host.tree.get(pool.provider or '')
        held = provider.inventories.values() if provider else ()
        left = [max(each.free, 0) for each in held if each.used]
        pools.append(pool._replace(free=min([pool.free, *left])))
    return pools


def same_socket(host: model.Host, nodes: Collection[int]) -> set[int]:
    """The nodes that share a socket with any of ``nodes``."""
    if any(node.socket is None for node in host.numa_nodes):
        return set()
    sockets = {node.socket for node in host.numa_nodes if node.id in nodes}
    return {node.id for node in host.numa_nodes if node.socket in sockets}


def _near(
    host: model.Host,
    need: PciNeed,
    nodes: Collection[int],
    free: Sequence[int],
) -> Sequence[int]:
    """The pools that the NUMA policy allows, in Nova's order."""
    if not nodes:
        return need.matching
    pools = host.pci_pools

    def on(allowed: Collection[int | None]) -> list[int]:
        return [i for i in need.matching if pools[i].node in allowed]

    def suffices(indexes: Sequence[int]) -> bool:
        return sum(free[index] for index in indexes) >= need.amount

    local = on(nodes)
    if need.numa_policy == 'required' or suffices(local):
        return local
    if need.numa_policy == 'socket':
        return on(same_socket(host, nodes))
    not_far = on({*nodes, None})
    if need.numa_policy == 'legacy' or suffices(not_far):
        return not_far
    return sorted(need.matching, key=lambda index: index not in not_far)


def resolve(
    request: topology.PciRequest, pools: Sequence[topology.PciPool]
) -> PciNeed:
    matching = tuple(
        index
        for index, pool in enumerate(pools)
        if any(_matches(spec, pool.tags) for spec in request.specs)
    )
    asked = {_special_kind(spec) for spec in request.specs}
    asked_types = {None, *(device_type for device_type, _ in asked)}
    asked_remote = any(remote for _, remote in asked)
    usable = set()
    for index in matching:
        device_type, remote = _special_kind(pools[index].tags)
        if device_type in asked_types and (asked_remote or not remote):
            usable.add(index)
    return PciNeed(
        request.amount, request.numa_policy, matching, frozenset(usable)
    )


def _special_kind(tags: Mapping[str, object]) -> tuple[object, bool]:
    """PFs, vDPA and remote-managed devices go only to those who ask."""
    device_type = tags.get('dev_type')
    return (
        device_type if device_type in ('type-PF', 'vdpa') else None,
        str(tags.get('remote_managed')).lower() == 'true',
    )


def _matches(spec: Mapping[str, object], tags: Mapping[str, object]) -> bool:
    for key, wanted in spec.items():
        actual = tags.get(key)
        if wanted == actual or key in _PLACEMENT_KEYS:
            continue
        if not (
            isinstance(wanted, str)
            and isinstance(actual, str)
            and wanted.lower() == actual.lower()
        ):
            return False
    return True


def _tied_to_providers(
    need: PciNeed, providers: Sequence[str], pools: Sequence[topology.PciPool]
) -> PciNeed:
    amounts = collections.Counter(providers)
    chosen = {
        index: amounts[provider]
        for index in need.matching
        if index in need.usable
        and (provider := pools[index].provider) in amounts
        and provider is not None
    }
    return need._replace(
        usable=frozenset(chosen), chosen=tuple(chosen.items())
    )


def _tied_to_port(
    need: PciNeed,
    request: topology.PciRequest,
    unused_groups: list[str],
    candidate: model.Candidate,
) -> PciNeed:
    """A port with a bandwidth allocation gets a VF of that same PF.

    Newer Neutron names the group by a UUID of its own, so any port group on a
    matching PF may be this port's.
    """
    pools = candidate.host.pci_pools
    for group in sorted(unused_groups, key=lambda name: name != request.port):
        on_pf = tuple(
            index
            for index in need.matching
            if pools[index].port_provider in candidate.mappings[group]
        )
        if on_pf:
            unused_groups.remove(group)
            return need._replace(
                matching=on_pf, usable=need.usable.intersection(on_pf)
            )
    return need

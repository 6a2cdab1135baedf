"""Compares a running server's devices with its rules and its allocations."""

from collections.abc import Iterator, Mapping
import dataclasses
import itertools

import os_traits

from rp_weigher.check import flavor_requests
from rp_weigher.cloud import residents
from rp_weigher.cloud.data import Cloud, Provider, Server
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.specs import affinity_grammar as grammar
from rp_weigher.scoring.specs import extra_specs

# With more ways than this to share out a server's devices, it is not judged.
MAX_MAPPINGS = 5000
_ON_NODES = grammar.SAME_NUMA, grammar.GUEST_NODE


def broken(
    cloud: Cloud, server: Server, aliases: flavor_requests.Aliases
) -> list[str]:
    """Placement does not keep which group a provider serves, so any may."""
    specs = server.flavor.extra_specs
    asked = flavor_requests.groups(specs, aliases)
    del asked['']
    held = server.allocations or {}
    if not (asked and held):
        return []
    able = [
        [u for u in held if group.resources.keys() <= held[u].keys()]
        for group in asked.values()
    ]
    ways = list(itertools.islice(itertools.product(*able), MAX_MAPPINGS + 1))
    if len(ways) > MAX_MAPPINGS:
        return []
    host = _host(cloud, server)
    guest = flavor_requests.guest(len(server.cells or ()))
    request = model.Request(asked, extra_specs.parse(specs))
    with_guest = dataclasses.replace(request, guest=guest)
    # Less those on ports and Cyborg's devices, which are not groups here.
    rules, _ = flavor_requests.hard_rules(with_guest, constraints.hard)
    found = []
    for way in ways:
        mappings = {s: [uuid] for s, uuid in zip(asked, way, strict=True)}
        if _is_within(held, asked, mappings):
            candidate = model.Candidate(host, held, mappings)
            found.append(
                [*_broken_traits(asked, candidate)]
                + [
                    rule.clause.text
                    for rule in rules
                    if _breaks(rule, request, candidate, server)
                ]
            )
    return min(found, key=len, default=[])


def unused(cloud: Cloud, server: Server) -> list[Provider]:
    """The PCI providers on which it has an allocation, but no device."""
    used = {pool.tags.get('rp_uuid') for pool in server.devices or ()}
    if not used or None in used or residents.is_moving(server):
        return []
    held = [cloud.providers.get(uuid) for uuid in server.allocations or ()]
    return [
        provider
        for provider in held
        if provider
        and provider.uuid not in used
        and os_traits.COMPUTE_MANAGED_PCI_DEVICE in provider.traits
        and cloud.root_of(provider.uuid) == server.host
    ]


def _is_within(
    held: Mapping[str, Mapping[str, int]],
    asked: Mapping[str, model.Group],
    mappings: Mapping[str, list[str]],
) -> bool:
    left = {uuid: dict(amounts) for uuid, amounts in held.items()}
    for suffix, [uuid] in mappings.items():
        for name, amount in asked[suffix].resources.items():
            left[uuid][name] -= amount
    return all(n >= 0 for amounts in left.values() for n in amounts.values())


def _breaks(
    rule: constraints.Constraint,
    request: model.Request,
    candidate: model.Candidate,
    server: Server,
) -> bool:
    found = [
        places.place_of(candidate.host, uuid)
        for uuid in candidate.providers_of(rule.groups)
    ]
    is_unknown = any(p.node is None and not p.numa_root for p in found)
    # The scheduler may know the node from a pool that this copy lacks.
    if rule.clause.kind in _ON_NODES and is_unknown:
        return False
    if rule.clause.kind == grammar.GUEST_NODE:
        node = (server.cells or [])[rule.clause.number].node
        return any(place.node not in (None, node) for place in found)
    return not rule.holds(request, candidate)


def _broken_traits(
    asked: Mapping[str, model.Group], candidate: model.Candidate
) -> Iterator[str]:
    for suffix, group in asked.items():
        [uuid] = candidate.mappings[suffix]
        traits = candidate.host.providers[uuid].traits
        for trait in sorted(group.required.difference(traits)):
            yield f'{trait} being required of {group.name}'
        for trait in sorted(group.forbidden.intersection(traits)):
            yield f'{trait} being forbidden to {group.name}'


def _host(cloud: Cloud, server: Server) -> model.Host:
    """Only the server's own providers, and their ancestors."""
    providers, root = {}, server.host or ''
    for first in server.allocations or ():
        uuid: str | None = first
        while uuid:
            each = cloud.providers[uuid]
            providers[uuid] = model.Provider(
                uuid, each.parent, {}, each.traits
            )
            uuid = each.parent
    tree = {u: p for u, p in providers.items() if cloud.root_of(u) == root}
    pools = [
        topology.PciPool(0, p.numa_node, p.tags.get('rp_uuid'), '', None, {})
        for p in server.devices or ()
    ]
    return model.Host('', root, tree, providers, (), {}, pools)

"""Puts the servers that a file only describes on their hosts."""

from collections.abc import Callable, Hashable
import dataclasses
import itertools
from typing import Any

from nova import exception as nova_exception
from nova.scheduler import utils

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, Host, Provider, Server
from rp_weigher.nova_plugin.compat.optimizations import copies
from rp_weigher.sandbox import progress
from rp_weigher.sandbox.compute import computes
from rp_weigher.sandbox.nova import request_specs
from rp_weigher.sandbox.placement import memory_placement
from rp_weigher.scoring.allocation_requests import AllocationRequest

# Of one host, that its compute node is asked about.
MAX_CANDIDATES = 1000


def unseated(cloud: Cloud) -> list[Server]:
    return [
        server
        for server in cloud.servers.values()
        if server.host and server.allocations is None
    ]


def own_copy(cloud: Cloud) -> Cloud:
    """One in which servers can be seated and moved."""
    return dataclasses.replace(
        cloud,
        providers={
            uuid: dataclasses.replace(
                provider,
                inventories={
                    name: copies.shallow(held)
                    for name, held in provider.inventories.items()
                },
                traits=set(provider.traits),
            )
            for uuid, provider in cloud.providers.items()
        },
        servers={
            u: copies.shallow(server) for u, server in cloud.servers.items()
        },
    )


def seat_all(
    cloud: Cloud, cell: computes.Cell, context: Callable[[], Any]
) -> None:
    """In the file's order, each on the first devices that will do.

    No filter is asked: the file says where they are. Raises Error.
    """
    reach = memory_placement.within_reach(cloud)
    known: dict[Hashable, _Seat] = {}
    for server in progress.over(unseated(cloud), 'described server'):
        # A port's groups are named after it.
        key = server.uuid if server.ports else request_specs.likeness(server)
        try:
            if key not in known:
                known[key] = _Seat(request_specs.of_server(context(), server))
        except nova_exception.NovaException as error:
            raise exceptions.Error(
                f'server {server.name!r}: '
                + request_specs.refusal(server.flavor, error)
            ) from None
        own = server.host or ''
        among = cloud.dealt_among.get(server.uuid, [own])
        first = among.index(own) if own in among else 0
        for host in itertools.chain(among[first:], among[:first]):
            tree, shared = reach[host]
            if claim := known[key].take(
                cell[host], server.uuid, tree + shared
            ):
                break
        else:
            place = f'host {cell[own].host.name!r}'
            if len(among) > 1:
                place += ', or any other of its entry,'
            raise exceptions.Error(
                f'server {server.name!r} of flavor {server.flavor.name!r} '
                f'does not fit on {place} beside the servers before it: '
                f'enlarge the host, or name another'
            )
        server.host = host
        server.allocations = {
            uuid: dict(allocation['resources'])
            for uuid, allocation in claim['allocations'].items()
        }
        for uuid, amounts in server.allocations.items():
            for name, amount in amounts.items():
                cloud.providers[uuid].inventories[name].used += amount


class _Seat:
    """For the servers of one request."""

    def __init__(self, spec: Any) -> None:
        self._spec = spec
        self._specs: dict[Hashable, tuple[Any, computes.KnownFits]] = {}
        # The second is for a pinned guest on a host that has no PCPU.
        built = [
            utils.ResourceRequest.from_request_spec(spec, pinned)
            for pinned in (True, False)[: 1 + bool(spec.numa_topology)]
        ]
        self._queries = [
            memory_placement.Query(one.to_querystring()) for one in built
        ]

    def take(
        self, compute: computes.Compute, uuid: str, providers: list[Provider]
    ) -> AllocationRequest | None:
        spec, known = self._spec_for(compute.host)
        limits = compute.limits() if spec.numa_topology else None
        claims = memory_placement.on_host(
            self._queries, providers[0], providers
        )
        for claim in itertools.islice(claims, MAX_CANDIDATES):
            for group in spec.requested_resources:
                group.provider_uuids = claim['mappings'][group.requester_id]
            if compute.start(spec, uuid, limits, known=known):
                return claim
        return None

    def _spec_for(self, host: Host) -> tuple[Any, computes.KnownFits]:
        """What the file does not say of a host cannot refuse the server."""
        has_nodes, has_pools = bool(host.numa_nodes), bool(host.pci_pools)
        if (key := (has_nodes, has_pools)) not in self._specs:
            spec = self._spec.obj_clone()
            self._specs[key] = spec, {}
            if not has_nodes:
                spec.numa_topology = None
            if not has_pools:
                spec.pci_requests.requests = []
        return self._specs[key]

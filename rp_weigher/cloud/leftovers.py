"""Finds the allocations on a host that belong to none of its servers."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

from rp_weigher.cloud.data import Cloud, Host, Server
from rp_weigher.scoring.domains.members import MOVING_TASKS

MAX_NAMED = 5


class Leftover(NamedTuple):
    host: Host
    # What is held, and by whom as far as that is known.
    what: str
    # What frees it.
    remedy: str


def find(cloud: Cloud) -> Iterator[Leftover]:
    """Says nothing of a host with servers that the cloud file only counts."""
    if not cloud.is_snapshot:
        return
    held = collections.Counter[tuple[str, str]]()
    visitors = collections.defaultdict[str, list[Server]](list)
    for server in cloud.servers.values():
        providers = (server.allocations or {}).keys() & cloud.providers.keys()
        for uuid in providers:
            for name, amount in (server.allocations or {})[uuid].items():
                held[uuid, name] += amount
        for root in set(map(cloud.root_of, providers)) - {server.host}:
            visitors[root].append(server)
    # A migration holds the source's allocations, and names no host here.
    moving = list(filter(_is_moving, cloud.servers.values()))
    trees = cloud.trees()
    for host in cloud.hosts:
        for server in visitors[host.uuid]:
            yield _of_visitor(host, server)
        if not cloud.servers.keys() >= set(host.instances):
            continue
        rest = collections.Counter[str]()
        for provider in trees[host.uuid]:
            for name, inventory in provider.inventories.items():
                rest[name] += inventory.used - held[provider.uuid, name]
        if rest := +rest:
            yield _of_no_server(host, rest, moving)


def _is_moving(server: Server) -> bool:
    return server.state == 'resized' or (server.task or '').startswith(
        MOVING_TASKS
    )


def _of_visitor(host: Host, server: Server) -> Leftover:
    what = f'{server.name} has allocations there, but is not on it'
    if _is_moving(server):
        return Leftover(host, what, 'wait for its move to end')
    return Leftover(
        host,
        what,
        'if it was evacuated, start nova-compute there; or else run '
        f'"openstack resource provider allocation unset --provider '
        f'{host.uuid} {server.uuid}"',
    )


def _of_no_server(
    host: Host, amounts: collections.Counter[str], moving: list[Server]
) -> Leftover:
    listed = ', '.join(f'{amounts[name]} {name}' for name in sorted(amounts))
    what = f'allocations of {listed} belong to no server'
    remedy = (
        f'run "nova-manage placement audit --resource_provider {host.uuid}", '
        f'and then again with --delete'
    )
    if moving:
        names = ', '.join(server.name for server in moving[:MAX_NAMED])
        names += ', ...' * (len(moving) > MAX_NAMED)
        what += f', and a move that is not final may revert to it: {names}'
        remedy = f'run "openstack server resize confirm", then {remedy}'
    return Leftover(host, what, remedy)

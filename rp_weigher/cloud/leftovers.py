"""Finds the allocations on a host that belong to none of its servers.

No remedy may delete an allocation that is in use. ``nova-manage placement
audit --delete`` would: it takes that of a server on its way to the host.
"""

import collections
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rp_weigher.cloud import residents
from rp_weigher.cloud.data import Cloud, Host, Migration, Server

MAX_NAMED = 5

_WAIT_FOR_CELL = (
    'it may be that of a server in the cell that is down, so look again once '
    'that is up'
)


class Leftover(NamedTuple):
    host: Host
    # What is held, and by whom as far as that is known.
    what: str
    # What frees it.
    remedy: str


def find(cloud: Cloud) -> Iterator[Leftover]:
    """Of a host with servers that are only counted, it names only moves."""
    if not cloud.is_snapshot:
        return
    held = collections.Counter[tuple[str, str]]()
    # By host: the consumers that are not on it, with what they hold there.
    others = collections.defaultdict[str, dict[str, collections.Counter[str]]](
        dict
    )
    every = {u: s.allocations or {} for u, s in cloud.servers.items()}
    for consumer, allocations in (every | cloud.other_allocations).items():
        server = cloud.servers.get(consumer)
        for uuid in allocations.keys() & cloud.providers.keys():
            held.update({(uuid, c): n for c, n in allocations[uuid].items()})
            root = cloud.root_of(uuid)
            if not server or server.host != root:
                amounts = others[root].setdefault(
                    consumer, collections.Counter()
                )
                amounts.update(allocations[uuid])
    migrations = {each.uuid: each for each in cloud.migrations}
    moving = list(filter(residents.is_moving, cloud.servers.values()))
    trees = cloud.trees()
    for host in cloud.hosts:
        is_all_listed = cloud.servers.keys() >= set(host.instances)
        for consumer, amounts in others[host.uuid].items():
            if server := cloud.servers.get(consumer):
                yield _of_visitor(cloud, host, server)
            elif migration := migrations.get(consumer):
                server = cloud.servers[migration.server]
                yield _of_migration(host, migration, server)
            elif is_all_listed:
                yield _of_consumer(cloud, host, amounts, consumer)
        # Before version 3, a snapshot has only the servers' allocations.
        rest = collections.Counter[str]()
        for provider in trees[host.uuid]:
            for name, inventory in provider.inventories.items():
                rest[name] += inventory.used - held[provider.uuid, name]
        if is_all_listed and +rest:
            yield _of_no_consumer(host, +rest, moving)


def _of_migration(
    host: Host, migration: Migration, server: Server
) -> Leftover:
    if server.state != 'resized':
        what = f'{server.name} is moving off it ({migration.status})'
        return Leftover(host, what, 'wait for its move to end')
    return Leftover(
        host,
        f'a move that is not final may revert to it: {server.name}',
        f'run "openstack server resize confirm {server.uuid}"',
    )


def _of_visitor(cloud: Cloud, host: Host, server: Server) -> Leftover:
    what = f'{server.name} has allocations there, but is not on it'
    is_listed = any(each.server == server.uuid for each in cloud.migrations)
    if is_listed or residents.is_moving(server):
        remedy = 'wait for its move to end'
    elif server.task or server.state == 'building':
        remedy = f'wait until it is no longer {server.task or server.state}'
    elif cloud.down_cells:
        remedy = 'a cell is down, so look again once that is up'
    elif server.host and server.host not in (server.allocations or ()):
        remedy = (
            f'it has none on its own host, so run "nova-manage placement '
            f'heal_allocations --force --instance {server.uuid}"'
        )
    else:
        remedy = (
            f'if it was evacuated, start nova-compute there; or else run '
            f'"openstack resource provider allocation unset --provider '
            f'{host.uuid} {server.uuid}"'
        )
    return Leftover(host, what, remedy)


def _of_consumer(
    cloud: Cloud, host: Host, amounts: Mapping[str, int], consumer: str
) -> Leftover:
    # A boot or a move may have begun while the cloud was being read.
    remedy = (
        f'if "openstack server show {consumer}" finds no server, and '
        f'"openstack server migration list" no unfinished move with that '
        f'UUID, run "openstack resource provider allocation delete {consumer}"'
    )
    return Leftover(
        host,
        f'{_of_no_server(amounts)} (consumer {consumer})',
        _WAIT_FOR_CELL if cloud.down_cells else remedy,
    )


def _of_no_consumer(
    host: Host, amounts: Mapping[str, int], moving: list[Server]
) -> Leftover:
    what = _of_no_server(amounts)
    remedy = (
        f'take a new snapshot, or list their consumers with "nova-manage '
        f'placement audit --verbose --resource_provider {host.uuid}"'
    )
    if moving:
        names = ', '.join(server.name for server in moving[:MAX_NAMED])
        names += ', ...' * (len(moving) > MAX_NAMED)
        what += f', and a move that is not final may revert to it: {names}'
        remedy = f'run "openstack server resize confirm", then {remedy}'
    return Leftover(host, what, remedy)


def _of_no_server(amounts: Mapping[str, int]) -> str:
    listed = ', '.join(f'{amounts[name]} {name}' for name in sorted(amounts))
    return f'allocations of {listed} belong to no server'

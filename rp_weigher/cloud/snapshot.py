"""The snapshot file: JSON, with a version.

Keys that a reader does not know are ignored, so adding an optional one needs
no new version.
"""

import collections
from collections.abc import Iterable, Iterator, Sequence
import dataclasses
import json
from typing import Any

from rp_weigher import exceptions
from rp_weigher.cloud import snapshot_layout
from rp_weigher.cloud.data import (
    Aggregate,
    Cloud,
    Flavor,
    Host,
    Json,
    Migration,
    Provider,
    Server,
    ServerGroup,
    uuid_for,
)
from rp_weigher.documents import json_file
from rp_weigher.documents import schema
from rp_weigher.documents import typed
from rp_weigher.documents.typed import Count, Time

KIND = 'rp-weigher-snapshot'
VERSION = 4

MAX_MIB = 256
MAX_TREE_DEPTH = 32

_FIX = 'make it again with "rp-weigher snapshot"'


@dataclasses.dataclass
class _Document:
    version: int
    providers: list[Provider]
    hosts: list[Host]
    aggregates: list[Aggregate]
    flavors: list[Flavor]
    # Since version 2.
    from_database: bool = False
    down_cells: list[str] = dataclasses.field(default_factory=list)
    history: tuple[Time, Time] | None = None
    server_groups: list[ServerGroup] = dataclasses.field(default_factory=list)
    servers: list[Server] = dataclasses.field(default_factory=list)
    deleted: list[Server] = dataclasses.field(default_factory=list)
    # Since version 3.
    migrations: list[Migration] = dataclasses.field(default_factory=list)
    other_allocations: dict[str, dict[str, dict[str, Count]]] = (
        dataclasses.field(default_factory=dict)
    )
    flavor_access: dict[str, list[str]] | None = None


def dumps(cloud: Cloud, taken_at: str) -> str:
    """One line for each item, so that snapshots can be compared and cut."""
    head = {
        'format': KIND,
        'version': VERSION,
        'taken_at': taken_at,
        'from_database': cloud.is_from_database,
        'down_cells': cloud.down_cells,
        'history': cloud.history,
        'other_allocations': cloud.other_allocations,
        'flavor_access': cloud.flavor_access,
    }
    lists: dict[str, Iterable[Any]] = {
        'providers': cloud.providers.values(),
        'hosts': cloud.hosts,
        'aggregates': cloud.aggregates,
        'flavors': cloud.flavors.values(),
        'server_groups': cloud.server_groups.values(),
        'servers': cloud.servers.values(),
        'deleted': cloud.deleted,
        'migrations': cloud.migrations,
    }
    encode = json.JSONEncoder(default=snapshot_layout.to_json).encode
    parts = [f'"{key}": {encode(value)}' for key, value in head.items()]
    for key, items in lists.items():
        lines = ',\n'.join(map(encode, items))
        parts.append(f'"{key}": [\n{lines}\n]')
    return '{\n' + ',\n'.join(parts) + '\n}\n'


def load(path: str) -> Cloud:
    document = json_file.load(path, MAX_MIB, _FIX)
    if not isinstance(document, dict) or document.get('format') != KIND:
        raise exceptions.Error(
            f'{path} is not an rp-weigher snapshot: {_FIX}; the name of a '
            f'description, for --cloud, ends in .yaml'
        )
    with exceptions.naming(path):
        schema.refuse_newer(document, 'snapshot', VERSION)
    try:
        return from_json(document)
    except ValueError as error:
        raise exceptions.Error(f'{path}: {error}; {_FIX}') from None


def from_json(document: Json) -> Cloud:
    """Raises ValueError, naming the place in the document."""
    schema.refuse_numeric_date(document, 'taken_at')
    read = typed.read(document, _Document)
    keys = typed.read(document, snapshot_layout.KEYS)
    if not 1 <= read.version <= VERSION:
        raise ValueError(f'version: write a number from 1 to {VERSION}')
    _refuse_twins('providers', read.providers, 'uuid', 'name')
    _refuse_twins('hosts', read.hosts, 'uuid')
    _refuse_twins('aggregates', read.aggregates, 'uuid', 'name')
    _refuse_twins('flavors', read.flavors, 'name')
    _refuse_twins('server groups', read.server_groups, 'uuid')
    _refuse_twins('servers', read.servers + read.deleted, 'uuid')

    providers = parents_first(read.providers)
    for provider in read.providers:
        if provider.uuid not in providers:
            raise ValueError(
                f'the provider {provider.name!r} has no root within '
                f'{MAX_TREE_DEPTH} levels above it'
            )
    for host, item in zip(read.hosts, keys.hosts, strict=True):
        if host.uuid not in providers or providers[host.uuid].parent:
            raise ValueError(f'the host {host.name!r} has no root provider')
        _complete(host, item)
    for server, item in zip(
        read.servers + read.deleted, keys.servers + keys.deleted, strict=True
    ):
        server.is_locked = item.is_locked
    if read.history and read.history[0] > read.history[1]:
        raise ValueError('history: it ends before it starts')
    cloud = Cloud(
        providers,
        read.hosts,
        read.aggregates,
        {flavor.name: flavor for flavor in read.flavors},
        is_snapshot=True,
        is_from_database=read.from_database,
        servers={server.uuid: server for server in read.servers},
        server_groups={group.uuid: group for group in read.server_groups},
        down_cells=read.down_cells,
        history=read.history,
        deleted=read.deleted,
        migrations=read.migrations,
        other_allocations=read.other_allocations,
        flavor_access=read.flavor_access,
    )
    for owner, lacks in _dangling(cloud):
        raise ValueError(
            f'the {owner[:200]} has the {lacks[:200]}, which is not in the '
            f'file'
        )
    return cloud


def parents_first(providers: Iterable[Provider]) -> dict[str, Provider]:
    """By UUID, without those that do not lead up to a root."""
    children: dict[str | None, list[Provider]] = {}
    for provider in providers:
        children.setdefault(provider.parent, []).append(provider)
    ordered = {}
    level = children.get(None, [])
    for _ in range(MAX_TREE_DEPTH):
        ordered.update({provider.uuid: provider for provider in level})
        level = [c for p in level for c in children.get(p.uuid, ())]
    return ordered


def _refuse_twins(kind: str, items: Sequence[Any], *keys: str) -> None:
    for key in keys:
        counts = collections.Counter(getattr(item, key) for item in items)
        if len(counts) < len(items):
            [(value, _)] = counts.most_common(1)
            raise ValueError(f'two {kind} have the {key} {value!r}')


def _complete(host: Host, item: Any) -> None:
    host.is_enabled, host.is_up = item.is_enabled, item.is_up
    # Each server that the file only counts gets a stand-in.
    unnamed = item.servers - len(host.instances)
    host.instances += [
        uuid_for(f'server {number} of {host.uuid}')
        for number in range(unnamed)
    ]
    host.reported = {
        name: amount
        for name, amount in host.reported.items()
        if name in snapshot_layout.REPORTED
    }


def _dangling(cloud: Cloud) -> Iterator[tuple[str, str]]:
    hosts = {None, *(host.uuid for host in cloud.hosts)}
    held = {f'consumer {u}': a for u, a in cloud.other_allocations.items()}
    for server in (*cloud.servers.values(), *cloud.deleted):
        owner = f'server {server.uuid}'
        held[owner] = server.allocations or {}
        if server.host not in hosts:
            yield owner, f'host {server.host!r}'
        if server.group not in cloud.server_groups and server.group:
            yield owner, f'server group {server.group!r}'
    for each in cloud.migrations:
        if each.server not in cloud.servers:
            yield f'migration {each.uuid}', f'server {each.server!r}'
        for host in {each.source, each.target} - hosts:
            yield f'migration {each.uuid}', f'host {host!r}'
    for owner, allocations in held.items():
        for uuid, amounts in allocations.items():
            if not (provider := cloud.providers.get(uuid)):
                yield owner, f'provider {uuid!r}'
            elif extra := amounts.keys() - provider.inventories.keys():
                yield owner, f'inventory of {min(extra)!r} on {uuid}'

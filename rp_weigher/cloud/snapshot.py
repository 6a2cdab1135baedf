"""The snapshot file: JSON, with a version.

Keys that a reader does not know are ignored, so adding an optional one needs
no new version.
"""

import collections
from collections.abc import Iterable, Mapping
import dataclasses
import json
from typing import Any

from rp_weigher import exceptions
from rp_weigher.cloud import snapshot_schema
from rp_weigher.cloud.data import (
    Aggregate,
    Cloud,
    Flavor,
    Host,
    Inventory,
    Provider,
    uuid_for,
)
from rp_weigher.documents import json_file
from rp_weigher.documents import schema

KIND = 'rp-weigher-snapshot'
VERSION = 1

# 1,000 hosts with four devices each take about 3 MiB.
MAX_MIB = 256
MAX_TREE_DEPTH = 32

_FIX = 'make it again with "rp-weigher snapshot"'

Json = Mapping[str, Any]


def dumps(cloud: Cloud, taken_at: str) -> str:
    """One line for each item, so that snapshots can be compared and cut."""
    lists: dict[str, Iterable[Json]] = {
        'providers': map(_provider_to_json, cloud.providers.values()),
        'hosts': map(_host_to_json, cloud.hosts),
        'aggregates': map(dataclasses.asdict, cloud.aggregates),
        'flavors': map(dataclasses.asdict, cloud.flavors.values()),
    }
    head = {'format': KIND, 'version': VERSION, 'taken_at': taken_at}
    parts = [f'"{key}": {json.dumps(value)}' for key, value in head.items()]
    for key, items in lists.items():
        lines = ',\n'.join(map(json.dumps, items))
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
    schema.check(document, snapshot_schema.SNAPSHOT)
    for kind, keys in snapshot_schema.UNIQUE.items():
        for key in keys:
            counts = collections.Counter(item[key] for item in document[kind])
            if len(counts) < len(document[kind]):
                [(value, _)] = counts.most_common(1)
                raise ValueError(f'two {kind} have the {key} {value!r}')

    providers = parents_first(map(_provider, document['providers']))
    for item in document['providers']:
        if item['uuid'] not in providers:
            raise ValueError(
                f'the provider {item["name"]!r} has no root within '
                f'{MAX_TREE_DEPTH} levels above it'
            )
    hosts = [_host(item) for item in document['hosts']]
    for host in hosts:
        if host.uuid not in providers or providers[host.uuid].parent:
            raise ValueError(f'the host {host.name!r} has no root provider')
    return Cloud(
        providers,
        hosts,
        [_make(Aggregate, a) for a in document['aggregates']],
        {item['name']: _make(Flavor, item) for item in document['flavors']},
        is_snapshot=True,
    )


def parents_first(
    providers: Iterable[Provider],
) -> dict[str, Provider]:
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


def _make(kind: Any, item: Json) -> Any:
    """JSON does not tell 8 from 8.0, so whole-number fields are cast."""
    values = {
        field.name: int(item[field.name])
        if field.type is int
        else item[field.name]
        for field in dataclasses.fields(kind)
        if field.name in item
    }
    return kind(**values)


def _provider(item: Json) -> Provider:
    return Provider(
        item['uuid'],
        item['name'],
        item['parent'],
        {
            name: _make(Inventory, inventory)
            for name, inventory in item['inventories'].items()
        },
        set(item['traits']),
        set(item['aggregates']),
    )


def _host(item: Json) -> Host:
    return Host(
        item['uuid'],
        item['name'],
        instances=[
            uuid_for(f'server {number} of {item["uuid"]}')
            for number in range(int(item['servers']))
        ],
        hypervisor_type=item['hypervisor_type'],
        hypervisor_version=int(item['hypervisor_version']),
        is_enabled=item['enabled'],
        is_up=item['up'],
        reported={
            name: int(item['reported'][name])
            for name in snapshot_schema.REPORTED
            if name in item['reported']
        },
    )


def _provider_to_json(provider: Provider) -> Json:
    return dataclasses.asdict(provider) | {
        'traits': sorted(provider.traits),
        'aggregates': sorted(provider.aggregates),
    }


def _host_to_json(host: Host) -> Json:
    return {
        'uuid': host.uuid,
        'name': host.name,
        'servers': len(host.instances),
        'hypervisor_type': host.hypervisor_type,
        'hypervisor_version': host.hypervisor_version,
        'enabled': host.is_enabled,
        'up': host.is_up,
        'reported': host.reported,
    }

"""A cloud that a person has described in YAML."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import os_traits

from rp_weigher import exceptions
from rp_weigher.cloud import description_hosts
from rp_weigher.cloud import description_schema
from rp_weigher.cloud import description_servers
from rp_weigher.cloud import description_values
from rp_weigher.cloud.data import (
    Aggregate,
    Cloud,
    Flavor,
    Json,
    Provider,
    uuid_for,
)
from rp_weigher.documents import schema
from rp_weigher.documents import yaml_file

VERSION = 4
MAX_PROVIDERS = 500_000


# By these keys, Nova holds a request to an aggregate in Placement.
_HOLDING_KEYS = 'availability_zone', 'filter_tenant_id'


def load(path: str) -> Cloud:
    with exceptions.naming(path):
        return build_cloud(checked(yaml_file.load(path)))


def checked(document: Any) -> Json:
    """Raises ValueError, as the functions below do."""
    if not isinstance(document, dict):
        raise ValueError(
            'it has no "hosts:", "flavors:" or "workload:" section'
        )
    document = yaml_file.unquoted(document, description_schema.DESCRIPTION)
    schema.refuse_newer(document, 'description', VERSION)
    schema.check(document, description_schema.DESCRIPTION)
    for key, needed in description_schema.newer_keys(document):
        if document.get('version', VERSION) < needed:
            raise ValueError(f'"{key}:" needs "version: {needed}": write that')
    return dict(document)


def build_cloud(document: Json) -> Cloud:
    cloud = build_part(document)
    for pool in pools(cloud):
        join_zones(cloud, pool, cloud.aggregates)
    return cloud


def build_part(document: Json) -> Cloud:
    """Its pools are in no zone yet, as those may be another cloud's."""
    if 'hosts' not in document:
        raise ValueError('add a "hosts:" section')
    entries = document['hosts']
    most = description_schema.MAX_HOSTS
    if sum(entry.get('count', 1) for entry in entries) > most:
        raise ValueError(f'use at most {most} hosts')
    devices = sum(
        entry.get('count', 1) * device.get('count', 1)
        for entry in entries
        for device in entry.get('devices', ())
    )
    if devices > MAX_PROVIDERS:
        raise ValueError(f'use at most {MAX_PROVIDERS} devices')
    cloud = Cloud(flavors=build_flavors(document))
    members: dict[str, list[str]] = {}
    for entry in entries:
        for name in description_values.names_of(entry):
            with description_values.within('host', entry['name']):
                description_hosts.add(cloud, name, entry)
            for aggregate in entry.get('aggregates', ()):
                members.setdefault(aggregate, []).append(name)
    metadata = document.get('aggregates', {})
    for name in metadata.keys() - members.keys():
        raise ValueError(f'no host lists {name!r} in its aggregates')
    for name, hosts in members.items():
        cloud.add_aggregate(
            name, hosts, description_values.texts(metadata.get(name, {}))
        )
    for entry in entries:
        for name, hosts, values in description_hosts.domains(entry):
            if name in members:
                raise ValueError(
                    f'hosts_per makes an aggregate {name!r}: rename yours'
                )
            cloud.add_aggregate(name, hosts, values)
    by_name = {
        entry['name']: description_values.names_of(entry) for entry in entries
    } | {host.name: [host.name] for host in cloud.hosts}
    for entry in document.get('shared_storage', ()):
        with description_values.within('storage', entry['name']):
            _add_pool(cloud, entry, by_name)
    description_servers.add(cloud, document, by_name)
    return cloud


def build_flavors(document: Json) -> dict[str, Flavor]:
    return {
        name: Flavor(
            name,
            int(entry['vcpus']),
            int(entry['ram_mb']),
            int(entry.get('disk_gb', 0)),
            description_values.texts(entry.get('extra_specs', {})),
            int(entry.get('ephemeral_gb', 0)),
            int(entry.get('swap_mb', 0)),
        )
        for name, entry in document.get('flavors', {}).items()
    }


def _add_pool(
    cloud: Cloud, entry: Json, hosts: Mapping[str, Sequence[str]]
) -> None:
    """``hosts`` are those that each name stands for."""
    description_hosts.refuse_taken(cloud, entry['name'])
    sharing = [
        cloud.add_provider(
            entry['name'],
            {'DISK_GB': int(entry['disk_gb'])},
            [os_traits.MISC_SHARES_VIA_AGGREGATE],
        )
    ]
    for name in entry['hosts']:
        its = hosts[description_values.known('host', name, hosts)]
        sharing += [cloud.providers[uuid_for(host)] for host in its]
    for provider in sharing:
        provider.aggregates.add(uuid_for(f'storage {entry["name"]}'))


def pools(cloud: Cloud) -> list[Provider]:
    return [
        provider
        for provider in cloud.providers.values()
        if os_traits.MISC_SHARES_VIA_AGGREGATE in provider.traits
    ]


def join_zones(
    cloud: Cloud, pool: Provider, aggregates: Iterable[Aggregate]
) -> None:
    """Lets it serve the requests that are held to those of its hosts.

    In the zone's own aggregate it would be shared with all of the zone's
    hosts. So it gets one with the same keys and no host.
    """
    users = {
        host.name
        for host in cloud.hosts
        if cloud.providers[host.uuid].aggregates & pool.aggregates
    }
    for each in list(aggregates):
        name = f'{pool.name} in {each.name}'
        keys = {
            key: value
            for key, value in each.metadata.items()
            if key.startswith(_HOLDING_KEYS)
        }
        if (
            keys
            and not users.isdisjoint(each.hosts)
            and uuid_for(f'aggregate {name}') not in pool.aggregates
        ):
            pool.aggregates.add(cloud.add_aggregate(name, [], keys).uuid)

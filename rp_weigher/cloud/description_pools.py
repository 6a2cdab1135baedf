"""The shared storage of a description, and the zones that it belongs to."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import os_traits

from rp_weigher.cloud import description_values
from rp_weigher.cloud.data import Aggregate, Cloud, Provider, uuid_for

# By these keys, Nova holds a request to an aggregate in Placement.
_HOLDING_KEYS = 'availability_zone', 'filter_tenant_id'


def add(
    cloud: Cloud, entry: Mapping[str, Any], hosts: Mapping[str, Sequence[str]]
) -> None:
    """``hosts`` are those that each name stands for. Raises ValueError."""
    if uuid_for(entry['name']) in cloud.providers:
        raise ValueError(f'the name {entry["name"]!r} is taken: use another')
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


def of(cloud: Cloud) -> list[Provider]:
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

"""A cloud that a person has described in YAML."""

from collections.abc import Iterable, Mapping
import re
from typing import Any

import os_resource_classes

from rp_weigher import exceptions
from rp_weigher.cloud import description_schema
from rp_weigher.cloud import description_servers
from rp_weigher.cloud import description_values
from rp_weigher.cloud.data import (
    Cloud,
    Flavor,
    Host,
    Inventory,
    NumaNode,
    PciPool,
    uuid_for,
)
from rp_weigher.documents import schema
from rp_weigher.documents import yaml_file
from rp_weigher.scoring import names

VERSION = 2
MAX_PROVIDERS = 500_000
MAX_NUMA_CPUS = 4096

Json = Mapping[str, Any]

_PCI_ID = re.compile(r'([0-9a-f]{4}):([0-9a-f]{4})')


def load(path: str) -> Cloud:
    with exceptions.naming(path):
        return build_cloud(checked(yaml_file.load(path)))


def checked(document: Any) -> Json:
    """Raises ValueError, as the functions below do."""
    if not isinstance(document, dict):
        raise ValueError(
            'it has no "hosts:", "flavors:" or "workload:" section'
        )
    schema.refuse_newer(document, 'description', VERSION)
    schema.check(document, description_schema.DESCRIPTION)
    return document


def build_cloud(document: Json) -> Cloud:
    if 'hosts' not in document:
        raise ValueError('add a "hosts:" section')
    entries = document['hosts']
    most = description_schema.MAX_HOSTS
    if sum(entry.get('count', 1) for entry in entries) > most:
        raise ValueError(f'use at most {most} hosts')
    if (
        sum(
            entry.get('count', 1) * device.get('count', 1)
            for entry in entries
            for device in entry.get('devices', ())
        )
        > MAX_PROVIDERS
    ):
        raise ValueError(f'use at most {MAX_PROVIDERS} devices')
    cloud = Cloud(flavors=build_flavors(document))
    members: dict[str, list[str]] = {}
    for entry in entries:
        for name in description_values.names_of(entry):
            try:
                _add_host(cloud, name, entry)
            except ValueError as error:
                raise ValueError(f'host {entry["name"]!r}: {error}') from None
            for aggregate in entry.get('aggregates', ()):
                members.setdefault(aggregate, []).append(name)
    metadata = document.get('aggregates', {})
    for name in metadata.keys() - members.keys():
        raise ValueError(f'no host lists {name!r} in its aggregates')
    for name, hosts in members.items():
        cloud.add_aggregate(
            name, hosts, description_values.texts(metadata.get(name, {}))
        )
    description_servers.add(cloud, document)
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


def _add_host(cloud: Cloud, name: str, entry: Json) -> None:
    if uuid_for(name) in cloud.providers:
        raise ValueError(f'the name {name!r} is taken: use another')
    resources = _classes(entry['resources'])
    ratios = _classes(entry.get('allocation_ratios', {}))
    for missing in ratios.keys() - resources.keys():
        raise ValueError(f'it has a ratio for {missing}, but no such resource')
    nodes = int(entry.get('numa_nodes', 0))
    vcpus, pcpus, ram = (
        int(resources.get(name, 0)) for name in ('VCPU', 'PCPU', 'MEMORY_MB')
    )
    if pcpus and not nodes:
        raise ValueError('PCPU needs numa_nodes: add that')
    if nodes and (vcpus % nodes or pcpus % nodes or ram % nodes):
        raise ValueError(f'its CPUs and memory must divide by {nodes} nodes')
    if nodes and vcpus + pcpus > MAX_NUMA_CPUS:
        raise ValueError(f'with numa_nodes, use at most {MAX_NUMA_CPUS} CPUs')
    host = cloud.add_host(
        name,
        {
            name: Inventory(int(total), 0, ratios.get(name, 1.0))
            for name, total in resources.items()
        },
        _traits(entry.get('traits', ())),
        numa_nodes=[
            NumaNode(ram // nodes, pcpus // nodes, vcpus // nodes)
            for _ in range(nodes)
        ],
    )
    for number, device in enumerate(entry.get('devices', ()), 1):
        _add_devices(cloud, host, f'{name}/{number}', device)


def _add_devices(cloud: Cloud, host: Host, name: str, entry: Json) -> None:
    """They are dealt evenly to the NUMA nodes, unless one is named."""
    count, nodes = int(entry.get('count', 1)), len(host.numa_nodes)
    if entry.get('numa_node', -1) >= nodes:
        raise ValueError(f'numa_node must be below its numa_nodes, {nodes}')
    pci_id = _PCI_ID.fullmatch(entry.get('pci', '').strip().lower())
    if 'pci' in entry and not pci_id:
        raise ValueError('write pci as "VENDOR:PRODUCT", such as "10de:2330"')
    if not pci_id and 'resources' not in entry:
        raise ValueError('give each device resources, pci, or both')
    resources = {
        k: int(v) for k, v in _classes(entry.get('resources', {})).items()
    }
    traits = _traits(entry.get('traits', ()))
    if traits and not resources:
        raise ValueError('a device needs resources to have traits')
    pools: dict[int | None, PciPool] = {}
    for number in range(count):
        node = None
        if nodes:
            node = int(entry.get('numa_node', number * nodes // count))
        if resources:
            place = [] if node is None else [f'CUSTOM_NUMA_NODE_{node}']
            uuid = cloud.add_provider(
                f'{name}.{number + 1}',
                resources,
                [*traits, *([] if pci_id else place)],
                host.name,
            ).uuid
            if pci_id:
                host.pci_pools.append(
                    PciPool(
                        pci_id[1],
                        pci_id[2],
                        max(resources.values()),
                        node,
                        {'rp_uuid': uuid},
                    )
                )
        elif pci_id:
            empty = PciPool(pci_id[1], pci_id[2], 0, node)
            pools.setdefault(node, empty).count += 1
    host.pci_pools += pools.values()


def _classes(amounts: Json) -> dict[str, float]:
    found = {name.strip().upper(): amount for name, amount in amounts.items()}
    if len(found) < len(amounts):
        raise ValueError('a resource class is given twice')
    for name in found:
        if name not in os_resource_classes.STANDARDS and not re.fullmatch(
            r'CUSTOM_[A-Z0-9_]+', name
        ):
            raise ValueError(
                f'{name!r} is not a resource class: use a standard one, such '
                f'as VCPU or MEMORY_MB, or CUSTOM_<NAME>'
            )
    return found


def _traits(listed: Iterable[str]) -> list[str]:
    return [names.parse_trait(name) for name in listed]

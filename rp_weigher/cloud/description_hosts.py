"""The hosts of a description, with their devices and racks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
import json
import re

import os_resource_classes
import os_traits

from rp_weigher import exceptions
from rp_weigher.cloud import description_values
from rp_weigher.cloud.data import (
    Cloud,
    Host,
    Inventory,
    Json,
    NumaNode,
    PciPool,
    uuid_for,
)
from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import names

MAX_NUMA_CPUS = 4096
# Servers can want more than their host has.
MAX_LOAD = 2


STATUSES = 'enabled', 'disabled', 'down'
DEVICE_TYPES = 'type-PCI', 'type-PF', 'type-VF', 'vdpa'
IMAGES_TYPES = 'default', 'flat', 'lvm', 'ploop', 'qcow2', 'raw', 'rbd'
# Those of Nova's CPU monitor.
METRICS = [
    'cpu.frequency',
    'cpu.percent',
    *(
        f'cpu.{mode}.{unit}'
        for mode in ('user', 'kernel', 'idle', 'iowait')
        for unit in ('time', 'percent')
    ),
]

_PCI_ID = re.compile(r'([0-9a-f]{4}):([0-9a-f]{4})')
_PAGE_SIZE = re.compile(r'([1-9][0-9]{0,8}) ?(?:([kmg])i?b?)?')
_KIB = {None: 1, 'k': 1, 'm': 1024, 'g': 1024**2}
_SMALL_PAGE_KIB = 4


def add(cloud: Cloud, name: str, entry: Json) -> None:
    """Raises ValueError, as the functions below do."""
    refuse_taken(cloud, name)
    inventories, traits = _inventories(entry), _traits(entry.get('traits', ()))
    status = _one_of('status', entry.get('status', 'enabled'), STATUSES)
    # A compute node reports these itself.
    if status == 'disabled':
        traits.append(os_traits.COMPUTE_STATUS_DISABLED)
    if entry.get('threads', 1) > 1:
        traits.append(os_traits.HW_CPU_HYPERTHREADING)
    if (load := description_values.load(entry, MAX_LOAD)) is not None:
        if 'VCPU' not in inventories:
            raise ValueError('load is that of shared CPUs: add VCPU')
        if not cpu_load.TRAITS.isdisjoint(traits):
            raise ValueError('give either load or a trait for it, not both')
        traits.append(cpu_load.trait_for(load))
    host = cloud.add_host(
        name,
        inventories,
        traits,
        numa_nodes=_numa_nodes(entry, inventories),
        is_enabled=status != 'disabled',
        is_up=status != 'down',
        metrics=_metrics(entry['metrics']) if 'metrics' in entry else None,
        load=load,
    )
    if 'images_type' in entry:
        host.images_type = _one_of(
            'images_type', entry['images_type'], IMAGES_TYPES
        )
    for number, device in enumerate(entry.get('devices', ()), 1):
        _add_devices(cloud, host, f'{name}/{number}', device)


def domains(entry: Json) -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """The aggregates that ``hosts_per`` makes: name, hosts and metadata."""
    hosts = description_values.names_of(entry)
    for level, size in entry.get('hosts_per', {}).items():
        for number, first in enumerate(range(0, len(hosts), int(size)), 1):
            name = f'{entry["name"]}-{level.strip()}-{number}'
            yield name, hosts[first : first + int(size)], {level.strip(): name}


def refuse_taken(cloud: Cloud, name: str) -> None:
    if uuid_for(name) in cloud.providers:
        raise ValueError(f'the name {name!r} is taken: use another')


def _inventories(entry: Json) -> dict[str, Inventory]:
    resources = _classes(entry['resources'])
    ratios = _classes(entry.get('allocation_ratios', {}))
    reserved = _classes(entry.get('reserved', {}))
    for missing in ratios.keys() - resources.keys():
        raise ValueError(f'it has a ratio for {missing}, but no such resource')
    for name, amount in reserved.items():
        if amount > resources.get(name, -1):
            raise ValueError(
                f'it reserves more {name} than its resources have'
            )
    # As nova-compute reports them: whatever the ratio, Placement then gives
    # no server more than its host has.
    return {
        name: Inventory(
            int(total),
            allocation_ratio=ratios.get(name, 1.0),
            reserved=int(reserved.get(name, 0)),
            max_unit=int(total),
        )
        for name, total in resources.items()
    }


def _numa_nodes(
    entry: Json, inventories: Mapping[str, Inventory]
) -> list[NumaNode]:
    vcpus, pcpus, ram = (
        inventories.get(name, Inventory(0)).total
        for name in ('VCPU', 'PCPU', 'MEMORY_MB')
    )
    if not (nodes := int(entry.get('numa_nodes', 0))):
        for key in ('PCPU', 'threads', 'huge_pages'):
            if key in entry or key in inventories:
                raise ValueError(f'{key} needs numa_nodes: add that')
        return []
    if vcpus % nodes or pcpus % nodes or ram % nodes:
        raise ValueError(f'its CPUs and memory must divide by {nodes} nodes')
    if vcpus + pcpus > MAX_NUMA_CPUS:
        raise ValueError(f'with numa_nodes, use at most {MAX_NUMA_CPUS} CPUs')
    threads = int(entry.get('threads', 1))
    if vcpus // nodes % threads or pcpus // nodes % threads:
        raise ValueError(f"each node's CPUs must divide by {threads} threads")
    pages = _huge_pages(entry.get('huge_pages', {}), ram // nodes)
    return [
        NumaNode(
            ram // nodes,
            pcpus // nodes,
            vcpus // nodes,
            threads_per_core=threads,
            huge_pages=dict(pages),
        )
        for _ in range(nodes)
    ]


def _huge_pages(given: Json, memory_mb: int) -> dict[int, tuple[int, int]]:
    pages = {}
    for text, count in given.items():
        match = _PAGE_SIZE.fullmatch(str(text).strip().lower())
        size = int(match[1]) * _KIB[match[2]] if match else 0
        if size <= _SMALL_PAGE_KIB:
            raise ValueError(
                f'{text!r} is not a size of huge page: write 2MB or 1GB'
            )
        if size in pages:
            raise ValueError(f'huge_pages has the size {text} twice')
        pages[size] = int(count), 0
    if (kib := sum(s * n for s, (n, _) in pages.items())) > memory_mb * 1024:
        raise ValueError(
            f'its huge pages take {kib // 1024} MB of a NUMA node that has '
            f'{memory_mb}: give the number of pages on one node'
        )
    return pages


def _metrics(given: Json) -> str:
    """As a ComputeNode holds them."""
    found = []
    for text, value in given.items():
        name = _one_of('metric', text, METRICS)
        if name.endswith('percent') and value > 1:
            raise ValueError(f'give {name} from 0 to 1, such as 0.35 for 35%')
        found.append(
            {
                'name': name,
                'value': value,
                'source': 'description',
                'timestamp': '1970-01-01T00:00:00.000000',
            }
        )
    return json.dumps(found)


def _one_of(what: str, text: str, choices: Sequence[str]) -> str:
    by_lower = {choice.lower(): choice for choice in choices}
    if (found := by_lower.get(text.strip().lower())) is None:
        raise ValueError(exceptions.no_such(what, text, choices))
    return found


def _pool_tags(entry: Json) -> dict[str, str]:
    tags = {}
    if 'type' in entry:
        tags['dev_type'] = _one_of('type', entry['type'], DEVICE_TYPES)
    if 'physical_network' in entry:
        tags['physical_network'] = entry['physical_network'].strip()
    if tags and 'pci' not in entry:
        raise ValueError('type and physical_network need pci: add that')
    return tags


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
    tags = _pool_tags(entry)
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
                        {'rp_uuid': uuid, **tags},
                    )
                )
        elif pci_id:
            empty = PciPool(pci_id[1], pci_id[2], 0, node, dict(tags))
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

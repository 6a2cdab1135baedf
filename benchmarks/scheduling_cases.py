"""The clouds and requests that the scheduling benchmark times."""

from collections.abc import Callable
import dataclasses
import random
from typing import Any

import os_traits

from rp_weigher.cloud.data import Cloud, Inventory, NumaNode, PciPool

GPU = {'vendor_id': '10de', 'product_id': '2330'}

_GIB = 1024
_TRAITS = sorted(os_traits.get_traits('HW_CPU_X86_'))
_TRAITS += sorted(os_traits.get_traits('COMPUTE_IMAGE_'))
_TRAITS += sorted(os_traits.get_traits('COMPUTE_NET_'))

Builder = Callable[[int], Cloud]


def plain_hosts(count: int, traits: int = 80) -> Cloud:
    """Each has its own traits and usage; one in 20 is under pressure."""
    draw = random.Random(1)
    cloud = Cloud()
    for number in range(count):
        its_traits = draw.sample(_TRAITS, traits)
        if number % 20 == 0:
            its_traits[0] = 'CUSTOM_PRESSURE_CPU'
        inventories = {
            name: (total, draw.randrange(total // 2))
            for name, total in (
                ('VCPU', 128),
                ('MEMORY_MB', 512 * _GIB),
                ('DISK_GB', 4000),
            )
        }
        cloud.add_host(f'host{number}', inventories, its_traits)
    return cloud


def pressed_hosts(count: int) -> Cloud:
    """A fifth of them are under pressure."""
    cloud = plain_hosts(count)
    for host in cloud.hosts[::5]:
        cloud.providers[host.uuid].traits.add('CUSTOM_PRESSURE_CPU')
    return cloud


def shared_gpu_hosts(count: int) -> Cloud:
    """Each has 8 GPUs of 8 vGPUs: some idle, some part-used, some full."""
    draw = random.Random(2)
    cloud = plain_hosts(count)
    for host in cloud.hosts:
        for slot in range(8):
            used = draw.choice([0, 0, 8, 8, draw.randrange(8)]) if slot else 0
            gpu = {'VGPU': (8, used)}
            cloud.add_provider(f'{host.name}-{slot}', gpu, parent=host.name)
    return cloud


def pci_hosts(count: int) -> Cloud:
    """Each has two NUMA nodes with 4 free GPUs each, tracked in Placement."""
    draw = random.Random(3)
    cloud = plain_hosts(count)
    for host in cloud.hosts:
        pinned = [draw.randrange(24), draw.randrange(24)]
        host.numa_nodes = [
            NumaNode(256 * _GIB, 32, 16, pcpus_used=used, threads_per_core=2)
            for used in pinned
        ]
        root = cloud.providers[host.uuid]
        root.inventories['PCPU'] = Inventory(64, sum(pinned))
        for slot in range(8):
            gpu = cloud.add_provider(
                f'{host.name}-{slot}',
                {'CUSTOM_PCI_10DE_2330': 1},
                parent=host.name,
            )
            host.pci_pools.append(
                PciPool(
                    GPU['vendor_id'],
                    GPU['product_id'],
                    numa_node=slot // 4,
                    tags={'rp_uuid': gpu.uuid},
                )
            )
    return cloud


def pinned_pci_hosts(count: int) -> Cloud:
    """With VCPU too, Nova's fallback query would double stock's work."""
    cloud = pci_hosts(count)
    for host in cloud.hosts:
        del cloud.providers[host.uuid].inventories['VCPU']
    return cloud


@dataclasses.dataclass(frozen=True)
class Case:
    # With {} for the number of hosts.
    title: str
    target: float
    cloud: Builder
    hosts: int
    specs: dict[str, str]
    servers: int = 1
    # Whether Nova's NUMA and PCI filters are on.
    filters: bool = False
    # Nova's weighers that are left out when ours is on.
    replaces: tuple[str, ...] = ()
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


_PREFER = {'trait:HW_CPU_X86_AVX2': 'preferred'}
_PINNED = {'hw:cpu_policy': 'dedicated'}
_FOUR_GPUS = {'pci_passthrough:alias': 'gpu:4', 'group_policy': 'none'}
_RESOURCE_WEIGHERS = ('RAMWeigher', 'CPUWeigher', 'DiskWeigher', 'PCIWeigher')

CASES = {
    'added': Case(
        "{} hosts of 80 traits, added to Nova's weighers",
        1.15,
        plain_hosts,
        1000,
        _PREFER,
    ),
    'traits': Case(
        'The same with an avoided trait too, and a fifth under pressure',
        1.15,
        pressed_hosts,
        1000,
        {**_PREFER, 'trait:HW_CPU_X86_SSE42': 'avoided'},
    ),
    'replacing': Case(
        '{} hosts, in place of the RAM, CPU, disk and PCI weighers',
        1.0,
        plain_hosts,
        1000,
        _PREFER,
        replaces=_RESOURCE_WEIGHERS,
    ),
    'multi-create': Case(
        '{} hosts, 10 servers in one request',
        1.15,
        plain_hosts,
        500,
        _PREFER,
        servers=10,
    ),
    'numa': Case(
        '{} two-node hosts of 8 GPUs, NUMA and PCI filters on',
        1.15,
        pinned_pci_hosts,
        200,
        {**_PINNED, 'pci_passthrough:alias': 'gpu:1'},
        filters=True,
    ),
    'wide': Case(
        '4 GPUs of 8: 1,680 candidates on each of {} hosts',
        0.5,
        pci_hosts,
        4,
        _FOUR_GPUS,
    ),
    'wide-filtered': Case(
        'The same on {} hosts, pinned, with the NUMA and PCI filters on',
        0.2,
        pinned_pci_hosts,
        2,
        {**_PINNED, **_FOUR_GPUS},
        filters=True,
    ),
    'gpus': Case(
        '{} hosts of 8 shared GPUs',
        1.3,
        shared_gpu_hosts,
        1000,
        {'resources:VGPU': '2'},
    ),
    'defragment': Case(
        'The same, with defragment',
        1.3,
        shared_gpu_hosts,
        1000,
        {'resources:VGPU': '2'},
        options={'resource_provider_strategy': 'defragment'},
    ),
}

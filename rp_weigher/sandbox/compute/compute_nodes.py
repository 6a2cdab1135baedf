"""Builds the ComputeNode that a host's nova-compute would report."""

from collections.abc import Iterator, Sequence
import dataclasses
import functools
import itertools
from typing import Any

from nova import objects

from rp_weigher.cloud.data import (
    CpuLayout,
    Host,
    Inventory,
    NumaNode,
    PciPool,
    Provider,
)
from rp_weigher.sandbox import internals

_SMALL_PAGE_KB = 4
# For how many builds of host the stored NUMA topology is kept.
_MAX_BUILDS = 64


def build(host: Host, tree: Sequence[Provider]) -> Any:
    def summed(*classes: str) -> Inventory:
        found = [
            provider.inventories[name]
            for name in classes
            for provider in tree
            if name in provider.inventories
        ]
        return Inventory(
            sum(inventory.total for inventory in found),
            sum(inventory.used + inventory.reserved for inventory in found),
            found[0].allocation_ratio if found else 1.0,
        )

    cpu, ram = summed('VCPU', 'PCPU'), summed('MEMORY_MB')
    disk = summed('DISK_GB')
    node = objects.ComputeNode(
        uuid=host.uuid,
        host=host.name,
        hypervisor_hostname=tree[0].name,
        vcpus=cpu.total,
        vcpus_used=cpu.used,
        cpu_allocation_ratio=cpu.allocation_ratio,
        memory_mb=ram.total,
        free_ram_mb=ram.total - ram.used,
        ram_allocation_ratio=ram.allocation_ratio,
        local_gb=disk.total,
        local_gb_used=disk.used,
        free_disk_gb=disk.total - disk.used,
        disk_available_least=None,
        disk_allocation_ratio=disk.allocation_ratio,
        numa_topology=_stored_numa(_Nodes(host.numa_nodes)),
        pci_device_pools=objects.PciDevicePoolList(
            objects=list(map(pool, host.pci_pools))
        ),
        hypervisor_type=host.hypervisor_type,
        hypervisor_version=host.hypervisor_version,
        host_ip='127.0.0.1',
        cpu_info=host.cpu_info,
        supported_hv_specs=[
            objects.HVSpec.from_list(each) for each in host.supported_instances
        ],
        stats={'num_instances': str(len(host.instances)), **host.stats},
        metrics=host.metrics,
        updated_at=None,
    )
    for name, value in host.reported.items():
        setattr(node, name, value)
    for kind in host.allocation_ratios.keys() & {'cpu', 'ram', 'disk'}:
        setattr(node, f'{kind}_allocation_ratio', host.allocation_ratios[kind])
    return node


def pool(ours: PciPool) -> Any:
    tags = {'dev_type': 'type-PCI', **ours.tags}
    return objects.PciDevicePool(**dataclasses.asdict(ours) | {'tags': tags})


class _Nodes(list[NumaNode]):
    """Hosts that are alike have equal ones."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(repr(self))


@functools.lru_cache(_MAX_BUILDS)
def _stored_numa(nodes: _Nodes) -> str | None:
    cpu_ids = itertools.count()
    cells = [_numa_cell(n, node, cpu_ids) for n, node in enumerate(nodes)]
    return (
        internals.as_stored(objects.NUMATopology(cells=cells))
        if cells
        else None
    )


def _numa_cell(place: int, node: NumaNode, cpu_ids: Iterator[int]) -> Any:
    number = place if node.number is None else node.number
    cpus = node.cpus or _number_cpus(node, cpu_ids)
    return objects.NUMACell(
        id=number,
        socket=number if node.socket is None else node.socket,
        cpuset=set(cpus.shared),
        pcpuset=set(cpus.dedicated),
        pinned_cpus=set(cpus.pinned),
        siblings=[set(core) for core in cpus.siblings],
        cpu_usage=node.vcpus_used,
        memory=node.memory_mb,
        memory_usage=node.memory_mb_used,
        mempages=[
            objects.NUMAPagesTopology(
                size_kb=size, total=total, used=used, reserved=reserved
            )
            for size, (total, used, reserved) in _pages(node).items()
        ],
        network_metadata=objects.NetworkMetadata(
            physnets=set(node.physnets), tunneled=node.is_tunneled
        ),
    )


def _number_cpus(node: NumaNode, cpu_ids: Iterator[int]) -> CpuLayout:
    dedicated = list(itertools.islice(cpu_ids, node.pcpus))
    shared = list(itertools.islice(cpu_ids, node.vcpus))
    threads = node.threads_per_core
    return CpuLayout(
        shared,
        dedicated,
        dedicated[: node.pcpus_used],
        [
            cpus[first : first + threads]
            for cpus in (dedicated, shared)
            for first in range(0, len(cpus), threads)
        ],
    )


def _pages(node: NumaNode) -> dict[int, tuple[int, int, int]]:
    if node.pages is not None:
        return node.pages
    huge = node.huge_pages
    small_kb = node.memory_mb * 1024 - sum(s * huge[s][0] for s in huge)
    used_kb = node.memory_mb_used * 1024 - sum(s * huge[s][1] for s in huge)
    small = small_kb // _SMALL_PAGE_KB, max(used_kb, 0) // _SMALL_PAGE_KB
    sizes = {_SMALL_PAGE_KB: small, **huge}
    return {size: (total, used, 0) for size, (total, used) in sizes.items()}

"""What a host has of the things that one of Nova's filters looks at."""

import collections
from typing import Any

from nova import objects

from rp_weigher.cloud.data import Server
from rp_weigher.sandbox.compute import computes

_SMALL_PAGE_KB = 4


def of(filter_name: str, compute: computes.Compute, server: Server) -> str:
    """Empty where the filter's name says it all."""
    if filter_name == 'ComputeFilter':
        state = 'disabled' if compute.service.disabled else 'down'
        return f'its compute service is {state}'
    if filter_name == 'PciPassthroughFilter':
        return _devices(compute.node)
    if filter_name == 'NUMATopologyFilter':
        wants_devices = 'pci_passthrough:alias' in server.flavor.extra_specs
        wants_devices |= any(port.device_spec for port in server.ports or ())
        facts = [_nodes(compute.node), _devices(compute.node)]
        return '; '.join(facts[: 1 + wants_devices])
    return ''


def _nodes(node: Any) -> str:
    if not node.numa_topology:
        return 'it reports no NUMA nodes'
    cells = objects.NUMATopology.obj_from_db_obj(node.numa_topology).cells
    return '; '.join(
        f'node {cell.id} has free {", ".join(_free(cell, node))}'
        for cell in cells
    )


def _free(cell: Any, node: Any) -> list[str]:
    found = []
    if cell.pcpuset:
        found.append(f'{len(cell.free_pcpus)} dedicated CPUs')
    if cell.cpuset:
        most = int(len(cell.cpuset) * node.cpu_allocation_ratio)
        found.append(f'{max(most - cell.cpu_usage, 0)} shared CPUs')
    found.append(f'{cell.avail_memory} MiB')
    return found + [
        f'{pages.free} pages of {pages.size_kb} KiB'
        for pages in cell.mempages
        if pages.total and pages.size_kb > _SMALL_PAGE_KB
    ]


def _devices(node: Any) -> str:
    free = collections.Counter[str]()
    for pool in node.pci_device_pools:
        free[describe_pool(pool.to_dict())] += pool.count
    listed = [f'{count} of {pool}' for pool, count in (+free).items()]
    return f'free PCI devices: {", ".join(listed) or "none"}'


def describe_pool(pool: dict[str, Any]) -> str:
    text = f'{pool["vendor_id"]}:{pool["product_id"]}'
    if network := pool.get('physical_network'):
        text += f' for {network}'
    node = pool.get('numa_node')
    return text if node is None else f'{text} on node {node}'

"""The sorts of hardware that a copy of a cloud shows."""

from collections.abc import Iterable, Iterator
from typing import Any

from rp_weigher.cloud.data import Cloud, NumaNode
from rp_weigher.scoring import capabilities
from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.policy import PRESSURE_SPELLINGS

_PAGE_SIZE = 'hw:mem_page_size', 'hw_mem_page_size'


class Hardware:
    def __init__(self, cloud: Cloud) -> None:
        nodes = [node for host in cloud.hosts for node in host.numa_nodes]
        self._has_nodes = bool(nodes)
        self._sizes = huge_page_sizes(nodes)
        self._has_threads = any(map(_has_threads, nodes))
        pools = [pool for host in cloud.hosts for pool in host.pci_pools]
        # A compute node does not report a pool that has no free device.
        pools += [p for s in cloud.servers.values() for p in s.devices or ()]
        self._types = {pool.tags.get('dev_type', 'type-PCI') for pool in pools}

    def lacking(self, spec: Any) -> Iterator[tuple[str, str]]:
        """What it needs and no host has, with the key that describes it."""
        # With no node or pool, the file says nothing of what they have.
        if self._has_nodes and spec.numa_topology:
            cell, sizes = spec.numa_topology.cells[0], self._sizes
            size = cell.pagesize or topology.SMALL_PAGE_KB
            if (size == topology.LARGE_PAGES and not sizes) or (
                size > topology.SMALL_PAGE_KB and size not in sizes
            ):
                what = 'such huge pages' if sizes else 'huge pages'
                yield what, 'huge_pages'
            if cell.cpu_thread_policy == 'require' and not self._has_threads:
                yield 'CPU threads', 'threads'
        for request in spec.pci_requests.requests if self._types else ():
            wanted = {each.get('dev_type') for each in request.spec}
            if None not in wanted and wanted.isdisjoint(self._types):
                yield f'devices of {min(wanted)}', "a device's type"


def huge_page_sizes(nodes: Iterable[NumaNode]) -> set[int]:
    return {
        size
        for node in nodes
        for size, counts in (node.pages or node.huge_pages).items()
        if size > topology.SMALL_PAGE_KB and counts[0]
    }


def _has_threads(node: NumaNode) -> bool:
    if node.cpus:
        return any(len(core) > 1 for core in node.cpus.siblings)
    return node.threads_per_core > 1


def has_devices(cloud: Cloud) -> bool:
    classes = {c for p in cloud.providers.values() for c in p.inventories}
    return bool(classes - model.HOST_CLASSES) or any(
        host.pci_pools for host in cloud.hosts
    )


def is_measured(cloud: Cloud) -> bool:
    traits = cpu_load.TRAITS | PRESSURE_SPELLINGS
    return any(traits & each.traits for each in cloud.providers.values())


def needs_pages_or_cpu_model(cloud: Cloud) -> bool:
    """Whether any flavor or image depends on huge pages or a CPU's model."""
    servers = cloud.servers.values()
    flavors = *cloud.flavors.values(), *(each.flavor for each in servers)
    asked = {item for each in flavors for item in each.extra_specs.items()}
    for server in servers:
        asked.update((server.image_properties or {}).items())
    keys = (key for key, _ in asked)
    return capabilities.CPU_MODEL in capabilities.asked(keys) or any(
        key in _PAGE_SIZE and value not in ('any', 'small')
        for key, value in asked
    )


def may_keep_room(cloud: Cloud) -> bool:
    """Whether its scheduler may keep room on hosts for any request to come."""
    return has_devices(cloud) or is_measured(cloud)

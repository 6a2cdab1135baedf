"""Names the hardware that a request needs and that no host has."""

from collections.abc import Iterator
from typing import Any

from rp_weigher.cloud.data import Cloud, NumaNode

_SMALL_PAGE_KB = 4


class Hardware:
    def __init__(self, cloud: Cloud) -> None:
        nodes = [node for host in cloud.hosts for node in host.numa_nodes]
        self._has_nodes = bool(nodes)
        self._sizes = set().union(*map(_huge_page_sizes, nodes))
        self._has_threads = any(map(_has_threads, nodes))
        pools = [pool for host in cloud.hosts for pool in host.pci_pools]
        # A compute node does not report a pool that has no free device.
        pools += [p for s in cloud.servers.values() for p in s.devices or ()]
        self._types = {pool.tags.get('dev_type', 'type-PCI') for pool in pools}

    def lacking(self, spec: Any) -> Iterator[tuple[str, str]]:
        """Each with the key of a description that gives it."""
        # With no node or pool, the file says nothing of what they have.
        if self._has_nodes and spec.numa_topology:
            cell, sizes = spec.numa_topology.cells[0], self._sizes
            size = cell.pagesize or _SMALL_PAGE_KB
            # Nova writes "large" as -2.
            if (size == -2 and not sizes) or (
                size > _SMALL_PAGE_KB and size not in sizes
            ):
                what = 'such huge pages' if sizes else 'huge pages'
                yield what, 'huge_pages'
            if cell.cpu_thread_policy == 'require' and not self._has_threads:
                yield 'CPU threads', 'threads'
        for request in spec.pci_requests.requests if self._types else ():
            wanted = {each.get('dev_type') for each in request.spec}
            if None not in wanted and wanted.isdisjoint(self._types):
                yield f'devices of {min(wanted)}', "a device's type"


def _huge_page_sizes(node: NumaNode) -> set[int]:
    pages = node.huge_pages if node.pages is None else node.pages
    return {size for size in pages if size > _SMALL_PAGE_KB and pages[size][0]}


def _has_threads(node: NumaNode) -> bool:
    if node.cpus:
        return any(len(core) > 1 for core in node.cpus.siblings)
    return node.threads_per_core > 1

"""Names the hardware that a request needs and that no host has."""

from collections.abc import Iterator
from typing import Any

from rp_weigher.cloud.data import Cloud, NumaNode

_SMALL_PAGE_KB = 4


def lacking(cloud: Cloud, spec: Any) -> Iterator[tuple[str, str]]:
    """Each with the key of a description that gives it."""
    nodes = [node for host in cloud.hosts for node in host.numa_nodes]
    # Without any, the cloud file says nothing of what a node has.
    for cell in (
        spec.numa_topology.cells[:1] if nodes and spec.numa_topology else ()
    ):
        sizes = set().union(*map(_huge_page_sizes, nodes))
        size = cell.pagesize or _SMALL_PAGE_KB
        # Nova writes "large" as -2.
        if (size == -2 and not sizes) or (
            size > _SMALL_PAGE_KB and size not in sizes
        ):
            yield 'such huge pages' if sizes else 'huge pages', 'huge_pages'
        if cell.cpu_thread_policy == 'require' and not any(
            map(_has_threads, nodes)
        ):
            yield 'CPU threads', 'threads'
    pools = [pool for host in cloud.hosts for pool in host.pci_pools]
    types = {pool.tags.get('dev_type', 'type-PCI') for pool in pools}
    for request in spec.pci_requests.requests if pools else ():
        wanted = {each.get('dev_type') for each in request.spec}
        if None not in wanted and wanted.isdisjoint(types):
            yield f'devices of {min(wanted)}', "a device's type"


def _huge_page_sizes(node: NumaNode) -> set[int]:
    pages = node.huge_pages if node.pages is None else node.pages
    return {size for size in pages if size > _SMALL_PAGE_KB and pages[size][0]}


def _has_threads(node: NumaNode) -> bool:
    if node.cpus:
        return any(len(core) > 1 for core in node.cpus.siblings)
    return node.threads_per_core > 1

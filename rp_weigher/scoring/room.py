"""Roughly how many more servers like this one would fit."""

import math

from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.numa import pci_fit

UNLIMITED = 2**31


def can_be_refused_late(request: model.Request) -> bool:
    """Whether it wants something that Placement does not arbitrate."""
    return request.guest is not None or request.has_untracked_pci


def of_candidate(request: model.Request, candidate: model.Candidate) -> int:
    """If each made this very claim. Builds in flight are counted."""
    host, fits = candidate.host, UNLIMITED
    for uuid, amounts in candidate.allocations.items():
        inventories = host.providers[uuid].inventories
        for name, amount in amounts.items():
            capacity, used = inventories[name]
            if (capacity - used) // amount < fits:
                fits = (capacity - used) // amount
    if can_be_refused_late(request):
        left = on_node(request, host) - builds_in_flight(request, host)
        fits = min(fits, left)
    return max(fits, 0)


def at_most(request: model.Request, host: model.Host) -> int:
    """No choice of devices can fit more."""
    asked: dict[str, int] = {}
    for group in request.groups.values():
        for name, amount in group.resources.items():
            asked[name] = asked.get(name, 0) + amount
    # Nova may take VCPU in its place.
    asked.pop('PCPU', None)
    free = dict.fromkeys(asked, 0)
    for provider in host.providers.values():
        for name in asked.keys() & provider.inventories.keys():
            free[name] += provider.inventories[name].free
    return min(
        (free[name] // asked[name] for name in asked), default=UNLIMITED
    )


def on_node(request: model.Request, host: model.Host) -> int:
    """By the NUMA nodes and PCI pools that the compute node last reported."""
    return host.derived(_on_node, request)


def builds_in_flight(request: model.Request, host: model.Host) -> int:
    """The memory that Placement counts and the node does not, in servers."""
    held = host.totals().get('MEMORY_MB')
    if held is None or host.reported_ram is None:
        return 0
    total, free = host.reported_ram
    # The node counts its reserved memory as used, and Placement does not.
    reserved = total - held.capacity / host.ram_ratio
    if not 0 <= reserved <= total / 2:  # the ratio was changed in Placement
        reserved = 0
    gap = held.used - (total - free - reserved)
    # Placement rounds its capacity down.
    if gap < 1 + 1 / host.ram_ratio:
        return 0
    each = sum(
        g.resources.get('MEMORY_MB', 0) for g in request.groups.values()
    )
    return math.ceil((gap - 1) / each) if each else 0


def _on_node(host: model.Host, request: model.Request) -> int:
    fits = UNLIMITED
    for pci in request.pci_requests:
        if not pci.groups:
            usable = pci_fit.resolve(pci, host.pci_pools).usable
            free = sum(host.pci_pools[index].free for index in usable)
            fits = min(fits, free // max(pci.amount, 1))
    if request.guest and host.numa_nodes:
        cell, *others = request.guest.cells
        cells = sum(_cells(cell, node, host) for node in host.numa_nodes)
        fits = min(fits, cells // (1 + len(others)))
    return fits


def _cells(
    cell: topology.GuestCell, node: topology.NumaNode, host: model.Host
) -> int:
    is_pinned = cell.cpu_policy != 'shared'
    memory = node.memory_mb * (1 if is_pinned else host.ram_ratio)
    shared = node.shared_cpus * host.cpu_ratio
    pairs = [
        (memory - node.memory_mb_used, cell.memory_mb),
        (shared - node.shared_cpus_used, cell.shared_cpus),
        (node.dedicated_cpus_free, cell.dedicated_cpus),
    ]
    size = cell.page_size_kb
    if huge := [
        pages.size_kb * pages.free
        for pages in node.pages[1:]
        if size in (pages.size_kb, topology.LARGE_PAGES)
    ]:
        pairs.append((sum(huge), cell.memory_mb * 1024))
    fits = [free // wanted for free, wanted in pairs if wanted]
    return max(int(min(fits, default=UNLIMITED)), 0)

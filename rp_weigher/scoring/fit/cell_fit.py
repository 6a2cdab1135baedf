"""Which host NUMA nodes each guest cell fits on, in Nova's order."""

from collections.abc import Iterable

from rp_weigher.scoring import model
from rp_weigher.scoring import topology


def options(
    guest: topology.Guest, host: model.Host, wants_pci: bool
) -> list[list[int]]:
    """For each cell, the ids of the nodes that could hold it alone."""
    nodes = _in_novas_order(guest, host, wants_pci)
    first_choices: list[int] = []
    found = []
    for index, cell in enumerate(guest.cells):
        cell = _with_page_size(
            cell, (node for node in nodes if node.id not in first_choices)
        )
        reserved = int(guest.isolates_emulator and index == 0)
        fitting = [
            node.id
            for node in nodes
            if _memory_fits(cell, node, guest.pins_by_pages)
            and _shared_cpus_fit(cell, node, host, guest.has_limits)
            and _dedicated_cpus_fit(cell, node, reserved)
        ]
        first_choices += [i for i in fitting if i not in first_choices][:1]
        found.append(fitting)
    return found


def _in_novas_order(
    guest: topology.Guest, host: model.Host, wants_pci: bool
) -> list[topology.NumaNode]:
    if len(host.numa_nodes) <= len(guest.cells):
        return list(host.numa_nodes)
    shared = guest.cells[0].cpu_policy == 'shared'
    direction = 1 if guest.packs_nodes else -1

    def rank(node: topology.NumaNode) -> tuple[int, int, int]:
        devices = sum(p.free for p in host.pci_pools if p.node == node.id)
        cpus = -node.shared_cpus_used if shared else node.dedicated_cpus_free
        return (
            -devices if wants_pci else devices * host.spares_pci_nodes,
            direction * cpus,
            direction * (node.memory_mb - node.memory_mb_used),
        )

    return sorted(host.numa_nodes, key=rank)


def _with_page_size(
    cell: topology.GuestCell, nodes: Iterable[topology.NumaNode]
) -> topology.GuestCell:
    """Nova settles "large" and the like on the first node that has room."""
    if cell.page_size_kb and cell.page_size_kb < 0:
        for node in nodes:
            if size := _page_size_on(cell, node):
                return cell._replace(page_size_kb=size)
    return cell


def pages_allowed(
    cell: topology.GuestCell, node: topology.NumaNode
) -> tuple[topology.Pages, ...]:
    """Those that its ``hw:mem_page_size`` names, the smallest first."""
    return {
        topology.SMALL_PAGES: node.pages[:1],
        topology.LARGE_PAGES: node.pages[1:],
        topology.ANY_PAGES: node.pages,
    }.get(
        cell.page_size_kb or 0,
        tuple(p for p in node.pages if p.size_kb == cell.page_size_kb),
    )


def _page_size_on(
    cell: topology.GuestCell, node: topology.NumaNode
) -> int | None:
    for pages in reversed(pages_allowed(cell, node)):
        if _pages_hold(cell, pages.size_kb, pages.free):
            return pages.size_kb
    return None


def _pages_hold(cell: topology.GuestCell, size_kb: int, count: int) -> bool:
    needed, remainder = divmod(cell.memory_mb * 1024, size_kb)
    return not remainder and needed <= count


def _memory_fits(
    cell: topology.GuestCell, node: topology.NumaNode, pins_by_pages: bool
) -> bool:
    # Only an unpinned guest may overcommit a node's memory.
    is_pinned = cell.cpu_policy != 'shared'
    by_pages = is_pinned and pins_by_pages and bool(node.pages)
    used = node.memory_mb_used if is_pinned and not by_pages else 0
    if used + cell.memory_mb > node.memory_mb:
        return False
    if cell.page_size_kb:
        return _page_size_on(cell, node) is not None
    return all(
        _pages_hold(cell, size_kb, free if by_pages else total)
        for size_kb, total, free in node.pages[:1]
    )


def _shared_cpus_fit(
    cell: topology.GuestCell,
    node: topology.NumaNode,
    host: model.Host,
    has_limits: bool,
) -> bool:
    if cell.cpu_policy == 'dedicated':
        return True
    return cell.shared_cpus <= node.shared_cpus and (
        not has_limits
        or (
            node.shared_cpus_used + cell.shared_cpus
            <= node.shared_cpus * host.cpu_ratio
            and node.memory_mb_used + cell.memory_mb
            <= node.memory_mb * host.ram_ratio
        )
    )


def _dedicated_cpus_fit(
    cell: topology.GuestCell, node: topology.NumaNode, reserved: int
) -> bool:
    if cell.cpu_policy == 'shared':
        return True
    wanted = cell.dedicated_cpus
    cores = node.free_threads_by_core
    if wanted + reserved > sum(cores) or (reserved and not wanted):
        return False

    def cores_with(threads: int) -> int:
        return sum(free >= threads for free in cores)

    if cell.thread_policy == 'isolate':
        return (
            (node.threads_per_core == 1 or node.one_cpu_set)
            and 0 < wanted <= cores_with(node.threads_per_core)
            and wanted + reserved <= cores_with(1)
        )
    if cell.thread_policy == 'require':
        return any(
            threads * cores_with(threads) >= max(wanted, 1)
            for threads in range(2, node.threads_per_core + 1)
        )
    return True

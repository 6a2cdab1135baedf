"""What a guest's cell takes from each NUMA node that could hold it."""

from collections.abc import Iterator
import math

from rp_weigher.sandbox.counting import bins
from rp_weigher.sandbox.counting.needs import Need
from rp_weigher.sandbox.counting.sizing import NUMA
from rp_weigher.sandbox.counting.sizing import NodeNeeds
from rp_weigher.scoring import topology
from rp_weigher.scoring.fit import cell_fit


def of(
    guest: topology.Guest, layout: bins.HostColumns, wants_pci: bool
) -> tuple[dict[int, NodeNeeds], bool]:
    """By node's number; and whether counting these is exact.

    Unequal cells all count as the smallest.
    """
    cell = guest.cells[0]._replace(
        shared_cpus=min(each.shared_cpus for each in guest.cells),
        dedicated_cpus=min(each.dedicated_cpus for each in guest.cells),
        memory_mb=min(each.memory_mb for each in guest.cells),
    )
    is_alone = len(guest.cells) == 1
    one = guest._replace(
        cells=(cell,), isolates_emulator=guest.isolates_emulator and is_alone
    )
    is_exact = (
        guest.has_limits
        and not guest.networks
        and set(guest.cells) == {cell}
        and one.isolates_emulator == guest.isolates_emulator
    )
    found, page_sizes = {}, set()
    for node in layout.numa_nodes:
        host = layout.host._replace(numa_nodes=[node])
        page_sizes.update(sizes := _page_sizes(cell, node))
        if cell_fit.options(one, host, wants_pci) == [[node.id]]:
            is_exact &= _are_threads_counted(one, node)
            found[node.id] = NodeNeeds(
                (
                    *_cpus(one, node, layout),
                    *_memory(one, node, layout, sizes),
                ),
                _order(one, node, layout, wants_pci),
            )
    # Nova settles on one size at the first node that has such pages free,
    # even if that node then lacks the CPUs.
    return found, is_exact and len(page_sizes) < 2


def _page_sizes(
    cell: topology.GuestCell, node: topology.NumaNode
) -> list[int]:
    """The largest first."""
    return [
        pages.size_kb
        for pages in reversed(cell_fit.pages_allowed(cell, node))
        if pages.total and not cell.memory_mb * 1024 % pages.size_kb
    ]


def _are_threads_counted(
    guest: topology.Guest, node: topology.NumaNode
) -> bool:
    policy = guest.cells[0].thread_policy
    if policy == 'require':
        return node.threads_per_core == 2 and not guest.isolates_emulator
    return policy != 'isolate' or node.threads_per_core == 1


def _need(column: int, amount: int, binds: bool = True) -> Need:
    return Need(NUMA, ((column,),), (amount,), binds=binds)


def _cpus(
    guest: topology.Guest, node: topology.NumaNode, layout: bins.HostColumns
) -> Iterator[Need]:
    [cell], columns = guest.cells, layout.columns
    if cell.shared_cpus:
        column = columns[node.id, bins.SHARED]
        yield _need(column, cell.shared_cpus, guest.has_limits)
        column = columns[node.id, bins.SHARED_IN_USE]
        yield _need(column, cell.shared_cpus, False)
    if cell.dedicated_cpus:
        pinned = cell.dedicated_cpus + guest.isolates_emulator
        yield _need(columns[node.id, bins.DEDICATED], pinned)
    if cell.thread_policy == 'require' and node.threads_per_core == 2:
        cores = math.ceil(cell.dedicated_cpus / 2)
        yield _need(columns[node.id, bins.WHOLE_CORES], cores)


def _memory(
    guest: topology.Guest,
    node: topology.NumaNode,
    layout: bins.HostColumns,
    page_sizes: list[int],
) -> Iterator[Need]:
    [cell], columns = guest.cells, layout.columns
    is_pinned = cell.cpu_policy != 'shared'
    by_pages = is_pinned and guest.pins_by_pages and bool(node.pages)
    yield _need(
        columns[node.id, bins.MEMORY],
        cell.memory_mb,
        is_pinned and not by_pages,
    )
    yield _need(
        columns[node.id, bins.OVERCOMMITTED_MEMORY],
        cell.memory_mb,
        guest.has_limits and cell.cpu_policy != 'dedicated',
    )
    kb = cell.memory_mb * 1024
    if cell.page_size_kb:
        options = tuple((columns[node.id, size],) for size in page_sizes)
        yield Need(NUMA, options, (kb,), is_ordered=True)
    elif node.pages:
        yield _need(columns[node.id, node.pages[0].size_kb], kb, by_pages)


def _order(
    guest: topology.Guest,
    node: topology.NumaNode,
    layout: bins.HostColumns,
    wants_pci: bool,
) -> tuple[tuple[tuple[int, int], ...], ...]:
    """As ``cell_fit`` sorts nodes: by free devices, CPUs and memory."""
    columns, host = layout.columns, layout.host
    sign = -1 if wants_pci else int(host.spares_pci_nodes)
    pools = [key for key, pool in layout.pools.items() if pool.node == node.id]
    direction = 1 if guest.packs_nodes else -1
    is_shared = guest.cells[0].cpu_policy == 'shared'
    cpus = bins.SHARED_IN_USE if is_shared else bins.DEDICATED
    return (
        tuple((columns[key], sign) for key in pools),
        ((columns[node.id, cpus], direction),),
        ((columns[node.id, bins.MEMORY], direction),),
    )

"""NUMA nodes and PCI pools, as hosts have them and as guests ask for them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

# Nova's values for hw:mem_page_size=small, large and any.
SMALL_PAGES, LARGE_PAGES, ANY_PAGES = -1, -2, -3
SMALL_PAGE_KB = 4

# Stands for Neutron's tunnel endpoint in a set of physical networks.
TUNNEL = '<tunnel>'

# These tags of a PCI pool tell one device from another, and nothing else.
IDENTITY_TAGS = frozenset({'rp_uuid', 'address'})


class Pages(NamedTuple):
    size_kb: int
    total: int
    free: int


class NumaNode(NamedTuple):
    id: int
    socket: int | None
    shared_cpus: int
    shared_cpus_used: int
    dedicated_cpus: int
    dedicated_cpus_free: int
    memory_mb: int
    memory_mb_used: int
    pages: tuple[Pages, ...]  # smallest first
    threads_per_core: int
    free_threads_by_core: tuple[int, ...]
    # True with vcpu_pin_set, where one set of CPUs serves both purposes.
    one_cpu_set: bool
    networks: frozenset[str]


class GuestCell(NamedTuple):
    shared_cpus: int
    dedicated_cpus: int
    memory_mb: int
    cpu_policy: str  # shared, dedicated or mixed
    thread_policy: str | None
    page_size_kb: int | None


class Guest(NamedTuple):
    """The NUMA topology of a server."""

    cells: tuple[GuestCell, ...]
    isolates_emulator: bool
    networks: frozenset[str]
    # [compute] packing_host_numa_cells_allocation_strategy
    packs_nodes: bool
    # Older Nova fits a pinned guest by a node's free memory, not its pages.
    pins_by_pages: bool = True
    # False if NUMATopologyFilter does not run, as for a forced host. The
    # compute node then ignores networks and allocation ratios.
    has_limits: bool = True


class PciPool(NamedTuple):
    """Free PCI devices that Nova treats as alike."""

    free: int
    node: int | None
    provider: str | None
    # The class it has, or would have, in Placement.
    resource_class: str
    # The provider of its bandwidth, if Neutron reports one.
    port_provider: str | None
    tags: Mapping[str, object]


class PciRequest(NamedTuple):
    """One alias of a flavor, or one SR-IOV port."""

    amount: int
    specs: tuple[Mapping[str, object], ...]
    numa_policy: str
    # The request groups that stand for it, with PCI in Placement.
    groups: tuple[str, ...]
    port: str | None


def huge_pages_of(sizes_kb: Iterable[int]) -> frozenset[str]:
    """For ``Host.metadata``, from the sizes of the pages that a host has."""
    huge = {size for size in sizes_kb if size > SMALL_PAGE_KB}
    return frozenset(map(_page_words, huge and {LARGE_PAGES, *huge}))


def pages_asked(guest: Guest | None) -> frozenset[str]:
    """For ``Request.metadata``. Only huge ones match a host's."""
    sizes = [cell.page_size_kb for cell in guest.cells] if guest else []
    return frozenset(map(_page_words, filter(None, sizes)))


def _page_words(size: int) -> str:
    return 'huge pages' if size == LARGE_PAGES else f'pages of {size} KiB'

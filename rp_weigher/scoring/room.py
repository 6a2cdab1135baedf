"""Roughly how many more servers like this one would fit."""

from collections.abc import Iterable, Sequence
import math

from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.numa import pci_fit

UNLIMITED = 2**31
# Room for this many more servers is enough for any one host to offer.
AMPLE = 8
# Fitting servers onto devices is bin packing, so the search is bounded.
MAX_STEPS = 2000

# By provider and class.
_Amounts = list[tuple[tuple[str, str], int]]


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


def half_of_most(rooms: Iterable[int]) -> float:
    """The least room that counts as roomy, among these."""
    return min(max(rooms, default=0), AMPLE) / 2


def of_host(
    request: model.Request,
    candidates: Sequence[model.Candidate],
    limit: int,
    first: model.Candidate | None = None,
) -> int:
    """How many fit, up to ``limit``, if each takes the right candidate.

    ``first`` is the candidate that one of them must take.
    """
    host = candidates[0].host
    if len(candidates) == 1:
        return min(of_candidate(request, candidates[0]), limit)
    limit = min(limit, at_most(request, host), on_node(request, host))
    claims = [_amounts(candidate) for candidate in candidates]
    free = {
        (uuid, name): host.providers[uuid].inventories[name].free
        for claim in claims
        for (uuid, name), _ in claim
    }

    def count(claim: _Amounts, sign: int) -> None:
        for key, amount in claim:
            free[key] += sign * amount

    if first:
        count(_amounts(first), -1)
    # Depth first, through the claims in order, so that no set comes twice.
    taken: list[int] = []
    most, number = 0, 0
    for _ in range(MAX_STEPS + limit):
        if most + bool(first) >= limit:
            break
        if number == len(claims):
            if not taken:
                break
            count(claims[number := taken.pop()], 1)
            number += 1
        elif all(free[key] >= amount for key, amount in claims[number]):
            count(claims[number], -1)
            taken.append(number)
            most = max(most, len(taken))
        else:
            number += 1
    return most + bool(first)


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


def _amounts(candidate: model.Candidate) -> _Amounts:
    return [
        ((uuid, name), amount)
        for uuid, amounts in candidate.allocations.items()
        for name, amount in amounts.items()
    ]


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

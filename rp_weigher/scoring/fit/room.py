"""Roughly how many more servers like this one would fit."""

from collections.abc import Iterable, Sequence
import math

from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.fit import pci_fit

UNLIMITED = 2**31
# Room for this many more servers is enough for any one host to offer.
AMPLE = 8
# Under hard affinity a member that does not fit is lost. This is Nova's
# default quota of members.
FOR_AFFINITY = 10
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
    pieces: dict[str, list[int]] = {}
    for group in request.groups.values():
        for name, amount in group.resources.items():
            pieces.setdefault(name, []).append(amount)
    fits = UNLIMITED
    for name, amounts in pieces.items():
        free = _free(host, name)
        # Nova takes VCPU in its place on a host that has too little.
        if name == 'PCPU':
            free += _free(host, 'VCPU')
        fits = min(fits, sum(free) // sum(amounts))
        for size in set(amounts):
            wanted = sum(amount // size for amount in amounts)
            fits = min(fits, sum(left // size for left in free) // wanted)
    return fits


def members_on(host: model.Host, group: model.ServerGroup | None) -> int:
    """Not remembered, since Ironic's nodes share one list of servers."""
    if group is None:
        return 0
    fewer, more = sorted([group.members, host.servers], key=len)
    return sum([uuid in more for uuid in fewer])


def for_a_plan(request: model.Request, host: model.Host) -> int:
    """No more can fit: by Placement, the compute node and anti-affinity."""
    fits = min(at_most(request, host), on_node(request, host))
    group = request.server_group
    if group and group.policy == 'anti-affinity':
        fits = min(fits, group.per_host - members_on(host, group))
    # It has passed the filters, whatever we estimate.
    return max(fits, 1)


def on_node(request: model.Request, host: model.Host) -> int:
    """By the NUMA nodes and PCI pools that the compute node last reported."""
    return host.derived(_on_node, request)


def builds_in_flight(request: model.Request, host: model.Host) -> int:
    """The memory that Placement counts and the node does not, in servers."""
    held = host.totals().get('MEMORY_MB')
    if held is None or host.reported_ram is None:
        return 0
    total, free = host.reported_ram
    # Placement rounds its capacity down.
    rounding = 1 + 1 / host.ram_ratio
    # The node counts its reserved memory as used, and Placement does not.
    reserved = total - held.capacity / host.ram_ratio
    # Otherwise the ratio was changed in Placement.
    if not 0 <= reserved <= total - free + rounding:
        reserved = 0
    gap = held.used - (total - free - reserved)
    if gap < rounding:
        return 0
    each = sum(
        g.resources.get('MEMORY_MB', 0) for g in request.groups.values()
    )
    return math.ceil((gap - 1) / each) if each else 0


def is_spoken_for(
    request: model.Request, host: model.Host, is_last_chance: bool = False
) -> bool:
    """Whether builds in flight, were they like this one, leave no room.

    They may be larger, so a last chance wants ample room beside them. But
    under hard affinity, the members to come need the host with the most room.
    """
    if not can_be_refused_late(request):
        return False
    builds, group = builds_in_flight(request, host), request.server_group
    is_affinity = group and group.policy == 'affinity'
    wanted = AMPLE if is_last_chance and not is_affinity else 1
    return bool(builds) and on_node(request, host) - builds < wanted


def _free(host: model.Host, name: str) -> list[int]:
    held = (each.inventories.get(name) for each in host.providers.values())
    return [inventory.free for inventory in held if inventory]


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
        cells = max(
            sum(_cells(cell, node, host) for node in host.numa_nodes)
            for cell in set(request.guest.cells)
        )
        fits = min(fits, cells // len(request.guest.cells))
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

"""Prefers the host whose NUMA nodes the guest leaves more even."""

from collections.abc import Iterator, Sequence
import math
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring import topology
from rp_weigher.scoring.fit import numa_fit
from rp_weigher.scoring.policy import PACK, REFERENCE, Policy

# 0.4 points each way: like capacity, it only chooses among equals.
SHARE = 0.004


class EvenNodes(rule.Rule):
    """SHARE * gain; or with ``pack``, SHARE * fullness."""

    matters = rule.Matters.CAPACITY

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        packs = policy.directed(policy.strategy) == PACK
        self._measure = fullness if packs else gain
        if not request.pci_requests:
            self.reads = rule.Reads.HOST

    def applies(self) -> bool:
        return self.request.guest is not None and not (
            self.policy.strategy == REFERENCE or self.policy.defragments
        )

    def score(self, candidate: model.Candidate) -> float:
        guest = self.request.guest
        nodes = numa_fit.landing(self.request, candidate).nodes
        if not (guest and nodes):
            return 0.0
        return SHARE * self._measure(guest, candidate.host, nodes)

    def detail(self, candidate: model.Candidate) -> str:
        value = self.score(candidate) / SHARE
        if self._measure is fullness:
            return f'its nodes left {value:.0%} full'
        how = 'more' if value >= 0 else 'less'
        return f'nodes left {abs(value):.0%} {how} even'


class _Resource(NamedTuple):
    """Each field is by host node."""

    capacity: list[float]
    free: list[float]
    taken: list[int]


def gain(
    guest: topology.Guest, host: model.Host, nodes: Sequence[int]
) -> float:
    """From -1 to 1: how much more even the guest leaves the nodes.

    It is the change that counts. Free CPUs of (16, 0) are more uneven than
    (8, 8), but a small guest belongs there: it evens out the first host, and
    would spoil the second for a guest of 8 + 8.
    """
    gains = []
    for _, free, taken in _resources(guest, host, nodes):
        after = [f - t for f, t in zip(free, taken, strict=True)]
        most = 2 * sum(taken) * (1 - 1 / len(free))
        gains.append((_spread(free) - _spread(after)) / most if most else 0.0)
    return math.fsum(gains) / len(gains) if gains else 0.0


def fullness(
    guest: topology.Guest, host: model.Host, nodes: Sequence[int]
) -> float:
    """From -1 to 1: how full the guest leaves the nodes that it uses."""
    shares = [
        min(1 - (free - taken) / capacity, 1.0)
        for resource in _resources(guest, host, nodes)
        for capacity, free, taken in zip(*resource, strict=True)
        if taken and capacity
    ]
    return 2 * math.fsum(shares) / len(shares) - 1 if shares else 0.0


def _spread(values: Sequence[float]) -> float:
    mean = math.fsum(values) / len(values)
    return math.fsum([abs(value - mean) for value in values])


def _resources(
    guest: topology.Guest, host: model.Host, nodes: Sequence[int]
) -> Iterator[_Resource]:
    """Dedicated CPUs, shared CPUs, memory and huge pages, where used."""
    cells = dict(zip(nodes, guest.cells, strict=True))
    rows = [
        _amounts(host, node, cells.get(node.id)) for node in host.numa_nodes
    ]
    for column in zip(*rows, strict=True):
        resource = _Resource(*map(list, zip(*column, strict=True)))
        if any(resource.taken):
            yield resource


def _amounts(
    host: model.Host, node: topology.NumaNode, cell: topology.GuestCell | None
) -> list[tuple[float, float, int]]:
    shared = node.shared_cpus * host.cpu_ratio
    huge = node.pages[1:]
    size = cell.page_size_kb if cell else None
    uses_huge = size in (topology.LARGE_PAGES, topology.ANY_PAGES) or any(
        pages.size_kb == size for pages in huge
    )
    return [
        (
            node.dedicated_cpus,
            node.dedicated_cpus_free,
            cell.dedicated_cpus if cell else 0,
        ),
        (
            shared,
            shared - node.shared_cpus_used,
            cell.shared_cpus if cell else 0,
        ),
        (
            node.memory_mb,
            node.memory_mb - node.memory_mb_used,
            cell.memory_mb if cell else 0,
        ),
        (
            sum(pages.size_kb * pages.total for pages in huge),
            sum(pages.size_kb * pages.free for pages in huge),
            cell.memory_mb * 1024 if cell and uses_huge else 0,
        ),
    ]

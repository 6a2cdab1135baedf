"""Drops the candidates that must never be claimed, or are listed twice."""

from collections.abc import Hashable, Sequence

from rp_weigher.scoring import device_kinds
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import symmetry
from rp_weigher.scoring.candidates.ledger import Summaries


def without_fallback(
    claims: Sequence[AllocationRequest],
) -> Sequence[AllocationRequest]:
    """For a pinned guest, Nova also asks for VCPU, for hosts with no PCPU.

    It lists those answers last, and counts on claiming the first.
    """
    with_pcpu = [
        claim
        for claim in claims
        if any('PCPU' in a['resources'] for a in claim['allocations'].values())
    ]
    return with_pcpu or claims


def distinct(
    claims: Sequence[AllocationRequest], alike: Sequence[Sequence[str]]
) -> list[AllocationRequest]:
    """One of those that differ only by swapping groups that are alike."""
    kept = []
    seen: dict[Hashable, list[AllocationRequest]] = {}
    for claim in claims:
        # The unsuffixed group can use the same providers in several ways.
        same = seen.setdefault(symmetry.shape(alike, claim['mappings']), [])
        if claim['allocations'] not in same:
            same.append(claim['allocations'])
            kept.append(claim)
    return kept


def whole_groups(
    claims: Sequence[AllocationRequest], summaries: Summaries
) -> list[AllocationRequest]:
    """Two servers must never share a PCIe device group."""
    return [
        claim
        for claim in claims
        if all(
            amount == summaries[uuid]['resources'][name]['capacity']
            for uuid, allocation in claim['allocations'].items()
            for name, amount in allocation['resources'].items()
            if name.startswith(device_kinds.PCIE_GROUP_PREFIX)
        )
    ]

"""Drops the candidates that must never be claimed, or are listed twice."""

from collections.abc import Hashable, Mapping, Sequence

from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.candidates.ledger import Summaries


def without_fallback(
    candidates: Sequence[AllocationRequest],
) -> Sequence[AllocationRequest]:
    """For a pinned guest, Nova also asks for VCPU, for hosts with no PCPU.

    It lists those answers last, and counts on claiming the first.
    """
    with_pcpu = [
        candidate
        for candidate in candidates
        if any(
            'PCPU' in a['resources'] for a in candidate['allocations'].values()
        )
    ]
    return with_pcpu or candidates


def with_asked_amounts(
    candidates: Sequence[AllocationRequest], groups: Mapping[str, model.Group]
) -> Sequence[AllocationRequest]:
    """Corrects those in which Placement has counted an amount again.

    With ``group_policy=isolate`` it does so for a class that is in both the
    unsuffixed group and a suffixed one.
    """
    suffixed = {suffix: g.resources for suffix, g in groups.items() if suffix}
    unsuffixed = groups[''].resources if '' in groups else {}
    for name, amount in unsuffixed.items():
        if asked := {s: r[name] for s, r in suffixed.items() if name in r}:
            candidates = [
                _recounted(each, name, amount, asked) for each in candidates
            ]
    return candidates


def _recounted(
    candidate: AllocationRequest,
    name: str,
    unsuffixed: int,
    suffixed: Mapping[str, int],
) -> AllocationRequest:
    allocations, mappings = candidate['allocations'], candidate['mappings']
    given = {
        uuid: allocation['resources'][name]
        for uuid, allocation in allocations.items()
        if name in allocation['resources']
    }
    if sum(given.values()) == unsuffixed + sum(suffixed.values()):
        return candidate
    due = dict.fromkeys(given, 0)
    for suffix, amount in suffixed.items():
        due[mappings[suffix][0]] += amount
    provider = max(
        (uuid for uuid in mappings[''] if uuid in given),
        key=lambda uuid: (not due[uuid], given[uuid] - due[uuid]),
    )
    due[provider] += unsuffixed
    corrected = {
        uuid: {'resources': {**allocations[uuid]['resources'], name: amount}}
        for uuid, amount in due.items()
    }
    return {**candidate, 'allocations': {**allocations, **corrected}}


def distinct(
    candidates: Sequence[AllocationRequest], alike: Sequence[Sequence[str]]
) -> list[AllocationRequest]:
    """One of those that differ only by swapping groups that are alike."""
    kept = []
    seen: dict[Hashable, list[AllocationRequest]] = {}
    for candidate in candidates:
        # The unsuffixed group can use the same providers in several ways.
        same = seen.setdefault(_shape(alike, candidate['mappings']), [])
        if candidate['allocations'] not in same:
            same.append(candidate['allocations'])
            kept.append(candidate)
    return kept


def whole_groups(
    candidates: Sequence[AllocationRequest], summaries: Summaries
) -> list[AllocationRequest]:
    """Two servers must never share a PCIe device group."""
    return [
        candidate
        for candidate in candidates
        if all(
            amount == summaries[uuid]['resources'][name]['capacity']
            for uuid, allocation in candidate['allocations'].items()
            for name, amount in allocation['resources'].items()
            if name.startswith(device_kinds.PCIE_GROUP_PREFIX)
        )
    ]


def interchangeable(
    request: model.Request, rules: Sequence[constraints.Constraint]
) -> list[list[str]]:
    """The request's groups, in sets that nothing tells apart.

    Placement lists every permutation: 1,680 candidates for 4 devices of 8, of
    which 70 are different.
    """
    sets: dict[Hashable, list[str]] = {}
    for suffix, group in request.groups.items():
        signature = (
            bool(suffix),
            group.origin,
            frozenset(group.resources.items()),
            group.required,
            group.forbidden,
            frozenset(
                (wish.trait, wish.preferred)
                for wish in request.specs.wishes
                if wish.group == suffix
            ),
            tuple(
                (suffix in rule.groups, suffix in rule.others)
                for rule in rules
            ),
        )
        sets.setdefault(signature, []).append(suffix)
    return list(sets.values())


def _shape(
    sets: Sequence[Sequence[str]], mappings: Mapping[str, Sequence[str]]
) -> Hashable:
    """Equal for mappings that differ only within the sets."""
    return tuple(
        [
            tuple(sorted([uuid for s in suffixes for uuid in mappings[s]]))
            for suffixes in sets
        ]
    )

"""Finds candidates that differ only by swapping groups that are alike.

Placement lists every permutation: 1,680 candidates for 4 devices of 8, of
which 70 are different.
"""

from collections.abc import Hashable, Mapping, Sequence

from rp_weigher.scoring import model
from rp_weigher.scoring.candidates import constraints


def interchangeable(
    request: model.Request, rules: Sequence[constraints.Constraint]
) -> list[list[str]]:
    """The request's groups, in sets that nothing tells apart."""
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


def shape(
    sets: Sequence[Sequence[str]], mappings: Mapping[str, Sequence[str]]
) -> Hashable:
    """Equal for mappings that differ only within the sets."""
    return tuple(
        [
            tuple(sorted([uuid for s in suffixes for uuid in mappings[s]]))
            for suffixes in sets
        ]
    )

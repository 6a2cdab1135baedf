"""Counts the candidates that Placement would list for a flavor."""

import collections
from collections.abc import Mapping, Sequence
import functools
import math

from rp_weigher.check import finding
from rp_weigher.check import flavors
from rp_weigher.cloud.data import Flavor, Provider
from rp_weigher.conf import options
from rp_weigher.scoring import model

Tree = Sequence[Provider]

_MAX_SHOWN = 10**12


def check(
    flavor: Flavor,
    groups: Mapping[str, model.Group],
    trees: Sequence[Tree],
    limit: int,
    accelerates: bool,
) -> finding.Findings:
    kinds = _kinds(groups)
    has_suffixed = any(groups.keys())
    # The limit is then on hosts.
    if not kinds or (accelerates and has_suffixed):
        return
    fix = (
        f'Set [{options.GROUP}] {options.PREFIX}accelerate = true'
        if has_suffixed
        else 'Raise it, or give the device a suffixed group, as resources1'
    )
    isolates = flavor.extra_specs.get('group_policy') == 'isolate'
    counts = [_candidates(tree, kinds, isolates) for tree in trees]
    widest = max(counts, default=0)
    if widest > 1 and sum(counts) > limit:
        host = trees[counts.index(widest)][0].name
        yield finding.warning(
            flavors.subject(flavor),
            f'with its devices free, {host} alone has up to {_shown(widest)} '
            f'candidates, and the cloud {_shown(sum(counts))}; past '
            f'[scheduler] max_placement_results = {limit} hosts are never '
            f'weighed. {fix}',
        )


# One group's resources, required and forbidden traits, and whether it has a
# suffix.
_Kind = tuple[
    tuple[tuple[str, int], ...], frozenset[str], frozenset[str], bool
]


def _kinds(groups: Mapping[str, model.Group]) -> Mapping[_Kind, int]:
    kinds: list[_Kind] = [
        (tuple(sorted(g.resources.items())), g.required, g.forbidden, True)
        for suffix, g in groups.items()
        if suffix
    ]
    # Each class of the unsuffixed group finds its own provider.
    kinds += [
        ((item,), frozenset(), frozenset(), False)
        for item in groups[''].resources.items()
    ]
    return collections.Counter(kinds)


def _candidates(tree: Tree, kinds: Mapping[_Kind, int], isolates: bool) -> int:
    """Exact unless groups of different kinds compete for a provider."""
    total = 1
    for (resources, required, forbidden, has_suffix), count in kinds.items():
        most = 1 if isolates and has_suffix else count
        slots = [
            min(most, *(p.inventories[c].capacity // n for c, n in resources))
            for p in tree
            if all(name in p.inventories for name, _ in resources)
            and required <= p.traits
            and forbidden.isdisjoint(p.traits)
        ]
        total *= _arrangements(count, tuple(sorted(slots)))
    return total


@functools.lru_cache(maxsize=1024)
def _arrangements(groups: int, slots: tuple[int, ...]) -> int:
    """Ways to give each group a provider, none more than its slots."""
    ways = [1] + [0] * groups
    for room in slots:
        ways = [
            sum(
                math.comb(placed, here) * ways[placed - here]
                for here in range(min(room, placed) + 1)
            )
            for placed in range(groups + 1)
        ]
    return ways[groups]


def _shown(count: int) -> str:
    return f'{count:,}' if count < _MAX_SHOWN else 'trillions of'

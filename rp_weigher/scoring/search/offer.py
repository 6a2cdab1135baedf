"""What only Placement knows of how a host can serve a request."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest

# Groups of many different amounts have exponentially many sums.
MAX_TOTALS = 10_000


class Offer(NamedTuple):
    # The ways to serve the unsuffixed group.
    bases: Sequence[AllocationRequest]
    # By suffix: the providers that could serve that group, were it alone.
    able: Mapping[str, Sequence[str]]
    # By provider and class: the most that one server may take, where that
    # could be more than one group's amount.
    ceilings: Mapping[tuple[str, str], int]
    isolates: bool = False
    same_subtrees: Sequence[Sequence[str]] = ()

    def joined(self, other: 'Offer') -> 'Offer':
        """With that for Nova's fallback query, which has VCPU for PCPU."""
        highest = dict(self.ceilings)
        for key, most in other.ceilings.items():
            highest[key] = max(most, highest.get(key, 0))
        bases = [*self.bases, *other.bases]
        return self._replace(bases=bases, ceilings=highest)


def totals(
    groups: Mapping[str, Mapping[str, int]], isolates: bool
) -> dict[str, list[int]] | None:
    """By class: what several groups could take together, largest first.

    ``groups`` are the amounts that each asks for, by suffix. None if there
    are too many sums.
    """
    found = {}
    for name in {name for g in groups.values() for name in g}:
        amounts = [
            group[name]
            for suffix, group in groups.items()
            if suffix and name in group
        ]
        alone, several = set(amounts), set[int]()
        if not isolates:
            alone = set()
            for amount in amounts:
                several |= {amount + other for other in alone | several}
                alone.add(amount)
                if len(several) > MAX_TOTALS:
                    return None
        if '' in groups and (base := groups[''].get(name)):
            several |= {base + other for other in alone | several}
        if several:
            found[name] = sorted(several, reverse=True)
    return found


def ceilings(
    providers: Iterable[model.Provider],
    sums: Mapping[str, Sequence[int]],
    can_hold: Callable[[str, str, int], bool],
) -> dict[tuple[str, str], int]:
    """Summaries have no ``max_unit``, so ``can_hold`` has to ask."""
    found = {}
    for uuid, _, inventories, _ in providers:
        for name in sums.keys() & inventories.keys():
            free = inventories[name].free
            for total in sums[name]:
                if total <= free and can_hold(uuid, name, total):
                    found[uuid, name] = total
                    break
    return found

"""What only Placement knows of how a host can serve a request."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring.claims import Claim


class Offer(NamedTuple):
    # The ways to serve the unsuffixed group.
    bases: Sequence[Claim]
    # By suffix: the providers that could serve that group, were it alone.
    able: Mapping[str, Sequence[str]]
    # By provider and class: the most that one server may take, where that
    # could be more than one group's amount.
    ceilings: Mapping[tuple[str, str], int]
    isolates: bool = False
    same_subtrees: Sequence[Sequence[str]] = ()


def totals(
    groups: Mapping[str, model.Group], isolates: bool
) -> dict[str, list[int]]:
    """By class: what several groups could take together, largest first."""
    found = {}
    for name in {name for g in groups.values() for name in g.resources}:
        amounts = [
            group.resources[name]
            for suffix, group in groups.items()
            if suffix and name in group.resources
        ]
        alone, several = set(amounts), set[int]()
        if not isolates:
            alone = set()
            for amount in amounts:
                several |= {amount + other for other in alone | several}
                alone.add(amount)
        if '' in groups and (base := groups[''].resources.get(name)):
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

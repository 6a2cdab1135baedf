"""Prefers preferred traits, and the absence of avoided ones."""

import math
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.scoring.policy import PRESSURE_SPELLINGS, Policy

HINTS_SHARE = 0.5


class _Wish(NamedTuple):
    trait: str
    group: str  # '' for the whole host
    spellings: frozenset[str]
    points: float

    def __str__(self) -> str:
        verb = 'preferred' if self.points > 0 else 'avoided'
        return f'{verb} {self.trait}' + (
            f' for group {self.group}' if self.group else ''
        )


class TraitsRule(rule.Rule):
    """Adds up weight * multiplier over the traits that are present.

    The traits of a device count only if it is taken, or is of a class that
    is not requested.
    """

    symmetric = True
    facts = rule.Facts.RESOURCES

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._wishes = [
            _Wish(trait, group, names.spellings(trait), points)
            for (trait, group), points in sorted(self._points().items())
            if points
        ]
        self._of_host = {
            spelling: wish
            for wish in self._wishes
            if not wish.group
            for spelling in wish.spellings
        }
        self._host_traits = frozenset(self._of_host)
        self._of_groups = [wish for wish in self._wishes if wish.group]
        # Which device is taken can then change which traits count.
        self._takes_devices = not model.HOST_CLASSES.issuperset(
            request.classes
        )
        if not self._of_groups:
            has_devices = self._takes_devices
            self.reads = rule.Reads.AMOUNTS if has_devices else rule.Reads.HOST

    def applies(self) -> bool:
        return bool(self._wishes or self.request.before_pressure)

    def score(self, candidate: model.Candidate) -> float:
        return math.fsum([wish.points for wish in self._present(candidate)])

    def reason(self, candidate: model.Candidate) -> str:
        present = sorted(self._present(candidate))
        parts, need = [*map(str, present)], self.request.before_pressure
        pressure = self._counted(PRESSURE_SPELLINGS, candidate)
        if need and pressure.difference(*(w.spellings for w in present)):
            parts.append(
                "under pressure, but the other hosts' room is "
                + need_guesses.in_words(need)
            )
        return ', '.join(parts) or 'no preferred or avoided trait'

    def avoided(self, candidate: model.Candidate) -> list[str]:
        """A few words on each avoided trait that it has."""
        present = sorted(self._present(candidate))
        return [str(wish) for wish in present if wish.points < 0]

    def _counted(
        self, traits: frozenset[str], candidate: model.Candidate
    ) -> frozenset[str]:
        found = traits.intersection(candidate.traits())
        if found and self._takes_devices:
            return found.intersection(candidate.usable_traits())
        return found

    def _present(self, candidate: model.Candidate) -> set[_Wish]:
        found = self._counted(self._host_traits, candidate)
        present = set(map(self._of_host.__getitem__, found))
        for wish in self._of_groups:
            uuid = candidate.mappings[wish.group][0]
            traits = candidate.host.providers[uuid].traits
            if not wish.spellings.isdisjoint(traits):
                present.add(wish)
        return present

    def _points(self) -> dict[tuple[str, str], float]:
        """By trait and group. The flavor overrides the configuration."""
        policy, specs = self.policy, self.request.specs
        for_it = policy.preferred_trait_multiplier
        against_it = -policy.avoided_trait_multiplier

        points = {
            (trait, ''): for_it * specs.weights.get(trait, weight)
            for trait, weight in policy.preferred_traits.items()
        }
        for trait, weight in policy.avoided_traits.items():
            weight = specs.weights.get(trait, weight)
            # Whoever raised the weight wants those hosts avoided at any cost.
            gives_way = trait in PRESSURE_SPELLINGS and weight <= 1
            if trait not in specs.tolerated and not (
                gives_way and self.request.before_pressure
            ):
                points[trait, ''] = against_it * weight
        for trait in self.request.required_traits:
            points.pop((names.canonical(trait), ''), None)

        wishes = [
            wish
            for wish in specs.wishes
            if not wish.group or wish.group in self.request.groups
        ]
        for trait, _, preferred in wishes:
            if (points.get((trait, ''), 0.0) > 0) != preferred:
                points.pop((trait, ''), None)
        for trait, group, preferred in wishes:
            points[trait, group] = specs.weights.get(trait, 1.0) * (
                for_it if preferred else against_it
            )
        # All the hints together are worth less than any avoided trait.
        least = min([for_it, *(-p for p in points.values() if p < 0)])
        for trait, _, preferred in specs.hinted:
            share = HINTS_SHARE * least / len(specs.hinted)
            points[trait, ''] = share if preferred else -share
        return points

"""Prefers preferred traits, and the absence of avoided ones."""

from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import Policy


class _Wish(NamedTuple):
    trait: str
    spellings: frozenset[str]
    group: str  # '' for the whole host
    points: float


class TraitsRule(rule.Rule):
    """Adds up weight * multiplier over the traits that are present."""

    symmetric = True

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._wishes = [
            _Wish(trait, names.spellings(trait), group, points)
            for (trait, group), points in sorted(self._points().items())
            if points
        ]
        self._any_trait = frozenset().union(
            *(wish.spellings for wish in self._wishes)
        )
        self._is_host_wide = not any(wish.group for wish in self._wishes)
        # The candidates of one host come in a row, with the same traits.
        self._traits: object = None
        self._relevant = frozenset[str]()
        self._scores: dict[frozenset[str], float] = {}

    def applies(self) -> bool:
        return bool(self._wishes)

    def score(self, candidate: model.Candidate) -> float:
        traits = candidate.traits()
        if traits is not self._traits:
            self._traits = traits
            self._relevant = self._any_trait.intersection(traits)
        relevant = self._relevant
        score = self._scores.get(relevant)
        if score is None:
            score = sum(
                [wish.points for wish in self._present(candidate)], 0.0
            )
            if self._is_host_wide:
                self._scores[relevant] = score
        return score

    def reason(self, candidate: model.Candidate) -> str:
        return (
            ', '.join(
                f'{"preferred" if wish.points > 0 else "avoided"} {wish.trait}'
                + (f' for group {wish.group}' if wish.group else '')
                for wish in self._present(candidate)
            )
            or 'no preferred or avoided trait'
        )

    def _present(self, candidate: model.Candidate) -> list[_Wish]:
        host_traits = candidate.traits()
        providers = candidate.host.providers
        return [
            wish
            for wish in self._wishes
            if not wish.spellings.isdisjoint(
                providers[candidate.mappings[wish.group][0]].traits
                if wish.group
                else host_traits
            )
        ]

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
            if trait not in specs.tolerated:
                weight = specs.weights.get(trait, weight)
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
        return points

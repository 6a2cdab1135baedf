"""Prefers the host that suits the strategy, then the plainest host."""

from collections.abc import Callable, Collection, Iterator
import math

from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import strategy
from rp_weigher.scoring.policy import BALANCE, PACK, REFERENCE, SPREAD, Policy

# What an unrequested trait costs: enough to settle a tie, and no more.
TRAIT_COST = 1e-9

Formula = Callable[[int, int, int], float]


def spread(requested: int, capacity: int, used: int) -> float:
    """1 - requested / free"""
    free = capacity - used
    return 1 - requested / free if free > requested else 0.0


def pack(requested: int, capacity: int, used: int) -> float:
    """The share in use once the server is there."""
    after = used + requested
    return after / capacity if after < capacity else 1.0


def balance(requested: int, capacity: int, used: int) -> float:
    """The share still free once the server is there."""
    return 1 - pack(requested, capacity, used)


_FORMULAS: dict[str, Formula] = {
    SPREAD: spread,
    BALANCE: balance,
    PACK: pack,
}


class CapacityRule(rule.Rule):
    """The weighted mean, over the requested classes, of their formula."""

    symmetric = True

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._is_device = names.Globs(policy.device_classes)
        self._counts = names.Globs(policy.traits)
        self._scoring: dict[str, tuple[float, Formula]] = {}
        self._counted: Collection[str] | None = None
        self._trait_counts = (0, 0)
        self._defragmenter = None
        if policy.defragments:
            self._defragmenter = strategy.Defragmenter(request, policy)
        wished = [w.trait for w in request.specs.wishes if w.preferred]
        self._requested_traits = frozenset().union(
            *map(
                names.spellings,
                [*request.required_traits, *wished, *policy.preferred_traits],
            )
        )

    def score(self, candidate: model.Candidate) -> float:
        requested, present = self._count_traits(candidate.traits())
        if self._defragmenter:
            score = self._defragmenter.score(candidate)
            return score - TRAIT_COST * (present - requested)
        if self.policy.strategy == REFERENCE:
            return self._reference(candidate, requested, present)

        scores, weights = [], []
        for name, (amount, capacity, used) in _amounts(candidate).items():
            weight, formula = self._scoring.get(name) or self._learn(name)
            scores.append(weight * formula(amount, capacity, used))
            weights.append(weight)
        # fsum is exact, so the order of the classes cannot break a tie.
        mean = math.fsum(scores) / (math.fsum(weights) or 1.0)
        return mean - TRAIT_COST * (present - requested)

    def reason(self, candidate: model.Candidate) -> str:
        if self._defragmenter:
            return self._defragmenter.reason(candidate)
        return ', '.join(
            f'{amount} of {capacity - used} free {name}'
            for name, (amount, capacity, used) in sorted(
                _amounts(candidate).items()
            )
            if self.policy.setting_for(name).weight
        )

    def _count_traits(self, traits: Collection[str]) -> tuple[int, int]:
        """Requested and all. A host's candidates come in a row."""
        if traits is not self._counted:
            self._counted = traits
            if '*' not in self.policy.traits:
                traits = list(filter(self._counts.__getitem__, traits))
            requested = self._requested_traits.intersection(traits)
            self._trait_counts = len(requested), len(traits)
        return self._trait_counts

    def _learn(self, name: str) -> tuple[float, Formula]:
        policy = self.policy
        _, weight, strategy = policy.setting_for(name)
        if strategy is None and self._is_device[name]:
            strategy = PACK
        else:
            strategy = policy.directed(strategy or policy.strategy)
        self._scoring[name] = weight, _FORMULAS[strategy]
        return self._scoring[name]

    def _reference(
        self, candidate: model.Candidate, requested: int, present: int
    ) -> float:
        """The mean of a resource score and of requested / present traits."""
        weighted = list(self._reference_classes(candidate))
        resources = math.fsum(w * score for w, score in weighted) / (
            math.fsum(weight for weight, _ in weighted) or 1.0
        )
        score = (resources + (requested / present if present else 0.0)) / 2
        return score if self.policy.weight_multiplier >= 0 else 1 - score

    def _reference_classes(
        self, candidate: model.Candidate
    ) -> Iterator[tuple[float, float]]:
        """Every class of the flattened tree counts, requested or not."""
        amounts = _amounts(candidate)
        totals = dict(candidate.host.totals())
        for name, (_, capacity, used) in amounts.items():
            if not any(
                name in candidate.allocations.get(uuid, ())
                for uuid in candidate.host.tree
            ):
                totals[name] = model.Inventory(capacity, used)  # shared
        for name, (capacity, used) in totals.items():
            amount = amounts[name][0] if name in amounts else 0
            weight = self.policy.setting_for(name).weight
            yield weight, spread(amount, capacity, used)


def _amounts(candidate: model.Candidate) -> dict[str, tuple[int, int, int]]:
    """Requested, capacity and used by class, over the providers chosen."""
    providers = candidate.host.providers
    amounts: dict[str, tuple[int, int, int]] = {}
    for uuid, resources in candidate.allocations.items():
        inventories = providers[uuid].inventories
        for name, amount in resources.items():
            capacity, used = inventories[name]
            if name in amounts:
                before = amounts[name]
                amount += before[0]
                capacity += before[1]
                used += before[2]
            amounts[name] = amount, capacity, used
    return amounts

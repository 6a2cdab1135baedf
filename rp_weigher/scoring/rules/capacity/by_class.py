"""Prefers the host that suits ``spread``, ``balance`` or ``pack``."""

from collections.abc import Callable
import math

from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring import rule
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import BALANCE, PACK, REFERENCE, SPREAD, Policy

# Scores one class from 0 to 1, from the amount requested, the capacity, and
# the amount in use.
Strategy = Callable[[int, int, int], float]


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


_STRATEGIES = {SPREAD: spread, BALANCE: balance, PACK: pack}


class ByClass(rule.Rule):
    """The weighted mean, over the classes taken, of their strategy's score.

    A scarce class is packed, unless it has a strategy of its own.
    """

    matters = rule.Matters.CAPACITY
    reads = rule.Reads.AMOUNTS

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._scoring = names.Lookup(self._scoring_of)
        self._takes_devices = scarce.may_take(request, policy)

    def applies(self) -> bool:
        return not (
            self.policy.defragments or self.policy.strategy == REFERENCE
        )

    def score(self, candidate: model.Candidate) -> float:
        scores, weights = [], []
        devices = self._takes_devices and scarce.stock(
            candidate.host, self.policy
        )
        for name, (amount, capacity, used) in amounts(candidate).items():
            weight, strategy, as_device = self._scoring[name]
            if devices and name in devices:
                strategy = as_device
            scores.append(weight * strategy(amount, capacity, used))
            weights.append(weight)
        # fsum is exact, so the order of the classes cannot break a tie.
        return math.fsum(scores) / (math.fsum(weights) or 1.0)

    def reason(self, candidate: model.Candidate) -> str:
        return describe(candidate, self.policy)

    def detail(self, candidate: model.Candidate) -> str:
        return ', '.join(
            f'{capacity} {name} in all'
            for name, (_, capacity, _) in sorted(amounts(candidate).items())
            if self.policy.settings[name].weight
        )

    def _scoring_of(self, name: str) -> tuple[float, Strategy, Strategy]:
        """Its weight, its strategy, and its strategy where it is scarce."""
        _, weight, own = self.policy.settings[name]
        strategy = _STRATEGIES[self.policy.strategy_of(name)]
        return weight, strategy, strategy if own else pack


def describe(candidate: model.Candidate, policy: Policy) -> str:
    return ', '.join(
        f'{amount} of {capacity - used} free {name}'
        for name, (amount, capacity, used) in sorted(
            amounts(candidate).items()
        )
        if policy.settings[name].weight
    )


def amounts(candidate: model.Candidate) -> dict[str, tuple[int, int, int]]:
    """Requested, capacity and used by class, over the providers chosen."""
    providers = candidate.host.providers
    found: dict[str, tuple[int, int, int]] = {}
    for uuid, resources in candidate.allocations.items():
        inventories = providers[uuid].inventories
        for name, amount in resources.items():
            capacity, used = inventories[name]
            if name in found:
                before = found[name]
                amount += before[0]
                capacity += before[1]
                used += before[2]
            found[name] = amount, capacity, used
    return found

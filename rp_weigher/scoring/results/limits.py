"""Limits on a host's points that keep the hosts in their order."""

from collections.abc import Sequence
import math

from rp_weigher.scoring.rule import Matters

# Totals are exact up to here, and are squeezed to under twice this. Two hosts
# so differ by less than Nova's build-failure weight, 1e6.
LINEAR_LIMIT = 240_000.0
# Beside a rule that outweighs room, the cost of all that nobody asked for is
# exact up to this share of the rule's worth, and is then squeezed likewise.
ASSUMED_SHARE = 0.25


def total_of(points: Sequence[float]) -> tuple[float, Sequence[float]]:
    """The total within its limit, and the points that add up to it."""
    total = math.fsum(points)
    if -LINEAR_LIMIT <= total <= LINEAR_LIMIT:
        return total, points
    size = _squeezed(abs(total), LINEAR_LIMIT)
    return math.copysign(size, total), [p * size / abs(total) for p in points]


class PriceLimit:
    """Makes the prices on room level off below a rule that outweighs them.

    Hosts keep their order by all that we assume, locality included. Lower
    prices for all would let locality crowd the hosts that offer it.
    """

    def __init__(self, matters: Sequence[Matters], worth: float) -> None:
        """``matters`` is by term, as the points are."""
        self._limit = ASSUMED_SHARE * worth
        self._prices = [n for n, m in enumerate(matters) if m is Matters.ROOM]
        self._assumed = [
            number
            for number, each in enumerate(matters)
            if Matters.ROOM <= each < Matters.ASKED
        ]

    def applied(self, points: Sequence[float]) -> Sequence[float]:
        cost = -math.fsum([points[number] for number in self._assumed])
        if cost <= self._limit:
            return points
        prices = -math.fsum([points[number] for number in self._prices])
        excess = cost - _squeezed(cost, self._limit)
        left = 1 - excess / prices if prices > excess else 0.0
        limited = list(points)
        for number in self._prices:
            limited[number] *= left
        return limited


def _squeezed(size: float, limit: float) -> float:
    """From ``limit`` towards twice that, for a size beyond it."""
    return limit * (2 - limit / size)

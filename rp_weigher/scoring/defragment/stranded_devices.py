"""How much of a host's free devices the coming requests could not use.

A whole device, the largest piece that is asked for, counts 1.
"""

import bisect
import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
import functools
import itertools
import math
import operator
from typing import NamedTuple

from rp_weigher.scoring import mixes

# A shape can use a device that has room for it. This much of the credit goes
# only to what a run of that shape would really fill.
FILL_SHARE = 0.3
# Devices that the host's other free resources could not serve count this much
# more, scaled by the share of its free devices that they are.
STARVED_WEIGHT = 2.0
# Not every request is average: a host is starved below this share of the
# usual amounts for each device.
STARVED_BELOW = 0.9
# Servers without devices add to those amounts, as far as they too land on
# device hosts. In a cloud that is mostly theirs, they would swamp them.
MAX_BYSTANDERS = 2.0

# Of each cache.
MAX_REMEMBERED = 8192

# The free amount, the class, and the provider's traits that the mix names.
Device = tuple[int, str, frozenset[str]]
_Demand = tuple[mixes.Piece, ...]


class Surroundings(NamedTuple):
    """What a host's traits and other resources allow."""

    # By demand: the weight of the shapes that could still come.
    weights: Sequence[float]
    # By device class: how much of it they could serve.
    serves: Mapping[str, float]


class DeviceMeasure:
    def __init__(
        self, mix: mixes.Mix, is_device: Callable[[str], bool]
    ) -> None:
        self._shapes: list[tuple[mixes.Shape, float, int]] = []
        demands: dict[_Demand, int] = {}
        # By class: the largest piece, and its shapes' total importance.
        self.units: dict[str, int] = {}
        self._total_importance: dict[str, float] = collections.defaultdict(
            float
        )
        for shape, weight in mix.weights:
            demand = tuple(p for p in shape.pieces if is_device(p[0]))
            if demand:
                number = demands.setdefault(demand, len(demands))
                self._shapes.append((shape, weight, number))
            for name, amount, times, _, _ in demand:
                self.units[name] = max(self.units.get(name, 0), amount)
                self._total_importance[name] += weight * _importance(
                    amount, times
                )
        self._demands = list(demands)
        self.device_traits = frozenset(
            trait
            for piece in itertools.chain(*demands)
            for trait in piece.required + piece.forbidden
        )
        self._fitting = self._sort_shapes_by_amount()
        self._ratios = {
            name: _ratios(mix, name, self._fitting) for name in self.units
        }
        remember = functools.lru_cache(MAX_REMEMBERED)
        self._allowed = remember(self._find_allowed)
        self._weights = remember(self._find_weights)
        self._usable = remember(self._find_usable)

    def surroundings(
        self, free: Mapping[str, int], traits: frozenset[str]
    ) -> Surroundings:
        mask = self._allowed(traits)
        for name, (amounts, masks) in self._fitting.items():
            # A host with no disk of its own has a shared one.
            if name in free or name != 'DISK_GB':
                mask &= masks[bisect.bisect_right(amounts, free.get(name, 0))]
        serves = {}
        for device, ratios in self._ratios.items():
            least = math.inf
            for name, ratio in ratios:
                if name in free and free[name] / ratio < least:
                    least = free[name] / ratio
            serves[device] = least
        return Surroundings(self._weights(mask), serves)

    def stranded(
        self, devices: tuple[Device, ...], around: Surroundings
    ) -> float:
        """``devices`` are sorted."""
        free, usable = self._usable(devices)
        total = -sum(map(operator.mul, usable, around.weights))
        for name, amount in free:
            starved = amount - around.serves[name]
            if starved > 0:
                amount += STARVED_WEIGHT * starved * starved / amount
            total += amount / self.units[name]
        return float(total)

    def _sort_shapes_by_amount(self) -> dict[str, tuple[list[int], list[int]]]:
        """By class: the amounts asked, and the shapes that fit below each.

        A set of shapes is a bit mask, so a host's is one AND for each class.
        """
        totals = [shape.totals() for shape, _, _ in self._shapes]
        fitting = {}
        for name in sorted({*itertools.chain(*totals)} - self.units.keys()):
            asked = sorted((t.get(name, 0), i) for i, t in enumerate(totals))
            bits = [1 << number for _, number in asked]
            fitting[name] = (
                [amount for amount, _ in asked],
                list(itertools.accumulate(bits, initial=0)),
            )
        return fitting

    def _find_allowed(self, traits: frozenset[str]) -> int:
        return sum(
            1 << number
            for number, (shape, _, _) in enumerate(self._shapes)
            if traits.issuperset(shape.required)
            and traits.isdisjoint(shape.forbidden)
        )

    def _find_weights(self, mask: int) -> list[float]:
        weights = [0.0] * len(self._demands)
        for number, (_, weight, demand) in enumerate(self._shapes):
            if mask >> number & 1:
                weights[demand] += weight
        return weights

    def _find_usable(
        self, devices: tuple[Device, ...]
    ) -> tuple[list[tuple[str, float]], list[float]]:
        """The free amounts by class, and what each demand could use."""
        kinds: dict[tuple[str, frozenset[str]], list[int]] = {}
        free: dict[str, float] = {}
        for amount, name, traits in devices:
            if amount > 0:
                kinds.setdefault((name, traits), []).append(amount)
                free[name] = free.get(name, 0) + amount
        usable = []
        for demand in self._demands:
            total = 0.0
            for name, amount, times, required, forbidden in demand:
                room = runs = 0
                for (its_name, traits), amounts in kinds.items():
                    if (
                        its_name == name
                        and amounts[-1] >= amount
                        and traits.issuperset(required)
                        and traits.isdisjoint(forbidden)
                    ):
                        for left in amounts:
                            if left >= amount:
                                room += left
                                runs += left // amount
                if runs < times:
                    total = 0.0
                    break
                filled = (runs - runs % times) * amount
                total += (
                    (room + FILL_SHARE * (filled - room))
                    * _importance(amount, times)
                    / (self.units[name] * self._total_importance[name])
                )
            usable.append(total)
        return sorted(free.items()), usable


def _importance(amount: int, times: int) -> float:
    """Wide shapes are hard to place, and only small ones can use slivers."""
    return times / amount


def _ratios(
    mix: mixes.Mix, device: str, names: Iterable[str]
) -> list[tuple[str, float]]:
    """How much of each other class is needed for a unit of the device."""
    shapes = [(shape.totals(), weight) for shape, weight in mix.weights]
    theirs = [(totals, w) for totals, w in shapes if device in totals]
    asked = sum(totals[device] * weight for totals, weight in theirs)
    ratios = []
    for name in names:
        # Such as PCPU, where most of the device's servers take VCPU.
        if 2 * sum(t[device] * w for t, w in theirs if name in t) > asked:
            own = sum(totals.get(name, 0) * w for totals, w in theirs)
            everyone = sum(totals.get(name, 0) * w for totals, w in shapes)
            everyone -= (1 - mix.bystanders) * (everyone - own)
            needed = min(everyone, MAX_BYSTANDERS * own)
            ratios.append((name, STARVED_BELOW * needed / asked))
    return ratios

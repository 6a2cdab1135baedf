"""Moves servers so that the hosts have room for more of some flavors.

Each host offers a few eviction sets, each with an estimated cost. A knapsack
chooses among them, and a sketch shows what they really cost. If that is more,
they compete for the same places, so other choices and orders are sketched. The
best sketch is then carried out.
"""

import collections
from collections.abc import Iterable, Iterator, Sequence
import dataclasses
import math
import random

import numpy as np

from rp_weigher import exceptions
from rp_weigher.planner import knapsack
from rp_weigher.planner.clearer import Cleared
from rp_weigher.planner.clearer import Clearer
from rp_weigher.planner.offers import Offers
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.eviction_sets import EvictionSet
from rp_weigher.sandbox.migration.movables import MovableServer

# The search is rationed by its steps and not by the clock, so that it repeats.
# This is shared out over the hosts: in a small cloud one move counts for more.
EFFORT = 600_000
# It is so many times as much while no sketch gains all that is wanted, and
# as much again for the chains of moves that are then tried.
WHILE_SHORT = 10
# It also ends after so many sketches in a row that are no better: fewer if
# every estimate has held.
MAX_STALE, MIN_STALE = 25, 3

_Key = tuple[MovableServer, ...]

# Unless they are named, so many flavors count.
MAX_FLAVORS = 8


class Gains:
    def __init__(
        self,
        context: PlanContext,
        terms: Sequence[tuple[Counter, int]],
        policy: DestinationPolicy,
        why: str,
    ) -> None:
        """Each term is a flavor and its weight. ``why`` precedes a host."""
        self._context, self._cluster = context, context.cluster
        self._effort = EFFORT // max(len(context.cluster.hosts), 1)
        chain_effort = self._effort * WHILE_SHORT
        self._clearer = Clearer(context, terms, why, chain_effort)
        self.worth = self._clearer.worth
        # With one flavor, most servers can go where they cost it nothing.
        self._policy = dataclasses.replace(
            policy, worth=self.worth, is_lossless=len(terms) == 1
        )
        self._chance = random.Random(0)
        # What was sketched, but which Nova would not then accept.
        self._refused: set[_Key] = set()
        # Evictions that needed more moves than estimated. They may need fewer
        # if they are tried earlier.
        self._crowded_out: dict[_Key, EvictionSet] = {}

    def raise_by(self, wanted: int | None) -> None:
        """With None, by as much as the moves allow."""
        self._offers = Offers(self._context, self.worth, self._policy, wanted)
        missing, is_fresh = wanted or math.inf, True
        while self._context.moves_left > 0 and missing > 0:
            if sketch := self._best_sketch(missing):
                done = self._repeat(sketch, missing)
                self._refused |= _keys(sketch) - _keys(done)
                missing -= _gain(done)
                is_fresh &= not done
            elif wanted and not self._clearer.is_thorough:
                self._clearer.is_thorough = True
            elif is_fresh or not self._refused:
                break
            else:
                # What failed before may work now that servers have moved.
                self._refused.clear()
                is_fresh = True

    def _best_sketch(self, wanted: float) -> list[Cleared]:
        self._crowded_out = {}
        with self._cluster.sketch():
            best = self._extend(wanted, ())
        stale = 0
        while best and stale < (MAX_STALE if self._crowded_out else MIN_STALE):
            is_short = _gain(best) < wanted < math.inf
            if not self._has_effort(WHILE_SHORT if is_short else 1):
                break
            with self._cluster.sketch():
                other = self._varied(best, wanted)
            was, now = _outcome(best, wanted), _outcome(other, wanted)
            stale = 0 if now[:2] < was[:2] else stale + 1
            best = other if now <= was else best
        return best

    def _has_effort(self, times: int = 1) -> bool:
        spent = self._context.mover.destinations.searches + len(self._offers)
        return spent < self._effort * times

    def _varied(self, sketch: list[Cleared], wanted: float) -> list[Cleared]:
        """Leaves some out, and may put one that was crowded out first."""
        chance = self._chance
        kept = sorted(
            sketch,
            key=lambda c: len(c.moves) / c.gain * chance.uniform(1, 1.5),
        )[:-1]
        for _ in range(min(chance.randrange(3), len(kept))):
            kept.pop(chance.randrange(len(kept)))
        left_out = sorted(
            _keys(sketch) - _keys(kept),
            key=lambda key: [p.number for p in key],
        )
        banned = [key for key in left_out if chance.random() < 0.3]
        done = []
        if self._crowded_out and chance.random() < 0.6:
            some = chance.choices(list(self._crowded_out.values()), k=2)
            first = min(some, key=lambda each: each.cost / each.gain)
            policy = self._sparing([each.eviction for each in kept])
            done = list(filter(None, [self._clearer.clear(first, policy)]))
        done += self._repeat(kept, wanted - _gain(done), is_choosy=True)
        return done + self._extend(wanted - _gain(done), banned)

    def _repeat(
        self, sketch: list[Cleared], wanted: float, is_choosy: bool = False
    ) -> list[Cleared]:
        """``is_choosy`` leaves out what now costs more than its estimate."""
        done: list[Cleared] = []
        for place, each in enumerate(sketch):
            if _gain(done) >= wanted:
                break
            mark = len(self._cluster.moves)
            again = self._clearer.repeat(each) or self._clearer.clear(
                each.eviction,
                self._sparing([c.eviction for c in sketch[place:]]),
            )
            if again and not (is_choosy and _rate(again) < _rate(each)):
                done.append(again)
            else:
                self._cluster.undo(mark)
        return done

    def _extend(self, wanted: float, banned: Iterable[_Key]) -> list[Cleared]:
        """Takes only what costs no more than its estimate, once corrected."""
        context, done = self._context, list[Cleared]()
        # What an eviction set gained and cost when it was last tried.
        tried = dict.fromkeys([*self._refused, *banned], (0, 0))
        priced_at = None
        while (missing := wanted - _gain(done)) > 0 and context.moves_left > 0:
            if priced_at != len(done):
                priced_at = len(done)
                self._offers.reprice()
                offers = self._offers.by_host()
            chosen = knapsack.choose(
                [list(_corrected(each, tried)) for each in offers],
                context.moves_left,
                None if missing == math.inf else int(missing),
            )
            if not chosen:
                break
            for place, each in enumerate(chosen):
                if (missing := wanted - _gain(done)) <= 0:
                    break
                mark = len(context.cluster.moves)
                got = self._clearer.clear(each, self._sparing(chosen[place:]))
                gain, cost = (got.gain, len(got.moves)) if got else (0, 0)
                if gain < min(each.gain, missing) or cost > each.cost:
                    self._crowded_out.setdefault(each.movables, each)
                    gain, cost = min(gain, each.gain), max(cost, each.cost)
                    tried[each.movables] = gain, cost
                    if self._has_effort():
                        context.cluster.undo(mark)
                        continue
                done += filter(None, [got])
        return done

    def _sparing(self, waiting: Sequence[EvictionSet]) -> DestinationPolicy:
        """Filling a host that is yet to be cleared would undo its turn."""
        reluctance = np.zeros(len(self._cluster.hosts))
        hosts = [each.host for each in waiting]
        reluctance[hosts] = range(len(hosts), 0, -1)
        return dataclasses.replace(self._policy, reluctance=reluctance)


def _corrected(
    offers: Iterable[EvictionSet], tried: dict[_Key, tuple[int, int]]
) -> Iterator[EvictionSet]:
    for each in offers:
        gain, cost = tried.get(each.movables, (None, 0))
        if gain is None:
            yield each
        elif gain:
            yield each._replace(gain=gain, cost=cost)


def _keys(sketch: Iterable[Cleared]) -> set[_Key]:
    return {each.eviction.movables for each in sketch}


def _gain(sketch: Iterable[Cleared]) -> int:
    return sum(each.gain for each in sketch)


def _rate(cleared: Cleared) -> float:
    return cleared.gain / len(cleared.moves)


def _outcome(sketch: list[Cleared], wanted: float) -> tuple[float, int, int]:
    """The lower is the better."""
    moves = [move for each in sketch for move in each.moves]
    memory = sum(move.movable.memory_mb for move in moves)
    return -min(_gain(sketch), wanted), len(moves), memory


def wanted_flavors(
    context: PlanContext, names: Sequence[str] = ()
) -> dict[str, tuple[Counter, int]]:
    """Those for which a plan makes, or keeps, devices usable.

    By name: its counter, and what one server of it is worth.
    """
    bench = context.bench
    if names:
        counters = {n: bench.counter(bench.flavor_named(n)) for n in names}
        return {name: (c, c.devices() or 1) for name, c in counters.items()}
    in_use = collections.Counter(
        p.server.flavor.name for p in context.cluster.movables
    )
    found = {}
    for name, flavor in bench.cloud.flavors.items():
        try:
            counter = bench.counter(flavor)
        except exceptions.Error:
            continue
        if devices := counter.devices():
            found[name] = counter, devices
    # Those that hold the most devices now, and the one that needs the most.
    kept = sorted(found, key=lambda name: -in_use[name] * found[name][1])
    widest = sorted(kept, key=lambda name: -found[name][1])[:1]
    chosen = list(dict.fromkeys(widest + kept))[:MAX_FLAVORS]
    return {name: found[name] for name in chosen}

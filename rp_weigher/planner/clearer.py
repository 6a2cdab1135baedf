"""Carries out one eviction set, and measures what it gained."""

from collections.abc import Iterator, Sequence
import dataclasses
from typing import NamedTuple

import numpy as np

from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.cluster_state import Move
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.eviction_sets import EvictionSet
from rp_weigher.sandbox.migration.eviction_sets import Worth
from rp_weigher.sandbox.migration.movables import MovableServer


class Cleared(NamedTuple):
    eviction: EvictionSet
    moves: list[Move]
    # Over every host that the moves touch.
    gain: int


class Clearer:
    """What gains nothing, or is over budget, is undone and gives None."""

    def __init__(
        self,
        context: PlanContext,
        terms: Sequence[tuple[Counter, int]],
        why: str,
        chain_effort: int,
    ) -> None:
        """Each term is a flavor and its weight. ``why`` precedes a host.

        ``chain_effort`` is how many searches may go on chains of moves.
        """
        self._context, self._cluster = context, context.cluster
        self._mover = context.mover
        self._terms, self._why, self._chain_effort = terms, why, chain_effort
        # Whether several servers may make way for one. That is slow to find.
        self.is_thorough = False
        self.worth = Worth([(each.sizes, weight) for each, weight in terms])

    def clear(
        self, eviction: EvictionSet, policy: DestinationPolicy
    ) -> Cleared | None:
        mover, away = self._mover, policy.without(eviction.host)
        why = f'{self._why} {self._context.bench.name_of(eviction.host)}'
        lossy = dataclasses.replace(away, is_lossless=False)

        def move(
            movable: MovableServer, making_way: DestinationPolicy
        ) -> bool:
            return movable.host == eviction.host and (
                mover.relocate(movable, away, why)
                or mover.make_way(movable, making_way, why, 1, most=1)
                or self._goes_the_long_way(movable, making_way, why)
                or (away.is_lossless and mover.relocate(movable, lossy, why))
            )

        movables = relocation.largest_first(eviction.movables)
        # In the second try, a server that makes way may come to this host.
        for making_way in (away, policy):
            moves = (move(movable, making_way) for movable in movables)
            if cleared := self._measured(eviction, moves):
                return cleared
        return None

    def repeat(self, before: Cleared) -> Cleared | None:
        """With the same moves."""
        moves = map(self._mover.redo, before.moves)
        return self._measured(before.eviction, moves)

    def _goes_the_long_way(
        self, movable: MovableServer, policy: DestinationPolicy, why: str
    ) -> bool:
        """Several leave one host for it, or each makes way for the last."""
        mover = self._mover

        def in_a_chain(depth: int) -> bool:
            if self._chain_effort <= 0:
                return False
            before = mover.destinations.searches
            is_done = mover.make_way(movable, policy, why, depth, most=1)
            self._chain_effort -= mover.destinations.searches - before
            return is_done

        return self.is_thorough and (
            in_a_chain(2)
            or mover.make_way(movable, policy, why, 1)
            or in_a_chain(3)
        )

    def _measured(
        self, eviction: EvictionSet, moves: Iterator[bool]
    ) -> Cleared | None:
        """``moves`` tries each move in turn, and says if it was made."""
        cluster = self._cluster
        mark, free = len(cluster.moves), cluster.bins.free.copy()
        if (
            all(moves)
            and self._context.moves_left >= 0
            and (gain := self._gain(mark, free)) > 0
        ):
            return Cleared(eviction, cluster.moves[mark:], gain)
        cluster.undo(mark)
        return None

    def _gain(self, mark: int, free: Ints) -> int:
        cluster = self._cluster
        moves = cluster.moves[mark:]
        hosts = np.unique([host for move in moves for host in move[1:3]])
        both = np.vstack([free[hosts], cluster.bins.free[hosts]])
        was, now = self.worth.of(both, np.tile(hosts, 2)).reshape(2, -1)
        gain = int(now.sum() - was.sum())
        if cluster.is_sketch or gain <= 0:
            return gain
        if all(
            counter.is_plain_arithmetic(both, np.tile(hosts, 2))
            for counter, _ in self._terms
        ):
            return gain
        after = self._counted(hosts)
        cluster.undo(mark)
        before = self._counted(hosts)
        return after - before if all(map(cluster.move, moves)) else 0

    def _counted(self, hosts: Ints) -> int:
        return sum(
            room.fits * weight
            for counter, weight in self._terms
            for room in counter.rooms(hosts).values()
        )

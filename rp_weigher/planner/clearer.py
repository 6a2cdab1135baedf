"""Carries out one clearing, and measures what it gained."""

from collections.abc import Callable, Sequence
import dataclasses
from typing import NamedTuple

import numpy as np

from rp_weigher.planner.desk import Desk
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.board import Move
from rp_weigher.sandbox.migration.board import Piece
from rp_weigher.sandbox.migration.clearings import Clearing
from rp_weigher.sandbox.migration.clearings import Worth
from rp_weigher.sandbox.migration.relocation import Taste


class Cleared(NamedTuple):
    clearing: Clearing
    moves: list[Move]
    # Over every host that the moves touch.
    gain: int


class Clearer:
    """What gains nothing, or is over budget, is undone and gives None."""

    def __init__(
        self,
        desk: Desk,
        terms: Sequence[tuple[Counter, int]],
        why: str,
        chain_effort: int,
    ) -> None:
        """Each term is a flavor and its weight. ``why`` precedes a host.

        ``chain_effort`` is how many searches may go on chains of moves.
        """
        self._desk, self._board, self._mover = desk, desk.board, desk.mover
        self._terms, self._why, self._chain_effort = terms, why, chain_effort
        # Whether several servers may make way for one. That is slow to find.
        self.is_thorough = False
        self.worth = Worth([(each.sizes, weight) for each, weight in terms])

    def clear(self, clearing: Clearing, taste: Taste) -> Cleared | None:
        mover, away = self._mover, taste.without(clearing.host)
        why = f'{self._why} {self._desk.bench.name_of(clearing.host)}'
        lossy = dataclasses.replace(away, is_lossless=False)

        def move_all(making_way: Taste) -> bool:
            return all(
                piece.host == clearing.host
                and (
                    mover.relocate(piece, away, why)
                    or mover.make_way(piece, making_way, why, 1, most=1)
                    or self._goes_the_long_way(piece, making_way, why)
                    or (away.is_lossless and mover.relocate(piece, lossy, why))
                )
                for piece in relocation.largest_first(clearing.pieces)
            )

        # In the second try, a server that makes way may come to this host.
        return self._measured(
            clearing, lambda: move_all(away)
        ) or self._measured(clearing, lambda: move_all(taste))

    def repeat(self, before: Cleared) -> Cleared | None:
        """With the same moves."""
        return self._measured(
            before.clearing, lambda: all(map(self._mover.redo, before.moves))
        )

    def _goes_the_long_way(self, piece: Piece, taste: Taste, why: str) -> bool:
        """Several leave one host for it, or each makes way for the last."""
        mover = self._mover

        def in_a_chain(depth: int) -> bool:
            if self._chain_effort <= 0:
                return False
            before = mover.searches
            is_done = mover.make_way(piece, taste, why, depth, most=1)
            self._chain_effort -= mover.searches - before
            return is_done

        return self.is_thorough and (
            in_a_chain(2)
            or mover.make_way(piece, taste, why, 1)
            or in_a_chain(3)
        )

    def _measured(
        self, clearing: Clearing, act: Callable[[], bool]
    ) -> Cleared | None:
        board = self._board
        mark, free = len(board.moves), board.bins.free.copy()
        if (
            act()
            and self._desk.moves_left >= 0
            and (gain := self._gain(mark, free)) > 0
        ):
            return Cleared(clearing, board.moves[mark:], gain)
        board.undo(mark)
        return None

    def _gain(self, mark: int, free: Ints) -> int:
        board = self._board
        moves = board.moves[mark:]
        hosts = np.unique([host for move in moves for host in move[1:3]])
        both = np.vstack([free[hosts], board.bins.free[hosts]])
        was, now = self.worth.of(both, np.tile(hosts, 2)).reshape(2, -1)
        gain = int(now.sum() - was.sum())
        if board.is_sketch or gain <= 0:
            return gain
        if all(
            counter.is_plain_arithmetic(both, np.tile(hosts, 2))
            for counter, _ in self._terms
        ):
            return gain
        after = self._counted(hosts)
        board.undo(mark)
        before = self._counted(hosts)
        return after - before if all(map(board.move, moves)) else 0

    def _counted(self, hosts: Ints) -> int:
        return sum(
            room.fits * weight
            for counter, weight in self._terms
            for room in counter.rooms(hosts).values()
        )

"""Moves servers so that the hosts have room for more of some flavors.

Each host offers a few clearings, with an estimate of their cost. A knapsack
chooses among them, a sketch shows what they really cost, and the estimates
are corrected. The best sketch is then carried out.
"""

from collections.abc import Hashable, Iterable, Sequence
import dataclasses
from typing import NamedTuple

import numpy as np

from rp_weigher.planner import knapsack
from rp_weigher.planner.desk import Desk
from rp_weigher.sandbox.arithmetic.bins import Ints
from rp_weigher.sandbox.arithmetic.counter import Counter
from rp_weigher.sandbox.moves import clearings
from rp_weigher.sandbox.moves import relocation
from rp_weigher.sandbox.moves.board import Piece
from rp_weigher.sandbox.moves.clearings import Clearing
from rp_weigher.sandbox.moves.clearings import Price
from rp_weigher.sandbox.moves.clearings import Worth
from rp_weigher.sandbox.moves.relocation import Taste

# How often the estimates are corrected before moves are made: so many times,
# or until so many moves have been sketched.
MAX_SKETCHES, EFFORT = 30, 600
# The most servers that leave one host at once.
MAX_CLEARED = 64

_Key = tuple[Piece, ...]


class _Outcome(NamedTuple):
    """The lower is the better."""

    missing: int
    moves: int
    memory_mb: int


class Gains:
    def __init__(
        self,
        desk: Desk,
        terms: Sequence[tuple[Counter, int]],
        taste: Taste,
        why: str,
    ) -> None:
        """Each term is a flavor and its weight. ``why`` precedes a host."""
        self._desk, self._board, self._mover = desk, desk.board, desk.mover
        self._terms, self._why = terms, why
        self.worth = Worth(
            [(counter.sizes, weight) for counter, weight in terms]
        )
        # With one flavor, most servers can go where they cost it nothing.
        self._taste = dataclasses.replace(
            taste, worth=self.worth, is_lossless=len(terms) == 1
        )
        self._prices: dict[Hashable, Price] = {}
        self._offers: dict[Hashable, list[Clearing]] = {}
        # What a clearing gained and cost when it was last tried.
        self._tried: dict[_Key, tuple[int, int]] = {}

    def raise_by(self, wanted: int | None) -> int:
        """With None, by as much as the moves allow. Returns the gain."""
        gained, is_fresh = 0, True
        while self._desk.moves_left > 0 and (
            wanted is None or gained < wanted
        ):
            missing = None if wanted is None else wanted - gained
            if chosen := self._best_sketch(missing):
                gain = self._carry_out(chosen, missing)
                gained += gain
                is_fresh &= not gain
            elif is_fresh:
                break
            else:
                # What failed before may work now that servers have moved.
                self._prices.clear()
                self._tried.clear()
                is_fresh = True
        return gained

    def _best_sketch(self, wanted: int | None) -> list[Clearing]:
        board, budget = self._board, self._desk.moves_left
        offers = [
            self._offers_of(host, wanted) for host in board.hosts.tolist()
        ]
        offers = list(filter(None, offers))
        start, effort = len(board.moves), 0
        best: tuple[_Outcome, list[Clearing]] | None = None
        for _ in range(MAX_SKETCHES):
            options = [list(self._corrected(each)) for each in offers]
            if not (chosen := knapsack.choose(options, budget, wanted)):
                break
            with board.sketch():
                gain = self._carry_out(chosen, wanted)
                moves = board.moves[start:]
            memory = sum(move.piece.memory_mb for move in moves)
            missing = -gain if wanted is None else max(wanted - gain, 0)
            outcome = _Outcome(missing, len(moves), memory)
            if gain and (best is None or outcome < best[0]):
                best = outcome, chosen
            effort += sum(each.cost for each in chosen)
            if list(self._corrected(chosen)) == chosen or (
                best and effort > EFFORT
            ):
                break
        return best[1] if best else chosen

    def _corrected(self, offers: Iterable[Clearing]) -> Iterable[Clearing]:
        for each in offers:
            if (tried := self._tried.get(each.pieces)) is None:
                yield each
            elif tried[0] > 0:
                yield each._replace(gain=tried[0], cost=tried[1])

    def _carry_out(self, chosen: list[Clearing], wanted: int | None) -> int:
        board, gained = self._board, 0
        reluctance = np.zeros(len(board.hosts))
        # Filling a host that is yet to be cleared would undo its turn.
        reluctance[[each.host for each in chosen]] = np.arange(
            len(chosen), 0, -1
        )
        taste = dataclasses.replace(self._taste, reluctance=reluctance)
        for each in chosen:
            if wanted is not None and gained >= wanted:
                break
            mark = len(board.moves)
            gain = self._clear(each, taste)
            cost = len(board.moves) - mark
            is_affordable = self._desk.moves_left >= 0
            if gain <= 0 or not is_affordable:
                board.undo(mark)
            else:
                gained += gain
            # It is not tried for real again until other moves are made.
            is_spent = not (is_affordable or board.is_sketch)
            self._tried[each.pieces] = (
                0 if is_spent else min(gain, each.gain),
                max(cost, each.cost),
            )
            reluctance[each.host] = 0
        return gained

    def _clear(self, clearing: Clearing, taste: Taste) -> int:
        """The gain, over every host that it touches; 0 if it fails."""
        board, mover = self._board, self._mover
        if any(piece.host != clearing.host for piece in clearing.pieces):
            return 0
        mark, free = len(board.moves), board.bins.free.copy()
        taste = taste.without(clearing.host)
        why = f'{self._why} {self._desk.bench.name_of(clearing.host)}'
        lossy = dataclasses.replace(taste, is_lossless=False)
        for piece in relocation.largest_first(clearing.pieces):
            if not (
                mover.relocate(piece, taste, why)
                or mover.make_way(piece, taste, why, 1, most=1)
                or (taste.is_lossless and mover.relocate(piece, lossy, why))
            ):
                return 0
        moves = board.moves[mark:]
        hosts = np.unique([host for move in moves for host in move[1:3]])
        before = self.worth.of(free[hosts], hosts).sum()
        gain = int(self.worth.of(board.bins.free[hosts], hosts).sum() - before)
        if board.is_sketch or gain <= 0 or self._is_exact(hosts, free[hosts]):
            return gain
        after = self._counted(hosts)
        board.undo(mark)
        before = self._counted(hosts)
        return after - before if all(map(board.move, moves)) else 0

    def _is_exact(self, hosts: Ints, before: Ints) -> bool:
        now = self._board.bins.free[hosts]
        return all(
            counter.is_plain_arithmetic(free, hosts)
            for counter, _ in self._terms
            for free in (before, now)
        )

    def _counted(self, hosts: Ints) -> int:
        return sum(
            room.fits * weight
            for counter, weight in self._terms
            for room in counter.rooms(hosts).values()
        )

    def _offers_of(self, host: int, wanted: int | None) -> list[Clearing]:
        board = self._board
        if self._taste.closed[host]:
            return []
        prices = {p: self._price(p) for p in board.on[host].values()}
        key = host, board.bins.free[host].tobytes(), frozenset(prices.items())
        offers = self._offers.get(key)
        if offers is None:
            most = min(self._desk.moves_left, MAX_CLEARED)
            offers = self._offers[key] = clearings.of_host(
                board, host, self.worth, prices.get, most, wanted
            )
        return offers

    def _price(self, piece: Piece) -> Price | None:
        if self._desk.referee.why_fixed(piece):
            return None
        key = self._board.shape(piece)
        if key not in self._prices:
            losses = self._mover.targets(piece, self._taste, is_typical=True)[
                1
            ]
            self._prices[key] = (
                Price(1, int(losses[0])) if len(losses) else Price(2)
            )
        return self._prices[key]

"""Moves every server off some hosts, with as few other moves as it can."""

from collections.abc import Iterator, Sequence
import dataclasses
import random

import numpy as np

from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.board import Piece
from rp_weigher.sandbox.migration.relocation import Mover
from rp_weigher.sandbox.migration.relocation import Taste

# Other orders are tried until so many servers have been sketched, but no
# more than so many times.
EFFORT, MAX_ORDERS = 1500, 24
# A server makes way for one that makes way.
DEPTH = 2


def vacate(mover: Mover, hosts: Sequence[int], budget: int) -> None:
    """As far as it can within so many moves."""
    board, start = mover.board, len(mover.board.moves)
    pieces = [
        piece
        for host in hosts
        for _, piece in sorted(board.on[host].items())
        if not mover.referee.why_fixed(piece)
    ]
    closed = np.isin(board.hosts, hosts)

    def run(order: Sequence[Piece], taste: Taste) -> tuple[int, ...]:
        _move_all(mover, order, taste, start + budget)
        moves = board.moves[start:]
        return (
            int(np.count_nonzero(closed[board.where])),
            len(moves),
            sum(move.piece.memory_mb for move in moves),
        )

    tried: list[tuple[tuple[int, ...], int, tuple[list[Piece], Taste]]] = []
    for attempt in _attempts(mover, pieces, Taste(closed), budget):
        with board.sketch():
            tried.append((run(*attempt), len(tried), attempt))
            # None could do better.
            if len(board.moves) - start == min(len(pieces), budget) and all(
                closed[move.source] for move in board.moves[start:]
            ):
                break
    # Nova may choose other devices or nodes than the sketch did.
    real = []
    for hoped, number, attempt in sorted(tried)[:3]:
        real.append((run(*attempt), number, attempt))
        if real[-1][0] <= hoped:
            break
        board.undo(start)
    if min(real) is not real[-1] or len(board.moves) == start:
        board.undo(start)
        run(*min(real)[2])


def _attempts(
    mover: Mover, pieces: list[Piece], taste: Taste, budget: int
) -> Iterator[tuple[list[Piece], Taste]]:
    """Those with the fewest places to go are first, then the largest."""
    places = {piece: len(mover.targets(piece, taste)[0]) for piece in pieces}
    if budget < len(pieces):
        # Whole hosts, as many as can be.
        sizes = mover.board.population()
        yield (
            sorted(pieces, key=lambda p: (sizes[p.host], p.host, p.memory_mb)),
            taste,
        )
        return
    largest = relocation.largest_first(pieces)
    hardest = sorted(largest, key=places.__getitem__)
    if relocation.spreads_by_default():
        yield hardest, dataclasses.replace(taste, spreads=True)
    yield hardest, taste
    yield largest, taste
    chance, ranks = random.Random(0), {p: n for n, p in enumerate(hardest)}
    for _ in range(min(MAX_ORDERS, EFFORT // max(len(pieces), 1))):
        noise = np.array([chance.random() < 0.3 for _ in taste.closed], float)
        blurred = {p: (ranks[p] + 1) * chance.uniform(0.2, 1) for p in pieces}
        yield (
            sorted(pieces, key=blurred.__getitem__),
            dataclasses.replace(taste, reluctance=noise),
        )


def _move_all(
    mover: Mover, order: Sequence[Piece], taste: Taste, limit: int
) -> None:
    board, bench = mover.board, mover.board.bench
    waiting = list(order)
    # All that can go directly do, before any other server is disturbed.
    for depth in range(DEPTH + 1):
        hopeless = set()
        for piece in waiting:
            mark, kind = len(board.moves), mover.referee.likeness(piece)
            if mark >= limit or kind in hopeless:
                continue
            why = f'empties {bench.name_of(piece.host)}'
            if not mover.relocate(piece, taste, why, depth):
                hopeless.add(kind)
            elif len(board.moves) > limit:
                board.undo(mark)
        waiting = [piece for piece in waiting if taste.closed[piece.host]]

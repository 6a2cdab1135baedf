"""Sends a server that a plan moves twice straight to its last host."""

from collections.abc import Callable, Sequence

from rp_weigher.planner.desk import Desk
from rp_weigher.sandbox.migration.board import Move

# Each trial makes the plan's later moves again, so they are rationed.
EFFORT = 400


def take(desk: Desk, achieved: Callable[[], object]) -> None:
    """Keeps each one that leaves ``achieved`` as it is."""
    board, effort = desk.board, 0
    if not (twice := [p for p in board.pieces if len(p.trail) > 2]):
        return
    goal = achieved()
    for piece in twice:
        own = [n for n, move in enumerate(board.moves) if move.piece is piece]
        old = board.moves[own[0] :]
        direct = board.moves[own[-1]]._replace(source=piece.trail[0])
        others = [move for move in old if move.piece is not piece]
        late = own[-1] - own[0] - len(own) + 1
        for place in dict.fromkeys([0, late]):
            if (effort := effort + len(old)) > EFFORT:
                return
            new = [*others[:place], direct, *others[place:]]
            if _replay(desk, own[0], new) and achieved() == goal:
                break
            if not _replay(desk, own[0], old):
                raise AssertionError('the same moves were made before')


def _replay(desk: Desk, mark: int, moves: Sequence[Move]) -> bool:
    desk.board.undo(mark)
    return all(map(desk.mover.redo, moves))

"""``plan relieve``: servers go where they have more of what was asked for.

That is, in this order: traits and preferred projects; the group's soft policy
and domains; the flavor's own ``prefer`` rules.
"""

from collections.abc import Iterator

from rp_weigher.planner import shortcuts
from rp_weigher.planner.desk import Desk
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.wishes import Wishes
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.board import Piece
from rp_weigher.sandbox.migration.relocation import Taste

# For one server: on so many hosts, Nova's choice of devices is looked at.
MAX_TRIES = 20


def plan(desk: Desk) -> Plan:
    board, wishes = desk.board, Wishes(desk)
    desk.watch(
        {
            'Servers on avoided hosts': wishes.count_on_avoided_hosts,
            'Servers with a better place': lambda: len(
                list(_improvable(desk, wishes))
            ),
        }
    )
    made = -1
    # A move can free a better place for another server.
    while made < len(board.moves):
        made = len(board.moves)
        for piece in _neediest_first(desk, wishes):
            if desk.moves_left > 0 and not desk.referee.why_fixed(piece):
                _improve(desk, wishes, piece)
    shortcuts.take(desk, lambda: [wishes.met(p) for p in _planned(desk)])
    stuck = [
        (piece, desk.referee.why_fixed(piece) or desk.over_budget)
        for piece in _improvable(desk, wishes)
    ]
    shortfall = f'servers that have a better place, but stay: {len(stuck)}'
    result = desk.plan(shortfall if stuck else None, stuck)
    if left := wishes.count_on_avoided_hosts():
        result.notes.append(
            f'Servers that are still on an avoided host: {left}.'
        )
    return result


def _planned(desk: Desk) -> list[Piece]:
    return [piece for piece in desk.board.pieces if len(piece.trail) > 1]


def _neediest_first(desk: Desk, wishes: Wishes) -> list[Piece]:
    """In turns over the hosts, so that a few moves relieve each of them."""
    turns: dict[Piece, tuple[int, ...]] = {}
    for pieces in desk.board.on:
        needy = [p for p in pieces.values() if wishes.could_gain(p)]
        needy.sort(key=lambda p: (wishes.met(p)[0], p.memory_mb, p.number))
        for turn, piece in enumerate(needy):
            turns[piece] = (
                wishes.met(piece)[0],
                turn,
                piece.memory_mb,
                piece.number,
            )
    return sorted(turns, key=turns.__getitem__)


def _improvable(desk: Desk, wishes: Wishes) -> Iterator[Piece]:
    """Whether or not they may move."""
    board, mark = desk.board, len(desk.board.moves)
    for piece in filter(wishes.could_gain, board.pieces):
        if desk.referee.why_fixed(piece):
            can_gain = bool(
                _better_hosts(desk, wishes, piece, is_typical=True)
            )
        else:
            can_gain = _improve(desk, wishes, piece)
            board.undo(mark)
        if can_gain:
            yield piece


def _better_hosts(
    desk: Desk, wishes: Wishes, piece: Piece, is_typical: bool = False
) -> list[int]:
    closed = ~wishes.better_hosts(piece)
    for hosts in desk.referee.groups.forbidden(piece).values():
        closed |= hosts
    taste = Taste(closed, spreads=relocation.spreads_by_default())
    found: list[int] = desk.mover.targets(piece, taste, is_typical)[0].tolist()
    return found


def _improve(desk: Desk, wishes: Wishes, piece: Piece) -> bool:
    board, mark, before = desk.board, len(desk.board.moves), wishes.met(piece)
    why = wishes.complaint(piece)
    tries = 0
    for host in _better_hosts(desk, wishes, piece):
        if desk.mover.move_to_first(piece, [host], why):
            if wishes.met(piece) > before:
                return True
            board.undo(mark)
            if (tries := tries + 1) == MAX_TRIES:
                break
    return False

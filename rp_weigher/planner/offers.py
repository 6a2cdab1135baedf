"""What each host could gain if some servers left, and at what likely cost."""

from collections.abc import Hashable

from rp_weigher.planner.desk import Desk
from rp_weigher.sandbox.migration import clearings
from rp_weigher.sandbox.migration.board import Piece
from rp_weigher.sandbox.migration.clearings import Clearing
from rp_weigher.sandbox.migration.clearings import Price
from rp_weigher.sandbox.migration.clearings import Worth
from rp_weigher.sandbox.migration.relocation import Taste
from rp_weigher.sandbox.migration.shapes import Shape

# The most servers that leave one host at once.
MAX_CLEARED = 64


class Offers:
    def __init__(
        self, desk: Desk, worth: Worth, taste: Taste, wanted: int | None
    ) -> None:
        self._desk, self._board = desk, desk.board
        self._worth, self._taste, self._wanted = worth, taste, wanted
        self._most = min(desk.moves_left, MAX_CLEARED)
        self._shapes = {
            piece: self._board.shape(piece)
            for piece in self._board.pieces
            if not desk.referee.why_fixed(piece)
        }
        self._examples = {s: piece for piece, s in self._shapes.items()}
        self._prices: dict[Shape, Price] = {}
        self._known: dict[Hashable, list[Clearing]] = {}

    def __len__(self) -> int:
        """How many times a host has been searched."""
        return len(self._known)

    def reprice(self) -> None:
        """By the room that there is now for each shape of server."""
        self._prices = {
            shape: self._desk.mover.price(piece, self._taste)
            for shape, piece in self._examples.items()
        }

    def by_host(self) -> list[list[Clearing]]:
        hosts = self._board.hosts[~self._taste.closed].tolist()
        return list(filter(None, map(self._of, hosts)))

    def _of(self, host: int) -> list[Clearing]:
        board = self._board
        prices: dict[Piece, Price] = {
            piece: self._prices[self._shapes[piece]]
            for piece in board.on[host].values()
            if piece in self._shapes
        }
        key = host, board.bins.free[host].tobytes(), frozenset(prices.items())
        if key not in self._known:
            self._known[key] = clearings.of_host(
                board, host, self._worth, prices.get, self._most, self._wanted
            )
        return self._known[key]

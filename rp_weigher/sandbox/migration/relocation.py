"""Finds a server another host, and first makes way for it if need be."""

from collections.abc import Hashable, Iterator, Sequence
import dataclasses
import itertools

import numpy as np

from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.migration import clearings
from rp_weigher.sandbox.migration.board import Board
from rp_weigher.sandbox.migration.board import Move
from rp_weigher.sandbox.migration.board import Piece
from rp_weigher.sandbox.migration.clearings import Clearing
from rp_weigher.sandbox.migration.clearings import Price
from rp_weigher.sandbox.migration.clearings import Worth
from rp_weigher.sandbox.migration.referee import Referee
from rp_weigher.sandbox.nova import local_scheduler

# For one server: how many ways to make room are tried.
MAX_WAYS = 12
# How many servers may make way for one.
MAX_IN_THE_WAY = 16


@dataclasses.dataclass(frozen=True)
class Taste:
    """How to choose among the hosts that have room."""

    # The hosts that get no server.
    closed: Mask
    # A host that would lose the least of this comes first.
    worth: Worth | None = None
    # Whether a host that would lose any of it is ruled out.
    is_lossless: bool = False
    # By host; the lower comes first.
    reluctance: Floats | None = None
    # Whether the roomiest comes first, and not the fullest.
    spreads: bool = False
    # Whether a server may go where it has less of what was asked for.
    may_worsen: bool = True

    def without(self, host: int) -> 'Taste':
        closed = self.closed.copy()
        closed[host] = True
        return dataclasses.replace(self, closed=closed)


def spreads_by_default() -> bool:
    """Whether the scheduler's own weighers lean that way."""
    options = local_scheduler.CONF.filter_scheduler
    return bool(options.ram_weight_multiplier > 0)


class Mover:
    def __init__(self, board: Board, referee: Referee) -> None:
        self.board, self.referee = board, referee
        bins = board.bins
        self._shares = np.divide(
            1,
            bins.capacity,
            np.zeros(bins.free.shape),
            where=bins.capacity > 0,
        )
        zones = {
            host: each.metadata['availability_zone']
            for each in board.bench.cloud.aggregates
            if 'availability_zone' in each.metadata
            for host in each.hosts
        }
        self._zones = np.unique(
            [
                zones.get(each.node.compute.host.name, '')
                for each in bins.layouts
            ],
            return_inverse=True,
        )[1]
        self._memory = np.array([piece.memory_mb for piece in board.pieces])
        # How often hosts have been searched for room: a measure of effort.
        self.searches = 0
        self._cleared: dict[Hashable, list[Clearing]] = {}

    def targets(
        self, piece: Piece, taste: Taste, is_typical: bool = False
    ) -> tuple[Ints, Ints]:
        """The hosts with room, best first, and the worth each would lose.

        ``is_typical`` is for any server of its shape, wherever that is.
        """
        board, sizes = self.board, self.board.shape(piece).sizes
        self.searches += 1
        wishes = self.referee.wishes(piece)
        is_open = (
            ~taste.closed if is_typical else self._open(piece, taste, wishes)
        )
        hosts = np.flatnonzero(is_open)
        hosts = hosts[sizes.count(board.bins.free[hosts], hosts) > 0]
        if not len(hosts):
            return hosts, hosts
        left, losses = self._losses(
            piece, taste, board.bins.free[hosts], hosts
        )
        shares = left * self._shares[hosts]
        devices = (shares * board.bins.is_device[hosts]).sum(axis=1)
        # The fuller the devices that it takes, the lower this is.
        squares = (
            board.bins.free[hosts] * self._shares[hosts]
        ) ** 2 - shares**2
        slack = (squares * board.bins.is_device[hosts]).sum(axis=1).round(9)
        rest = shares.sum(axis=1) - devices
        keys = [
            losses,
            *(-wish[hosts] for wish in wishes),
            self._zones[hosts] != self._zones[piece.host],
            self.referee.cold_hosts(piece)[hosts],
            *([] if taste.reluctance is None else [taste.reluctance[hosts]]),
            *([devices, -rest] if taste.spreads else [slack, devices + rest]),
        ]
        order = np.lexsort(keys[::-1])
        if taste.is_lossless:
            order = order[losses[order] <= 0]
        return hosts[order], losses[order]

    def price(self, piece: Piece, taste: Taste) -> Price:
        """For any server of its shape, wherever that is."""
        if len(losses := self.targets(piece, taste, is_typical=True)[1]):
            return Price(1, int(losses[0]))
        _, hosts, rows = self._one_away(piece, ~taste.closed)
        if not len(hosts):
            return Price(3)
        # The room that it takes there could have served the goal itself.
        return Price(2, int(self._losses(piece, taste, rows, hosts)[1].min()))

    def redo(self, move: Move) -> bool:
        """The same server to the same host, if that is still possible."""
        board, piece, at = self.board, move.piece, [move.target]
        sizes = board.shape(piece).sizes
        return bool(
            piece.host == move.source
            and self.referee.open_hosts(piece)[move.target]
            and sizes.count(board.bins.free[at], board.hosts[at])[0]
            and self.move_to_first(piece, at, move.why)
        )

    def relocate(
        self,
        piece: Piece,
        taste: Taste,
        why: str,
        depth: int = 0,
        most: int = MAX_IN_THE_WAY,
    ) -> bool:
        """With ``depth``, it moves others to make way, and so on that deep."""
        if self.move_to_first(
            piece, self.targets(piece, taste)[0].tolist(), why
        ):
            return True
        return bool(depth) and self.make_way(piece, taste, why, depth, most)

    def move_to_first(
        self, piece: Piece, hosts: Sequence[int], why: str
    ) -> bool:
        """To the first of these, which have room, that Nova would accept."""
        board = self.board
        filtering = (
            board.filtering(piece) if hosts and not board.is_sketch else None
        )
        return any(
            board.move(
                Move(
                    piece,
                    piece.host,
                    host,
                    self.referee.kind(piece, host),
                    why,
                ),
                filtering,
            )
            for host in hosts
        )

    def make_way(
        self,
        piece: Piece,
        taste: Taste,
        why: str,
        depth: int,
        most: int = MAX_IN_THE_WAY,
    ) -> bool:
        """Up to ``most`` servers leave one host, and it goes there."""
        board, mark = self.board, len(self.board.moves)
        for_it = f'makes way for {piece.server.name}'
        for way in itertools.islice(
            self._ways(piece, taste, depth, most), MAX_WAYS
        ):
            others, before = (
                taste.without(way.host),
                self._worth(way.host, taste),
            )
            if all(
                self.relocate(each, others, for_it, depth - 1, most)
                for each in largest_first(way.pieces)
            ):
                only = Taste(
                    board.hosts != way.host, may_worsen=taste.may_worsen
                )
                if self.relocate(piece, only, why) and (
                    self._worth(way.host, taste) >= before
                ):
                    return True
            board.undo(mark)
        return False

    def _losses(
        self, piece: Piece, taste: Taste, free: Ints, hosts: Ints
    ) -> tuple[Ints, Ints]:
        """For rows that have room for it: what is left, and the worth lost."""
        left = self.board.shape(piece).sizes.take(free, hosts)
        if not taste.worth:
            return left, np.zeros(len(hosts), np.int64)
        both = taste.worth.of(np.vstack([free, left]), np.tile(hosts, 2))
        return left, both[: len(hosts)] - both[len(hosts) :]

    def _one_away(
        self, piece: Piece, is_open: Mask
    ) -> tuple[Ints, Ints, Ints]:
        """Each server whose going would let it in, its host, and the row."""
        board = self.board
        self.searches += 1
        numbers = np.flatnonzero(is_open[board.where])
        hosts = board.where[numbers]
        rows = board.bins.free[hosts] + board.held[numbers]
        fits = board.shape(piece).sizes.count(rows, hosts) > 0
        return numbers[fits], hosts[fits], rows[fits]

    def _worth(self, host: int, taste: Taste) -> int:
        """0 if the taste lets it be lost."""
        if not (taste.worth and taste.is_lossless):
            return 0
        board, at = self.board, slice(host, host + 1)
        return int(taste.worth.of(board.bins.free[at], board.hosts[at])[0])

    def _open(self, piece: Piece, taste: Taste, wishes: list[Ints]) -> Mask:
        is_open = self.referee.open_hosts(piece) & ~taste.closed
        if not taste.may_worsen:
            is_open &= compare(wishes, piece.host) >= 0
        return is_open

    def _ways(
        self, piece: Piece, taste: Taste, depth: int, most: int
    ) -> Iterator[Clearing]:
        """The fewest servers first, and of those the smallest."""
        board, sizes = self.board, self.board.shape(piece).sizes
        is_open = self._open(piece, taste, self.referee.wishes(piece))
        has_way: dict[Hashable, bool] = {}

        def can_go(other: Piece, moves: int = depth) -> bool:
            """Perhaps, at the head of a chain of so many moves."""
            if len(other.trail) > 1 or self.referee.why_fixed(other):
                return False
            if moves > 1 and most > 1:
                return True
            if (key := (board.shape(other), moves)) not in has_way:
                has_way[key] = (
                    bool(len(self.targets(other, taste, True)[0]))
                    if moves == 1
                    else any(
                        can_go(board.pieces[number], moves - 1)
                        for number in self._one_away(other, ~taste.closed)[0]
                    )
                )
            return has_way[key]

        # One server at a time can be tried for the whole cloud at once.
        numbers, hosts, rows = self._one_away(piece, is_open)
        if taste.worth and taste.is_lossless:
            after = taste.worth.of(sizes.take(rows, hosts), hosts)
            numbers = numbers[
                after >= taste.worth.of(board.bins.free[hosts], hosts)
            ]
        keys = [self._memory[numbers]]
        if taste.worth:
            # Free devices are what a search for room runs out of.
            at = board.where[numbers]
            shares = board.held[numbers] * self._shares[at]
            keys.append((shares * board.bins.is_device[at]).sum(axis=1))
        singles = numbers[np.lexsort(keys)]
        able = filter(can_go, (board.pieces[number] for number in singles))
        for other in itertools.islice(able, MAX_WAYS // (1 + (most > 1))):
            yield Clearing(other.host, (other,), 1, 1)
        if most > 1:
            ways = []
            for host in np.flatnonzero(is_open).tolist():
                able_here = frozenset(filter(can_go, board.on[host].values()))
                ways += self._clearings(piece, host, able_here, most)
            ways = [way for way in ways if way.cost > 1]
            yield from sorted(ways, key=lambda way: (way.cost, way.memory_mb))

    def _clearings(
        self, piece: Piece, host: int, able: frozenset[Piece], most: int
    ) -> list[Clearing]:
        board, shape = self.board, self.board.shape(piece)
        key = shape, host, board.bins.free[host].tobytes(), able, most
        if key not in self._cleared:
            worth = Worth([(shape.sizes, 1)])
            self._cleared[key] = clearings.of_host(
                board,
                host,
                worth,
                dict.fromkeys(able, Price()).get,
                most,
                1,
            )
        return self._cleared[key]


def largest_first(pieces: Sequence[Piece]) -> list[Piece]:
    return sorted(pieces, key=lambda p: (-p.memory_mb, -p.server.flavor.vcpus))


def compare(wishes: Sequence[Ints], host: int) -> Ints:
    """By host: 1 if it is better than this one, 0 if as good, or else -1."""
    verdict = np.zeros(len(wishes[0]), np.int64)
    for wish in wishes:
        verdict = np.where(verdict, verdict, np.sign(wish - wish[host]))
    return verdict

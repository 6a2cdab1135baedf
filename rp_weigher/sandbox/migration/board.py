"""Where each server is, and the moves that got it there.

A move is made through Nova's filters, our pass and the compute node's claim.
That is slow, so a search first *sketches* its moves, in the bins alone.
"""

from collections.abc import Iterator
import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np

from rp_weigher.cloud.data import Server
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Seated
from rp_weigher.sandbox.migration import limits
from rp_weigher.sandbox.migration.shapes import Shape
from rp_weigher.sandbox.migration.shapes import Shapes
from rp_weigher.sandbox.workbench import Workbench


@dataclasses.dataclass(eq=False)
class Piece:
    """A server that is on a host."""

    server: Server
    number: int  # its row in the board's arrays
    # The hosts that it has been on, the present one last.
    trail: list[int]
    seated: Seated

    @property
    def host(self) -> int:
        return self.trail[-1]

    @property
    def memory_mb(self) -> int:
        return self.server.flavor.ram_mb


class Move(NamedTuple):
    piece: Piece
    source: int
    target: int
    kind: str  # limits.LIVE or limits.COLD
    why: str


class _Before(NamedTuple):
    held: Ints
    seated: Seated | None  # None for a sketched move


class Board:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.bins, self.shapes = bench, bench.bins, Shapes(bench)
        fleet = self._fleet = bench.fleet
        self.pieces: list[Piece] = []
        self.on: list[dict[int, Piece]] = [{} for _ in fleet.nodes]
        self.members: dict[str, list[Piece]] = {}
        for _, server in sorted(bench.cloud.servers.items()):
            if node := fleet.by_uuid.get(server.host or ''):
                piece = Piece(
                    server,
                    len(self.pieces),
                    [node.index],
                    fleet.seated(server),
                )
                self.pieces.append(piece)
                self.on[node.index][piece.number] = piece
                if server.group in bench.cloud.server_groups:
                    self.members.setdefault(server.group, []).append(piece)
        self.hosts: Ints = np.arange(len(fleet.nodes))
        # By piece: its host, and what it holds there.
        self.where: Ints = np.array([p.host for p in self.pieces], np.int64)
        self.held: Ints = np.zeros(
            (len(self.pieces), self.bins.free.shape[1]), np.int64
        )
        for piece in self.pieces:
            self.held[piece.number] = self.bins.held_by(piece.seated)
        # By host: the servers that the cloud file only counts.
        self.strangers: Ints = np.array(
            list(map(self._strangers, range(len(self.on)))), np.int64
        )
        self.moves: list[Move] = []
        self.is_sketch = False
        self._before: list[_Before] = []
        fleet.changed.clear()

    def shape(self, piece: Piece) -> Shape:
        """Of one that can move."""
        shape = self.shapes.of(piece.server)
        assert isinstance(shape, Shape)
        return shape

    def population(self) -> Ints:
        """By host: how many servers it has."""
        counts = np.bincount(self.where, minlength=len(self.hosts))
        population: Ints = counts + self.strangers
        return population

    @contextlib.contextmanager
    def sketch(self) -> Iterator[None]:
        """The moves made within are rough, and are taken back at its end."""
        mark, was_sketch, self.is_sketch = (
            len(self.moves),
            self.is_sketch,
            True,
        )
        try:
            yield
        finally:
            self.undo(mark)
            self.is_sketch = was_sketch

    def filtering(self, piece: Piece) -> Filtering:
        """For the request that Nova would send to move it now."""
        server = piece.server
        if server.group not in self.members and not server.ports:
            return self.shape(piece).filtering
        source = self._fleet.nodes[piece.host].compute.host.name
        return self.bench.filtering(
            server.flavor, server, ignore_hosts=[source]
        )

    def move(self, move: Move, filtering: Filtering | None = None) -> bool:
        """False if Nova would refuse it. A sketched one must fit the bins."""
        piece, target = move.piece, move.target
        before = _Before(
            self.held[piece.number].copy(),
            None if self.is_sketch else piece.seated,
        )
        if self.is_sketch:
            free, at = self.bins.free, slice(target, target + 1)
            left = self.shape(piece).sizes.take(free[at], self.hosts[at])[0]
            self._shift(piece, target, free[target] - left)
        elif seated := self._claim(move, filtering or self.filtering(piece)):
            self._fleet.lift(piece.seated)
            self._settle(piece, seated)
        else:
            return False
        piece.trail.append(target)
        self.moves.append(move)
        self._before.append(before)
        return True

    def undo(self, mark: int) -> None:
        """Leaves the first so many moves."""
        while len(self.moves) > mark:
            move, before = self.moves.pop(), self._before.pop()
            piece = move.piece
            if before.seated:
                self._fleet.lift(piece.seated)
                self._fleet.put_back(before.seated)
                self._settle(piece, before.seated)
            else:
                self._shift(piece, move.source, before.held)
            piece.trail.pop()

    def _claim(self, move: Move, filtering: Filtering) -> Seated | None:
        """While the server still holds all that it has, as in a migration."""
        fleet, demand = self._fleet, filtering.demand
        node = fleet.nodes[move.target]
        claim = filtering.best(node, fleet.start_pass(demand, 1))
        placed = claim and fleet.start(
            node, demand, claim, move.piece.server.uuid
        )
        if not placed:
            return None
        sizes = map(
            limits.page_size, (placed.server, move.piece.seated.server)
        )
        if move.kind == limits.LIVE and len(set(sizes)) > 1:
            fleet.stop(placed)
            return None
        return Seated(node, placed.claim, placed.server)

    def _settle(self, piece: Piece, seated: Seated) -> None:
        piece.seated = seated
        self._shift(piece, seated.node.index, self.bins.held_by(seated))
        while self._fleet.changed:
            self.bins.read(self._fleet.changed.pop())

    def _shift(self, piece: Piece, target: int, held: Ints) -> None:
        number = piece.number
        source = self.where[number]
        self.bins.free[source] += self.held[number]
        self.bins.free[target] -= held
        self.held[number], self.where[number] = held, target
        self.on[target][number] = self.on[source].pop(number)

    def _strangers(self, host: int) -> int:
        node, pieces = self._fleet.nodes[host], self.on[host]
        known = {piece.server.uuid for piece in pieces.values()}
        count = len(node.compute.instances.keys() - known)
        if count or self.bench.cloud.is_snapshot:
            return count
        # A description can give a host's usage and no server.
        left = self.bins.free[host] + self.held[list(pieces)].sum(axis=0)
        capacity = self.bins.capacity[host]
        return int((left < capacity)[capacity > 0].any())

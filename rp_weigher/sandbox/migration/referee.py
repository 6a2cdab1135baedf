"""Which servers may move, to which hosts, and whether live or cold."""

import collections
from collections.abc import Collection, Hashable, Iterable
import dataclasses

import numpy as np

from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.migration import limits
from rp_weigher.sandbox.migration.board import Board
from rp_weigher.sandbox.migration.board import Piece
from rp_weigher.sandbox.migration.groups import Groups

NEEDS_COLD = 'it needs --allow-cold'
_MAX_CAUSES = 4


@dataclasses.dataclass(frozen=True)
class Permit:
    """What the operator allows."""

    allow_cold: bool = False
    # The UUIDs of the servers that stay.
    excluded: Collection[str] = ()
    # The servers are rebuilt elsewhere, as after the loss of their host.
    is_evacuation: bool = False


class Referee:
    def __init__(self, board: Board, permit: Permit) -> None:
        self._board, self._permit = board, permit
        self.groups = Groups(board)
        self._nodes = nodes = board.bench.fleet.nodes
        self._cells = np.array(
            [node.compute.host.cell or '' for node in nodes]
        )
        self._fixed: dict[int, str | None] = {}
        self._not_live: dict[Hashable, str | None] = {}
        self._between: dict[Hashable, dict[str, Mask]] = {}
        self._builds = np.zeros(len(nodes), np.int64)
        for number, hosts in enumerate(board.bins.builds):
            self._builds[hosts] = number

    def why_fixed(self, piece: Piece) -> str | None:
        """Why it can go nowhere."""
        if piece.number not in self._fixed:
            self._fixed[piece.number] = self._why_fixed(piece)
        return self._fixed[piece.number]

    def kind(self, piece: Piece, target: int) -> str:
        return limits.COLD if self.cold_hosts(piece)[target] else limits.LIVE

    def cold_hosts(self, piece: Piece) -> Mask:
        """Those that it cannot reach live."""
        is_cold = self._permit.is_evacuation or bool(self._why_not_live(piece))
        hosts: Mask = np.full(len(self._nodes), is_cold)
        for some in self._unreachable(piece).values():
            hosts |= some
        return hosts

    def open_hosts(self, piece: Piece) -> Mask:
        """Where it might go if there were room. It never goes back."""
        is_open: Mask = self._board.shape(piece).sizes.numbers >= 0
        for hosts in self._forbidden(piece).values():
            is_open &= ~hosts
        is_open[piece.trail] = False
        return is_open

    def wishes(self, piece: Piece) -> list[Ints]:
        """What was asked for, by host. The higher is the better."""
        points = np.rint(self._board.shape(piece).points).astype(np.int64)
        return [points, *self.groups.wishes(piece)]

    def why_each_is_stuck(
        self, pieces: Iterable[Piece], closed: Mask
    ) -> list[tuple[Piece, str]]:
        """Why none of the hosts that are not closed takes them now."""
        known: dict[Hashable, str] = {}
        found = []
        for piece in pieces:
            if not (why := self.why_fixed(piece)):
                key = self.likeness(piece)
                why = known[key] = known.get(key) or self._why_stuck(
                    piece, closed
                )
            found.append((piece, why))
        return found

    def likeness(self, piece: Piece) -> Hashable:
        """Equal for pieces that the same hosts would take."""
        server = piece.server
        return self._board.shape(piece), server.group, server.state, piece.host

    def _why_stuck(self, piece: Piece, closed: Mask) -> str:
        board, found = self._board, collections.Counter[str]()
        hosts = ~closed
        hosts[piece.host] = False
        forbidden, filtering = self._forbidden(piece), board.filtering(piece)
        run = board.bench.fleet.start_pass(filtering.demand, 1)
        fits = board.shape(piece).sizes.count(board.bins.free, board.hosts) > 0
        known: dict[int, str] = {}
        for host in np.flatnonzero(hosts).tolist():
            node = self._nodes[host]
            barred = [cause for cause, them in forbidden.items() if them[host]]
            if barred and fits[host]:
                found[barred[0]] += 1
                continue
            if node.kind not in known or fits[host]:
                known[node.kind] = causes.of(filtering, node, run)
            found[known[node.kind]] += 1
        if not found:
            return 'there is no other host'
        return f'no host takes it: {causes.tally(found, _MAX_CAUSES)}'

    def _why_fixed(self, piece: Piece) -> str | None:
        server, permit = piece.server, self._permit
        host = self._nodes[piece.trail[0]].compute.host
        if server.uuid in permit.excluded:
            return 'it is excluded'
        if reason := limits.why_fixed(server, host, permit.is_evacuation):
            return reason
        if isinstance(shape := self._board.shapes.of(server), str):
            return shape
        if permit.is_evacuation or not (reason := self._why_not_live(piece)):
            return None
        if other := limits.why_not_cold(server):
            return f'{reason}, and {other}'
        return None if permit.allow_cold else f'{reason}, so {NEEDS_COLD}'

    def _why_not_live(self, piece: Piece) -> str | None:
        shape = self._board.shape(piece)
        key = shape, piece.server.state
        if key not in self._not_live:
            self._not_live[key] = limits.why_not_live(
                piece.server, shape.demand.spec
            )
        return self._not_live[key]

    def _forbidden(self, piece: Piece) -> dict[str, Mask]:
        found = self.groups.forbidden(piece)
        found['in another cell'] = self._cells != self._cells[piece.host]
        permit = self._permit
        if permit.is_evacuation:
            return found
        if not permit.allow_cold:
            cold = self._unreachable(piece).items()
            found |= {f'{why}, so {NEEDS_COLD}': hosts for why, hosts in cold}
        elif limits.why_not_cold(piece.server):
            found |= self._unreachable(piece)
        return found

    def _unreachable(self, piece: Piece) -> dict[str, Mask]:
        """By cause: the hosts that it cannot reach live from its own."""
        has_mdevs = 'VGPU' in self._board.shape(piece).demand.request.classes
        key = self._builds[piece.host], has_mdevs
        if key not in self._between:
            found = self._between[key] = {}
            for hosts in self._board.bins.builds:
                pair = self._nodes[piece.host], self._nodes[hosts[0]]
                if why := limits.why_not_live_between(*pair, has_mdevs):
                    found.setdefault(why, np.zeros(len(self._nodes), bool))
                    found[why][hosts] = True
        return self._between[key]

"""Which servers a wave leaves in a worse place, and their way back."""

from collections.abc import Collection, Iterable, Sequence

from rp_weigher.planner.plan import LIVE
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.planner.soft_constraints import SoftConstraints
from rp_weigher.sandbox.migration.cluster_state import Move
from rp_weigher.sandbox.migration.movables import MovableServer


class Displacement:
    """Judges the servers of these hosts against where they are now."""

    def __init__(self, context: PlanContext, hosts: Iterable[int]) -> None:
        self._context, self._cluster = context, context.cluster
        self._soft_rules = SoftConstraints(context)
        self._has_devices = self._cluster.bins.has_devices()
        movables = context.checks.may_move(self._cluster.movables_on(hosts))
        self._at_first = {p: self._standing(p) for p in movables}
        # Those that could not go back, which hold no later wave up.
        self._given_up: dict[MovableServer, None] = {}

    def displaces(self, moves: Iterable[Move]) -> bool:
        """Whether these, now that they are made, have displaced a server."""
        return any(
            move.movable not in self._given_up and self._is_worse(move.movable)
            for move in moves
        )

    def remaining(self) -> list[MovableServer]:
        return list(filter(self._is_worse, self._given_up))

    def bring_back(
        self, moves: Sequence[Move], hosts: Collection[int]
    ) -> None:
        """After a wave's moves, once its hosts are serviced."""
        worse = [move for move in moves if self._is_worse(move.movable)]
        # The members of a soft-affinity group gain only by returning together.
        by_group: dict[str, list[Move]] = {}
        for move in worse:
            if move.source in hosts:
                key = move.movable.server.group or move.movable.server.uuid
                by_group.setdefault(key, []).append(move)
        for its in by_group.values():
            mark = len(self._cluster.moves)
            for move in its:
                self._reverse(move)
            if all(self._is_worse(move.movable) for move in its):
                self._cluster.undo(mark)
        self._given_up |= dict.fromkeys(
            filter(self._is_worse, (move.movable for move in worse))
        )

    def _reverse(self, move: Move) -> None:
        context, movable = self._context, move.movable
        # A preference is not worth more downtime.
        is_harmless = (
            movable.server.state == 'stopped'
            or context.checks.kind(movable, move.source) == LIVE
        )
        if is_harmless and context.moves_left > 0:
            why = 'returns to a place that suits it better'
            context.mover.redo(
                Move(movable, movable.host, move.source, '', why)
            )

    def _is_worse(self, movable: MovableServer) -> bool:
        at_first = self._at_first.get(movable)
        return at_first is not None and self._standing(movable) < at_first

    def _standing(self, movable: MovableServer) -> tuple[int, ...]:
        """What was asked for, its zone, and keeping off others' devices."""
        cluster, checks = self._cluster, self._context.checks
        host = movable.host
        # A sketch does not know which devices a server gets.
        asked = (
            [int(wish[host]) for wish in checks.soft_rules(movable)]
            if cluster.is_sketch
            else self._soft_rules.met(movable)
        )
        return (
            *asked,
            checks.zones[host] == checks.zones[movable.trail[0]],
            not self._has_devices[host]
            or cluster.holds_scarce_devices(movable),
        )

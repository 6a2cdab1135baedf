"""Where each server is, and the moves that got it there.

A move is made through Nova's filters, our pass and the compute node's claim.
That is slow, so a search first *sketches* its moves, in the bins alone.
"""

from collections.abc import Callable, Iterable, Iterator
import contextlib
from typing import NamedTuple

import numpy as np

from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.busy_cpus import Loads
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.filters.filtering import without_pools
from rp_weigher.sandbox.fleet import Seated
from rp_weigher.sandbox.migration import limits
from rp_weigher.sandbox.migration.movables import MovableServer
from rp_weigher.sandbox.migration.movables import Shapes
from rp_weigher.sandbox.workbench import Workbench


class Move(NamedTuple):
    movable: MovableServer
    source: int
    target: int
    kind: str  # live, cold or evacuate
    why: str


class _Record(NamedTuple):
    """What a move's server held before it, and where it then sat."""

    held: Ints
    left: Seated
    reached: Seated
    mark: int | None  # the fleet's; None for a sketched move


class ClusterState:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.bins = bench, bench.bins
        fleet = self._fleet = bench.fleet
        shapes = Shapes(bench)
        self.movables: list[MovableServer] = []
        self.on: list[dict[int, MovableServer]] = [{} for _ in fleet.nodes]
        self.members: dict[str, list[MovableServer]] = {}
        for _, server in sorted(bench.cloud.servers.items()):
            if node := fleet.by_uuid.get(server.host or ''):
                group = bench.cloud.server_groups.get(server.group or '')
                number, seated = len(self.movables), fleet.seated(server)
                movable = MovableServer(
                    server, group, number, [node.index], seated, shapes
                )
                self.movables.append(movable)
                self.on[node.index][number] = movable
                if group:
                    self.members.setdefault(group.uuid, []).append(movable)
        self.hosts: Ints = np.arange(len(fleet.nodes))
        self.in_service: Mask = np.array(
            [host.is_enabled and host.is_up for host in bench.cloud.hosts],
            bool,
        )
        # By server: its host, and what it holds there.
        self.where: Ints = np.array([p.host for p in self.movables], np.int64)
        self.held: Ints = np.zeros(
            (len(self.movables), self.bins.free.shape[1]), np.int64
        )
        for movable in self.movables:
            self.held[movable.number] = self.bins.held_by(movable.seated)
        # By host: the servers that the cloud file only counts.
        self.strangers: Ints = np.array(
            list(map(self._strangers, range(len(self.on)))), np.int64
        )
        self.loads = Loads(fleet, [each.server for each in self.movables])
        self.moves: list[Move] = []
        self._records: list[_Record] = []
        # It hears of each move that is tried.
        self.on_move: Callable[[], None] = lambda: None

    @property
    def is_sketch(self) -> bool:
        return self.bins.is_sketch

    def movables_on(self, hosts: Iterable[int]) -> list[MovableServer]:
        """In an order that does not depend on the moves that were tried."""
        return [p for host in hosts for _, p in sorted(self.on[host].items())]

    def service(self, host: int) -> str:
        """The host of its nova-compute service."""
        return self._fleet.nodes[host].compute.host.name

    def holds_scarce_devices(self, movable: MovableServer) -> bool:
        is_device = self.bins.is_device[movable.host]
        return bool(self.held[movable.number, is_device].any())

    def gaps_in_moves(self) -> list[gaps.Gap]:
        return [gap for found in self.gaps_by_move() for gap in found]

    def gaps_by_move(self) -> Iterator[list[gaps.Gap]]:
        """What could make Nova refuse each, though it passed here."""
        bench, of_choice = self.bench, dict[int, list[gaps.Gap]]()
        for movable, _, target, *_ in self.moves:
            shape, server = movable.shape, movable.server
            found = [
                *shape.prepared.gaps,
                *bench.blind.of_server(server),
                *bench.blind.of_move(server),
                *bench.gaps_in_target(shape.prepared),
            ]
            # It may find other devices taken than those that it did here.
            earlier = of_choice.setdefault(target, [])
            choice = bench.gaps_in_choice(
                shape.sizes, shape.filtering, self.hosts[[target]]
            )
            yield gaps.on_fit(found) + earlier * bool(choice)
            earlier[:] = earlier or choice

    def gaps_in_naming(self) -> Iterator[list[gaps.Gap]]:
        """By move: whether Nova refuses it once its target is named."""
        for _, _, seat, _ in self._records:
            is_refused = not (
                self.bench.is_active or without_pools(seat.node, [seat.claim])
            )
            yield [gaps.Gap(gaps.NAMED, 'that refusal')] * is_refused

    def population(self) -> Ints:
        """By host: how many servers it has."""
        counts = np.bincount(self.where, minlength=len(self.hosts))
        population: Ints = counts + self.strangers
        return population

    @contextlib.contextmanager
    def sketch(self) -> Iterator[None]:
        """The moves made within are rough, and are taken back at its end."""
        mark = len(self.moves)
        with self.bins.sketch():
            try:
                yield
            finally:
                self.undo(mark)

    def filtering(self, movable: MovableServer) -> Filtering:
        """For the request that Nova would send to move it now."""
        server = movable.server
        if not (movable.group or server.ports):
            return movable.shape.filtering
        source = self.service(movable.host)
        return self.bench.filtering(
            server.flavor, server, ignore_hosts=[source]
        )

    def move(self, move: Move, filtering: Filtering | None = None) -> bool:
        """False if Nova would refuse it. A sketched one must fit the bins."""
        self.on_move()
        movable, target = move.movable, move.target
        held, mark = self.held[movable.number].copy(), None
        seated = movable.seated
        if self.is_sketch:
            free, at = self.bins.free, slice(target, target + 1)
            left = movable.shape.sizes.take(free[at], self.hosts[at])[0]
            taken = free[target] - left
            self.bins.shift(movable.host, held, target, taken)
        else:
            mark = self._fleet.mark()
            filtering = filtering or self.filtering(movable)
            if not (claimed := self._claim(move, filtering)):
                self._fleet.rollback(mark)
                return False
            self._fleet.remove(movable.seated)
            seated, taken = claimed, self.bins.held_by(claimed)
        self._records.append(_Record(held, movable.seated, seated, mark))
        self.moves.append(move)
        movable.trail.append(target)
        self._note(movable, taken, seated)
        return True

    def undo(self, mark: int) -> None:
        """Leaves the first so many moves."""
        while len(self.moves) > mark:
            movable, before = self.moves.pop().movable, self._records.pop()
            target = movable.trail.pop()
            if before.mark is None:
                held = self.held[movable.number]
                self.bins.shift(target, held, movable.host, before.held)
            else:
                self._fleet.rollback(before.mark)
            self._note(movable, before.held, before.left)

    def _claim(self, move: Move, filtering: Filtering) -> Seated | None:
        """While the server still holds all that it has, as in a migration."""
        fleet, prepared = self._fleet, filtering.prepared
        node = fleet.nodes[move.target]
        if cycle := fleet.start_cycle(prepared, 1):
            best = filtering.best(node, cycle, is_named=True)
            claims = [best] if best else []
        else:  # stock Nova may take any
            claims = filtering.claims(node, None)
            claims = without_pools(node, claims) or claims
        uuid = move.movable.server.uuid
        started = (
            fleet.start(node, prepared, claim, uuid, is_move=True)
            for claim in claims
        )
        if not (placed := next(filter(None, started), None)):
            return None
        old, new = move.movable.seated.server, placed.server
        # A live migration cannot change the size of a guest's pages.
        if move.kind == limits.LIVE and old.page_size != new.page_size:
            return None
        return Seated(node, placed.claim, placed.server)

    def _note(
        self, movable: MovableServer, held: Ints, seated: Seated
    ) -> None:
        """That it is now at the end of its trail."""
        number, host = movable.number, movable.host
        self.loads.shift(number, self.where[number], host)
        self.on[host][number] = self.on[self.where[number]].pop(number)
        self.held[number], self.where[number] = held, host
        movable.seated = seated

    def _strangers(self, host: int) -> int:
        node, movables = self._fleet.nodes[host], self.on[host]
        known = {movable.server.uuid for movable in movables.values()}
        count = len(node.compute.instances.keys() - known)
        if count or self.bench.cloud.is_snapshot:
            return count
        # A description can give a host's usage and no server.
        left = self.bins.free[host] + self.held[list(movables)].sum(axis=0)
        capacity = self.bins.capacity[host]
        return int((left < capacity)[capacity > 0].any())

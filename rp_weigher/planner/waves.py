"""Drains hosts in waves, each as large as the other hosts have room for."""

from collections.abc import Iterator
import dataclasses
import enum
from typing import NamedTuple

import numpy as np

from rp_weigher.planner.displacement import Displacement
from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.counting.totals import Totals
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration import vacating
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.movables import MovableServer

# A wave gives up making way after so many failures, and ends after so many
# hosts that had room in total, but not for each server.
MAX_FAILED_SEARCHES, MAX_FAILED_HOSTS = 10, 60
# When no host drains easily, chains of moves are tried for so many.
MAX_THOROUGH = 5

# How unwillingly a host is filled. A server on one that is not serviced yet
# must move again.
_SERVICED, _LEFT_OUT, _PENDING, _NEXT = 0, 1, 2, 5
# For a host whose devices or CPU features other servers need.
_SPARED = 2.5


class Order(enum.Enum):
    """In which a wave tries the hosts."""

    # Every wave takes its share of each kind of hardware.
    MIXED = enum.auto()
    EMPTIEST = enum.auto()
    DEVICES_FIRST = enum.auto()
    LARGEST = enum.auto()


class _Stage(enum.Enum):
    """A wave is made in the first of these in which any host drains."""

    # No server goes to a place that suits it less.
    STRICT = enum.auto()
    # Some do, until their host is serviced.
    DISPLACING = enum.auto()
    # Chains of moves make way too, which are slow to find.
    THOROUGH = enum.auto()


@dataclasses.dataclass(frozen=True)
class Tactic:
    order: Order = Order.MIXED
    spreads: bool = False
    # Whether a server with no device would rather move twice than go to a
    # host with devices, whose CPUs and memory later waves may need.
    spares_devices: bool = True
    makes_way: bool = True
    first_wave: int | None = None  # its most hosts


class Limits(NamedTuple):
    max_hosts: int
    # A wave stays within one of these, and one is finished before the next.
    domains: list[list[int]]


class Campaign:
    """One pass over the context's hosts."""

    def __init__(
        self, context: PlanContext, limits: Limits, tactic: Tactic
    ) -> None:
        self._context, self._cluster = context, context.cluster
        self._limits, self._tactic = limits, tactic
        cluster, so_far = context.cluster, context.so_far
        uuids = [node.uuid for node in context.bench.fleet.nodes]
        self._serviced = context.checks.serviced
        self._serviced[:] = np.isin(
            uuids, [*so_far.serviced] if so_far else []
        )
        self._draining = np.isin(uuids, [*so_far.draining] if so_far else [])
        hosts = [h for h in context.hosts if not self._serviced[h]]
        self.pending: Mask = np.isin(cluster.hosts, hosts)
        self.displacement = Displacement(context, hosts)
        # Whether a wave had to pass over a host, and whether any is left
        # only for want of moves.
        self.was_short_of_room = self.is_over_budget = False
        # The hosts of the present wave.
        self._closed: Mask = np.zeros(len(uuids), bool)
        classes = {
            name
            for node in context.bench.fleet.nodes
            for provider in node.tree
            for name in provider.inventories
        }
        self._totals = Totals(cluster.bins, sorted(classes))
        self._has_devices = cluster.bins.has_devices()
        # The servers that have been found to have nowhere to go.
        self._staying = {
            movable
            for movable in cluster.movables_on(hosts)
            if context.checks.why_fixed(movable)
            or not context.checks.open_hosts(movable).any()
        }
        # The pending hosts that nothing is known to keep from being serviced.
        self._serviceable: Mask = np.zeros(len(uuids), bool)
        # The anti-affinity groups of which this wave stops a member.
        self._stopped: set[str] = set()
        self._failed_searches = 0
        self._reluctance: Floats = np.zeros(len(uuids))

    def waves(self) -> Iterator[list[int]]:
        """Makes a wave's moves, and then gives its hosts.

        The moves that bring displaced servers back come after that.
        """
        cluster, domain = self._cluster, set[int]()
        most = min(self._tactic.first_wave or np.inf, self._limits.max_hosts)
        while order := self._in_order():
            if domain.isdisjoint(order):
                domain = self._next_domain(order)
            hosts = [host for host in order if host in domain]
            mark = len(cluster.moves)
            if wave := self._wave(hosts, most):
                yield wave
                self.pending[wave], self._serviced[wave] = False, True
                self.displacement.bring_back(cluster.moves[mark:], wave)
                most = self._limits.max_hosts
            elif not self._give_up_on_some(hosts):
                self.is_over_budget = self._context.goal.max_moves is not None
                return

    def blocking(self, host: int) -> list[MovableServer]:
        """The servers that keep it from being serviced."""
        checks, may_stop = (
            self._context.checks,
            self._context.goal.stop_in_place,
        )
        return [
            movable
            for movable in self._cluster.movables_on([host])
            if movable in self._staying
            and not (may_stop and checks.can_wait_stopped(movable))
        ]

    def _next_domain(self, order: list[int]) -> set[int]:
        """One that has been begun, or else that of the first host."""
        rank = {host: place for place, host in enumerate(order)}
        return set(
            min(
                (d for d in self._limits.domains if rank.keys() & d),
                key=lambda hosts: (
                    not self._draining[hosts][self.pending[hosts]].any(),
                    not self._serviced[hosts].any(),
                    min(rank[host] for host in hosts if host in rank),
                ),
            )
        )

    def _in_order(self) -> list[int]:
        """The serviceable hosts. No other is drained."""
        cluster, totals = self._cluster, self._totals
        self._serviceable = self.pending.copy()
        for host in np.flatnonzero(self.pending).tolist():
            self._serviceable[host] = not (
                cluster.strangers[host]
                or host in self._context.leftovers
                or self.blocking(host)
            )
        shares = 1 - totals.free() / np.maximum(totals.capacity, 1)
        use = (shares * (totals.capacity > 0)).max(axis=1, initial=0)
        hosts = np.flatnonzero(self._serviceable)
        hosts = hosts[np.lexsort((cluster.population()[hosts], use[hosts]))]
        first = np.zeros(len(hosts))
        if self._tactic.order is Order.DEVICES_FIRST:
            first -= self._has_devices[hosts]
        elif self._tactic.order is Order.LARGEST:
            largest = np.maximum(totals.capacity.max(axis=0), 1)
            first -= (totals.capacity / largest).sum(axis=1)[hosts]
        elif self._tactic.order is Order.MIXED and len(hosts):
            capacity = totals.capacity[hosts]
            kinds = np.unique(capacity, axis=0, return_inverse=True)[1].ravel()
            for kind in range(kinds.max() + 1):
                places = np.flatnonzero(kinds == kind)
                first[places] = np.arange(len(places)) / len(places)
        order: list[int] = hosts[
            np.lexsort((first, ~self._draining[hosts]))
        ].tolist()
        return order

    def _wave(self, hosts: list[int], most: float) -> list[int]:
        for stage in _Stage:
            some = hosts[:MAX_THOROUGH] if stage is _Stage.THOROUGH else hosts
            wave = self._fill(some, most, stage)
            self.was_short_of_room |= len(wave) < min(most, len(hosts))
            if wave:
                return sorted(wave)
        return []

    def _fill(self, hosts: list[int], most: float, stage: _Stage) -> list[int]:
        cluster, wave, failures = self._cluster, list[int](), 0
        self._closed[:] = False
        self._stopped, self._failed_searches = set(), 0
        self._expect(hosts, most)
        # To drain these too would move their new servers twice in one wave.
        filled: set[int] = set()
        # A wave ends short of making a host hot, unless its first drain must.
        may_heat = True
        for host in hosts:
            if len(wave) >= most or (wave and failures >= MAX_FAILED_HOSTS):
                break
            if host in filled or (wave and not self._has_room_for(host)):
                continue
            mark = len(cluster.moves)
            if (
                not self._drain(host, stage)
                and self._context.moves_left >= 0
                and not (
                    stage is _Stage.STRICT
                    and self.displacement.displaces(cluster.moves[mark:])
                )
                and (may_heat or not self._has_heated(mark))
                and self._stops_no_second_member(host, mark)
            ):
                if not wave:
                    may_heat = self._has_heated(mark)
                wave.append(host)
                self._closed[host] = True
                filled.update(move.target for move in cluster.moves[mark:])
            else:
                cluster.undo(mark)
                failures += 1
        return wave

    def _has_heated(self, mark: int) -> bool:
        """Whether the moves since then took a host past the load target."""
        loads, moves = self._cluster.loads, self._cluster.moves[mark:]
        targets = [m.target for m in moves if loads.use[m.movable.number]]
        return bool(targets and loads.excess()[targets].any())

    def _expect(self, hosts: list[int], most: float) -> None:
        """The hosts that this wave is likely to take are filled last."""
        totals, is_open = self._totals, self._cluster.in_service[:, None]
        free = totals.free()
        spare = (np.maximum(free, 0) * is_open).sum(axis=0)
        needs = totals.capacity - free * ~is_open
        self._reluctance = np.select(
            [self._serviced, self._serviceable],
            [_SERVICED, _PENDING],
            _LEFT_OUT,
        ).astype(float)
        taken = 0
        for host in hosts:
            if taken < most and (needs[host] <= spare).all():
                spare -= needs[host]
                taken += 1
                self._reluctance[host] = _NEXT + 1 / taken

    def _has_room_for(self, host: int) -> bool:
        """In total, which is quick to tell."""
        cluster = self._cluster
        leaving = [
            n for n, p in cluster.on[host].items() if p not in self._staying
        ]
        held = cluster.held[leaving].sum(axis=0, keepdims=True)
        is_open = cluster.in_service & ~self._closed & (cluster.hosts != host)
        spare = np.maximum(self._totals.free()[is_open], 0).sum(axis=0)
        return bool(
            (self._totals.of(held, cluster.hosts[[host]]) <= spare).all()
        )

    def _drain(
        self, host: int, stage: _Stage, goes_on: bool = False
    ) -> list[MovableServer]:
        """Returns the first server that should move but cannot, or all."""
        context, cluster = self._context, self._cluster
        why = f'empties {context.bench.name_of(host)}'
        newer = context.checks.with_newer_cpus(host)
        any_host = DestinationPolicy(
            self._closed,
            reluctance=self._reluctance + newer * _SPARED,
            spreads=self._tactic.spreads,
            may_return=True,
        ).without(host)
        spared = newer | self._has_devices & self._tactic.spares_devices
        sparing = dataclasses.replace(
            any_host, reluctance=self._reluctance + spared * _SPARED
        )
        off_devices = dataclasses.replace(
            sparing, closed=sparing.closed | self._has_devices
        )
        movables = context.checks.may_move(cluster.movables_on([host]))
        movables = relocation.largest_first(movables)
        holders = set(filter(cluster.holds_scarce_devices, movables))
        movables.sort(key=lambda p: (p in self._staying, p not in holders))
        failed = []
        for movable in movables:
            policy = any_host if movable in holders else sparing
            if stage is _Stage.STRICT and not self._has_devices[host]:
                policy = off_devices
            if not (
                context.mover.relocate(movable, policy, why)
                or movable in self._staying
                or self._make_way(movable, policy, why, stage)
            ):
                failed.append(movable)
                if not goes_on:
                    break
        return failed

    def _make_way(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        why: str,
        stage: _Stage,
    ) -> bool:
        mover = self._context.mover
        if stage is _Stage.STRICT:
            policy = dataclasses.replace(policy, may_worsen=False)
        if stage is _Stage.THOROUGH:
            return any(
                mover.make_way(movable, policy, why, depth + 1)
                for depth in range(vacating.DEPTH)
            )
        if not self._tactic.makes_way or (
            self._failed_searches >= MAX_FAILED_SEARCHES
        ):
            return False
        is_done = mover.make_way(movable, policy, why, 1, most=1)
        self._failed_searches += not is_done
        return is_done

    def _stops_no_second_member(self, host: int, mark: int) -> bool:
        """If so, the groups that this host's drain stops are noted."""
        cluster = self._cluster
        cold = [m.movable for m in cluster.moves[mark:] if m.kind == COLD]
        stopped = {
            group.uuid
            for movable in [*cold, *cluster.on[host].values()]
            if movable.server.state != 'stopped'
            and (group := movable.group)
            and group.policy == 'anti-affinity'
        }
        if stopped & self._stopped:
            return False
        self._stopped |= stopped
        return True

    def _give_up_on_some(self, hosts: list[int]) -> bool:
        """On those that stay even if theirs is the only host to drain."""
        cluster, known = self._cluster, len(self._staying)
        for host in hosts:
            mark = len(cluster.moves)
            self._staying.update(self._drain(host, _Stage.DISPLACING, True))
            cluster.undo(mark)
        return len(self._staying) > known

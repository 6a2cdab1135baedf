"""Drains the hosts of one wave of maintenance."""

import dataclasses
import enum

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

# How unwillingly a host is filled. A server on one that is not serviced yet
# must move again.
_SERVICED, _LEFT_OUT, _PENDING, _NEXT = 0, 1, 2, 5
# For a host whose devices or CPU features other servers need.
_SPARED = 2.5


class Stage(enum.Enum):
    """A wave is made in the first of these in which any host drains."""

    # No server goes to a place that suits it less.
    STRICT = enum.auto()
    # Some do, until their host is serviced.
    DISPLACING = enum.auto()
    # Chains of moves make way too, which are slow to find.
    THOROUGH = enum.auto()


class WaveBuilder:
    def __init__(
        self,
        context: PlanContext,
        totals: Totals,
        displacement: Displacement,
        staying: set[MovableServer],
        *,
        spreads: bool,
        spares_devices: bool,
        makes_way: bool,
    ) -> None:
        """``staying`` have nowhere to go; the caller adds to them."""
        self._context, self._cluster = context, context.cluster
        self._totals, self._displacement = totals, displacement
        self._staying, self._spreads = staying, spreads
        self._spares_devices, self._makes_way = spares_devices, makes_way
        self._has_devices = context.cluster.bins.has_devices()
        count = len(context.bench.fleet.nodes)
        # The hosts of the present wave.
        self._closed: Mask = np.zeros(count, bool)
        # The anti-affinity groups of which this wave stops a member.
        self._stopped: set[str] = set()
        self._failed_searches = 0
        self._reluctance: Floats = np.zeros(count)

    def fill(
        self, hosts: list[int], most: float, stage: Stage, serviceable: Mask
    ) -> list[int]:
        """Drains as many as it can, in this order, and returns them."""
        cluster, wave, failures = self._cluster, list[int](), 0
        self._closed[:] = False
        self._stopped, self._failed_searches = set(), 0
        self._expect(hosts, most, serviceable)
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
                not self.drain(host, stage)
                and self._context.moves_left >= 0
                and not (
                    stage is Stage.STRICT
                    and self._displacement.displaces(cluster.moves[mark:])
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

    def _expect(
        self, hosts: list[int], most: float, serviceable: Mask
    ) -> None:
        """The hosts that this wave is likely to take are filled last."""
        totals, is_open = self._totals, self._cluster.in_service[:, None]
        free = totals.free()
        spare = (np.maximum(free, 0) * is_open).sum(axis=0)
        needs = totals.capacity - free * ~is_open
        self._reluctance = np.select(
            [self._context.checks.serviced, serviceable],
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

    def drain(
        self, host: int, stage: Stage, goes_on: bool = False
    ) -> list[MovableServer]:
        """Returns the first server that should move but cannot, or all."""
        context, cluster = self._context, self._cluster
        why = f'empties {context.bench.name_of(host)}'
        newer = context.checks.with_newer_cpus(host)
        any_host = DestinationPolicy(
            self._closed,
            reluctance=self._reluctance + newer * _SPARED,
            spreads=self._spreads,
            may_return=True,
        ).without(host)
        spared = newer | self._has_devices & self._spares_devices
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
            if stage is Stage.STRICT and not self._has_devices[host]:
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
        stage: Stage,
    ) -> bool:
        mover = self._context.mover
        if stage is Stage.STRICT:
            policy = dataclasses.replace(policy, may_worsen=False)
        if stage is Stage.THOROUGH:
            return any(
                mover.make_way(movable, policy, why, depth + 1)
                for depth in range(vacating.DEPTH)
            )
        if not self._makes_way or (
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

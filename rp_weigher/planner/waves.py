"""Drains hosts in waves, each as large as the other hosts have room for."""

from collections.abc import Iterator
import dataclasses
import enum
from typing import NamedTuple

import numpy as np

from rp_weigher.planner.displacement import Displacement
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.planner.wave_builder import Stage
from rp_weigher.planner.wave_builder import WaveBuilder
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.totals import Totals
from rp_weigher.sandbox.migration.movables import MovableServer

# When no host drains easily, chains of moves are tried for so many.
MAX_THOROUGH = 5


class Order(enum.Enum):
    """In which a wave tries the hosts."""

    # Every wave takes its share of each kind of hardware.
    MIXED = enum.auto()
    EMPTIEST = enum.auto()
    DEVICES_FIRST = enum.auto()
    LARGEST = enum.auto()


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
        self._builder = WaveBuilder(
            context,
            self._totals,
            self.displacement,
            self._staying,
            spreads=tactic.spreads,
            spares_devices=tactic.spares_devices,
            makes_way=tactic.makes_way,
        )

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
        for stage in Stage:
            some = hosts[:MAX_THOROUGH] if stage is Stage.THOROUGH else hosts
            wave = self._builder.fill(some, most, stage, self._serviceable)
            self.was_short_of_room |= len(wave) < min(most, len(hosts))
            if wave:
                return sorted(wave)
        return []

    def _give_up_on_some(self, hosts: list[int]) -> bool:
        """On those that stay even if theirs is the only host to drain."""
        cluster, known = self._cluster, len(self._staying)
        for host in hosts:
            mark = len(cluster.moves)
            failed = self._builder.drain(host, Stage.DISPLACING, goes_on=True)
            self._staying.update(failed)
            cluster.undo(mark)
        return len(self._staying) > known

"""``plan balance``: the hosts use like shares of their CPUs and memory."""

import dataclasses
import functools

import numpy as np

from rp_weigher.planner import gains
from rp_weigher.planner import polishing
from rp_weigher.planner.descent import Descent
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.planner.soft_constraints import SoftConstraints
from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.counting.totals import Totals
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.eviction_sets import Worth
from rp_weigher.sandbox.migration.movables import MovableServer

# Each class, and Nova's weigher for it.
WEIGHERS = {
    'VCPU': 'CPUWeigher',
    'PCPU': 'CPUWeigher',
    'MEMORY_MB': 'RAMWeigher',
}
# A move must narrow the gap between its two hosts by twice this share.
TOLERANCE = 0.025


def plan(context: PlanContext) -> Plan:
    cluster, use = context.cluster, _Use(context)
    for column, name in enumerate(WEIGHERS):
        if use.totals.capacity[:, column].any():
            spread = functools.partial(use.spread, column)
            context.watch(f'Spread of {name} use, in points', spread)
    movables = [
        p for p in context.plain_servers() if cluster.in_service[p.host]
    ]
    moves = _Moves(context, use)
    descent = Descent(
        context, use.totals, use.cost, movables, cluster.in_service, use.toll
    )
    while context.moves_left > 0 and descent.step(moves.targets, moves.make):
        pass
    polishing.shorten(context, cluster.where.tolist)
    result = context.plan()
    if not use.weights.any():
        result.notes.append(
            "Nova's CPU and RAM weighers are off or stack servers, so there "
            'is nothing to even out.'
        )
    return result


class _Use:
    """Of the hosts that are in service."""

    def __init__(self, context: PlanContext) -> None:
        cluster, bench = context.cluster, context.bench
        self.totals = Totals(cluster.bins, list(WEIGHERS))
        self._capacity = self.totals.capacity * cluster.in_service[:, None]
        has = self._capacity > 0
        whole = np.maximum(self._capacity.sum(axis=0), 1)
        self._mean_free = (self.totals.free() * has).sum(axis=0) / whole
        weighers = bench.scheduler.manager.host_manager.weighers
        multipliers = np.column_stack(
            [
                weighing.multipliers(weighers, name, bench.fleet.nodes)
                for name in WEIGHERS.values()
            ]
        )
        # So that a host's worth of each class counts as its multiplier says.
        self.weights = np.maximum(multipliers, 0) * has * has.sum(0) / whole
        self._mean_weights = self.weights.sum(0) / np.maximum(has.sum(0), 1)

    def cost(self, free: Floats, hosts: Ints) -> Floats:
        """The squared distance from the mean, times the host's size."""
        capacity = self._capacity[hosts]
        distance = free - self._mean_free * capacity
        off = distance**2 / np.maximum(capacity, 1)
        cost: Floats = (off * self.weights[hosts]).sum(axis=-1)
        return cost

    def toll(self, amounts: Floats) -> Floats:
        toll: Floats = 2 * TOLERANCE * amounts @ self._mean_weights
        return toll

    def spread(self, column: int) -> int:
        has = self._capacity[:, column] > 0
        free = self.totals.free()[has, column] / self._capacity[has, column]
        return round(100 * np.ptp(free)) if len(free) else 0


class _Moves:
    """Those that undo no preference, and cost no flavor a device."""

    def __init__(self, context: PlanContext, use: _Use) -> None:
        self._context, self._cluster = context, context.cluster
        self._destinations = context.mover.destinations
        self._soft_rules, self._use = SoftConstraints(context), use
        terms = gains.wanted_flavors(context).values()
        self._has_devices = self._cluster.bins.has_devices()
        self._policy = DestinationPolicy(
            self._destinations.has_failed | ~use.weights.any(axis=1),
            Worth([(each.sizes, weight) for each, weight in terms]),
            is_lossless=True,
            may_worsen=False,
            may_return=True,
        )

    def targets(self, movable: MovableServer) -> Ints:
        zones, host = self._context.checks.zones, movable.host
        closed = self._policy.closed | (zones != zones[host])
        if not self._has_devices[host]:
            closed |= self._has_devices
        policy = dataclasses.replace(self._policy, closed=closed)
        return self._destinations.targets(movable, policy)

    def make(self, movable: MovableServer, target: int) -> bool:
        context, cluster = self._context, self._cluster
        mark, hosts = len(cluster.moves), np.array([movable.host, target])

        def cost() -> float:
            free = self._use.totals.of(cluster.bins.free[hosts], hosts)
            return float(self._use.cost(free, hosts).sum())

        before = cost()
        why = f'lightens {context.bench.name_of(movable.host)}'
        if self._soft_rules.move(movable, [target], why) and cost() < before:
            return True
        cluster.undo(mark)
        return False

"""Empties a host where some hosts are out of CPUs, and others of memory.

No server fits either kind. So servers that take mostly memory go to the hosts
that have only memory left, and the reverse, until both are free in one place.
"""

import numpy as np

from rp_weigher.planner.descent import Descent
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.counting.totals import Totals
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.cluster_state import MovableServer
from rp_weigher.sandbox.migration.destinations import DestinationPolicy

# So many hosts are tried, each with up to so many exchanges.
MAX_HOSTS, MAX_EXCHANGES = 4, 400


def empty_a_host(context: PlanContext) -> bool:
    cluster, mark = context.cluster, len(context.cluster.moves)
    if context.moves_left <= 0:
        return False
    exchanges = _Exchanges(context)
    for host in exchanges.candidates()[:MAX_HOSTS]:
        with cluster.sketch():
            is_empty = exchanges.empty(host)
            moves = cluster.moves[mark:]
        if is_empty and context.mover.replay(mark, moves):
            return True
        cluster.undo(mark)
    return False


class _Exchanges:
    def __init__(self, context: PlanContext) -> None:
        self._context, self._cluster = context, context.cluster
        self._totals = Totals(
            self._cluster.bins, ['VCPU', 'PCPU', 'MEMORY_MB']
        )
        self._is_used: Mask = self._cluster.population() > 0
        # A host's CPUs and its memory, on average, count as 1 each.
        shared, dedicated, memory = self._totals.capacity.sum(axis=0)
        sizes = np.array([shared + dedicated, shared + dedicated, memory])
        self._scale: Floats = len(self._is_used) / np.maximum(sizes, 1)

    def candidates(self) -> list[int]:
        """Those that the others have room for in total, the emptiest first."""
        cluster, totals = self._cluster, self._totals
        free = np.maximum(totals.free(), 0)
        spare = free[self._is_used & cluster.in_service].sum(axis=0)
        used = totals.capacity - totals.free()
        fits = (used <= spare - free * cluster.in_service[:, None]).all(axis=1)
        able = [
            host
            for host in np.flatnonzero(self._is_used & fits).tolist()
            if len(cluster.on[host]) < self._context.moves_left
            and not (
                cluster.strangers[host] or host in self._context.leftovers
            )
            and not any(
                map(self._context.checks.why_fixed, cluster.on[host].values())
            )
        ]
        return sorted(able, key=(used @ self._scale).__getitem__)

    def empty(self, host: int) -> bool:
        context, cluster = self._context, self._cluster
        name = context.bench.name_of(host)
        policy = DestinationPolicy(
            ~self._is_used, may_worsen=False, may_return=True
        ).without(host)

        def cost(free: Floats, hosts: Ints) -> Floats:
            lean = (free @ (self._scale * [1, 1, -1])) ** 2
            return np.where(policy.closed[hosts], 0, lean)

        def targets(movable: MovableServer) -> Ints:
            return context.mover.destinations.targets(movable, policy)[0]

        def exchange(movable: MovableServer, target: int) -> bool:
            why = f'helps to empty {name}'
            return context.mover.move_to_first(movable, [target], why)

        others = [
            movable
            for movable in cluster.movables
            if movable.host != host
            and not context.checks.why_fixed(movable)
            and not cluster.holds_scarce_devices(movable)
        ]
        descent = Descent(context, self._totals, cost, others)
        own = [movable for _, movable in sorted(cluster.on[host].items())]
        left = MAX_EXCHANGES
        for movable in relocation.largest_first(own):
            mover, why = context.mover, f'empties {name}'
            while not mover.relocate(movable, policy, why):
                if (left := left - 1) < 0 or context.moves_left <= 0:
                    return False
                if descent.step(targets, exchange):
                    continue
                if mover.make_way(movable, policy, why, 1):
                    break
                return False
        return context.moves_left >= 0

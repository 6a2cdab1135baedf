"""Empties a host where some hosts are out of CPUs, and others of memory.

No server fits either kind. So servers that take mostly memory go to the hosts
that have only memory left, and the reverse, until both are free in one place.
"""

import dataclasses

import numpy as np

from rp_weigher.planner.descent import Descent
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.counting.totals import Totals
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.movables import MovableServer

# So many hosts are tried, each with up to so many exchanges.
MAX_HOSTS, MAX_EXCHANGES = 4, 400
# So many servers may wait on the host that is being emptied.
MAX_PARKED = 24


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
            and self._context.may_be_emptied(host)
            and host not in self._context.leftovers
        ]
        return sorted(able, key=(used @ self._scale).__getitem__)

    def empty(self, host: int) -> bool:
        context, cluster = self._context, self._cluster
        mover = context.mover
        name = context.bench.name_of(host)
        policy = DestinationPolicy(
            ~self._is_used, may_worsen=False, may_return=True
        ).without(host)

        def cost(free: Floats, hosts: Ints) -> Floats:
            lean = (free @ (self._scale * [1, 1, -1])) ** 2
            return np.where(policy.closed[hosts], 0, lean)

        def exchange(movable: MovableServer, target: int) -> bool:
            why = f'helps to empty {name}'
            return mover.move_to_first(movable, [target], why)

        def step(descent: Descent, among: DestinationPolicy) -> bool:
            return descent.step(
                lambda p: mover.destinations.targets(p, among), exchange
            )

        others = [p for p in context.plain_servers() if p.host != host]
        here = dataclasses.replace(policy, closed=cluster.hosts != host)
        around = Descent(context, self._totals, cost, others, ~policy.closed)
        parking = Descent(context, self._totals, cost, others, ~here.closed)
        own = cluster.movables_on([host])
        queue, why = relocation.largest_first(own), f'empties {name}'
        limit = min(len(own) + MAX_EXCHANGES, context.moves_left)
        limit, parked = limit + len(cluster.moves), 0
        while queue and len(cluster.moves) < limit:
            if mover.relocate(queue[0], policy, why) or step(around, policy):
                pass
            elif parked < MAX_PARKED and step(parking, here):
                # With no room anywhere else, exchanges start through the host
                # that is being emptied.
                queue.append(cluster.moves[-1].movable)
                parked += 1
                step(around, policy)
            elif not mover.make_way(queue[0], policy, why, 1):
                return False
            queue = [movable for movable in queue if movable.host == host]
        return not queue and context.moves_left >= 0

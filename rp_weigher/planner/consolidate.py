"""``plan consolidate``: the most hosts emptied, or devices made usable."""

import functools
import heapq

import numpy as np

from rp_weigher.planner import exchanges
from rp_weigher.planner import gains
from rp_weigher.planner import polishing
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.cluster_state import Move
from rp_weigher.sandbox.migration.destinations import DestinationPolicy


def plan(context: PlanContext) -> Plan:
    """The goal's flavors are those to make room for. Raises Error."""
    cluster, only, flavors = (
        context.cluster,
        context.goal.only,
        context.goal.flavors,
    )
    wants_hosts = only in (None, 'hosts')
    wants_devices = only in (None, 'devices')
    terms = gains.wanted_flavors(context, flavors) if wants_devices else {}
    context.watch('Empty hosts', context.empty_hosts)
    for name, (counter, _) in terms.items():
        total = functools.partial(counter.total, cluster.hosts)
        context.watch(f'Room for {name}', total)
    made: list[Move] | None = None
    # Either goal's moves can open the way for more of the other's.
    while made != cluster.moves and context.moves_left > 0:
        made = list(cluster.moves)
        if wants_hosts:
            _empty_hosts(context)
            if exchanges.empty_a_host(context):
                continue
        if terms:
            closed = (cluster.population() == 0) & wants_hosts
            why = 'makes room on' if flavors else 'makes devices usable on'
            policy = DestinationPolicy(closed, may_worsen=False)
            gains.Gains(context, [*terms.values()], policy, why).raise_by(None)
        polishing.shorten(
            context,
            lambda: [
                context.empty_hosts(),
                *(c.total(cluster.hosts) for c, _ in terms.values()),
            ],
        )
    for counter, _ in terms.values():
        found = context.bench.gaps_in_count(counter, cluster.hosts)
        context.gaps += gaps.on_fit(found)
    result = context.plan()
    if only == 'devices' and not terms:
        result.notes.append('No flavor asks for devices that a host has.')
    return result


def _empty_hosts(context: PlanContext) -> None:
    """The cheapest first. A host that exceeds its estimate is queued again."""
    cluster = context.cluster
    waiting = [
        entry
        for host in cluster.hosts.tolist()
        if (entry := _estimate(context, host))
    ]
    heapq.heapify(waiting)
    while waiting and waiting[0][0] <= context.moves_left:
        cost, memory, host = heapq.heappop(waiting)
        if not (now := _estimate(context, host)):
            continue
        if now[0] <= cost:
            with cluster.sketch():
                mark = len(cluster.moves)
                is_possible = _vacate(context, host)
                now = len(cluster.moves) - mark, memory, host
            if not is_possible:
                continue
        if now[0] > cost:
            heapq.heappush(waiting, now)
            continue
        mark = len(cluster.moves)
        if not _vacate(context, host) or context.moves_left < 0:
            cluster.undo(mark)


def _estimate(context: PlanContext, host: int) -> tuple[int, int, int] | None:
    """The moves and the memory, at the least; None if it cannot be emptied."""
    movables = context.cluster.on[host].values()
    if not (movables and context.may_be_emptied(host)):
        return None
    return len(movables), sum(p.memory_mb for p in movables), host


def _vacate(context: PlanContext, host: int) -> bool:
    cluster, population = context.cluster, context.cluster.population()
    # The hosts with the fewest servers are the next to be emptied.
    policy = DestinationPolicy(
        population == 0, reluctance=_next_in_line(context), may_worsen=False
    ).without(host)
    why = f'empties {context.bench.name_of(host)}'
    return all(
        context.mover.relocate(movable, policy, why, 1, most=1)
        for movable in relocation.largest_first(cluster.movables_on([host]))
    )


def _next_in_line(context: PlanContext) -> Floats:
    """By host: above 0 if the moves that are left could empty it too."""
    population = context.cluster.population()
    order = np.argsort(population, kind='stable')
    within = order[population[order].cumsum() <= context.moves_left]
    reluctance = np.zeros(len(population))
    reluctance[within] = 1 / np.maximum(population[within], 1)
    return reluctance

"""``plan empty``: no server is left on these hosts."""

from collections.abc import Sequence

import numpy as np

from rp_weigher.planner import retargeting
from rp_weigher.planner import shortcuts
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.migration import vacating
from rp_weigher.sandbox.migration.destinations import DestinationPolicy


def plan(context: PlanContext, names: Sequence[str]) -> Plan:
    """``names`` are of hosts and aggregates. Raises Error."""
    cluster, hosts = context.cluster, context.bench.cloud.hosts_named(names)
    context.hosts = hosts

    def left() -> int:
        return int(cluster.population()[hosts].sum())

    context.watch(
        {'Servers on those hosts': left, 'Empty hosts': context.empty_hosts}
    )
    held = [why for host in hosts for why in context.leftovers.get(host, ())]
    # An evacuation leaves its allocations until the host is back.
    if context.checks.permit.is_evacuation:
        held = []
    held += context.unseen_in(names)
    vacating.vacate(context.mover, hosts, context.moves_left)
    shortcuts.take(context, left)
    closed = np.isin(cluster.hosts, hosts)
    retargeting.as_scheduler(context, DestinationPolicy(closed), left)
    if not left():
        return context.plan('. '.join(held) or None)
    movables = [
        p for host in hosts for _, p in sorted(cluster.on[host].items())
    ]
    stuck = context.why_stuck(movables, DestinationPolicy(closed))
    shortfall = f'servers left on those hosts: {left()}'
    if strangers := cluster.strangers[hosts].sum():
        shortfall += f', of which the cloud file does not list {strangers}'
    return context.plan('. '.join([shortfall, *held]), stuck)

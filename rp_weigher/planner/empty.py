"""``plan empty`` and ``plan evacuate``: no server is left on these hosts."""

import numpy as np

from rp_weigher.planner import polishing
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.migration import vacating
from rp_weigher.sandbox.migration.destinations import DestinationPolicy


def plan(context: PlanContext) -> Plan:
    """Raises Error."""
    cluster, names = context.cluster, context.goal.hosts
    hosts = context.hosts = context.bench.cloud.hosts_named(names)

    def left() -> int:
        return int(cluster.population()[hosts].sum())

    context.watch('Servers on those hosts', left)
    context.watch('Empty hosts', context.empty_hosts)
    held = [why for host in hosts for why in context.leftovers.get(host, ())]
    # An evacuation leaves its allocations until the host is back.
    if context.checks.permit.is_evacuation:
        held = []
    held += context.unseen_in(names)
    vacating.vacate(context.mover, hosts, context.moves_left)
    polishing.shorten(context, left)
    policy = DestinationPolicy(np.isin(cluster.hosts, hosts))
    polishing.retarget(context, policy, left)
    if not left():
        return context.plan('. '.join(held) or None)
    stuck = context.why_stuck(cluster.movables_on(hosts), policy)
    shortfall = f'servers left on those hosts: {left()}'
    if strangers := cluster.strangers[hosts].sum():
        shortfall += f', of which the cloud file does not list {strangers}'
    return context.plan('. '.join([shortfall, *held]), stuck)


def evacuate(context: PlanContext) -> Plan:
    """Where the servers of dead hosts are rebuilt. Raises Error."""
    context.permit(is_evacuation=True)
    result = plan(context)
    hosts = [context.bench.cloud.hosts[h] for h in context.hosts]
    if alive := sorted({host.name for host in hosts if host.is_up}):
        result.notes.append(
            f'Nova evacuates only a host that is down, and these are up: '
            f'{", ".join(alive)}.'
        )
    return result

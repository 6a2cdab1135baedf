"""``plan evacuate``: where the servers of dead hosts are rebuilt."""

from collections.abc import Sequence

from rp_weigher.planner import empty
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan_context import PlanContext


def plan(context: PlanContext, names: Sequence[str]) -> Plan:
    """``names`` are of hosts and aggregates. Raises Error."""
    context.permit(is_evacuation=True)
    result = empty.plan(context, names)
    hosts = [context.bench.fleet.nodes[h].compute.host for h in context.hosts]
    if alive := sorted({host.name for host in hosts if host.is_up}):
        result.notes.append(
            f'Nova evacuates only a host that is down, and these are up: '
            f'{", ".join(alive)}.'
        )
    return result

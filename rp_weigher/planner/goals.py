"""Every goal, by the name that the command line and a saved plan give it."""

from collections.abc import Callable

from rp_weigher.planner import balance
from rp_weigher.planner import consolidate
from rp_weigher.planner import empty
from rp_weigher.planner import evacuate
from rp_weigher.planner import maintain
from rp_weigher.planner import relieve
from rp_weigher.planner import room_for
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan import SoFar
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox import progress
from rp_weigher.sandbox.workbench import Workbench

PLANNERS: dict[str, Callable[[PlanContext, Goal], Plan]] = {
    'balance': lambda context, _: balance.plan(context),
    'consolidate': lambda context, goal: consolidate.plan(
        context, [goal.only] if goal.only else consolidate.BOTH, goal.flavors
    ),
    'empty': lambda context, goal: empty.plan(context, goal.hosts),
    'evacuate': lambda context, goal: evacuate.plan(context, goal.hosts),
    'maintain': lambda context, goal: maintain.plan(
        context, goal.hosts, goal.max_hosts, goal.by
    ),
    'relieve': lambda context, _: relieve.plan(context),
    'room-for': lambda context, goal: room_for.plan(
        context,
        goal.flavors[0],
        goal.count,
        goal.project_id,
        goal.boots_from_volume,
    ),
}


def plan(bench: Workbench, goal: Goal, so_far: SoFar | None = None) -> Plan:
    """Raises Error."""
    context = PlanContext(bench, goal, so_far)
    with progress.counting('moves tried') as context.cluster.on_move:
        return PLANNERS[goal.name](context, goal)

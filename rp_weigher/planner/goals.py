"""Every goal, by the name that the command line and a saved plan give it.

To add one:

1. Write a module here with a function that takes a ``PlanContext`` and returns
   ``context.plan()``. ``empty.py`` is the shortest.
2. In it, call ``context.mover.relocate`` with a ``DestinationPolicy`` for each
   server that should move. Try moves within ``context.cluster.sketch()``, or
   take them back with ``context.cluster.undo``.
3. List it in ``PLANNERS``, and give ``Goal`` any new option.
4. Add a subclass in ``cli/plan.py``, and its entry point in
   ``pyproject.toml``. ``apply`` can then carry it out.
"""

from collections.abc import Callable

from rp_weigher.planner import balance
from rp_weigher.planner import consolidate
from rp_weigher.planner import empty
from rp_weigher.planner import maintain
from rp_weigher.planner import relieve
from rp_weigher.planner import room_for
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan import SoFar
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox import progress
from rp_weigher.sandbox.workbench import Workbench

PLANNERS: dict[str, Callable[[PlanContext], Plan]] = {
    'balance': balance.plan,
    'consolidate': consolidate.plan,
    'empty': empty.plan,
    'evacuate': empty.evacuate,
    'maintain': maintain.plan,
    'relieve': relieve.plan,
    'room-for': room_for.plan,
}


def plan(bench: Workbench, goal: Goal, so_far: SoFar | None = None) -> Plan:
    """Raises Error."""
    context = PlanContext(bench, goal, so_far)
    with progress.counting('moves tried') as context.cluster.on_move:
        return PLANNERS[goal.name](context)

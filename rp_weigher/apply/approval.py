"""What the operator approved, which no later plan may exceed."""

import collections
import dataclasses

from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import LIVE
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import STOP
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.saved import SavedPlan

# These take what gains they can, anywhere, so only their size limits them.
_OPEN_ENDED = 'balance', 'consolidate', 'relieve'
_TAKES_A_HOST = {'maintain': SERVICE, 'evacuate': EVACUATE}


def hosts(plan: SavedPlan) -> set[str]:
    """Those that may be serviced, evacuated or emptied."""
    if kind := _TAKES_A_HOST.get(plan.goal.name):
        return {step.source for step in plan.steps if step.kind == kind}
    return set(plan.hosts.values())


def kinds(plan: SavedPlan) -> list[str]:
    if plan.goal.name == 'evacuate':
        return [EVACUATE]
    return sorted({LIVE, *(s.kind for s in plan.steps)} & {LIVE, COLD, STOP})


def width(plan: SavedPlan) -> int | None:
    """The most hosts in a wave."""
    waves = collections.Counter(
        step.wave for step in plan.steps if step.kind == SERVICE
    )
    return max(waves.values(), default=None)


def max_moves(plan: SavedPlan) -> int | None:
    if plan.goal.name in _OPEN_ENDED:
        return sum(step.kind in MOVES for step in plan.steps)
    return plan.goal.max_moves


def may_stop(plan: SavedPlan) -> frozenset[str]:
    """The UUIDs of the running servers that may have downtime."""
    return frozenset(
        step.uuid
        for step in plan.steps
        if step.kind in (COLD, STOP) and step.state != 'stopped'
    )


def may_lose_disk(plan: SavedPlan) -> frozenset[str]:
    return frozenset(step.uuid for step in plan.steps if step.loses_disk)


def goal(plan: SavedPlan) -> Goal:
    """Without the options that the plan made no use of."""
    has_cold = COLD in kinds(plan)
    return dataclasses.replace(
        plan.goal,
        allow_cold=plan.goal.allow_cold and has_cold,
        allow_stopped=plan.goal.allow_stopped and has_cold,
        stop_in_place=any(step.staying for step in plan.steps),
        max_hosts=width(plan),
    )

"""Whether a server is still the one that a step was planned for."""

from rp_weigher.apply import nova_api
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.clients import compute
from rp_weigher.cloud import task_states
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan import Step


def is_rebuilding(task: str | None) -> bool:
    return task is not None and task.startswith('rebuild')


def obstacle(
    goal: Goal, step: Step, server: compute.Json | None
) -> tuple[Outcome, str] | None:
    """With the fact that the outcome's text names."""
    if not server:
        return Outcome.DELETED, ''
    task = server[nova_api.TASK]
    if server[nova_api.HOST] != step.source:
        return Outcome.ELSEWHERE, server[nova_api.HOST] or 'no host'
    may_lapse = step.kind == EVACUATE and task_states.allows_evacuation(task)
    if task and not may_lapse:
        return Outcome.BUSY, task
    if server[nova_api.STATE] != step.state:
        return Outcome.OTHER_STATE, server[nova_api.STATE]
    if server['flavor']['ram'] != step.memory_mb:
        return Outcome.RESIZED, ''
    # Nova lets an administrator through a lock.
    if server['locked'] and not (goal.allow_locked or step.kind == EVACUATE):
        return Outcome.LOCKED, ''
    return None

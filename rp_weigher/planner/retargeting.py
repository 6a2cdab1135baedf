"""Sends a plan's servers where the scheduler would, if the goal allows it.

A search packs hosts, to keep its options open. Once it has found moves that
meet the goal, each can go to a better host that the later ones do not need.
"""

from collections.abc import Callable
import dataclasses

import numpy as np

from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.migration.destinations import DestinationPolicy


def as_scheduler(
    context: PlanContext,
    policy: DestinationPolicy,
    achieved: Callable[[], object],
) -> None:
    """Keeps the old targets if ``achieved`` would change."""
    cluster, mover, goal = context.cluster, context.mover, achieved()
    old, taken = list(cluster.moves), []
    for mark in reversed(range(len(old))):
        taken.append(cluster.held[old[mark].movable.number].copy())
        cluster.undo(mark)
    # By host: what the moves that are still to come take of it.
    awaited = np.zeros_like(cluster.bins.free)
    for move, amounts in zip(old, reversed(taken), strict=True):
        awaited[move.target] += amounts
    closed = policy.closed.copy()
    closed[[move.source for move in old]] = True
    policy = dataclasses.replace(policy, closed=closed, as_scheduler=True)
    for move in old:
        movable = move.movable
        awaited[move.target] -= taken.pop()
        is_free = not closed[move.target] and movable.host == move.source
        hosts = (
            mover.destinations.targets(movable, policy)[0] if is_free else None
        )
        if hosts is not None:
            spare = cluster.bins.free[hosts] - awaited[hosts]
            hosts = hosts[cluster.shape(movable).sizes.count(spare, hosts) > 0]
            if mover.move_to_first(movable, hosts.tolist(), move.why):
                continue
        if not mover.redo(move):
            break
    kinds = [move.kind for move in cluster.moves]
    if kinds != [move.kind for move in old] or achieved() != goal:
        mover.restore(0, old)

"""Improves on the moves that a search has found, and keeps their result."""

from collections.abc import Callable, Iterator, Sequence
import dataclasses

import numpy as np

from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.cluster_state import Move
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.movables import MovableServer

# Each trial makes the plan's later moves again, so they are rationed.
EFFORT = 400


def shorten(context: PlanContext, achieved: Callable[[], object]) -> None:
    """Takes out each move without which ``achieved`` stays as it is."""
    cluster, effort = context.cluster, 0
    twice = [p for p in cluster.movables if len(p.trail) > 2]
    helpers = [
        move.movable
        for move in reversed(cluster.moves)
        if move.why.startswith(relocation.MAKES_WAY)
    ]
    if not (twice or helpers):
        return
    goal, excess = achieved(), cluster.loads.excess().sum()
    for movable in dict.fromkeys(twice + helpers):
        mark = [move.movable for move in cluster.moves].index(movable)
        old = cluster.moves[mark:]
        for new in list(_shorter(movable, old)):
            if (effort := effort + len(old)) > EFFORT:
                return
            cluster.undo(mark)
            if (
                _make_in_any_order(context, new)
                and achieved() == goal
                and cluster.loads.excess().sum() <= excess
            ):
                break
            context.mover.restore(mark, old)


def _shorter(
    movable: MovableServer, moves: Sequence[Move]
) -> Iterator[list[Move]]:
    """It stays where it was, or goes straight to its last host."""
    own = [move for move in moves if move.movable is movable]
    others = [move for move in moves if move.movable is not movable]
    first, last = own[0], own[-1]
    if first.why.startswith(relocation.MAKES_WAY) or (
        first.source == last.target
    ):
        yield others
    if len(own) > 1 and first.source != last.target:
        yield [first._replace(target=last.target), *others]


def _make_in_any_order(context: PlanContext, moves: list[Move]) -> bool:
    """One that cannot be made yet waits for the others."""
    while moves:
        waiting = [move for move in moves if not context.mover.redo(move)]
        if len(waiting) == len(moves):
            return False
        moves = waiting
    return True


def retarget(
    context: PlanContext,
    policy: DestinationPolicy,
    achieved: Callable[[], object],
) -> None:
    """Sends the servers where the scheduler would, if ``achieved`` stays.

    A search packs hosts, to keep its options open. Once the goal is met, each
    move can go to a better host that the later ones do not need.
    """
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
        if not closed[move.target] and movable.host == move.source:
            hosts = mover.destinations.targets(movable, policy)
            spare = cluster.bins.free[hosts] - awaited[hosts]
            hosts = hosts[movable.shape.sizes.count(spare, hosts) > 0]
            if mover.move_to_first(movable, hosts.tolist(), move.why):
                continue
        if not mover.redo(move):
            break
    kinds = [move.kind for move in cluster.moves]
    if kinds != [move.kind for move in old] or achieved() != goal:
        mover.restore(0, old)

"""Sends a server that a plan moves twice straight to its last host."""

from collections.abc import Callable

from rp_weigher.planner.plan_context import PlanContext

# Each trial makes the plan's later moves again, so they are rationed.
EFFORT = 400


def take(context: PlanContext, achieved: Callable[[], object]) -> None:
    """Keeps each one that leaves ``achieved`` as it is."""
    cluster, effort = context.cluster, 0
    if not (twice := [p for p in cluster.movables if len(p.trail) > 2]):
        return
    goal = achieved()
    for movable in twice:
        own = [
            n
            for n, move in enumerate(cluster.moves)
            if move.movable is movable
        ]
        old = cluster.moves[own[0] :]
        direct = cluster.moves[own[-1]]._replace(source=movable.trail[0])
        others = [move for move in old if move.movable is not movable]
        late = own[-1] - own[0] - len(own) + 1
        for place in dict.fromkeys([0, late]):
            if (effort := effort + len(old)) > EFFORT:
                return
            new = [*others[:place], direct, *others[place:]]
            if context.mover.replay(own[0], new) and achieved() == goal:
                break
            context.mover.restore(own[0], old)

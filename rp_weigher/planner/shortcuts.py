"""Takes out of a plan the moves that it turns out not to need."""

from collections.abc import Callable, Iterator, Sequence

from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.cluster_state import MovableServer
from rp_weigher.sandbox.migration.cluster_state import Move

# Each trial makes the plan's later moves again, so they are rationed.
EFFORT = 400


def take(context: PlanContext, achieved: Callable[[], object]) -> None:
    """Keeps each shortcut that leaves ``achieved`` as it is."""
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

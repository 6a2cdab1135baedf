"""``plan relieve``: servers go where they have more of what was asked for.

That is, in this order: the group's hard rules; traits and preferred projects;
the group's soft policy and domains; the flavor's own ``prefer`` rules.
"""

from collections.abc import Iterator

from rp_weigher.planner import shortcuts
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.planner.soft_constraints import SoftConstraints
from rp_weigher.sandbox.migration.cluster_state import MovableServer
from rp_weigher.sandbox.migration.destinations import DestinationPolicy

# For one server: on so many hosts, Nova's choice of devices is looked at.
MAX_TRIES = 20


def plan(context: PlanContext) -> Plan:
    cluster, soft_rules = context.cluster, SoftConstraints(context)
    context.watch(
        {
            'Servers on avoided hosts': soft_rules.count_on_avoided_hosts,
            'Servers with a better place': lambda: len(
                list(_improvable(context, soft_rules))
            ),
        }
    )
    made = -1
    # A move can free a better place for another server.
    while made < len(cluster.moves):
        made = len(cluster.moves)
        for movable in _neediest_first(context, soft_rules):
            if context.moves_left > 0 and not context.checks.why_fixed(
                movable
            ):
                _improve(context, soft_rules, movable)
    shortcuts.take(
        context, lambda: [soft_rules.met(p) for p in _planned(context)]
    )
    stuck = [
        (movable, context.checks.why_fixed(movable) or context.over_budget)
        for movable in _improvable(context, soft_rules)
    ]
    shortfall = f'servers that have a better place, but stay: {len(stuck)}'
    result = context.plan(shortfall if stuck else None, stuck)
    if left := soft_rules.count_on_avoided_hosts():
        result.notes.append(
            f'Servers that are still on an avoided host: {left}.'
        )
    if left := soft_rules.count_breaking_hard_rules():
        result.notes.append(
            f'Servers that still break a hard rule of their group: {left}.'
        )
    return result


def _planned(context: PlanContext) -> list[MovableServer]:
    return [
        movable
        for movable in context.cluster.movables
        if len(movable.trail) > 1
    ]


def _neediest_first(
    context: PlanContext, soft_rules: SoftConstraints
) -> list[MovableServer]:
    """In turns over the hosts, so that a few moves relieve each of them."""
    turns: dict[MovableServer, tuple[int, ...]] = {}
    for movables in context.cluster.on:
        needy = [p for p in movables.values() if soft_rules.could_gain(p)]
        needy.sort(
            key=lambda p: (soft_rules.met(p)[:2], p.memory_mb, p.number)
        )
        for turn, movable in enumerate(needy):
            turns[movable] = (
                *soft_rules.met(movable)[:2],
                turn,
                movable.memory_mb,
                movable.number,
            )
    return sorted(turns, key=turns.__getitem__)


def _improvable(
    context: PlanContext, soft_rules: SoftConstraints
) -> Iterator[MovableServer]:
    """Whether or not they may move."""
    cluster, mark = context.cluster, len(context.cluster.moves)
    for movable in filter(soft_rules.could_gain, cluster.movables):
        if context.checks.why_fixed(movable):
            can_gain = bool(
                _better_hosts(context, soft_rules, movable, is_typical=True)
            )
        else:
            can_gain = _improve(context, soft_rules, movable)
            cluster.undo(mark)
        if can_gain:
            yield movable


def _better_hosts(
    context: PlanContext,
    soft_rules: SoftConstraints,
    movable: MovableServer,
    is_typical: bool = False,
) -> list[int]:
    closed = ~soft_rules.better_hosts(movable)
    for hosts in context.checks.groups.forbidden(movable).values():
        closed |= hosts
    policy = DestinationPolicy(closed, as_scheduler=not is_typical)
    found: list[int] = context.mover.destinations.targets(
        movable, policy, is_typical
    )[0].tolist()
    return found


def _improve(
    context: PlanContext, soft_rules: SoftConstraints, movable: MovableServer
) -> bool:
    cluster, mark, before = (
        context.cluster,
        len(context.cluster.moves),
        soft_rules.met(movable),
    )
    why = soft_rules.complaint(movable)
    tries = 0
    for host in _better_hosts(context, soft_rules, movable):
        if context.mover.move_to_first(movable, [host], why):
            if soft_rules.met(movable) > before:
                return True
            cluster.undo(mark)
            if (tries := tries + 1) == MAX_TRIES:
                break
    return False

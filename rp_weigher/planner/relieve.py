"""``plan relieve``: hot hosts cool, and servers get what was asked for.

The order is: groups' hard rules; hot hosts; traits and preferred projects;
the group's soft policy and domains; the flavor's own ``prefer`` rules.
"""

from collections.abc import Iterator

from rp_weigher.planner import polishing
from rp_weigher.planner.hot_hosts import HotHosts
from rp_weigher.planner.plan import HOT_HOSTS
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan import listed
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.planner.soft_constraints import SoftConstraints
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.movables import MovableServer


def plan(context: PlanContext) -> Plan:
    with_pressure = SoftConstraints(context)
    hot = HotHosts(context, with_pressure)
    context.watch('Hosts that need relief', lambda: len(hot.remaining()))
    if context.goal.only == HOT_HOSTS:
        hot.relieve()
        return _result(context, hot, [])
    # Pressure takes only so many servers off a host.
    soft_rules = SoftConstraints(context, minds_pressure=False)
    context.watch(
        'Servers on avoided hosts', with_pressure.count_on_avoided_hosts
    )
    context.watch(
        'Servers with a better place',
        lambda: len([*_improvable(context, soft_rules)]),
    )
    cluster, made = context.cluster, -1
    # A move can free a better place for another server.
    while made < len(cluster.moves):
        made = len(cluster.moves)
        needy = _neediest_first(context, soft_rules)
        breaking = [p for p in needy if soft_rules.met(p)[0] < 0]
        _improve_all(context, soft_rules, breaking)
        hot.relieve()
        _improve_all(context, soft_rules, needy)
    polishing.shorten(
        context,
        lambda: [soft_rules.met(p) for p in cluster.movables if p.trail[1:]],
    )
    result = _result(context, hot, list(_improvable(context, soft_rules)))
    if left := with_pressure.count_on_avoided_hosts():
        result.notes.append(
            f'Servers that are still on an avoided host: {left}.'
        )
    if left := soft_rules.count_breaking_hard_rules():
        result.notes.append(
            f'Servers that still break a hard rule of their group: {left}.'
        )
    return result


def _result(
    context: PlanContext, hot: HotHosts, improvable: list[MovableServer]
) -> Plan:
    """To stop at a limit that was asked for is no shortfall."""
    names = [context.bench.name_of(dose.host) for dose in hot.remaining()]
    if context.moves_left <= 0:
        result = context.plan()
        if names or improvable:
            result.notes.append(
                f'It stops at --max-moves {context.max_moves}. Hosts that '
                f'still need relief: {len(names)}. Other servers that have a '
                f'better place: {len(improvable)}.'
            )
        return result
    checks = context.checks
    stuck = [
        (movable, checks.why_fixed(movable) or context.over_budget)
        for movable in dict.fromkeys([*hot.held_back(), *improvable])
        if movable.server.uuid not in checks.permit.settling
    ]
    shortfall = f'servers that have a better place, but stay: {len(stuck)}'
    result = context.plan(shortfall if stuck else None, stuck)
    if names:
        result.notes.append(
            f'These hosts stay hot, as no more of their servers can move to '
            f'a host that suits them and has CPUs to spare: {listed(names)}.'
        )
    return result


def _improve_all(
    context: PlanContext,
    soft_rules: SoftConstraints,
    movables: list[MovableServer],
) -> None:
    for movable in movables:
        if context.moves_left > 0 and not context.checks.why_fixed(movable):
            _improve(context, soft_rules, movable)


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
            met = soft_rules.met(movable)[:2]
            turns[movable] = *met, turn, movable.memory_mb, movable.number
    return sorted(turns, key=turns.__getitem__)


def _improvable(
    context: PlanContext, soft_rules: SoftConstraints
) -> Iterator[MovableServer]:
    """Whether or not they may move."""
    cluster, mark = context.cluster, len(context.cluster.moves)
    for movable in filter(soft_rules.could_gain, cluster.movables):
        if context.checks.why_fixed(movable):
            hosts = _better_hosts(
                context, soft_rules, movable, is_typical=True
            )
            can_gain = len(hosts) > 0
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
) -> Ints:
    closed = ~soft_rules.better_hosts(movable)
    closed |= context.cluster.loads.too_hot_for(movable.number)
    for hosts in context.checks.groups.forbidden(movable).values():
        closed |= hosts
    policy = DestinationPolicy(closed, as_scheduler=not is_typical)
    return context.mover.destinations.targets(movable, policy, is_typical)


def _improve(
    context: PlanContext, soft_rules: SoftConstraints, movable: MovableServer
) -> bool:
    why = soft_rules.complaint(movable)
    hosts = _better_hosts(context, soft_rules, movable).tolist()
    return soft_rules.move(movable, hosts, why, must_gain=True)

"""``plan relieve``: hot hosts cool, and servers get what was asked for.

The order is: groups' hard rules; hot hosts; traits and preferred projects;
the group's soft policy and domains; the flavor's own ``prefer`` rules.
"""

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
    improver = _Improver(context, soft_rules)
    context.watch(
        'Servers on avoided hosts', with_pressure.count_on_avoided_hosts
    )
    context.watch(
        'Servers with a better place', lambda: len(improver.improvable())
    )
    cluster, made = context.cluster, -1
    # A move can free a better place for another server.
    while made < len(cluster.moves):
        made = len(cluster.moves)
        needy = improver.neediest_first()
        breaking = [p for p in needy if soft_rules.met(p)[0] < 0]
        improver.improve_all(breaking)
        hot.relieve()
        improver.improve_all(needy)
    polishing.shorten(
        context,
        lambda: [
            soft_rules.met(p) for p in cluster.movables if len(p.trail) > 1
        ],
    )
    result = _result(context, hot, improver.improvable())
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


class _Improver:
    """Moves servers to where they have more of what was asked for."""

    def __init__(
        self, context: PlanContext, soft_rules: SoftConstraints
    ) -> None:
        self._context, self._soft_rules = context, soft_rules

    def improve_all(self, movables: list[MovableServer]) -> None:
        for movable in self._context.checks.may_move(movables):
            if self._context.moves_left > 0:
                self._improve(movable)

    def neediest_first(self) -> list[MovableServer]:
        """In turns over the hosts, so that a few moves relieve each."""
        turns: dict[MovableServer, tuple[int, ...]] = {}
        for movables in self._context.cluster.on:
            needy = filter(self._soft_rules.could_gain, movables.values())
            met = {p: self._soft_rules.met(p)[:2] for p in needy}
            order = sorted(met, key=lambda p: (met[p], p.memory_mb, p.number))
            for turn, each in enumerate(order):
                turns[each] = *met[each], turn, each.memory_mb, each.number
        return sorted(turns, key=turns.__getitem__)

    def improvable(self) -> list[MovableServer]:
        """Whether or not they may move."""
        return list(filter(self._can_gain, self._context.cluster.movables))

    def _can_gain(self, movable: MovableServer) -> bool:
        if not self._soft_rules.could_gain(movable):
            return False
        if self._context.checks.why_fixed(movable):
            return len(self._better_hosts(movable, is_typical=True)) > 0
        mark = len(self._context.cluster.moves)
        has_moved = self._improve(movable)
        self._context.cluster.undo(mark)
        return has_moved

    def _better_hosts(self, movable: MovableServer, is_typical: bool) -> Ints:
        context, closed = (
            self._context,
            ~self._soft_rules.better_hosts(movable),
        )
        closed |= context.cluster.loads.too_hot_for(movable.number)
        for hosts in context.checks.groups.forbidden(movable).values():
            closed |= hosts
        policy = DestinationPolicy(closed, as_scheduler=not is_typical)
        return context.mover.destinations.targets(movable, policy, is_typical)

    def _improve(self, movable: MovableServer) -> bool:
        why = self._soft_rules.complaint(movable)
        hosts = self._better_hosts(movable, is_typical=False).tolist()
        return self._soft_rules.move(movable, hosts, why, must_gain=True)

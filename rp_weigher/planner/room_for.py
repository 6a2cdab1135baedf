"""``plan room-for``: the fewest moves after which a request boots."""

import collections

import numpy as np

from rp_weigher.cloud.data import Server
from rp_weigher.planner import gains
from rp_weigher.planner import polishing
from rp_weigher.planner.offers import MAX_CLEARED
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox import workbench
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.filters.filtering import broken_domain_rule
from rp_weigher.sandbox.migration import eviction_sets
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.movables import MovableServer

# Of the hosts that came nearest, the servers of so many are named.
_HOSTS_NAMED = 3
# These refuse a host for where other servers are, whatever room it has.
_OF_OTHER_SERVERS = (
    'ServerGroupAffinityFilter',
    'ServerGroupAntiAffinityFilter',
    'SameHostFilter',
    'DifferentHostFilter',
)
_ONE_BY_ONE = gaps.Gap(
    gaps.Cause('rules between them', 'The servers are counted one by one'),
    'the hard rules on their domains',
)


def plan(context: PlanContext) -> Plan:
    """If the goal has a server, the request is that one's. Raises Error."""
    cluster, bench, goal = context.cluster, context.bench, context.goal
    flavor, count = goal.flavors[0], goal.count
    if server := goal.server:
        counter = _counter_of(context, server)
    else:
        counter = bench.counter(
            bench.flavor_named(flavor),
            **workbench.request_fields(
                goal.project_id, goal.boots_from_volume
            ),
        )
    group = _GroupLimits(context, counter, server)
    fits = group.fits
    context.watch(f'Room for {flavor}', fits)
    policy = DestinationPolicy(np.zeros(len(cluster.hosts), bool))
    search = gains.Gains(
        context, [(counter, 1)], policy, f'makes room for {flavor} on'
    )
    before = now = fits()
    # One round is enough, unless a provider that hosts share runs out.
    while now < count:
        mark = len(cluster.moves)
        search.raise_by(group.next_round(count - now, policy))
        if (now := fits()) <= before:
            cluster.undo(mark)
            now = before
            break
        before = now
    policy.closed[:] = False
    anywhere = DestinationPolicy(policy.closed, search.worth)
    polishing.shorten(context, lambda: min(fits(), count))
    polishing.retarget(context, anywhere, lambda: min(fits(), count))
    found = bench.gaps_in_count(counter, cluster.hosts)
    context.gaps += gaps.on_fit(found) if now >= count else found
    if now >= count:
        return context.plan()
    if not counter.sizes.sizings:
        why = _never(context, counter)
        return context.plan(
            f'no host could take {flavor}, even if empty: {why}'
        )
    return context.plan(
        f'there is room for {now} of {flavor}, and not {count}',
        _in_the_way(context, search.worth),
    )


def _counter_of(context: PlanContext, server: Server) -> Counter:
    """The servers that its group and hints name stay where they are."""
    bench = context.bench
    hinted = {
        value for each in (server.hints or {}).values() for value in each
    }
    related = {
        other.uuid
        for other in bench.cloud.servers.values()
        if other.uuid in hinted
        or (server.group and other.group == server.group)
    }
    context.permit(excluded={*context.checks.permit.excluded, *related})
    counter = bench.counter(server.flavor, server=server)
    context.gaps += gaps.on_fit(bench.blind.of_server(server))
    cycle = bench.fleet.start_cycle(counter.filtering.prepared, 1)
    if cycle and cycle.domains.hard and context.goal.count > 1:
        context.gaps.append(_ONE_BY_ONE)
    for node in bench.fleet.nodes if related - {server.uuid} else ():
        refuser = counter.filtering.refuser(node)
        if refuser in _OF_OTHER_SERVERS or broken_domain_rule(node, cycle):
            counter.sizes.numbers[node.index] = -1
    return counter


class _GroupLimits:
    """Counts the servers that fit together, under their group's policy."""

    def __init__(
        self, context: PlanContext, counter: Counter, server: Server | None
    ) -> None:
        cloud = context.bench.cloud
        self._counter, self._hosts = counter, context.cluster.hosts
        group = cloud.server_groups.get((server and server.group) or '')
        self._policy = group and group.policy
        # By host: how many more members it may have.
        self._most = np.full(len(self._hosts), group.per_host if group else 0)
        for each in cloud.servers.values() if group else ():
            if each.host and group and each.group == group.uuid:
                self._most[context.bench.fleet.by_uuid[each.host].index] -= 1

    def fits(self) -> int:
        rooms = self._rooms()
        if self._policy == 'anti-affinity':
            rooms = np.minimum(rooms, self._most.clip(0))
        is_together = self._policy == 'affinity'
        return int(rooms.max(initial=0) if is_together else rooms.sum())

    def next_round(self, missing: int, policy: DestinationPolicy) -> int:
        """How many to make room for at once. It rules hosts out of that."""
        if self._policy not in ('affinity', 'anti-affinity'):
            return missing
        rooms = self._rooms()
        if self._policy == 'anti-affinity':
            policy.closed[:] = (rooms >= self._most) & (rooms > 0)
        elif rooms.any():
            self._counter.sizes.numbers[self._hosts != rooms.argmax()] = -1
            return missing
        return 1

    def _rooms(self) -> Ints:
        counter, rooms = self._counter, np.zeros(len(self._hosts), np.int64)
        given = counter.shared_out(counter.rooms(self._hosts))
        for host, room in given.items():
            rooms[host] = room.fits
        return rooms


def _never(context: PlanContext, counter: Counter) -> str:
    classes = [hosts.tolist() for hosts in context.bench.bins.host_classes]
    found = causes.by_host_class(
        context.bench.fleet, classes, counter.filtering
    )
    hosts = collections.Counter(found.values())
    return causes.tally(hosts, 3) or 'there is no host'


def _in_the_way(
    context: PlanContext, worth: eviction_sets.Worth
) -> list[tuple[MovableServer, str]]:
    """On the hosts that would be the cheapest, if any server could move."""
    cluster, price = context.cluster, eviction_sets.Price()
    offers = []
    for host in cluster.hosts.tolist():
        if found := eviction_sets.of_host(
            cluster, host, worth, lambda _: price, MAX_CLEARED, 1
        ):
            offers.append(min(found, key=lambda e: (e.cost, e.memory_mb)))
    stuck = []
    for each in sorted(offers, key=lambda c: c.cost)[:_HOSTS_NAMED]:
        policy = DestinationPolicy(
            cluster.hosts == each.host, worth, is_lossless=True
        )
        stuck += context.why_stuck(each.movables, policy)
    return stuck

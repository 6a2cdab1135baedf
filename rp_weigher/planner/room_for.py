"""``plan room-for``: the fewest moves after which a flavor boots."""

import collections

import numpy as np

from rp_weigher.planner import gains
from rp_weigher.planner import retargeting
from rp_weigher.planner import shortcuts
from rp_weigher.planner.offers import MAX_CLEARED
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox import workbench
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.migration import eviction_sets
from rp_weigher.sandbox.migration.cluster_state import MovableServer
from rp_weigher.sandbox.migration.destinations import DestinationPolicy

# Of the hosts that came nearest, the servers of so many are named.
_HOSTS_NAMED = 3


def plan(
    context: PlanContext,
    flavor: str,
    count: int = 1,
    project_id: str | None = None,
    boots_from_volume: bool = False,
) -> Plan:
    """Raises Error."""
    cluster, bench = context.cluster, context.bench
    counter = bench.counter(
        bench.flavor_named(flavor),
        **workbench.request_fields(project_id, boots_from_volume),
    )

    def fits() -> int:
        return counter.total(cluster.hosts)

    context.watch({f'Room for {flavor}': fits})
    policy = DestinationPolicy(np.zeros(len(cluster.hosts), bool))
    search = gains.Gains(
        context, [(counter, 1)], policy, f'makes room for {flavor} on'
    )
    before = now = fits()
    # One round is enough, unless a provider that hosts share runs out.
    while now < count:
        mark = len(cluster.moves)
        search.raise_by(count - now)
        if (now := fits()) <= before:
            cluster.undo(mark)
            now = before
            break
        before = now
    shortcuts.take(context, lambda: min(fits(), count))
    retargeting.as_scheduler(
        context,
        DestinationPolicy(policy.closed, search.worth),
        lambda: min(fits(), count),
    )
    found = bench.gaps_in_count(counter, cluster.hosts)
    context.gaps += gaps.on_fit(found) if now >= count else found
    if now >= count:
        return context.plan()
    if not counter.sizes.sizings:
        return context.plan(
            f'no host could take {flavor}, even if empty: '
            + _never(context, counter)
        )
    return context.plan(
        f'there is room for {now} of {flavor}, and not {count}',
        _in_the_way(context, search.worth),
    )


def _never(context: PlanContext, counter: Counter) -> str:
    found = causes.by_host_class(
        context.bench.fleet,
        [b.tolist() for b in context.bench.bins.host_classes],
        counter.filtering,
    )
    return (
        causes.tally(collections.Counter(found.values()), 3)
        or 'there is no host'
    )


def _in_the_way(
    context: PlanContext, worth: eviction_sets.Worth
) -> list[tuple[MovableServer, str]]:
    """On the hosts that would be the cheapest, if any server could move."""
    cluster, price = context.cluster, eviction_sets.Price()
    offers = [
        min(found, key=lambda each: (each.cost, each.memory_mb))
        for host in cluster.hosts.tolist()
        if (
            found := eviction_sets.of_host(
                cluster, host, worth, lambda _: price, MAX_CLEARED, 1
            )
        )
    ]
    stuck = []
    for each in sorted(offers, key=lambda c: c.cost)[:_HOSTS_NAMED]:
        policy = DestinationPolicy(
            cluster.hosts == each.host, worth, is_lossless=True
        )
        stuck += context.why_stuck(each.movables, policy)
    return stuck

"""``plan maintain``: every host is serviced once, in the fewest waves."""

from collections.abc import Iterator, Sequence
import dataclasses

from rp_weigher.planner import steps
from rp_weigher.planner import tactics
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan import Stuck
from rp_weigher.planner.plan import listed
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.planner.waves import Campaign
from rp_weigher.planner.waves import Limits
from rp_weigher.sandbox import scopes
from rp_weigher.sandbox.migration import limits as nova_limits
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.movables import MovableServer

# Unless it is told otherwise, a wave takes one in so many of the hosts.
DEFAULT_WAVES = 10


def plan(context: PlanContext) -> Plan:
    """If the goal names no host, it is about all. Raises Error."""
    cluster, names, by = context.cluster, context.goal.hosts, context.goal.by
    context.hosts, notes = _to_service(context, names)
    domains = scopes.domains(context.bench, by) if by else {'': context.hosts}
    usual = max(len(context.hosts) // DEFAULT_WAVES, 1)
    limits = Limits(context.goal.max_hosts or usual, list(domains.values()))
    campaign = Campaign(context, limits, tactics.best(context, limits))
    for hosts in campaign.waves():
        staying = {host: cluster.movables_on([host]) for host in hosts}
        context.waves.append(steps.Wave(staying, len(cluster.moves)))
    if context.waves and len(cluster.moves) > context.waves[-1].end:
        context.waves.append(steps.Wave({}, len(cluster.moves)))
    result = context.plan()
    result.shortfall = '. '.join(_shortfalls(context, campaign, names)) or None
    result.stuck = _stuck(context, campaign)
    if displaced := campaign.displacement.remaining():
        notes.append(
            f'These end in a place that suits them less, and cannot return: '
            f'{listed([movable.server.name for movable in displaced])}.'
        )
    result.notes += notes
    return result


def _to_service(
    context: PlanContext, names: Sequence[str]
) -> tuple[list[int], list[str]]:
    """The hosts, and notes on those that are left out.

    Someone may be at work on a host that is disabled or down, so it takes
    that host's own name, and not an aggregate's.
    """
    cloud, nodes = context.bench.cloud, context.bench.fleet.nodes
    given = {name.strip().lower() for name in names}
    hosts, left_out = list[int](), dict[str, list[int]]()
    for index in cloud.hosts_named(names) if names else range(len(nodes)):
        host = cloud.hosts[index]
        own = host.name, host.uuid, nodes[index].root.name
        if not given.isdisjoint(map(str.lower, own)):
            hosts.append(index)
        elif not names and nova_limits.is_bare_metal(host):
            continue
        elif host.is_up and host.is_enabled:
            hosts.append(index)
        else:
            state = 'disabled' if host.is_up else 'down'
            left_out.setdefault(state, []).append(index)
    return hosts, [
        f'Left out, as they are {state}: {_listed(context, its)}. Name such a '
        f'host to service it.'
        for state, its in left_out.items()
    ]


def _listed(context: PlanContext, hosts: Sequence[int]) -> str:
    return listed(list(map(context.cluster.service, hosts)))


def _shortfalls(
    context: PlanContext, campaign: Campaign, names: Sequence[str]
) -> Iterator[str]:
    cluster = context.cluster
    if left := cluster.hosts[campaign.pending].tolist():
        yield f'hosts that are never empty: {_listed(context, left)}'
        yield from (why for h in left for why in context.leftovers.get(h, ()))
        if strangers := cluster.strangers[left].sum():
            yield f'servers that the cloud file omits: {strangers}'
    yield from context.unseen_in(names)
    if context.bench.cloud.down_cells and not names:
        yield 'a cell is down, so its hosts are not known'
    if campaign.is_over_budget:
        yield context.over_budget


def _stuck(context: PlanContext, campaign: Campaign) -> list[Stuck]:
    cluster = context.cluster
    movables = [
        movable
        for host in cluster.hosts[campaign.pending].tolist()
        for movable in campaign.blocking(host)
    ]
    anywhere = DestinationPolicy(cluster.hosts < 0, may_return=True)
    return [
        dataclasses.replace(
            steps.stuck(cluster, movable, why),
            ways_out=list(_ways_out(context, movable)),
        )
        for movable, why in context.why_stuck(movables, anywhere)
    ]


def _ways_out(context: PlanContext, movable: MovableServer) -> Iterator[str]:
    server, group, checks = movable.server, movable.group, context.checks
    if not context.bench.cloud.hosts[movable.host].is_up:
        yield 'evacuate it'
        return
    if server.uuid in checks.permit.excluded:
        yield 'plan without excluding it'
    elif option := checks.option_needed(movable):
        yield f'plan with {option}'
    elif server.task:
        yield 'plan again when its task has ended'
    elif server.state == 'resized':
        yield 'its owner confirms or reverts its resize'
    elif server.state in ('error', 'rescued', 'suspended'):
        yield 'its owner makes it active again'
    elif group and group.policy == 'affinity':
        yield 'its owner shelves the whole group, and unshelves it elsewhere'
    elif not checks.why_fixed(movable):
        yield 'add or free a host that takes it'
    if checks.can_wait_stopped(movable):
        yield 'plan with --stop-in-place'
    elif server.state == 'active':
        yield 'its owner stops it, and you plan with --stop-in-place'
    # Shelving deletes what a server's devices hold.
    if movable.refusal or not checks.hazards(movable).device_data:
        yield 'its owner shelves it until the host is serviced'

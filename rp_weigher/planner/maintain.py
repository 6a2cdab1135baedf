"""``plan maintain``: every host is empty once, in the fewest waves."""

from collections.abc import Iterator, Sequence
import dataclasses
import math

from rp_weigher.planner import steps
from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan import Stuck
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.planner.waves import Campaign
from rp_weigher.planner.waves import Limits
from rp_weigher.planner.waves import Order
from rp_weigher.planner.waves import Tactic
from rp_weigher.sandbox import scopes
from rp_weigher.sandbox.migration import destinations
from rp_weigher.sandbox.migration import migration_checks
from rp_weigher.sandbox.migration.cluster_state import MovableServer

# Tactics are sketched until so many servers have moved in them, or until
# hosts have been searched so often, as in a cloud that is nearly full.
EFFORT, MAX_SEARCHES = 12_000, 40_000
_MAX_NAMED = 10


def plan(
    context: PlanContext,
    names: Sequence[str] = (),
    max_hosts: int | None = None,
    by: str | None = None,
) -> Plan:
    """With no names, all hosts. Raises Error."""
    cluster, notes = context.cluster, list[str]()
    context.hosts = (
        context.bench.cloud.hosts_named(names)
        if names
        else _all(context, notes)
    )
    domains = scopes.domains(context.bench, by) if by else {'': context.hosts}
    limits = Limits(max_hosts or len(context.hosts), list(domains.values()))
    campaign = Campaign(context, limits, _best_tactic(context, limits))
    stuck, held = [], context.unseen_in(names)
    if context.bench.cloud.down_cells and not names:
        held.append('a cell is down, so its hosts are not known')
    for number, hosts in enumerate(campaign.waves(), 1):
        stuck += _stuck(context, campaign, hosts, number)
        empty = list(filter(context.is_empty, hosts))
        context.waves.append(steps.Wave(empty, len(cluster.moves)))
    result = context.plan()
    emptied = {host for wave in context.waves for host in wave.hosts}
    if left := sorted(set(campaign.hosts) - emptied):
        held.insert(0, f'hosts that are never empty: {_listed(context, left)}')
        held += [why for h in left for why in context.leftovers.get(h, ())]
        if strangers := cluster.strangers[left].sum():
            held.append(f'servers that the cloud file omits: {strangers}')
    if passed_over := cluster.hosts[campaign.pending].tolist():
        stuck += _stuck(context, campaign, passed_over, 0)
        if not context.so_far:
            held.append(context.over_budget)
    result.shortfall, result.stuck = '. '.join(held) or None, stuck
    result.notes += notes
    return result


def _all(context: PlanContext, notes: list[str]) -> list[int]:
    hosts, left_out = list[int](), list[int]()
    for node in context.bench.fleet.nodes:
        host = node.compute.host
        if host.hypervisor_type.lower() != 'ironic':
            (hosts if host.is_up else left_out).append(node.index)
    if left_out:
        notes.append(
            f'Left out, as they are down: {_listed(context, left_out)}.'
        )
    return hosts


def _listed(context: PlanContext, hosts: Sequence[int]) -> str:
    names = ', '.join(map(context.cluster.service, hosts[:_MAX_NAMED]))
    more = len(hosts) - _MAX_NAMED
    return f'{names} and {more} more' if more > 0 else names


def _best_tactic(context: PlanContext, limits: Limits) -> Tactic:
    """It leaves the fewest servers, in the fewest waves and moves."""
    cluster = context.cluster
    servers = sum(len(cluster.on[host]) for host in context.hosts)
    tried: dict[Tactic, tuple[int, ...]] = {}
    sizes: dict[Tactic, list[int]] = {}

    def best() -> Tactic:
        return min(tried, key=tried.__getitem__, default=Tactic())

    def tactics() -> Iterator[Tactic]:
        yield Tactic()
        if len(cluster.bins.host_classes) > 1:
            yield from (Tactic(order) for order in Order)
        if cluster.bins.is_device.any():
            yield dataclasses.replace(best(), spares_devices=False)
        yield dataclasses.replace(best(), makes_way=False)
        # The servers of the first wave all move twice, so it can pay to
        # leave some of its hosts for the last, if that has room.
        base, waves = best(), sizes[best()]
        if len(waves) > 1:
            spare = max(waves) - waves[-1]
            for share in (1, 0.75, 0.5, 0.25):
                size = max(waves[0] - math.ceil(spare * share), 1)
                yield dataclasses.replace(base, first_wave=size)

    def sketch(tactic: Tactic) -> None:
        with cluster.sketch():
            campaign, left = Campaign(context, limits, tactic), 0
            sizes[tactic] = []
            for hosts in campaign.waves():
                sizes[tactic].append(len(hosts))
                left += sum(len(cluster.on[host]) for host in hosts)
            tried[tactic] = (
                int(campaign.pending.sum()),
                left,
                len(sizes[tactic]),
                sum(move.kind == COLD for move in cluster.moves),
                len(cluster.moves),
                not tactic.spreads,
            )

    if 2 * servers > EFFORT:
        return Tactic()
    for tactic in tactics():
        if context.mover.destinations.searches > MAX_SEARCHES:
            return best()
        if tactic not in tried and (len(tried) + 1) * servers <= EFFORT:
            sketch(tactic)
    if destinations.spreads_by_default():
        sketch(dataclasses.replace(best(), spreads=True))
    return best()


def _stuck(
    context: PlanContext, campaign: Campaign, hosts: list[int], wave: int
) -> list[Stuck]:
    cluster = context.cluster
    movables = [
        movable
        for host in hosts
        for _, movable in sorted(cluster.on[host].items())
        if movable in campaign.staying
    ]
    return [
        dataclasses.replace(
            steps.stuck(cluster, movable, why),
            wave=wave,
            ways_out=list(_ways_out(context, movable, why)),
        )
        for movable, why in context.checks.why_each_is_stuck(
            movables, campaign.closed
        )
    ]


def _ways_out(
    context: PlanContext, movable: MovableServer, why: str
) -> Iterator[str]:
    server = movable.server
    group = context.bench.cloud.server_groups.get(server.group or '')
    if not context.bench.fleet.nodes[movable.host].compute.host.is_up:
        yield 'evacuate it'
        return
    if why == migration_checks.EXCLUDED:
        yield 'plan without excluding it'
    elif migration_checks.NEEDS_COLD in why:
        yield 'plan with --allow-cold'
    elif server.task:
        yield 'plan again when its task has ended'
    elif server.state == 'resized':
        yield 'its owner confirms or reverts its resize'
    elif server.state in ('error', 'rescued', 'suspended'):
        yield 'its owner makes it active again'
    elif group and group.policy == 'affinity':
        yield 'its owner shelves the whole group, and unshelves it elsewhere'
    elif not context.checks.why_fixed(movable):
        yield 'add or free a host that takes it'
    yield 'its owner shelves it until the wave is over'
    yield 'it is stopped while you service the host by hand'

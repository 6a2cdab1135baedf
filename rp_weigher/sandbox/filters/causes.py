"""Finds out why one host, or every host, takes no server of a request."""

import collections
from collections.abc import Iterable, Sequence
import math

from rp_weigher.sandbox import reasons
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.placement import shortfalls
from rp_weigher.sandbox.placement.shortfalls import ShortfallKind
from rp_weigher.sandbox.reasons import Kind
from rp_weigher.sandbox.reasons import Reason
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle

COMPUTE_NODE = "the compute node's claim"
_NO_POLICY = 'the flavor has several groups and no group_policy'

_CAUSES_NAMED = 3
_OF_AMOUNTS = ShortfallKind.RESOURCE, ShortfallKind.UNIT, Kind.MAX_UNIT


def of(
    filtering: Filtering, node: Node, cycle: SchedulingCycle | None
) -> Reason:
    prepared, host = filtering.prepared, node.compute.host
    if not (host.is_enabled and host.is_up):
        return Reason(Kind.DISABLED if host.is_up else Kind.DOWN)
    if not prepared.queries:
        return Reason(Kind.NAMED, _NO_POLICY)
    if name := filtering.refuser(node):
        return Reason(Kind.NAMED, name)
    if rule := cycle and cycle.domains.cause(cycle.path(node.uuid)):
        return Reason(Kind.HARD_RULE, rule)
    faults = [
        shortfalls.of(q, node.root, node.providers) for q in prepared.queries
    ]
    if not all(faults):
        filtering.last_refuser = None
        filtering.claims(node, cycle)
        if filtering.last_refuser:
            return Reason(Kind.NAMED, filtering.last_refuser)
        if cycle and (rule := cycle.removed.get(node.host(False).name)):
            return Reason(Kind.HARD_RULE if cycle.hard else Kind.NAMED, rule)
    if not faults[0]:
        return Reason(Kind.NAMED, COMPUTE_NODE)
    aggregates, zone = filtering.fleet.aggregates, prepared.request.zone
    return reasons.of_shortfall(faults[0][0], aggregates, zone)[0]


def tally(hosts: collections.Counter[str], most: int) -> str:
    """The commonest causes, each with its number of hosts."""
    ranked = sorted(hosts.items(), key=lambda item: (-item[1], item[0]))
    if len(ranked) > most + 1:
        ranked[most:] = [('other causes', sum(n for _, n in ranked[most:]))]
    return ', '.join(
        f'{cause} ({count} host{"s" * (count > 1)})' for cause, count in ranked
    )


def by_host_class(
    fleet: Fleet, host_classes: Iterable[Sequence[int]], filtering: Filtering
) -> dict[int, str]:
    """By host, for hosts that could not take it even if they were empty."""
    cycle = fleet.start_cycle(filtering.prepared, 1)
    found = {}
    for hosts in host_classes:
        cause = of(filtering, fleet.nodes[hosts[0]], cycle).one
        found.update(dict.fromkeys(hosts, cause))
    return found


def why_no_host(fleet: Fleet, filtering: Filtering) -> str | None:
    """None if a host takes it, or if one that the copy lacks might."""
    prepared = filtering.prepared
    if any(gap.hides_hosts for gap in prepared.gaps):
        return None
    alike = collections.defaultdict[int, list[Node]](list)
    for node in fleet.nodes:
        alike[node.kind if filtering.by_kind else node.index].append(node)
    cycle = fleet.start_cycle(prepared, 1)
    for node, *_ in alike.values():
        if not math.isnan(filtering.scores([node], cycle)[0]):
            return None
    found = collections.Counter[str]()
    for nodes in alike.values():
        cause = of(filtering, nodes[0], cycle)
        found[_with_amounts(cause, filtering, nodes[0])] += len(nodes)
    return tally(found, _CAUSES_NAMED) or 'there is no host'


def _with_amounts(cause: Reason, filtering: Filtering, node: Node) -> str:
    if cause.kind not in _OF_AMOUNTS:
        return cause.one
    query = filtering.prepared.queries[0]
    return shortfalls.of(query, node.root, node.providers)[0].detail

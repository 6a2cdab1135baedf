"""Says in a few words why one host takes no server of a request."""

import collections
from collections.abc import Iterable, Sequence

from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.placement import shortfalls
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle

DISABLED, DOWN = 'disabled', 'down'
COMPUTE_NODE = "the compute node's claim"


def of(filtering: Filtering, node: Node, cycle: SchedulingCycle | None) -> str:
    """The same words for all hosts with the same fault."""
    prepared, host = filtering.prepared, node.compute.host
    if not (host.is_enabled and host.is_up):
        return DISABLED if host.is_up else DOWN
    if not prepared.queries:
        return 'the flavor has several groups and no group_policy'
    if name := filtering.refuser(node):
        return name
    if rule := cycle and cycle.domains.cause(cycle.path(node.uuid)):
        return f'hard rule {rule}'
    faults = [
        shortfalls.of(q, node.root, node.providers) for q in prepared.queries
    ]
    if all(faults):
        return faults[0][0].cause
    filtering.last_refuser = None
    filtering.claims(node, cycle)
    if filtering.last_refuser:
        return filtering.last_refuser
    if rule := cycle and cycle.removed.get(
        cycle.ledger.computes.name(node.uuid)
    ):
        return f'hard rule {rule}' if cycle and cycle.hard else rule
    return faults[0][0].cause if faults[0] else COMPUTE_NODE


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
        cause = of(filtering, fleet.nodes[hosts[0]], cycle)
        found.update(dict.fromkeys(hosts, cause))
    return found

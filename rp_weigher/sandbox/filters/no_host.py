"""Says why no host takes a request. On an emptied cloud, none ever could."""

import collections
import math

from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.placement import shortfalls
from rp_weigher.sandbox.placement.shortfalls import ShortfallKind
from rp_weigher.sandbox.reasons import Kind
from rp_weigher.sandbox.reasons import Reason

_CAUSES_NAMED = 3
_OF_AMOUNTS = ShortfallKind.RESOURCE, ShortfallKind.UNIT, Kind.MAX_UNIT


def why(fleet: Fleet, filtering: Filtering) -> str | None:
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
        cause = causes.of(filtering, nodes[0], cycle)
        found[_with_amounts(cause, filtering, nodes[0])] += len(nodes)
    return causes.tally(found, _CAUSES_NAMED) or 'there is no host'


def _with_amounts(cause: Reason, filtering: Filtering, node: Node) -> str:
    if cause.kind not in _OF_AMOUNTS:
        return cause.one
    query = filtering.prepared.queries[0]
    return shortfalls.of(query, node.root, node.providers)[0].detail

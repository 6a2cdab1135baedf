"""Turns ``same_numa`` and ``same_switch`` into arithmetic, where it can."""

from collections.abc import Collection, Mapping, Sequence
import dataclasses

from rp_weigher.sandbox.counting.bins import HostColumns
from rp_weigher.sandbox.counting.needs import Bundle
from rp_weigher.sandbox.counting.needs import Need
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.specs import affinity_grammar as grammar


def members(
    rule: constraints.Constraint, groups: Mapping[Need, Collection[str]]
) -> list[Need]:
    """The needs that serve the rule's groups and no other; or else none."""
    found = [n for n in groups if not {*groups[n]}.isdisjoint(rule.groups)]
    served = {suffix for need in found for suffix in groups[need]}
    return found if served == {*rule.groups} else []


def of(
    rule: constraints.Constraint, needs: Sequence[Need], layout: HostColumns
) -> Bundle | None:
    """None if the places that meet the rule are not separate ones."""
    kind, pools = rule.clause.kind, list(layout.pools.values())
    if rule.clause.negated or kind not in _PLACES:
        return None
    host = layout.host._replace(pci_pools=pools, memo={})
    where = {
        option: places.place_of(host, layout.provider_of(option[-1]))
        for need in needs
        for option in need.options
    }
    sets = {
        frozenset(o for o in where if name in _PLACES[kind](where[o]))
        for place in where.values()
        for name in _PLACES[kind](place)
    }
    widest = sorted(sorted(s) for s in sets if not any(s < o for o in sets))
    if sum(map(len, widest)) > len(frozenset().union(*widest)):
        return None
    # Under one HW_NUMA_ROOT, devices may yet be known to be on two nodes.
    if kind == grammar.SAME_NUMA and any(
        len({where[o].node for o in place} - {None}) > 1 for place in widest
    ):
        return None
    found = [
        tuple(
            dataclasses.replace(
                need, options=tuple(o for o in need.options if o in place)
            )
            for need in needs
        )
        for place in widest
    ]
    return Bundle(
        f'hard rule {rule.clause.text}',
        tuple(each for each in found if all(need.options for need in each)),
    )


def _nodes(place: places.Place) -> Collection[object]:
    return {place.node, place.numa_root} - {None}


def _switches(place: places.Place) -> Collection[object]:
    return place.switches


_PLACES = {grammar.SAME_NUMA: _nodes, grammar.SAME_SWITCH: _switches}

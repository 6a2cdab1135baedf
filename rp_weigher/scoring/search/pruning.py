"""Says early that a part-built candidate can never meet a rule."""

from collections.abc import Sequence

from rp_weigher.scoring import model
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.search.offer import Offer
from rp_weigher.scoring.specs import affinity_grammar as grammar


def subtree_rule(suffixes: Sequence[str]) -> constraints.Constraint:
    """Placement's ``same_subtree`` parameter."""
    clause = grammar.Clause('same_subtree', grammar.GROUP_RESOURCES, ())
    return constraints.Constraint(clause, tuple(suffixes))


def may_hold(
    rule: constraints.Constraint,
    request: model.Request,
    partial: model.Candidate,
    offer: Offer,
) -> bool:
    """``partial`` maps only the groups that have a provider so far."""
    host, kind = partial.host, rule.clause.kind
    groups = tuple(s for s in rule.groups if s in partial.mappings)
    others = tuple(s for s in rule.others if s in partial.mappings)
    if not groups:
        return True
    providers = partial.providers_of(groups)
    if kind == grammar.GUEST_NODE:
        if len(partial.mappings) == len(request.groups):
            return rule.holds(request, partial)
        # Any device can move the guest, but these must be on one node.
        nodes = {places.place_of(host, uuid).node for uuid in providers}
        return len(nodes) == 1 and None not in nodes
    if groups == rule.groups and others == rule.others:
        return rule.holds(request, partial)
    if kind == grammar.GROUP_RESOURCES:
        tops = set(providers).union(
            *(offer.able[s] for s in rule.groups if s not in groups)
        )
        return bool(tops.intersection(*map(host.lineage, providers)))
    if rule.clause.negated or (groups == others and len(providers) == 1):
        return True
    if kind == grammar.GROUP_DISTANCE and (
        (groups == others) != (rule.groups == rule.others)
    ):
        return True
    # The rest hold for all of the groups only if they hold for some.
    return rule._replace(groups=groups, others=others).holds(request, partial)

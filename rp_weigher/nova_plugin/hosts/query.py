"""Puts into the Placement query what it can enforce of the hard rules."""

from collections.abc import Callable, Sequence
from typing import Any

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat import internals
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.specs import extra_specs


def build(spec: Any, build_as_nova: Callable[[], Any]) -> Any:
    """Placement needs a ``group_policy``; a flavor with ours need not.

    AggregateInstanceExtraSpecsFilter rejects every host for Nova's key, so
    it is there only while the query is built.
    """
    specs = convert.flavor_specs(spec)
    if 'group_policy' in specs or not extra_specs.hard_specs(specs):
        return build_as_nova()
    spec.flavor.extra_specs['group_policy'] = 'none'
    try:
        return build_as_nova()
    finally:
        del spec.flavor.extra_specs['group_policy']


def lift_limit(query: Any) -> None:
    """For a hard rule, which perhaps only a host beyond the limit meets.

    Not with several suffixed groups: Nova would get every permutation. Such a
    query is asked again if its answer was cut, and no host would do.
    """
    if len(internals.request_groups(query).keys() - {''}) < 2:
        internals.set_limit(query, None)


def push_down(
    query: Any, request: model.Request, rules: Sequence[constraints.Constraint]
) -> None:
    """Otherwise ``max_placement_results`` could cut off what is valid."""
    subtrees = {tuple(s) for rule in rules for s in rule.same_subtrees()}
    internals.add_same_subtrees(query, sorted(subtrees))
    suffixed = request.groups.keys() - {''}
    if any(
        rule.clause.kind == constraints.ISOLATE
        and suffixed.issubset(rule.groups)
        for rule in rules
    ):
        query.group_policy = 'isolate'

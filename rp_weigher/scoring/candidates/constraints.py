"""Affinity rules and nested groups, bound to a request's groups."""

from collections.abc import Callable, Iterator, Sequence
import itertools
import operator
from typing import NamedTuple

from rp_weigher import exceptions
from rp_weigher.scoring import model
from rp_weigher.scoring.fit import numa_fit
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.specs import affinity_grammar as grammar
from rp_weigher.scoring.specs import extra_specs

# Of a flavor with affinity rules. Placement gives up long before this.
MAX_GROUPS = 256

UNDER = 'under'
ISOLATE = 'isolate'

_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    '=': operator.eq,
    '!=': operator.ne,
    '<': operator.lt,
    '<=': operator.le,
    '>': operator.gt,
    '>=': operator.ge,
}


class Constraint(NamedTuple):
    """A clause whose names have become keys of a candidate's mappings.

    ``others`` are the excluded groups of ``group_resources``, the far side
    of ``group_distance``, or the children of a nested group.
    """

    clause: grammar.Clause
    groups: tuple[str, ...]
    others: tuple[str, ...] = ()

    def holds(
        self, request: model.Request, candidate: model.Candidate
    ) -> bool:
        clause, host = self.clause, candidate.host
        providers = candidate.providers_of(self.groups)
        others = candidate.providers_of(self.others)
        if clause.kind == ISOLATE:
            return len(set(providers)) == len(providers)
        if clause.kind == UNDER:
            return all(providers[0] in host.lineage(uuid) for uuid in others)
        if clause.kind == grammar.GROUP_RESOURCES:
            return _form_a_subtree(host, providers, others)
        if clause.kind == grammar.GROUP_DISTANCE:
            # One name on both sides compares its devices with each other.
            pairs = (
                itertools.combinations(providers, 2)
                if self.groups == self.others and len(providers) > 1
                else itertools.product(providers, others)
            )
            return all(
                (edges := _distance(host, *pair)) is not None
                and _COMPARISONS[clause.comparison](edges, clause.number)
                for pair in pairs
            )
        found = [places.place_of(host, uuid) for uuid in providers]
        if clause.kind == grammar.GUEST_NODE:
            nodes = numa_fit.landing(request, candidate).nodes
            return bool(nodes) and all(
                place.node == nodes[clause.number] for place in found
            )
        same = _same_node if clause.kind == grammar.SAME_NUMA else _same_switch
        return same(found) is (not clause.negated)

    def same_subtrees(self) -> list[list[str]]:
        """The ``same_subtree`` parameters that this implies."""
        clause = self.clause
        if clause.kind == grammar.GROUP_RESOURCES:
            return [sorted(self.groups)] if len(self.groups) > 1 else []
        # Providers at most one edge apart are one, or parent and child.
        is_adjacent = clause.kind == grammar.GROUP_DISTANCE and (
            (clause.comparison in ('=', '<=') and clause.number <= 1)
            or (clause.comparison == '<' and clause.number <= 2)
        )
        if clause.kind == UNDER or is_adjacent:
            pairs = itertools.product(self.groups, self.others)
            return [sorted(pair) for pair in pairs if pair[0] != pair[1]]
        return []


def hard(request: model.Request) -> list[Constraint]:
    """What every candidate must satisfy. Raises SpecError."""
    specs = request.specs
    if specs.hard_problems:
        raise exceptions.SpecError('; '.join(specs.hard_problems))
    return [
        *_nesting(request),
        *(
            _bind(request, clause)
            for clause in specs.required
            if not clause.level
        ),
    ]


def soft(request: model.Request) -> tuple[list[Constraint], list[str]]:
    """The preferred rules, and what is wrong with the flavor's soft specs."""
    bound = []
    problems = list(request.specs.soft_problems)
    for clause in request.specs.preferred:
        try:
            if not clause.level:
                bound.append(_bind(request, clause))
        except exceptions.SpecError as error:
            problems.append(str(error))
    problems.extend(
        f'trait{wish.group}:{wish.trait}: {_no_group(request, wish.group)}'
        for wish in request.specs.wishes
        if wish.group and wish.group not in request.groups
    )
    return bound, problems


def _bind(request: model.Request, clause: grammar.Clause) -> Constraint:
    def fail(cause: str) -> exceptions.SpecError:
        return exceptions.SpecError(f'{clause.text}: {cause}')

    def resolve(names: Sequence[str]) -> tuple[str, ...]:
        for name in names:
            if not request.groups_named(name):
                raise fail(_no_group(request, name))
        return tuple(s for name in names for s in request.groups_named(name))

    if len(request.groups) > MAX_GROUPS:
        raise fail(f'rules work on at most {MAX_GROUPS} request groups')
    if clause.kind == grammar.GROUP_DISTANCE:
        near, far = clause.groups
        return Constraint(clause, resolve([near]), resolve([far]))
    groups = resolve(clause.groups)
    if clause.kind == grammar.GUEST_NODE:
        cells = len(request.guest.cells) if request.guest else 0
        if clause.number >= cells:
            raise fail(
                f'the guest has {cells} NUMA nodes, numbered from 0: '
                f'set hw:numa_nodes to {clause.number + 1} or more'
            )
    return Constraint(clause, groups, resolve(clause.excluded))


def _no_group(request: model.Request, name: str) -> str:
    known = sorted({group.name for group in request.groups.values()} - {''})
    message = (
        f'there is no request group {name!r}; '
        f'this request has {", ".join(known) or "none"}'
    )
    if name.startswith('pci.'):
        message += (
            ' (an alias is a group only with [filter_scheduler] '
            'pci_in_placement)'
        )
    return message


def _nesting(request: model.Request) -> Iterator[Constraint]:
    nesting = request.specs.nesting
    children: dict[str, list[str]] = {parent: [] for parent in nesting}
    for suffix, group in request.groups.items():
        if suffix:
            parent = group.name.rpartition('_')[0]
            is_child = group.origin == 'flavor' and parent in nesting
            children.setdefault(parent if is_child else '', []).append(suffix)

    for parent, isolates in nesting.items():
        value = 'isolate' if isolates else 'none'
        text = f'{extra_specs.NAMESPACE}group_policy{parent}={value}'
        members = tuple(children[parent])
        if parent:
            under = _bind(request, grammar.Clause(text, UNDER, (parent,)))
            if not members:
                cause = _no_group(request, f'{parent}_1')
                raise exceptions.SpecError(f'{text}: {cause}')
            yield under._replace(others=members)
        if isolates:
            yield Constraint(grammar.Clause(text, ISOLATE, ()), members)


def _form_a_subtree(
    host: model.Host, members: Sequence[str], excluded: Sequence[str]
) -> bool:
    inside = set(members)
    return bool(inside.intersection(*map(host.lineage, inside))) and all(
        inside.isdisjoint(host.lineage(uuid)) for uuid in excluded
    )


def _distance(host: model.Host, first: str, second: str) -> int | None:
    """Edges between two providers; None if they are in different trees."""
    one, other = set(host.lineage(first)), set(host.lineage(second))
    return None if one.isdisjoint(other) else len(one ^ other)


def _same_node(found: Sequence[places.Place]) -> bool | None:
    pairs = itertools.combinations_with_replacement(found, 2)
    answers = {one.shares_node(other) for one, other in pairs}
    return None if None in answers else False not in answers


def _same_switch(found: Sequence[places.Place]) -> bool | None:
    switches = [place.switches for place in found]
    return bool(frozenset.intersection(*switches)) if all(switches) else None

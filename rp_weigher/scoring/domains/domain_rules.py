"""``together`` and ``apart``: bound to the topology levels, and checked."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from rp_weigher import exceptions
from rp_weigher.scoring import model
from rp_weigher.scoring.specs import affinity_grammar


class DomainRule(NamedTuple):
    text: str
    is_together: bool
    # How much of a host's path names its domain.
    depth: int
    # For apart: the most servers that a domain may have.
    limit: int


def domain(path: model.Path, depth: int) -> model.Path | None:
    """None if it is not known."""
    start = path[:depth]
    return None if len(start) < depth or None in start else start


def name(path: model.Path) -> str:
    return '/'.join(part or '?' for part in path)


def matter(request: model.Request) -> bool:
    """Whether hosts' domains can bear on where it goes."""
    specs = request.specs
    return any(
        clause.level for clause in specs.required + specs.preferred
    ) or (bool(request.levels and request.server_group))


def hard(request: model.Request) -> list[DomainRule]:
    """Raises SpecError."""
    bound, problems = _bind(request.specs.required, request.levels)
    if problems:
        raise exceptions.SpecError('; '.join(problems))
    return bound


def soft(request: model.Request) -> tuple[list[DomainRule], list[str]]:
    """The preferred rules, the flavor's first, and what is wrong."""
    return _bind(request.specs.preferred, request.levels)


def _bind(
    clauses: Sequence[affinity_grammar.Clause], levels: Sequence[str]
) -> tuple[list[DomainRule], list[str]]:
    bound, problems = [], []
    known = [level.lower() for level in levels]
    for clause in clauses:
        if clause.level.lower() in known:
            depth = known.index(clause.level.lower()) + 1
            is_together = clause.kind == affinity_grammar.TOGETHER
            bound.append(
                DomainRule(clause.text, is_together, depth, clause.number)
            )
        elif clause.level:
            cause = exceptions.no_such('topology level', clause.level, levels)
            if not levels:
                cause = 'resource_provider_topology_levels is not set'
            problems.append(f'{clause.text}: {cause}')
    return bound, problems


class Census:
    """How many of a group's servers each domain has.

    With no server group, it counts the servers of this request.
    """

    def __init__(self, request: model.Request) -> None:
        self._depths = range(1, len(request.levels) + 1)
        # By domain, of every level: the least and the most that it may have.
        self.least = collections.Counter[model.Path]()
        self.most = collections.Counter[model.Path]()
        # By depth: the domains that have members. None is an unknown one.
        self.occupied: dict[int, set[model.Path | None]] = {
            depth: set() for depth in self._depths
        }
        group = request.server_group
        for placed in group.placed if group else ():
            self.add(*placed)

    def add(
        self,
        path: model.Path,
        least: int = 1,
        most: int = 1,
        other_ends: tuple[model.Path, ...] = (),
    ) -> None:
        ends = path, *other_ends
        for depth in self._depths:
            for one in {domain(end, depth) for end in ends}:
                if most:
                    self.occupied[depth].add(one)
                if one is not None:
                    self.least[one] += least
                    self.most[one] += most

    def allows(self, rule: DomainRule, path: model.Path) -> bool:
        """Whether one more server there keeps to the rule."""
        there = domain(path, rule.depth)
        if there is None:
            return False
        if rule.is_together:
            return self.occupied[rule.depth] <= {there}
        return self.most[there] < rule.limit

"""Chooses the domains for all the servers of one request."""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rp_weigher.scoring import model
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.domains.domain_rules import Census
from rp_weigher.scoring.domains.domain_rules import DomainRule

# By hosts' whole path: how many of the servers those hosts could take.
Rooms = Mapping[model.Path, int]


class Planner:
    def __init__(
        self,
        servers: int,
        census: Census,
        hard: Sequence[DomainRule],
        preferred: Sequence[DomainRule],
        tight_to: int = 0,
    ) -> None:
        """The levels below a ``together`` are kept tight to that depth."""
        self._servers = servers
        self._census = census
        self._limits: dict[int, int] = {}
        for rule in hard:
            if not rule.is_together:
                limit = self._limits.get(rule.depth, rule.limit)
                self._limits[rule.depth] = min(limit, rule.limit)
        # All the servers must be in one domain of this depth.
        self._within = max((r.depth for r in hard if r.is_together), default=0)
        self._depths = sorted({r.depth for r in preferred if r.is_together})
        self.deepest = max([self._within, *self._depths])
        apart = [r.depth for r in [*hard, *preferred] if not r.is_together]
        self._below = range(self.deepest + 1, min([tight_to + 1, *apart]))

    def capacity(self, rooms: Rooms) -> int:
        """What those hosts take together, within the ``apart`` limits."""
        for depth in sorted(self._limits, reverse=True):
            rooms = {
                domain: min(
                    sum(its.values()),
                    max(self._limits[depth] - self._census.most[domain], 0),
                )
                for domain, its in _by_domain(rooms, depth).items()
            }
        return sum(rooms.values())

    def choose(self, rooms: Rooms) -> set[model.Path] | None:
        """The paths in the fewest domains, and then in the smallest.

        None if there is not room for all the servers in known domains.
        """
        options = []
        for scope in self._scopes(_known(rooms, self.deepest)):
            if self.capacity(scope) >= self._servers:
                for depth in self._depths:
                    scope = self._fewest(scope, depth)
                for depth in self._below:
                    named = _known(scope, depth)
                    if self.capacity(named) >= self._servers:
                        scope = self._fewest(named, depth)
                options.append(scope)
        return set(min(options, key=self._cost)) if options else None

    def _scopes(self, rooms: Rooms) -> Iterator[Rooms]:
        """Each domain that could hold them all; without a hard rule, all."""
        if not self._within:
            yield rooms
        for depth in range(max(self._within, 1), self.deepest + 1):
            yield from _by_domain(rooms, depth).values()

    def _fewest(self, rooms: Rooms, depth: int) -> Rooms:
        """The largest domains first, and last the smallest that will do."""
        others = _by_domain(rooms, depth)
        chosen: dict[model.Path, int] = {}
        # One that already has members costs nothing.
        for domain in self._census.occupied[depth].intersection(others):
            chosen |= others.pop(domain or ())
        while self.capacity(chosen) < self._servers:
            after = {
                domain: self.capacity(chosen | its)
                for domain, its in sorted(others.items())
            }
            enough = [d for d in after if after[d] >= self._servers]
            best = max(after, key=after.__getitem__)
            chosen |= others.pop(
                min(enough, key=after.__getitem__, default=best)
            )
        return chosen

    def _cost(self, rooms: Rooms) -> tuple[object, ...]:
        """Domains at the levels asked for, then at the others; then size."""
        depths = [*self._depths, *range(1, self.deepest + 1), *self._below]
        spans = [self._span(rooms, depth) for depth in depths]
        return *spans, self.capacity(rooms), sorted(map(str, rooms))

    def _span(self, paths: Iterable[model.Path], depth: int) -> int:
        domains = {path[:depth] for path in paths}
        return len(self._census.occupied[depth] | domains)


def _known(rooms: Rooms, depth: int) -> Rooms:
    return {
        path: room
        for path, room in rooms.items()
        if room and domain_rules.domain(path, depth) is not None
    }


def _by_domain(
    rooms: Rooms, depth: int
) -> dict[model.Path, dict[model.Path, int]]:
    found = collections.defaultdict[model.Path, dict[model.Path, int]](dict)
    for path, room in rooms.items():
        found[path[:depth]][path] = room
    return dict(found)

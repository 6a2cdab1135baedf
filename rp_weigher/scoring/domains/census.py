"""How many of a group's servers each domain has."""

import collections

from rp_weigher.scoring import model
from rp_weigher.scoring.domains import domain_rules


class Census:
    """With no server group, it counts the servers of this request."""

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
            for domain in {domain_rules.domain(end, depth) for end in ends}:
                if most:
                    self.occupied[depth].add(domain)
                if domain is not None:
                    self.least[domain] += least
                    self.most[domain] += most

    def allows(self, rule: domain_rules.DomainRule, path: model.Path) -> bool:
        """Whether one more server there keeps to the rule."""
        domain = domain_rules.domain(path, rule.depth)
        if domain is None:
            return False
        if rule.is_together:
            return self.occupied[rule.depth] <= {domain}
        return self.most[domain] < rule.limit

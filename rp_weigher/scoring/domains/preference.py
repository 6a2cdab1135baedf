"""How well a domain suits the next server of a group or a request."""

from rp_weigher.scoring import model
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.domains.domain_rules import Census

# An unknown domain satisfies no rule.
_UNKNOWN = -(2**31)


class Preference:
    """The ``prefer`` rules come first, then what the group's policy implies.

    ``sign`` is +1 for a policy that draws servers together, and -1 for one
    that keeps them apart.
    """

    def __init__(self, request: model.Request, sign: int) -> None:
        self.census = Census(request)
        self._levels = request.levels
        depths = range(1, len(request.levels) + 1)
        # Each is a depth, and whether members there attract.
        self._wishes: list[tuple[int, bool]] = []
        for rule in domain_rules.soft(request)[0]:
            # If that domain is full, the nearest is next best.
            wider = (
                range(rule.depth, 0, -1) if rule.is_together else [rule.depth]
            )
            self._wishes += [(depth, rule.is_together) for depth in wider]
        if sign:
            implied = reversed(depths) if sign > 0 else depths
            self._wishes += [(depth, sign > 0) for depth in implied]

    def __bool__(self) -> bool:
        return bool(self._wishes)

    def of(self, path: model.Path) -> tuple[int, ...]:
        """The higher is the better."""
        found = []
        for depth, attracts in self._wishes:
            domain = domain_rules.domain(path, depth)
            if domain is None:
                found.append(_UNKNOWN)
            else:
                count = self.census.least[domain]
                found.append(min(count, 1) if attracts else -count)
        return tuple(found)

    def describe(self, path: model.Path) -> str:
        depth = max((depth for depth, _ in self._wishes), default=0)
        name = domain_rules.name(path[:depth])
        return f'in {self._levels[depth - 1]} {name}' if depth else ''

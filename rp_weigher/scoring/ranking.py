"""Runs the rules over a host's candidates and picks the best."""

from collections.abc import Mapping, Sequence
import math
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rule import Rule

# Totals are exact up to here, and are squeezed, in order, to under twice
# this. Two hosts so differ by less than Nova's build-failure weight, 1e6.
LINEAR_LIMIT = 240_000.0

RuleClasses = Mapping[str, type[Rule]]


class Term(NamedTuple):
    name: str
    rule: Rule
    factor: float


class Score(NamedTuple):
    total: float
    candidate: model.Candidate
    position: int  # of the candidate in the list that was ranked
    terms: Sequence[Term]
    points: Sequence[float]  # by term

    def by_rule(self) -> dict[str, float]:
        return {
            term.name: points
            for term, points in zip(self.terms, self.points, strict=True)
        }

    def reasons(self) -> dict[str, str]:
        return {
            term.name: _reason(term.rule, self.candidate)
            for term in self.terms
        }


class Ranker:
    """Serves one request.

    A rule that fails is left out from then on, and is listed in ``failures``.
    Scores from before that still include it.
    """

    def __init__(self, request: model.Request, rules: RuleClasses) -> None:
        self.request = request
        self.failures: dict[str, Exception] = {}
        self._rules = rules
        self._terms: dict[Policy, list[Term]] = {}

    def best(
        self,
        policy: Policy,
        candidates: Sequence[model.Candidate],
    ) -> Score:
        terms = self._terms.get(policy)
        if terms is None:
            terms = self._terms[policy] = self._prepare(policy)
        if not terms:
            return Score(0.0, candidates[0], 0, (), ())

        best_total, best = -math.inf, 0
        best_points: list[float] = []
        for position, candidate in enumerate(candidates):
            points = []
            for name, rule, factor in terms:
                try:
                    value = factor * rule.score(candidate)
                    if not -1e100 < value < 1e100:
                        raise ValueError(f'it scored {value}')
                except Exception as error:
                    self.failures[name] = error
                    self._terms.clear()
                    return self.best(policy, candidates)
                points.append(value)
            total = sum(points)
            if total > best_total or (
                total == best_total and _precedes(candidate, candidates[best])
            ):
                best_total, best, best_points = total, position, points

        if abs(best_total) > LINEAR_LIMIT:
            squeezed = LINEAR_LIMIT * (2 - LINEAR_LIMIT / abs(best_total))
            scale = squeezed / abs(best_total)
            best_points = [value * scale for value in best_points]
            best_total = math.copysign(squeezed, best_total)
        return Score(best_total, candidates[best], best, terms, best_points)

    def _prepare(self, policy: Policy) -> list[Term]:
        terms = []
        for name, rule_class in self._rules.items():
            # Only the capacity rule follows the sign.
            multiplier = abs(policy.weight_multiplier)
            multiplier *= policy.rule_multipliers.get(name, 1.0)
            if not multiplier or name in self.failures:
                continue
            try:
                rule = rule_class(self.request, policy)
                if rule.applies():
                    terms.append(Term(name, rule, multiplier * rule.worth))
            except Exception as error:
                self.failures[name] = error
                self._terms.clear()
        return terms


def _precedes(one: model.Candidate, other: model.Candidate) -> bool:
    """Settles a tie in a way that does not depend on Placement's order."""
    providers, rivals = sorted(one.allocations), sorted(other.allocations)
    if providers != rivals:
        return providers < rivals
    return _details(one) < _details(other)


def _details(
    candidate: model.Candidate,
) -> list[tuple[str, list[tuple[str, int]]]]:
    return [
        (uuid, sorted(amounts.items()))
        for uuid, amounts in sorted(candidate.allocations.items())
    ]


def _reason(rule: Rule, candidate: model.Candidate) -> str:
    try:
        return str(rule.reason(candidate))
    except Exception as error:
        return f'no reason given ({error!r})'

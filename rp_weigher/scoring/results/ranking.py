"""Runs the rules over a host's candidates and picks the best."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
import math
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.results import limits
from rp_weigher.scoring.rule import Combined
from rp_weigher.scoring.rule import Matters
from rp_weigher.scoring.rule import Reads
from rp_weigher.scoring.rule import Rule

# Scales capacity down to a thousandth of the range of a weigher of Nova's.
TIE_BREAKER = 1e-3

RuleClasses = Mapping[str, type[Rule]]


class RuleFailed(Exception):
    """Its cause is what the rule raised."""

    def __init__(self, name: str) -> None:
        self.name = name


class Term(NamedTuple):
    """One preference of a rule; most rules have only one."""

    name: str
    rule: Rule
    part: Rule
    factor: float
    matters: Matters


class Score(NamedTuple):
    total: float
    candidate: model.Candidate
    position: int  # of the candidate in the list that was ranked
    terms: Sequence[Term]
    points: Sequence[float]  # by term
    unlimited: Sequence[float]  # the same, as the rules gave them

    def by_rule(self) -> dict[str, float]:
        points = dict.fromkeys(sorted(term.name for term in self.terms), 0.0)
        for term, value in zip(self.terms, self.points, strict=True):
            points[term.name] += value
        return points

    def merit(self, least: Matters) -> float:
        """The points of the preferences that matter at least so much."""
        pairs = zip(self.terms, self.points, strict=True)
        return math.fsum([p for term, p in pairs if term.matters >= least])

    def reasons(self) -> dict[str, str]:
        rules = {term.name: term.rule for term in self.terms}
        return {
            name: _words(rules[name].reason, self.candidate)
            for name in sorted(rules)
        }

    def detail(self, name: str, other: 'Score') -> str:
        """Of the rule's preference on which the two differ the most."""
        theirs = {
            type(term.part): points
            for term, points in zip(other.terms, other.points, strict=True)
        }
        gaps = {
            term.part: abs(points - theirs.get(type(term.part), 0.0))
            for term, points in zip(self.terms, self.points, strict=True)
            if term.name == name
        }
        if not gaps:
            return ''
        return _words(max(gaps, key=gaps.__getitem__).detail, self.candidate)


class Ranker:
    """The rules that apply to one request under one policy.

    Building it, and each method, can raise RuleFailed.
    """

    def __init__(
        self, request: model.Request, policy: Policy, rules: RuleClasses
    ) -> None:
        terms = []
        for name, rule_class in rules.items():
            try:
                terms += _terms(name, rule_class, request, policy)
            except Exception as error:
                raise RuleFailed(name) from error
        self._arrange(terms)

    def leave_out(self, name: str) -> None:
        self._arrange([term for term in self.terms if term.name != name])

    def _arrange(self, terms: list[Term]) -> None:
        self._of_host = [t for t in terms if t.part.reads is Reads.HOST]
        self._of_amounts = [t for t in terms if t.part.reads is Reads.AMOUNTS]
        self._of_candidate = [
            term
            for term in terms
            if term.part.reads not in (Reads.HOST, Reads.AMOUNTS)
        ]
        self.terms = self._of_host + self._of_amounts + self._of_candidate
        self.is_symmetric = all(term.rule.symmetric for term in terms)
        self._price_limit = _price_limit(self.terms)
        # The terms by which a host's score can depend on other hosts.
        self.surveyors = [
            term
            for term in terms
            if type(term.part).survey is not Rule.survey
            or type(term.part).stale_after is not Rule.stale_after
        ]

    def survey(self, hosts: Sequence[Sequence[model.Candidate]]) -> set[str]:
        """Returns the hosts whose scores no longer hold."""
        return self._stale(lambda part: part.survey(hosts) or ())

    def stale_after(self, claimed: model.Candidate) -> set[str]:
        return self._stale(lambda part: part.stale_after(claimed))

    def _stale(self, ask: Callable[[Rule], Iterable[str]]) -> set[str]:
        stale: set[str] = set()
        for term in self.surveyors:
            try:
                stale.update(ask(term.part))
            except Exception as error:
                raise RuleFailed(term.name) from error
        return stale

    def unsurveyed(self, candidate: model.Candidate) -> float:
        """The points of the terms that need no survey."""
        terms = [term for term in self.terms if term not in self.surveyors]
        return math.fsum(_points(terms, candidate))

    def best(self, candidates: Sequence[model.Candidate]) -> Score:
        """``candidates`` are those of one host."""
        if len(candidates) == 1 or not self.terms:
            best, points = 0, _points(self.terms, candidates[0])
        else:
            best, points = self._best_of_several(candidates)
        return self._score(candidates[best], best, points)

    def again(
        self,
        candidate: model.Candidate,
        position: int,
        points: Sequence[float],
        fresh: Sequence[int],
    ) -> Score:
        """From unlimited points, but for the terms at the ``fresh`` places."""
        if fresh:
            points = list(points)
            for place in fresh:
                [points[place]] = _points([self.terms[place]], candidate)
        return self._score(candidate, position, points)

    def _score(
        self,
        candidate: model.Candidate,
        position: int,
        points: Sequence[float],
    ) -> Score:
        limit = self._price_limit
        total, limited = limits.total_of(
            limit.applied(points) if limit else points
        )
        return Score(total, candidate, position, self.terms, limited, points)

    def _best_of_several(
        self, candidates: Sequence[model.Candidate]
    ) -> tuple[int, list[float]]:
        host = candidates[0].host
        of_amounts, of_candidate = self._of_amounts, self._of_candidate
        common = []
        if len(host.providers) == len(host.tree):
            common = _points(self._of_host, candidates[0])
        else:  # the traits depend on the sharing providers used
            of_amounts = self._of_host + of_amounts
        known: dict[Hashable, list[float]] = {}
        best, best_total, best_points = 0, -math.inf, common
        for position, candidate in enumerate(candidates):
            points = common
            if of_amounts:
                points = known.get(outline := _outline(candidate), common)
                if points is common:
                    points = common + _points(of_amounts, candidate)
                    known[outline] = points
            if of_candidate:
                points = points + _points(of_candidate, candidate)
            total = math.fsum(points)
            if total > best_total or (
                total == best_total and _precedes(candidate, candidates[best])
            ):
                best, best_total, best_points = position, total, points
        return best, best_points


def _price_limit(terms: Sequence[Term]) -> limits.PriceLimit | None:
    worths = [t.rule.worth for t in terms if t.rule.outweighs_room]
    prices = [t for t in terms if t.matters is Matters.ROOM]
    if not (worths and prices):
        return None
    multiplier = max(term.factor / term.rule.worth for term in prices)
    matters = [term.matters for term in terms]
    return limits.PriceLimit(matters, min(worths) * multiplier)


def _terms(
    name: str, rule_class: type[Rule], request: model.Request, policy: Policy
) -> list[Term]:
    # Only the capacity rule follows the sign.
    multiplier = abs(policy.weight_multiplier)
    multiplier *= policy.rule_multipliers.get(name, 1.0)
    if not multiplier or not (rule := rule_class(request, policy)).applies():
        return []
    parts = rule.parts if isinstance(rule, Combined) else [rule]
    factor = multiplier * rule.worth
    least = (
        factor * TIE_BREAKER if policy.capacity_only_breaks_ties else factor
    )
    return [
        Term(
            name,
            rule,
            part,
            factor if part.matters > Matters.CAPACITY else least,
            Matters(part.matters),
        )
        for part in parts
    ]


def _points(terms: Iterable[Term], candidate: model.Candidate) -> list[float]:
    points = []
    try:
        for name, _, part, factor, _ in terms:  # noqa: B007
            value = factor * part.score(candidate)
            if not -1e100 < value < 1e100:
                raise ValueError(f'it scored {value}')
            points.append(value)
    except Exception as error:
        raise RuleFailed(name) from error
    return points


def _outline(candidate: model.Candidate) -> Hashable:
    """Equal for candidates that take the same from identical providers."""
    host = candidate.host
    outline: list[Hashable] = []
    for uuid, amounts in candidate.allocations.items():
        _, parent, inventories, traits = host.providers[uuid]
        if parent is None or uuid not in host.tree:
            outline += uuid, *amounts.items()
        else:
            outline += parent, *amounts.items(), *inventories.items(), *traits
    return tuple(outline)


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


def _words(
    describe: Callable[[model.Candidate], str], candidate: model.Candidate
) -> str:
    try:
        return str(describe(candidate))
    except Exception as error:
        return f'no reason given ({error!r})'

"""A request's rules under each policy, less those that have failed."""

from collections.abc import Callable
import functools
from typing import TypeVar

from rp_weigher.scoring import model
from rp_weigher.scoring.cycle import score_cache
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.results import ranking

_Result = TypeVar('_Result')


class Rankers:
    """A rule that fails is left out on every host from then on."""

    def __init__(
        self,
        request: model.Request,
        rules: ranking.RuleClasses,
        notifier: listeners.Notifier,
        forget_scores: Callable[[], None],
        cache: score_cache.ScoreCache | None,
    ) -> None:
        self.rules = dict(rules)
        self.failed: set[str] = set()
        # Those that have been asked for.
        self.by_policy: dict[Policy, ranking.Ranker] = {}
        self._request = request
        self._notifier = notifier
        self._forget_scores = forget_scores
        self._cache = cache
        self._scorers: dict[Policy, score_cache.Scorer] = {}

    def restart(self, request: model.Request) -> None:
        self._request = request
        self.by_policy.clear()
        self._scorers.clear()
        self._forget_scores()

    def of(self, policy: Policy) -> ranking.Ranker:
        if policy not in self.by_policy:
            self.by_policy[policy] = self.without_failing_rules(
                lambda: ranking.Ranker(self._request, policy, self.rules)
            )
        return self.by_policy[policy]

    def scorer(self, policy: Policy) -> score_cache.Scorer:
        if policy not in self._scorers:
            ranker = self.of(policy)
            self._scorers[policy] = (
                self._cache.scorer(self._request, policy, ranker)
                if self._cache
                else functools.partial(score_cache.afresh, ranker)
            )
        return self._scorers[policy]

    def without_failing_rules(self, work: Callable[[], _Result]) -> _Result:
        """Starts it again each time that a rule fails."""
        while True:
            try:
                return work()
            except ranking.RuleFailed as failure:
                self.leave_out(failure)

    def leave_out(self, failure: ranking.RuleFailed) -> None:
        """Every host must be judged by the same rules."""
        name, error = failure.name, failure.__cause__
        del self.rules[name]
        self.failed.add(name)
        for ranker in self.by_policy.values():
            ranker.leave_out(name)
        self._scorers.clear()
        self._forget_scores()
        what = f'the rule {name}, which failed: {error!r}'
        self._notifier.faulted(listeners.Where.RULE, what, error)

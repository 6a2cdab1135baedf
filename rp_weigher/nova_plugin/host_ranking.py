"""Scores the HostStates of one request, and remembers what still holds."""

from collections.abc import Callable, Sequence
from typing import Any

from rp_weigher.conf import options
from rp_weigher.conf import policies
from rp_weigher.nova_plugin import candidates
from rp_weigher.nova_plugin import convert
from rp_weigher.scoring import model
from rp_weigher.scoring import ranking
from rp_weigher.scoring.policy import Policy


class HostRanking:
    def __init__(
        self,
        request: model.Request,
        policy: Policy,
        rules: ranking.RuleClasses,
        warn: Callable[[str], None],
    ) -> None:
        self._ranker = ranking.Ranker(request, rules)
        self._with_numa = request.guest is not None
        self._policy = policy
        self._warn = warn
        self._overrides: dict[int, list[tuple[str, str]]] = {}
        self._policies = {frozenset[tuple[str, str]](): policy}
        # All by the compute node's UUID.
        self.scores: dict[str, ranking.Score] = {}
        self._hosts: dict[str, model.Host] = {}
        self._scored: dict[str, tuple[int, candidates.Json]] = {}

    def host(self, state: Any) -> model.Host:
        host = self._hosts.get(state.uuid)
        if host is None:
            host = self._hosts[state.uuid] = convert.host(
                state, state.provider_summaries, self._with_numa
            )
        return host

    def forget(self, state: Any) -> None:
        """Call when a claim has changed the host."""
        self._hosts.pop(state.uuid, None)
        self._scored.pop(state.uuid, None)

    def rank(self, states: Sequence[Any]) -> list[float]:
        """The hosts' totals. Puts each one's best candidate first."""
        failures = self._ranker.failures
        while True:
            known = len(failures)
            totals = [self._total(state) for state in states]
            if len(failures) == known:
                return totals
            # Every host must be judged by the same rules.
            self._scored.clear()
            for name, error in failures.items():
                self._warn(f'the rule {name}, which failed: {error!r}')

    def _total(self, state: Any) -> float:
        uuid, requests = state.uuid, state.allocation_candidates
        if not requests:
            return 0.0
        # Filters only ever remove candidates.
        count, first = self._scored.get(uuid, (0, None))
        if count == len(requests) and first is requests[0]:
            return self.scores[uuid].total

        host = self.host(state)
        aggregates = state.aggregates
        score = self.scores[uuid] = self._ranker.best(
            self._policy_for(aggregates) if aggregates else self._policy,
            [convert.candidate(host, request) for request in requests],
        )
        if score.position:
            requests.insert(0, requests.pop(score.position))
        self._scored[uuid] = len(requests), requests[0]
        return score.total

    def _policy_for(self, aggregates: Sequence[Any]) -> Policy:
        metadata: list[tuple[str, str]] = []
        for aggregate in aggregates:
            if id(aggregate) not in self._overrides:
                self._overrides[id(aggregate)] = [
                    item
                    for item in aggregate.metadata.items()
                    if item[0].startswith(options.PREFIX)
                ]
            metadata += self._overrides[id(aggregate)]
        key = frozenset(metadata)
        if key not in self._policies:
            policy, problems = policies.with_overrides(self._policy, metadata)
            self._policies[key] = policy
            for problem in problems:
                self._warn(problem)
        return self._policies[key]

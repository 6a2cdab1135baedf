"""Spares Placement a query, for as long as the request does not need it.

One that fails without it is tried again on a whole, fresh answer.
"""

from collections.abc import Callable
import dataclasses
import time
from typing import Any

from rp_weigher.nova_plugin.known_hosts import KnownHosts
from rp_weigher.nova_plugin.recent_answers import Kept
from rp_weigher.nova_plugin.recent_answers import RecentAnswers
from rp_weigher.nova_plugin.recent_answers import Scores
from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy

# Candidates, summaries and a microversion; Nones, or None, on an error.
Answer = Any


class PartialAnswers:
    """For one request."""

    def __init__(self, policy: Policy, recent: RecentAnswers) -> None:
        self._policy, self.recent = policy, recent
        if not (policy.accelerate and policy.reuse_seconds):
            recent.clear()
        # What the request has had in place of Placement's whole answer.
        self.is_reused = self.lacks_fallback = False
        self._may_reuse = False
        self._known: KnownHosts | None = None
        self._shortlist = 0
        self._first: Answer = None
        self._query = ''
        self._kept: Kept | None = None

    @property
    def are_used(self) -> bool:
        return self.is_reused or self.lacks_fallback

    def allow_reuse(self) -> None:
        self._may_reuse = bool(self._policy.reuse_seconds)

    def allow_no_fallback(self, known: KnownHosts, shortlist: int) -> None:
        """For a request whose shortlist has so many hosts."""
        self._known, self._shortlist = known, shortlist

    def stop(self) -> None:
        """Every later query is Placement's to answer."""
        if self.is_reused:
            self.recent.clear()
        self.is_reused = self.lacks_fallback = False
        self._known = self._kept = None
        self._first = self._first or ()

    def answer(
        self,
        query: Any,
        ask: Callable[[], Answer],
        may_keep: Callable[[], bool],
    ) -> Answer:
        """``may_keep`` says whether the answer lists all the candidates."""
        is_first = self._first is None
        if not is_first and self._has_shortlist_without_fallback():
            self.lacks_fallback = True
            return [], {}, self._first[2]
        if self._may_reuse:
            answer = self._reused_or_kept(
                query.to_querystring(), ask, may_keep, is_first
            )
        else:
            answer = ask()
        if is_first:
            self._first = answer or ()
        return answer

    def scores(self, request: model.Request) -> dict[str, float]:
        """By host: those of a like request's shortlist that still hold."""
        kept = self._kept
        if not (
            kept and kept.scores and kept.scores.key == self._key(request)
        ):
            return {}
        return {
            host: score
            for host, (counted, score) in kept.scores.by_host.items()
            if kept.counted.get(host, 0) == counted
        }

    def keep_scores(
        self, request: model.Request, scores: dict[str, float]
    ) -> None:
        if kept := self._kept:
            by_host = {
                h: (kept.counted.get(h, 0), s) for h, s in scores.items()
            }
            self.recent.keep_scores(
                self._query, kept, Scores(self._key(request), by_host)
            )

    def _key(self, request: model.Request) -> list[object]:
        fields = dataclasses.fields(request)
        return [self._policy, *(getattr(request, f.name) for f in fields)]

    def _reused_or_kept(
        self,
        query: str,
        ask: Callable[[], Answer],
        may_keep: Callable[[], bool],
        is_first: bool,
    ) -> Answer:
        self._query, seconds = query, self._policy.reuse_seconds
        kept = self.recent.get(query, seconds) if is_first else None
        self.is_reused = kept is not None
        if kept is None:
            asked_at, answer = time.monotonic(), ask()
            if not (answer and answer[0] and may_keep()):
                return answer
            kept = Kept(answer[0], answer[1], answer[2], asked_at)
            self.recent.keep(query, kept)
        self._kept = kept
        # Nova adds to what it gets.
        return list(kept.claims), dict(kept.summaries), kept.version

    def _has_shortlist_without_fallback(self) -> bool:
        """Hosts that only the query for VCPU offers come last on it."""
        if not (self._known and self._first and self._first[0]):
            return False
        claims, summaries, _ = self._first
        hosts = {
            summaries[uuid]['root_provider_uuid']
            for claim in claims
            for uuid, held in claim['allocations'].items()
            if 'PCPU' in held['resources']
        }
        return len(hosts) > self._shortlist and all(
            map(self._known.get, hosts)
        )

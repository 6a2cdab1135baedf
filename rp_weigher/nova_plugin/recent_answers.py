"""Placement's latest answers, in which a worker counts its own claims."""

import collections
from collections.abc import Iterable
import dataclasses
import threading
import time
from typing import Any, NamedTuple

from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import ledger

# The most that is kept: answers, and their candidates and summaries in all.
MAX_ANSWERS, MAX_ITEMS = 16, 40_000


class Scores(NamedTuple):
    """Those by which a shortlist was drawn from an answer."""

    # The policy, and the fields of the request.
    key: list[object]
    # By host: the answer's claims on it by then, and its score.
    by_host: dict[str, tuple[int, float]]


@dataclasses.dataclass
class Kept:
    """Its containers are replaced and never changed, so threads share them."""

    claims: list[AllocationRequest]
    summaries: dict[str, Any]
    version: str
    asked_at: float
    # By host: how many claims have been counted in.
    counted: dict[str, int] = dataclasses.field(default_factory=dict)
    scores: Scores | None = None

    def count(self, claim: AllocationRequest) -> None:
        changed = ledger.after(self.summaries, claim, 1)
        if not changed:
            return
        self.summaries = summaries = {**self.summaries, **changed}
        roots = {each['root_provider_uuid'] for each in changed.values()}
        self.counted = self.counted | {
            r: self.counted.get(r, 0) + 1 for r in roots
        }
        self.claims = [
            each
            for each in self.claims
            if changed.keys().isdisjoint(each['allocations'])
            or ledger.fits(summaries, each)
        ]


class RecentAnswers:
    """By query. It is safe across threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept = collections.OrderedDict[str, Kept]()

    def get(self, query: str, seconds: float) -> Kept | None:
        """A copy, as of now, if it is no older and has a candidate left."""
        with self._lock:
            self._drop_older(seconds)
            kept = self._kept.get(query)
            return dataclasses.replace(kept) if kept and kept.claims else None

    def keep(self, query: str, answer: Kept) -> None:
        with self._lock:
            self._kept.pop(query, None)
            self._kept[query] = dataclasses.replace(answer)
            while len(self._kept) > MAX_ANSWERS or (
                _size(self._kept.values()) > MAX_ITEMS
            ):
                self._kept.popitem(last=False)

    def keep_scores(self, query: str, of: Kept, scores: Scores) -> None:
        with self._lock:
            kept = self._kept.get(query)
            if kept and kept.asked_at == of.asked_at:
                kept.scores = scores

    def count(self, claim: AllocationRequest) -> None:
        """In every answer, as other flavors use the same hosts."""
        with self._lock:
            for kept in self._kept.values():
                kept.count(claim)

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()

    def _drop_older(self, seconds: float) -> None:
        oldest = time.monotonic() - seconds
        for query in [
            q for q, k in self._kept.items() if k.asked_at <= oldest
        ]:
            del self._kept[query]


def _size(answers: Iterable[Kept]) -> int:
    return sum(len(each.claims) + len(each.summaries) for each in answers)

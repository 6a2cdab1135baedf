"""Remembers the points of a host that has not changed, for like requests.

A rule's declared ``facts`` decide whether its points may be remembered. Any
other rule, and one that surveys the hosts, is asked for every request.
"""

from collections.abc import Callable, Hashable, Sequence
import dataclasses
import functools
from typing import NamedTuple
import weakref

from rp_weigher.scoring import allocation_requests
from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle.request_keys import RequestKeys
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.results import ranking
from rp_weigher.scoring.rule import Facts
from rp_weigher.scoring.rule import Reads

# In a host's ``memo``: an object that is the same for as long as the host is,
# but for its servers. A host without one is always scored.
VERSION = 'version'

# Each takes about 0.4 MB for 1,000 hosts. The least recently used goes.
MAX_KINDS = 16
MAX_CANDIDATES = 32

# What a host's version and a request's key cover between them.
_COVERED = (
    Facts.SETTINGS
    | Facts.RESOURCES
    | Facts.IDENTITY
    | Facts.PROJECT
    | Facts.LOAD
)
# A field of the request that only a rule which declares so may read.
_DECLARED_FIELDS = {'project_id': Facts.PROJECT, 'load': Facts.LOAD}


class CachedScore(NamedTuple):
    # The keys of the host's candidates, sorted; and that of the best.
    candidates: tuple[str, ...]
    best: str
    points: Sequence[float]


_ByVersion = weakref.WeakKeyDictionary[object, CachedScore]
# Scores one host by its best candidate.
Scorer = Callable[[model.Host, Sequence[AllocationRequest]], ranking.Score]


def afresh(
    ranker: ranking.Ranker, host: model.Host, held: Sequence[AllocationRequest]
) -> ranking.Score:
    return ranker.best([allocation_requests.candidate(host, c) for c in held])


class ScoreCache:
    """Safe across threads, as an entry never changes."""

    def __init__(self) -> None:
        self._scores: Callable[[Hashable], _ByVersion] = functools.lru_cache(
            MAX_KINDS
        )(lambda kind: weakref.WeakKeyDictionary())

    def scorer(
        self, request: model.Request, policy: Policy, ranker: ranking.Ranker
    ) -> Scorer:
        """For as long as the ranker has the same terms."""
        # A group has other members each time, so no request is like another.
        if request.server_group:
            return functools.partial(afresh, ranker)
        fresh, read = [], Facts.NOTHING
        for number, term in enumerate(ranker.terms):
            if term.rule.facts in _COVERED and term not in ranker.surveyors:
                read |= term.rule.facts
            else:
                fresh.append(number)
        asked = [
            getattr(request, field.name)
            for field in dataclasses.fields(request)
            if _DECLARED_FIELDS.get(field.name, Facts.NOTHING) in read
        ]
        keys = RequestKeys(request)
        text = keys.of([asked, policy])
        # An object that shows only its address may have changed.
        if not read or ' at 0x' in text:
            return functools.partial(afresh, ranker)
        terms = tuple((type(term.part), term.factor) for term in ranker.terms)
        return _Scorer(ranker, fresh, keys, self._scores((text, terms))).best


class _Scorer:
    def __init__(
        self,
        ranker: ranking.Ranker,
        fresh: Sequence[int],
        keys: RequestKeys,
        scores: _ByVersion,
    ) -> None:
        """``fresh`` are the places of the terms that must be asked again."""
        self._ranker = ranker
        self._fresh = fresh
        self._keys = keys
        self._scores = scores
        self._fresh_read_only_hosts = all(
            ranker.terms[number].part.reads is Reads.HOST for number in fresh
        )

    def best(
        self, host: model.Host, held: Sequence[AllocationRequest]
    ) -> ranking.Score:
        version = host.memo.get(VERSION)
        if version is None or (
            len(held) > 1 and not self._may_remember_best(host, len(held))
        ):
            return afresh(self._ranker, host, held)
        keys = self._keys.of_candidates(held)
        offered, cached = tuple(sorted(keys)), self._scores.get(version)
        if cached and cached.candidates == offered:
            position = keys.index(cached.best)
            best = allocation_requests.candidate(host, held[position])
            return self._ranker.again(
                best, position, cached.points, self._fresh
            )
        score = afresh(self._ranker, host, held)
        self._scores[version] = CachedScore(
            offered, keys[score.position], score.unlimited
        )
        return score

    def _may_remember_best(self, host: model.Host, candidates: int) -> bool:
        """Not if a term that is asked again could prefer another."""
        has_sharing = len(host.providers) > len(host.tree)
        return candidates <= MAX_CANDIDATES and (
            not self._fresh
            or (self._fresh_read_only_hosts and not has_sharing)
        )

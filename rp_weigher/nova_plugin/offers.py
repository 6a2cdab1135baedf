"""Which of Placement's candidates each host still has, within one request."""

from collections.abc import Mapping, Sequence
from typing import Any

from rp_weigher.nova_plugin import candidates
from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin import host_ranking
from rp_weigher.scoring import model
from rp_weigher.scoring.specs import constraints

Json = candidates.Json

SPENT = 'earlier servers of this request took what it had'
PARTIAL_GROUP = 'it offers only part of a PCIe device group'


class Offers:
    """Adds each host that it removes to ``removed``, with the cause."""

    def __init__(
        self,
        request: model.Request,
        hard: Sequence[constraints.Constraint],
        sieve: candidates.Sieve,
        ranking: host_ranking.HostRanking,
        removed: dict[str, str],
    ) -> None:
        self._request = request
        self._hard = hard
        self._sieve = sieve
        self._ranking = ranking
        self._removed = removed
        self._summaries: dict[str, Json] = {}
        self._trees: dict[str, dict[str, Json]] = {}
        # By host: candidates that break a hard rule now, but may not later.
        self._withheld: dict[str, list[Json]] = {}
        self._changed: set[str] = set()

    def load(self, summaries: Mapping[str, Json]) -> None:
        self._summaries = dict(summaries)
        for uuid, summary in summaries.items():
            root = summary['root_provider_uuid']
            self._trees.setdefault(root, {})[uuid] = summary

    def admit(self, state: Any, offered: Sequence[Json]) -> Sequence[Json]:
        """Sets the host's ``provider_summaries``; returns what it keeps."""
        requests = self._sieve.sift(offered, self._summaries)
        if not requests:
            self._removed[convert.host_name(state)] = PARTIAL_GROUP
            return requests
        state.provider_summaries = summaries = self._trees[state.uuid]
        for request in requests:
            for uuid in request['allocations']:
                if uuid not in summaries:
                    summaries[uuid] = self._summaries[uuid]
        return self._enforce(state, requests) if self._hard else requests

    def count(self, claim: Json) -> None:
        for uuid, allocation in claim['allocations'].items():
            self._summaries[uuid] = candidates.after_claim(
                self._summaries[uuid], allocation['resources']
            )
            self._changed.add(uuid)

    def remaining(self, states: Any) -> Any:
        """The hosts that can take another server after the claims counted."""
        if not self._changed:
            return states
        is_untouched = self._changed.isdisjoint
        self._changed = set()
        return [
            state
            for state in states
            if is_untouched(state.provider_summaries) or self._update(state)
        ]

    def _update(self, state: Any) -> bool:
        self._ranking.forget(state)
        state.provider_summaries = summaries = {
            uuid: self._summaries[uuid] for uuid in state.provider_summaries
        }
        withheld = self._withheld.get(state.uuid, [])
        requests = [
            request
            for request in [*state.allocation_candidates, *withheld]
            if candidates.fits(request, summaries)
        ]
        if not requests:
            self._removed[convert.host_name(state)] = SPENT
        elif self._hard:
            requests = self._enforce(state, requests)
        state.allocation_candidates = requests
        return bool(requests)

    def _enforce(self, state: Any, requests: Sequence[Json]) -> list[Json]:
        host = self._ranking.host(state)
        kept: list[Json] = []
        withheld = self._withheld[state.uuid] = []
        broken = set()
        for request in requests:
            candidate = convert.candidate(host, request)
            for rule in self._hard:
                if not rule.holds(self._request, candidate):
                    broken.add(rule.clause.text)
                    withheld.append(request)
                    break
            else:
                kept.append(request)
        if broken and not kept:
            self._removed[host.name] = '; '.join(sorted(broken))
        return kept

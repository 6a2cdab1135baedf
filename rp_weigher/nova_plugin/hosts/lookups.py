"""What one request asks Placement beyond Nova's own calls.

It uses Nova's client. A request goes on without an answer.
"""

from collections.abc import Mapping
import math
from typing import Any, NamedTuple

from rp_weigher.nova_plugin.compat import internals
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.results import listeners


class FreshSummaries(NamedTuple):
    summaries: Summaries
    # Then a host that is not in the summaries has no room.
    is_whole: bool


class Lookups:
    def __init__(
        self, client: Any, context: Any, notifier: listeners.Notifier
    ) -> None:
        # Nova's ResourceRequests: one, or two with the PCPU fallback.
        self.queries: list[Any] = []
        self._client = client
        self._context = context
        self._notifier = notifier
        self._names: dict[str, Mapping[str, str]] = {}

    def provider_names(self, root: str) -> Mapping[str, str]:
        if root not in self._names:
            self._names[root] = {}
            try:
                tree = self._client.get_providers_in_tree(self._context, root)
                self._names[root] = {p['uuid']: p['name'] for p in tree}
            except Exception as error:
                self.report("the providers' names", error)
        return self._names[root]

    def ask_again(self) -> FreshSummaries:
        answers = self._answers()
        is_cut = any(
            len(candidates) >= (internals.limit(query) or math.inf)
            for query, (candidates, _) in zip(
                self.queries, answers, strict=False
            )
        )
        return FreshSummaries(
            {u: each for _, found in answers for u, each in found.items()},
            bool(answers) and not is_cut,
        )

    def candidates(self) -> tuple[list[AllocationRequest], dict[str, Any]]:
        """Afresh, with their summaries."""
        candidates, summaries = [], {}
        for listed, found in self._answers():
            candidates += listed
            summaries.update(found)
        return candidates, summaries

    def _answers(self) -> list[tuple[list[AllocationRequest], dict[str, Any]]]:
        """One for each query, or none."""
        answers = []
        try:
            for query in self.queries:
                candidates, found, _ = self._client.get_allocation_candidates(
                    self._context, query
                )
                answers.append((list(candidates), dict(found)))
        except Exception as error:
            self.report('a second query', error)
            return []
        return answers

    def report(self, what: str, error: Exception) -> None:
        what = f'{what}, which Placement did not give: {error!r}'
        self._notifier.faulted(listeners.Where.LOOKUP, what, error)

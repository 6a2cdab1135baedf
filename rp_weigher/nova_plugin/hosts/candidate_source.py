"""Where one request's candidates come from, and how to ask afresh.

What it asks beyond Nova's own calls, a request can do without.
"""

import collections
from collections.abc import Mapping
import functools
import math
from typing import Any, NamedTuple

from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.hosts import narrowing
from rp_weigher.nova_plugin.hosts import providers
from rp_weigher.nova_plugin.hosts.providers import Ask
from rp_weigher.nova_plugin.hosts.providers import Reply
from rp_weigher.nova_plugin.hosts.summary_cache import SummaryCache
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.search.offer import Offer

# For a second query. Every permutation of the devices could exhaust memory.
MOST_CANDIDATES = 200_000


class Answer(NamedTuple):
    """Placement's, as Nova hands it to ``_schedule``."""

    # Its candidates, by provider.
    offered: dict[str, Any]
    summaries: Summaries
    # Whether a host that is not in the summaries is known to have no room.
    is_whole: bool = False


class CandidateSource:
    def __init__(
        self,
        client: Any,
        context: Any,
        notifier: listeners.Notifier,
        may_narrow: bool,
        summaries: SummaryCache | None,
    ) -> None:
        # Nova's ResourceRequests: one, or two with the PCPU fallback.
        self.queries: list[Any] = []
        # Once set, a query is for fresher summaries and changes no offer.
        self.is_scheduling = False
        # Whether a host beyond Nova's limit might meet a hard rule.
        self.was_cut = False
        self._client = client
        self._context = context
        self._notifier = notifier
        self._narrows = may_narrow
        self._narrowing: narrowing.Narrowing | None = None
        self._summaries = summaries
        # The two queries of a pinned guest share their lists.
        self._first_lists = providers.Providers(client, context)
        self._names: dict[str, Mapping[str, str]] = {}

    def leave_hosts_to_nova(self, may_narrow: bool) -> None:
        self._summaries = None
        self._narrows &= may_narrow

    def reply(self, cycle: SchedulingCycle, query: Any, ask: Ask) -> Reply:
        """In place of Placement's. A fault here costs only time."""
        if not self._narrows:
            return ask(query)
        try:
            asking = ask
            if self._summaries and self._may_use_summaries(cycle):
                asking = functools.partial(
                    self._summaries.answer, self._first_lists, ask
                )
            current = self._narrowing
            if current is None or self.is_scheduling:
                current = narrowing.Narrowing(
                    cycle.request,
                    cycle.hard,
                    providers.Providers(self._client, self._context),
                )
                self._narrowing = self._narrowing or current
            # Perhaps only a host beyond the limit meets a hard rule.
            most = None if cycle.has_constraints else internals.limit(query)
            return current.answer(query, asking, most)
        except providers.CannotNarrow:
            pass
        except Exception as error:
            self._report('a narrower query', error)
        self._narrows = False
        return ask(query)

    def with_pools(self, query: Any, ask: Ask) -> Reply:
        """For a query that found nothing: another reply, or None.

        Nova asks for a named host with ``in_tree``, which leaves sharing
        providers out. So stock Nova refuses one with no disk of its own.
        """
        plain = internals.request_groups(query).get('')
        if not (plain and plain.in_tree and 'DISK_GB' in plain.resources):
            return None
        try:
            pools = providers.Providers(self._client, self._context).sharing()
        except providers.CannotNarrow:
            return None
        if not pools:
            return None
        root = plain.in_tree
        listed, summaries, version = ask(internals.beside_tree(query, root))
        if not (kept := [c for c in listed or () if root in c['allocations']]):
            return None
        roots = {root, *pools.values()}
        return kept, providers.under(roots, summaries), version

    def note_limit(
        self, cycle: SchedulingCycle, offered: Mapping[str, Any]
    ) -> None:
        """Under a hard rule, only several suffixed groups keep the limit."""
        self.was_cut = False
        if cycle.has_constraints and not self.offers:
            limit = internals.limit(self.queries[0]) or math.inf
            listed = {id(each) for held in offered.values() for each in held}
            self.was_cut = limit <= len(listed) and limit < MOST_CANDIDATES

    def _may_use_summaries(self, cycle: SchedulingCycle) -> bool:
        """Only where usage that is too high can change nothing but a score."""
        request = cycle.request
        return request.servers == 1 and not (
            self.is_scheduling
            or len(request.groups) > 2
            or request.server_group
            or cycle.has_constraints
            or cycle.domains.is_active
        )

    @property
    def offers(self) -> Mapping[str, Offer]:
        """By host: what to search, if the query was narrowed."""
        return self._narrowing.offers if self._narrowing else {}

    @property
    def gave_up(self) -> bool:
        """Whether a host was left out that may have had a candidate."""
        return bool(self._narrowing and self._narrowing.gave_up)

    @property
    def can_afford_novas_query(self) -> bool:
        tried = self._narrowing
        return not tried or tried.permutations <= narrowing.AFFORDABLE

    def ask_as_nova(self) -> Answer:
        """Placement's own candidates."""
        self._narrows, self._narrowing = False, None
        return self.ask_again()

    def ask_beyond_limit(self) -> Answer:
        for query in self.queries:
            internals.set_limit(query, MOST_CANDIDATES)
        return self.ask_as_nova()

    def ask_afresh(self) -> Answer | None:
        """As for a new request. None if that gives nothing."""
        last, self._narrowing = self._narrowing, None
        self.is_scheduling = False
        answer = self.ask_again()
        self.is_scheduling = True
        if answer.offered:
            return answer
        self._narrowing = last
        return None

    def ask_again(self) -> Answer:
        """Empty if Placement does not answer every query."""
        offered, summaries, is_whole = collections.defaultdict(list), {}, True
        try:
            for query in self.queries:
                listed, found, _ = self._client.get_allocation_candidates(
                    self._context, query
                )
                for candidate in listed:
                    for uuid in candidate['allocations']:
                        offered[uuid].append(candidate)
                summaries.update(found)
                is_whole &= len(listed) < (internals.limit(query) or math.inf)
        except Exception as error:
            self._report('a second query', error)
            return Answer(collections.defaultdict(list), {})
        return Answer(offered, summaries, is_whole)

    def provider_names(self, root: str) -> Mapping[str, str]:
        if root not in self._names:
            self._names[root] = {}
            try:
                tree = self._client.get_providers_in_tree(self._context, root)
                self._names[root] = {p['uuid']: p['name'] for p in tree}
            except Exception as error:
                self._report("the providers' names", error)
        return self._names[root]

    def usages(self, provider: str) -> Mapping[str, int]:
        """By class, as they are now. Empty if Placement does not say."""
        try:
            return self._first_lists.usages(provider)
        except providers.CannotNarrow as error:
            self._report("a host's usage", error)
            return {}

    def _report(self, what: str, error: Exception) -> None:
        what = f'{what}, which Placement did not give: {error!r}'
        self._notifier.faulted(listeners.Where.LOOKUP, what, error)

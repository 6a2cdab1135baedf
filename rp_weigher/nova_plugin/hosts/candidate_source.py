"""Where one request's candidates come from, and how to ask afresh."""

import collections
from collections.abc import Callable, Mapping
import functools
import math
from typing import Any, NamedTuple

from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.groups.member_cache import MemberCache
from rp_weigher.nova_plugin.hosts import narrowing
from rp_weigher.nova_plugin.hosts.lookups import Lookups
from rp_weigher.nova_plugin.hosts.providers import CannotNarrow
from rp_weigher.nova_plugin.hosts.providers import Providers
from rp_weigher.nova_plugin.hosts.summary_cache import SummaryCache
from rp_weigher.nova_plugin.hosts.verdict_cache import VerdictCache
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.cycle.score_cache import ScoreCache
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.search.offer import Offer

# For a second query. Every permutation of the devices could exhaust memory.
MOST_CANDIDATES = 200_000


class WorkerCaches(NamedTuple):
    """What a worker keeps from one request to the next."""

    # Whether Nova adds up weights as we do.
    has_known_handler: bool
    members: MemberCache
    summaries: SummaryCache | None
    verdicts: VerdictCache
    scores: ScoreCache


class CandidateSource:
    def __init__(
        self,
        scheduler: Any,
        context: Any,
        policy: Policy,
        caches: WorkerCaches,
        lookups: Lookups,
    ) -> None:
        hosts = scheduler.host_manager
        self.has_foreign_code = declarations.has_foreign_code(hosts)
        self._providers: Callable[[], Providers] = lambda: Providers(
            scheduler.placement_client, context
        )
        self.may_remember = (
            policy.accelerate
            and caches.has_known_handler
            and not self.has_foreign_code
        )
        # Another package's code might change a summary that is shared.
        self._summaries = None if self.has_foreign_code else caches.summaries
        self.verdicts = caches.verdicts
        self.scores = caches.scores if self.may_remember else None
        # The two queries of a pinned guest share their lists.
        self._first_lists = functools.cache(self._providers)
        self._lookups = lookups
        self._narrows = policy.accelerate
        self._narrowing: narrowing.Narrowing | None = None
        # Once set, a query is for fresher summaries and changes no offer.
        self.is_scheduling = False
        # Whether a host beyond Nova's limit might meet a hard rule.
        self.was_cut = False

    def leave_hosts_to_nova(self, may_narrow: bool) -> None:
        self._summaries = None
        self._narrows &= may_narrow

    def answer(
        self, cycle: SchedulingCycle, query: Any, ask: narrowing.Ask
    ) -> Any:
        """In place of Placement's. A fault here costs only time."""
        if not self._narrows:
            return ask(query)
        try:
            asking = ask
            if self._summaries and self._may_use_summaries(cycle):
                asking = functools.partial(
                    self._summaries.answer, self._first_lists(), ask
                )
            current = self._narrowing
            if current is None or self.is_scheduling:
                current = narrowing.Narrowing(
                    cycle.request, cycle.hard, self._providers()
                )
                self._narrowing = self._narrowing or current
            # Perhaps only a host beyond the limit meets a hard rule.
            most = None if cycle.has_constraints else internals.limit(query)
            return current.answer(query, asking, most)
        except CannotNarrow:
            pass
        except Exception as error:
            self._lookups.report('a narrower query', error)
        self._narrows = False
        return ask(query)

    def note_limit(
        self, cycle: SchedulingCycle, offered: Mapping[str, Any]
    ) -> None:
        """Under a hard rule, only several suffixed groups keep the limit."""
        self.was_cut = False
        if cycle.has_constraints and not self.offers:
            limit = internals.limit(self._lookups.queries[0]) or math.inf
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

    def ask_as_nova(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Placement's own candidates, by provider, and its summaries."""
        self._narrows, self._narrowing = False, None
        return self._ask()

    def ask_beyond_limit(self) -> tuple[dict[str, Any], dict[str, Any]]:
        for query in self._lookups.queries:
            internals.set_limit(query, MOST_CANDIDATES)
        return self.ask_as_nova()

    def ask_afresh(self) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """As for a new request. None if that gives nothing."""
        last, self._narrowing, self.is_scheduling = (
            self._narrowing,
            None,
            False,
        )
        offered, summaries = self._ask()
        self.is_scheduling = True
        if offered:
            return offered, summaries
        self._narrowing = last
        return None

    def _ask(self) -> tuple[dict[str, Any], dict[str, Any]]:
        candidates, summaries = self._lookups.candidates()
        offered = collections.defaultdict(list)
        for candidate in candidates:
            for uuid in candidate['allocations']:
                offered[uuid].append(candidate)
        return offered, summaries

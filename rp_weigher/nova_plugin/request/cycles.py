"""Starts a scheduling cycle for each attempt of one request."""

from collections.abc import Callable
import functools
from typing import Any

from rp_weigher.nova_plugin.hosts import counting_filters
from rp_weigher.nova_plugin.hosts.host_states import HostStates
from rp_weigher.nova_plugin.hosts.lookups import Lookups
from rp_weigher.nova_plugin.request.attempt import AttemptParts
from rp_weigher.nova_plugin.request.shadow import Shadow
from rp_weigher.nova_plugin.request.shadow import without_plan
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates.ledger import Ledger
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.cycle import scheduling_cycle
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.score_cache import ScoreCache
from rp_weigher.scoring.domains import topology_constraints
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.results import ranking


class Cycles:
    def __init__(
        self,
        host_manager: Any,
        policy: Policy,
        rules: ranking.RuleClasses,
        notifier: listeners.Notifier,
        lookups: Lookups,
    ) -> None:
        # Of the latest attempt; None until the request has been read.
        self.parts: AttemptParts | None = None
        # In shadow mode: the request as we would have served it.
        self.shadowed: model.Request | None = None
        self._filters = host_manager.enabled_filters
        self._policy = policy
        self._rules = rules
        self._notifier = notifier
        self._lookups = lookups
        # Without those that have failed; in shadow mode, none.
        self._rules_now: ranking.RuleClasses = {}
        self._first_plan: topology_constraints.RetryState | None = None
        self._scores: ScoreCache | None = None

    def start(
        self,
        spec: Any,
        request: model.Request,
        is_shadowed: bool,
        may_run_our_loop: bool,
        scores: ScoreCache | None,
    ) -> scheduling_cycle.SchedulingCycle:
        """The first, which Placement's query needs. Raises SpecError."""
        # Only our loop can make another plan if the first one fails, and only
        # it says when a claim has changed a host.
        if may_run_our_loop and not is_shadowed:
            self._scores = scores
        else:
            self._first_plan = topology_constraints.PLAN_LATER
        served = without_plan(request) if is_shadowed else request
        rules = {} if is_shadowed else self._rules
        self.parts = self._parts_for(spec, served, rules, self._first_plan)
        self._rules_now = self.parts.cycle.rules
        self.shadowed = request if is_shadowed else None
        return self.parts.cycle

    def for_attempt(
        self, spec: Any, request: model.Request, retry: Retry | None
    ) -> AttemptParts:
        assert self.parts
        if retry and retry.as_stock:
            self._notifier.faulted(
                listeners.Where.MULTI_CREATE, scheduling_cycle.NO_ROOM_FOR_ALL
            )
            self.parts = self._parts_for(
                spec, request, {}, topology_constraints.NO_PLAN
            )
        elif retry or request is not self.parts.cycle.request:
            plan = (retry and retry.retry_state) or self._first_plan
            self.parts = self._parts_for(spec, request, self._rules_now, plan)
            self._rules_now = self.parts.cycle.rules
        return self.parts

    def shadow(
        self,
        spec: Any,
        summaries: Summaries,
        report_fault: Callable[[Exception], None],
    ) -> Shadow | None:
        if (request := self.shadowed) is None:
            return None

        def start() -> AttemptParts:
            parts = self._parts_for(spec, request, self._rules)
            parts.cycle.ledger.load(summaries)
            return parts

        return Shadow(start, report_fault)

    def _parts_for(
        self,
        spec: Any,
        request: model.Request,
        rules: ranking.RuleClasses,
        retry_state: topology_constraints.RetryState | None = None,
    ) -> AttemptParts:
        notifier, scores = self._notifier, self._scores
        states = HostStates(
            self._policy,
            notifier,
            self._lookups.provider_names,
            functools.partial(
                counting_filters.most_servers, self._filters, spec
            ),
            remembers=scores is not None,
        )
        cycle = scheduling_cycle.SchedulingCycle(
            request, rules, Ledger(states), notifier, retry_state, scores
        )
        return AttemptParts(cycle, states)

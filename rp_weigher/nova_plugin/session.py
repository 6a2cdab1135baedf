"""Our part in one ``select_destinations`` call."""

from collections.abc import Callable, Iterable, Sequence
import functools
from typing import Any, NamedTuple

from nova import exception as nova_exception

from rp_weigher.nova_plugin import compatibility
from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin import counting_filters
from rp_weigher.nova_plugin import funnel
from rp_weigher.nova_plugin import groups
from rp_weigher.nova_plugin import moves
from rp_weigher.nova_plugin import query
from rp_weigher.nova_plugin.accelerator import Accelerator
from rp_weigher.nova_plugin.accelerator import Memory
from rp_weigher.nova_plugin.attempt import Answer
from rp_weigher.nova_plugin.attempt import Attempt
from rp_weigher.nova_plugin.attempt import Parts
from rp_weigher.nova_plugin.consumers import Consumers
from rp_weigher.nova_plugin.guard import Guard
from rp_weigher.nova_plugin.host_states import HostStates
from rp_weigher.nova_plugin.lookups import Lookups
from rp_weigher.nova_plugin.member_reader import MemberReader
from rp_weigher.nova_plugin.member_records import MemberRecords
from rp_weigher.nova_plugin.overlap import Overlap
from rp_weigher.nova_plugin.refusal_report import RefusalReport
from rp_weigher.nova_plugin.shadow import Shadow
from rp_weigher.nova_plugin.shadow import without_plan
from rp_weigher.nova_plugin.watcher import Watcher
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates.ledger import Ledger
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.cycle import scheduling_cycle
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.domains import topology_constraints
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.results import decision
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.results import ranking
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.scoring.specs import hints


class Call(NamedTuple):
    """What ``select_destinations`` was called on, and with."""

    scheduler: Any
    context: Any
    # Empty where the caller has left their number to the RequestSpec.
    uuids: Sequence[str]


class Session:
    """The cycle starts with Nova's query. A rebuild makes none."""

    def __init__(
        self,
        weigher: object,
        call: Call,
        policy: Policy,
        rules: ranking.RuleClasses,
        learner: mix_learner.Learner,
        notifier: listeners.Notifier,
        memory: Memory,
        open_records: Callable[[Any, Any], MemberRecords],
    ) -> None:
        self.weigher = weigher
        self.accelerates = policy.accelerate
        self.call = call
        self._policy = policy
        self._rules = rules
        # Without those that have failed; in shadow mode, none.
        self._rules_now: ranking.RuleClasses = {}
        self._first_plan: topology_constraints.RetryState | None = None
        self._learner = learner
        self._notifier = notifier
        self.lookups = Lookups(
            call.scheduler.placement_client, call.context, notifier
        )
        self.accelerator = Accelerator(
            call.scheduler, call.context, policy, memory, self.lookups
        )
        self.guard = Guard(notifier, {})
        self._parts: Parts | None = None
        self.attempt: Attempt | None = None
        # Set while Nova's own loop runs with the weigher.
        self.around_claim: Callable[..., bool] | None = None
        self.watcher = Watcher(weigher)
        self.stopwatch = self.watcher.stopwatch
        self.servers = len(call.uuids)
        self.failed_claims = 0
        self._refusal = RefusalReport(notifier, call.uuids, self.lookups)
        self._loop_problem = compatibility.check_loop(type(call.scheduler))
        # In shadow mode: the request as we would have served it.
        self._shadowed: model.Request | None = None
        self._open_records = open_records
        self._consumers = Consumers(
            call.scheduler.placement_client, call.context
        )
        # Set once the members of the request's server group have been read.
        self.overlap: Overlap | None = None

    def build_query(self, spec: Any, build_as_nova: Callable[[], Any]) -> Any:
        """Called a second time for the PCPU fallback query."""
        built = query.build(spec, build_as_nova)
        if not self.lookups.queries:
            self._start(spec, built)
        self.lookups.queries.append(built)
        if self._parts and (run := self._parts.cycle).hard:
            with self.guard:
                query.push_down(built, run.request, run.hard)
        if self.guard.refuses:
            reason = 'A hard rp_weigher rule of the flavor is not valid.'
            # A tenant sees this, and may not see the flavor's extra specs.
            if self.guard.cause and hints.hard(groups.hints_of(spec)):
                reason = f'A hard rule is not valid: {self.guard.cause}.'
            raise nova_exception.NoValidHost(reason=reason)
        return built

    def answer(self, built: Any, ask: Callable[[Any], Any]) -> Any:
        """What Nova takes for Placement's answer to one of its queries."""
        if self._parts is None or self.guard.has_failed:
            answer = ask(built)
        else:
            answer = self.accelerator.answer(self._parts.cycle, built, ask)
        if not answer or answer[0] is None:
            self._refusal.placement_answered = False
        return answer

    @property
    def has_cycle(self) -> bool:
        return self._parts is not None

    @property
    def is_shadowed(self) -> bool:
        return self._shadowed is not None

    @property
    def runs_our_loop(self) -> bool:
        """Shadow mode does only for a search, or to plan for a domain rule."""
        if self._parts is None or not self._may_run_our_loop:
            return False
        return not self.is_shadowed or bool(
            self.accelerator.offers or self._parts.cycle.domains.hard
        )

    def start_scheduling(self, summaries: Summaries | None) -> None:
        """Placement has offered some host, or this is a rebuild."""
        self.accelerator.is_scheduling = True
        self.stopwatch.begin('load')
        self._refusal.funnel = self.watcher.funnel = funnel.Funnel(summaries)

    def start_attempt(
        self, spec: Any, answer: Answer, retry: Retry | None
    ) -> Attempt:
        assert self._parts
        cycle, as_stock = self._parts.cycle, bool(retry and retry.as_stock)
        self.stopwatch.begin('load')
        self.watcher.funnel = funnel.Funnel(answer.summaries)
        # Keep the first attempt's reason for the refusal: a retry as stock
        # Nova only fails on devices that earlier servers took.
        if not as_stock:
            self._refusal.funnel = self.watcher.funnel
        with self.guard:
            request = cycle.request
            if retry is None:
                self.overlap = self._read_members(spec, cycle)
            if self.overlap:
                self.overlap.tell_spec(spec)
                request = self.overlap.tell_request(request)
            if as_stock:
                self._notifier.faulted(
                    listeners.Where.MULTI_CREATE,
                    scheduling_cycle.NO_ROOM_FOR_ALL,
                )
                self._parts = self._parts_for(
                    spec, request, {}, topology_constraints.NO_PLAN
                )
            elif retry or self.overlap:
                plan = (retry and retry.retry_state) or self._first_plan
                self._parts = self._parts_for(
                    spec, request, self._rules_now, plan
                )
            if not as_stock:
                self._rules_now = self._parts.cycle.rules
            self._parts.cycle.ledger.load(answer.summaries)
        self.attempt = Attempt(
            self._parts,
            answer,
            self.servers,
            self._notifier.hosts_wanted(),
            as_stock,
            self._shadow(spec, answer),
        )
        if self.overlap:
            self.attempt.correct = self.overlap.tell_host
        return self.attempt

    def release(self, uuids: Iterable[str]) -> bool:
        """Whether Placement has confirmed that it has no claim of theirs."""
        held = [uuid for uuid in uuids if not self._consumers.release(uuid)]
        if held:
            self._notifier.faulted(listeners.Where.RELEASE, ', '.join(held))
        return not held

    def report(self, decisions: Iterable[decision.Decision]) -> None:
        """Nova has its answer by now, so no listener can change it."""
        for number, made in enumerate(decisions):
            if self._parts and not number:
                with self.guard:
                    self._learner.learn_placement(
                        self._parts.cycle.request,
                        made.winner.score.candidate,
                        self._policy,
                    )
            self._notifier.decided(made)

    def report_refusal(self, error: Exception) -> None:
        removed = self._parts.cycle.removed if self._parts else {}
        self._refusal.send(error, self.guard, removed)

    def finish(self) -> None:
        self._notifier.finished(
            listeners.Effort(self.stopwatch.seconds(), self.failed_claims)
        )

    def _start(self, spec: Any, built: Any) -> None:
        hard_specs = extra_specs.hard_specs(convert.flavor_specs(spec))
        hard_specs |= hints.hard(groups.hints_of(spec))
        self.guard = Guard(self._notifier, hard_specs)
        if self._loop_problem:
            where = listeners.Where.CHANGED_NOVA
            self._notifier.faulted(where, self._loop_problem)
        if not self._may_run_our_loop:
            self.accelerator.leave_hosts_to_nova(may_narrow=False)
        with self.guard:
            hosts = self.call.scheduler.host_manager
            request = groups.complete(
                convert.request(spec, built, hosts.enabled_filters),
                *(spec, hosts, self._policy, self.call.uuids),
            )
            request = moves.adapt(request, spec, self.call.context)
            specs = request.specs
            if not (specs.required or specs.nesting or specs.hard_problems):
                self.guard.hard_specs = {}
            # On a move, num_instances is still the size of the first batch.
            self.servers = self.servers or spec.num_instances
            request = self._learner.prepare(request, self.servers)
            flavor = convert.field(spec.flavor, 'name') or ''
            for problem in request.specs.unknown_keys:
                self._notifier.faulted(
                    listeners.Where.UNKNOWN_KEY,
                    f'{problem} (flavor {flavor!r})',
                )
            is_shadowed = self._policy.shadows(flavor)
            # Only our loop can make another plan if the first one fails.
            if is_shadowed or not self._may_run_our_loop:
                self._first_plan = topology_constraints.PLAN_LATER
            plan = self._first_plan
            if not is_shadowed:
                self._parts = self._parts_for(spec, request, self._rules, plan)
                self._rules_now = self._parts.cycle.rules
                self.accelerator.allow_partial_answers(request, spec)
                return
            self._parts = self._parts_for(
                spec, without_plan(request), {}, plan
            )
            # The limit on candidates could cut off all that keep a hard rule.
            self.accelerator.leave_hosts_to_nova(bool(self._parts.cycle.hard))
            self._shadowed = request

    @property
    def _may_run_our_loop(self) -> bool:
        # Without the servers' UUIDs, Nova's loop claims nothing.
        return bool(self.call.uuids) and not self._loop_problem

    def _read_members(
        self, spec: Any, cycle: scheduling_cycle.SchedulingCycle
    ) -> Overlap | None:
        """Shadow mode needs them only for a hard rule."""
        (scheduler, context, uuids), request = self.call, cycle.request
        if not (request.server_group and uuids) or (
            self.is_shadowed and not cycle.domains.hard
        ):
            return None
        records = self._open_records(scheduler.host_manager, context)
        reader = MemberReader(
            records,
            self._consumers,
            spec.instance_group,
            uuids,
            request.levels,
        )
        overlap = Overlap(reader, request, self._notifier, self.is_shadowed)
        return overlap if overlap.start() else None

    def _shadow(self, spec: Any, answer: Answer) -> Shadow | None:
        shadow = None
        if self._shadowed:
            with (guard := Guard(self._notifier, {})):
                parts = self._parts_for(spec, self._shadowed, self._rules)
                parts.cycle.ledger.load(answer.summaries)
                shadow = Shadow(parts.cycle, guard, parts.states)
        return shadow

    def _parts_for(
        self,
        spec: Any,
        request: model.Request,
        rules: ranking.RuleClasses,
        retry_state: topology_constraints.RetryState | None = None,
    ) -> Parts:
        notifier, lookups = self._notifier, self.lookups
        filters = self.call.scheduler.host_manager.enabled_filters
        limit = functools.partial(counting_filters.most_servers, filters, spec)
        states = HostStates(
            self._policy, notifier, lookups.provider_names, limit
        )
        run = scheduling_cycle.SchedulingCycle(
            request, rules, Ledger(states), notifier, retry_state
        )
        return Parts(run, self.guard, states, self.watcher)

"""Our part in one ``select_destinations`` call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
import contextvars
import dataclasses
import functools
from typing import Any, NamedTuple

from rp_weigher import exceptions
from rp_weigher.nova_plugin.compat import compatibility
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.nova_plugin.compat.optimizations import switch
from rp_weigher.nova_plugin.groups import locations
from rp_weigher.nova_plugin.groups.conflict_check import GroupConflictCheck
from rp_weigher.nova_plugin.groups.consumers import Consumers
from rp_weigher.nova_plugin.groups.member_cache import MemberCache
from rp_weigher.nova_plugin.groups.member_reader import MemberReader
from rp_weigher.nova_plugin.groups.member_records import MemberRecords
from rp_weigher.nova_plugin.hosts import funnel
from rp_weigher.nova_plugin.hosts import host_states
from rp_weigher.nova_plugin.hosts import providers
from rp_weigher.nova_plugin.hosts import query
from rp_weigher.nova_plugin.hosts.candidate_source import Answer
from rp_weigher.nova_plugin.hosts.candidate_source import CandidateSource
from rp_weigher.nova_plugin.hosts.summary_cache import SummaryCache
from rp_weigher.nova_plugin.hosts.verdict_cache import VerdictCache
from rp_weigher.nova_plugin.hosts.watcher import Watcher
from rp_weigher.nova_plugin.request import moves
from rp_weigher.nova_plugin.request import shadow
from rp_weigher.nova_plugin.request.attempt import Attempt
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates.ledger import Ledger
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.scheduling_cycle import NO_ROOM_FOR_ALL
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.cycle.score_cache import ScoreCache
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.domains import topology_constraints
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.results import ranking

# Each thread and green thread has its own.
SESSION = contextvars.ContextVar['Session | None']('session', default=None)


class WorkerCaches(NamedTuple):
    """What a worker keeps from one request to the next."""

    # Whether Nova adds up weights as we do.
    has_known_handler: bool
    members: MemberCache
    summaries: SummaryCache | None
    verdicts: VerdictCache
    scores: ScoreCache


@dataclasses.dataclass(eq=False, repr=False)
class Session:
    """The cycle starts with Nova's query. A rebuild makes none."""

    weigher: object
    scheduler: Any
    context: Any
    # Empty where the caller has left their number to the RequestSpec.
    uuids: Sequence[str]
    policy: Policy
    rules: ranking.RuleClasses
    learner: mix_learner.Learner
    notifier: listeners.Notifier
    caches: WorkerCaches
    open_records: Callable[[Any, Any], MemberRecords]

    def __post_init__(self) -> None:
        self.host_manager = self.scheduler.host_manager
        self.has_foreign_code = declarations.has_foreign_code(
            self.host_manager
        )
        self.may_remember = (
            self.policy.accelerate
            and self.caches.has_known_handler
            and not self.has_foreign_code
        )
        self._loop_problem = compatibility.check_loop(type(self.scheduler))
        # Without the servers' UUIDs, Nova's loop claims nothing.
        self.may_run_our_loop = bool(self.uuids) and not self._loop_problem
        self.source = CandidateSource(
            self.scheduler.placement_client,
            self.context,
            self.notifier,
            self.policy.accelerate,
            # Another package's code might change a summary that is shared.
            None if self.has_foreign_code else self.caches.summaries,
        )
        self._consumers = Consumers(
            self.scheduler.placement_client, self.context
        )
        self.watcher = Watcher(self.weigher)
        self.servers = len(self.uuids)
        self.is_shadowed = self.names_host = self._may_have_claims = False
        # The request's hard rules; None until they have been read.
        self.hard_specs: Mapping[str, str] | None = None
        # Those of the latest attempt.
        self.cycle: SchedulingCycle | None = None
        self.attempt: Attempt | None = None
        # Set once the members of the request's server group have been read.
        self.group_check: GroupConflictCheck | None = None
        # Set while Nova's own loop runs with the weigher.
        self.around_claim: Callable[..., bool] | None = None
        self.failed_claims = 0
        self.placement_answered = True
        # That of the attempt which explains a refusal.
        self.funnel: funnel.Funnel | None = None

    def run(self, select: Callable[[Any], Any], spec: Any) -> Any:
        """Turns the hooks on, for as long as the caller's context lasts."""
        SESSION.set(self)
        if self.policy.accelerate:
            switch.turn_on(self.has_foreign_code)
        with self.watcher.watching(self.host_manager):
            return select(spec)

    def build_query(self, spec: Any, build_as_nova: Callable[[], Any]) -> Any:
        """Called a second time for the PCPU fallback query."""
        built = query.build(spec, build_as_nova)
        if not self.source.queries:
            self._start(spec, self._read_request(spec, built))
        self.source.queries.append(built)
        if self.cycle and self.cycle.has_constraints:
            query.push_down(built, self.cycle.request, self.cycle.hard)
            query.lift_limit(built)
        return built

    def reply(self, built: Any, ask: providers.Ask) -> providers.Reply:
        """What Nova takes for Placement's reply to one of its queries."""
        cycle = self.cycle
        reply = self.source.reply(cycle, built, ask) if cycle else ask(built)
        if providers.has_failed(reply):
            self.placement_answered = False
        elif cycle and not self.is_shadowed and reply[0] == []:
            return self.source.with_pools(built, ask) or reply
        return reply

    def start_scheduling(self, spec: Any, summaries: Summaries | None) -> None:
        """Placement has offered some host, or this is a rebuild."""
        if self.cycle:
            for uuid in self.uuids if moves.is_move(spec) else ():
                self._consumers.remember(uuid)
            self._may_have_claims = True
        self.source.is_scheduling = True
        self.watcher.stopwatch.begin('load')
        self.funnel = self.watcher.funnel = funnel.Funnel(summaries)

    def start_attempt(
        self, spec: Any, answer: Answer, retry: Retry | None
    ) -> Attempt:
        assert self.cycle
        request, as_stock = self.cycle.request, bool(retry and retry.as_stock)
        self.watcher.stopwatch.begin('load')
        self.watcher.funnel = funnel.Funnel(answer.summaries)
        # Keep the first attempt's reason for the refusal: a retry as stock
        # Nova only fails on devices that earlier servers took.
        if not as_stock:
            self.funnel = self.watcher.funnel
        if retry is None:
            self.group_check = self._read_members(spec, self.cycle)
        if self.group_check:
            self.group_check.tell_spec(spec)
            request = self.group_check.tell_request(request)
        if as_stock:
            self.notifier.faulted(
                listeners.Where.MULTI_CREATE, NO_ROOM_FOR_ALL
            )
            self.cycle, self._states = self._new_cycle(
                spec, request, {}, topology_constraints.NO_PLAN
            )
        elif retry or request is not self.cycle.request:
            self._next_cycle(spec, request, retry and retry.retry_state)
        self.source.note_limit(self.cycle, answer.offered)
        self.cycle.ledger.load(answer.summaries)
        self.attempt = Attempt(
            self.cycle,
            self._states,
            self.watcher,
            answer,
            self.servers,
            self.notifier.hosts_wanted(),
            as_stock,
        )
        if self.is_shadowed:
            start = functools.partial(
                self._new_cycle, spec, self._request, self.rules
            )
            self.attempt.shadow = shadow.Shadow(
                start, answer.summaries, self.report_fault
            )
        if self.group_check:
            self.attempt.correct = functools.partial(
                self.group_check.tell_host, answer.summaries
            )
        return self.attempt

    def release(self, uuids: Iterable[str]) -> bool:
        """Whether Placement has confirmed that it has no claim of theirs."""
        held = [uuid for uuid in uuids if not self._consumers.release(uuid)]
        if held:
            self.notifier.faulted(listeners.Where.RELEASE, ', '.join(held))
        return not held

    def undo(self) -> bool:
        """After a fault. Returns whether nothing is left claimed."""
        if self.attempt:
            self.attempt.forget_servers()
        # A claim may have been made though its call failed.
        return self.release(self.uuids if self._may_have_claims else ())

    def report_fault(self, fault: Exception) -> None:
        if isinstance(fault, exceptions.SpecError):
            self.notifier.faulted(listeners.Where.HARD_SPEC, str(fault))
        else:
            self.notifier.faulted(listeners.Where.PLUGIN, repr(fault), fault)

    def finish(self) -> None:
        self.notifier.finished(
            listeners.Effort(
                self.watcher.stopwatch.seconds(), self.failed_claims
            )
        )

    def _read_request(self, spec: Any, built: Any) -> model.Request:
        self.hard_specs = convert.hard_specs(spec)
        self.names_host = convert.names_host(spec)
        if self._loop_problem:
            where = listeners.Where.CHANGED_NOVA
            self.notifier.faulted(where, self._loop_problem)
        hosts = self.host_manager
        request = convert.request(spec, built, hosts.enabled_filters)
        request = locations.complete(
            request, spec, hosts, self.policy, self.uuids
        )
        request = moves.adapt(request, spec, self.context)
        specs = request.specs
        if not (specs.required or specs.nesting or specs.hard_problems):
            self.hard_specs = {}
        # On a move, num_instances is still the size of the first batch.
        self.servers = self.servers or spec.num_instances
        return self.learner.prepare(request, self.servers)

    def _start(self, spec: Any, request: model.Request) -> None:
        """The first cycle, which Placement's query needs. Raises SpecError."""
        flavor = convert.field(spec.flavor, 'name') or ''
        for problem in request.specs.unknown_keys:
            self.notifier.faulted(
                listeners.Where.UNKNOWN_KEY, f'{problem} (flavor {flavor!r})'
            )
        self._request = request
        self.is_shadowed = self.policy.shadows(flavor)
        # Only our loop can make another plan if the first one fails, and only
        # it says when a claim has changed a host.
        self._is_in_charge = self.may_run_our_loop and not self.is_shadowed
        # Without those that have failed; in shadow mode, none.
        self._rules_now = {} if self.is_shadowed else self.rules
        served = shadow.without_plan(request) if self.is_shadowed else request
        cycle = self._next_cycle(spec, served, None)
        if not self._is_in_charge:
            # The limit on candidates could cut off all that keep a hard rule.
            may_narrow = self.may_run_our_loop and cycle.has_constraints
            self.source.leave_hosts_to_nova(may_narrow)

    def _next_cycle(
        self,
        spec: Any,
        request: model.Request,
        plan: topology_constraints.RetryState | None,
    ) -> SchedulingCycle:
        if not (plan or self._is_in_charge):
            plan = topology_constraints.PLAN_LATER
        self.cycle, self._states = self._new_cycle(
            spec, request, self._rules_now, plan
        )
        self._rules_now = self.cycle.rules
        return self.cycle

    def _new_cycle(
        self,
        spec: Any,
        request: model.Request,
        rules: ranking.RuleClasses,
        plan: topology_constraints.RetryState | None = None,
    ) -> tuple[SchedulingCycle, host_states.HostStates]:
        remembers = self.may_remember and self._is_in_charge
        filters = self.host_manager.enabled_filters
        states = host_states.HostStates(
            self.policy,
            self.notifier,
            self.source.provider_names,
            functools.partial(host_states.most_servers, filters, spec),
            remembers,
        )
        scores = self.caches.scores if remembers else None
        cycle = SchedulingCycle(
            request, rules, Ledger(states), self.notifier, plan, scores
        )
        return cycle, states

    def _read_members(
        self, spec: Any, cycle: SchedulingCycle
    ) -> GroupConflictCheck | None:
        """Shadow mode needs them only for a hard rule."""
        request = cycle.request
        if not (request.server_group and self.uuids) or (
            self.is_shadowed and not cycle.domains.hard
        ):
            return None
        reader = MemberReader(
            self.open_records(self.host_manager, self.context),
            self._consumers,
            spec.instance_group,
            self.uuids,
            request.levels,
            self.caches.members,
        )
        group_check = GroupConflictCheck(
            reader, request, self.notifier, self.is_shadowed
        )
        return group_check if group_check.start() else None

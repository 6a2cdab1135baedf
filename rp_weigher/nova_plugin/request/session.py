"""Our part in one ``select_destinations`` call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
import contextvars
import enum
import functools
from typing import Any, NamedTuple

from rp_weigher import exceptions
from rp_weigher.nova_plugin.compat import compatibility
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat.optimizations import switch
from rp_weigher.nova_plugin.groups import locations
from rp_weigher.nova_plugin.groups.conflict_check import GroupConflictCheck
from rp_weigher.nova_plugin.groups.consumers import Consumers
from rp_weigher.nova_plugin.groups.member_reader import MemberReader
from rp_weigher.nova_plugin.groups.member_records import MemberRecords
from rp_weigher.nova_plugin.hosts import funnel
from rp_weigher.nova_plugin.hosts import named_host
from rp_weigher.nova_plugin.hosts import query
from rp_weigher.nova_plugin.hosts.candidate_source import CandidateSource
from rp_weigher.nova_plugin.hosts.candidate_source import WorkerCaches
from rp_weigher.nova_plugin.hosts.lookups import Lookups
from rp_weigher.nova_plugin.hosts.watcher import Watcher
from rp_weigher.nova_plugin.request import moves
from rp_weigher.nova_plugin.request.attempt import Answer
from rp_weigher.nova_plugin.request.attempt import Attempt
from rp_weigher.nova_plugin.request.attempt import AttemptParts
from rp_weigher.nova_plugin.request.cycles import Cycles
from rp_weigher.nova_plugin.request.refusal_report import RefusalReport
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.cycle import scheduling_cycle
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.results import ranking

# Each thread and green thread has its own.
SESSION = contextvars.ContextVar['Session | None']('session', default=None)


class Way(enum.Enum):
    """The three ways to run a request."""

    OUR_LOOP = enum.auto()
    # Nova's own loop, with the generator wrapper and the weigher.
    WEIGHER_ALONE = enum.auto()
    # With nothing of ours. The fault boundary falls back to this too.
    STOCK = enum.auto()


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
        caches: WorkerCaches,
        open_records: Callable[[Any, Any], MemberRecords],
    ) -> None:
        self.weigher = weigher
        self.call = call
        self._policy = policy
        self._learner = learner
        self._notifier = notifier
        self.lookups = Lookups(
            call.scheduler.placement_client, call.context, notifier
        )
        self.source = CandidateSource(
            call.scheduler, call.context, policy, caches, self.lookups
        )
        # The request's hard rules; None until they have been read.
        self.hard_specs: Mapping[str, str] | None = None
        self._may_have_claims = False
        self._cycles = Cycles(
            call.scheduler.host_manager, policy, rules, notifier, self.lookups
        )
        self._names_host = False
        self.attempt: Attempt | None = None
        # Set while Nova's own loop runs with the weigher.
        self.around_claim: Callable[..., bool] | None = None
        self.watcher = Watcher(weigher)
        self.stopwatch = self.watcher.stopwatch
        self.servers = len(call.uuids)
        self.failed_claims = 0
        self._refusal = RefusalReport(notifier, call.uuids, self.lookups)
        self._loop_problem = compatibility.check_loop(type(call.scheduler))
        self._open_records = open_records
        self._member_cache = caches.members
        self._consumers = Consumers(
            call.scheduler.placement_client, call.context
        )
        # Set once the members of the request's server group have been read.
        self.group_check: GroupConflictCheck | None = None

    def run(self, select: Callable[[Any], Any], spec: Any) -> Any:
        """Turns the hooks on, for as long as the caller's context lasts."""
        SESSION.set(self)
        if self._policy.accelerate:
            switch.turn_on(self.source.has_foreign_code)
        with self.watcher.watching(self.call.scheduler.host_manager):
            return select(spec)

    def build_query(self, spec: Any, build_as_nova: Callable[[], Any]) -> Any:
        """Called a second time for the PCPU fallback query."""
        built = query.build(spec, build_as_nova)
        if not self.lookups.queries:
            self._start(spec, built)
        self.lookups.queries.append(built)
        if self._parts and (run := self._parts.cycle).has_constraints:
            query.push_down(built, run.request, run.hard)
            query.lift_limit(built)
        return built

    def answer(self, built: Any, ask: Callable[[Any], Any]) -> Any:
        """What Nova takes for Placement's answer to one of its queries."""
        if self._parts is None:
            answer = ask(built)
        else:
            answer = self.source.answer(self._parts.cycle, built, ask)
        if self._parts and not self.is_shadowed and answer and answer[0] == []:
            asker = self.call.scheduler.placement_client, self.call.context
            answer = named_host.with_pools(built, ask, *asker) or answer
        if not answer or answer[0] is None:
            self._refusal.placement_answered = False
        return answer

    @property
    def is_shadowed(self) -> bool:
        return self._cycles.shadowed is not None

    def way(self) -> Way:
        """Once Placement has answered."""
        # A rebuild asks Placement nothing, and has no candidates.
        if self._parts is None:
            return Way.STOCK
        if not self._may_run_our_loop:
            return Way.WEIGHER_ALONE
        # Shadow mode leaves the loop to Nova, unless the request needs the
        # search or a plan for a hard domain rule. Our loop then runs it, with
        # Nova's own choices.
        if self.is_shadowed and not (
            self.source.offers or self._parts.cycle.domains.hard
        ):
            return Way.WEIGHER_ALONE
        return Way.OUR_LOOP

    def start_scheduling(self, spec: Any, summaries: Summaries | None) -> None:
        """Placement has offered some host, or this is a rebuild."""
        if self._parts:
            for uuid in self.call.uuids if moves.is_move(spec) else ():
                self._consumers.remember(uuid)
            self._may_have_claims = True
        self.source.is_scheduling = True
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
        request = cycle.request
        if retry is None:
            self.group_check = self._read_members(spec, cycle)
        if self.group_check:
            self.group_check.tell_spec(spec)
            request = self.group_check.tell_request(request)
        parts = self._cycles.for_attempt(spec, request, retry)
        self.source.note_limit(parts.cycle, answer.offered)
        parts.cycle.ledger.load(answer.summaries)
        self.attempt = Attempt(
            parts,
            self.watcher,
            answer,
            self.servers,
            self._notifier.hosts_wanted(),
            as_stock,
            self._cycles.shadow(spec, answer.summaries, self.report_fault),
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
            self._notifier.faulted(listeners.Where.RELEASE, ', '.join(held))
        return not held

    def undo(self) -> bool:
        """After a fault. Returns whether nothing is left claimed."""
        if self.attempt:
            self.attempt.forget_servers()
        # A claim may have been made though its call failed.
        return self.release(self.call.uuids if self._may_have_claims else ())

    def report_decisions(self) -> None:
        for made in self.attempt.decisions if self.attempt else ():
            self._notifier.decided(made)

    def learn(self) -> None:
        """Once for a request that was placed."""
        if self.attempt and self.attempt.decisions:
            first = self.attempt.decisions[0]
            self._learner.learn_placement(
                self.attempt.cycle.request,
                first.winner.score.candidate,
                self._policy,
                0 if self._names_host else first.hosts_ranked,
            )

    def report_fault(self, fault: Exception) -> None:
        if isinstance(fault, exceptions.SpecError):
            self._notifier.faulted(listeners.Where.HARD_SPEC, str(fault))
        else:
            self._notifier.faulted(listeners.Where.PLUGIN, repr(fault), fault)

    def report_refusal(
        self, error: Exception, fault: Exception | None
    ) -> None:
        removed = self._parts.cycle.removed if self._parts else {}
        self._refusal.send(error, fault, self.hard_specs or {}, removed)

    def finish(self) -> None:
        self._notifier.finished(
            listeners.Effort(self.stopwatch.seconds(), self.failed_claims)
        )

    def _start(self, spec: Any, built: Any) -> None:
        self.hard_specs = convert.hard_specs(spec)
        self._names_host = convert.names_host(spec)
        if self._loop_problem:
            where = listeners.Where.CHANGED_NOVA
            self._notifier.faulted(where, self._loop_problem)
        if not self._may_run_our_loop:
            self.source.leave_hosts_to_nova(may_narrow=False)
        hosts = self.call.scheduler.host_manager
        request = locations.complete(
            convert.request(spec, built, hosts.enabled_filters),
            *(spec, hosts, self._policy, self.call.uuids),
        )
        request = moves.adapt(request, spec, self.call.context)
        specs = request.specs
        if not (specs.required or specs.nesting or specs.hard_problems):
            self.hard_specs = {}
        # On a move, num_instances is still the size of the first batch.
        self.servers = self.servers or spec.num_instances
        request = self._learner.prepare(request, self.servers)
        flavor = convert.field(spec.flavor, 'name') or ''
        for problem in request.specs.unknown_keys:
            self._notifier.faulted(
                listeners.Where.UNKNOWN_KEY, f'{problem} (flavor {flavor!r})'
            )
        is_shadowed = self._policy.shadows(flavor)
        cycle = self._cycles.start(
            spec,
            request,
            is_shadowed,
            self._may_run_our_loop,
            self.source.scores,
        )
        if is_shadowed:
            # The limit on candidates could cut off all that keep a hard rule.
            self.source.leave_hosts_to_nova(cycle.has_constraints)

    @property
    def _parts(self) -> AttemptParts | None:
        return self._cycles.parts

    @property
    def _may_run_our_loop(self) -> bool:
        # Without the servers' UUIDs, Nova's loop claims nothing.
        return bool(self.call.uuids) and not self._loop_problem

    def _read_members(
        self, spec: Any, cycle: scheduling_cycle.SchedulingCycle
    ) -> GroupConflictCheck | None:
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
            self._member_cache,
        )
        group_check = GroupConflictCheck(
            reader, request, self._notifier, self.is_shadowed
        )
        return group_check if group_check.start() else None

"""Our part in one ``select_destinations`` call."""

from collections.abc import Callable, Iterable, Sequence
import dataclasses
import functools
from typing import Any, NamedTuple

from nova import exception as nova_exception

from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin import counting_filters
from rp_weigher.nova_plugin import funnel
from rp_weigher.nova_plugin import groups
from rp_weigher.nova_plugin import query
from rp_weigher.nova_plugin.accelerator import Accelerator
from rp_weigher.nova_plugin.attempt import Answer
from rp_weigher.nova_plugin.attempt import Attempt
from rp_weigher.nova_plugin.attempt import Parts
from rp_weigher.nova_plugin.guard import Guard
from rp_weigher.nova_plugin.host_states import HostStates
from rp_weigher.nova_plugin.known_hosts import KnownHosts
from rp_weigher.nova_plugin.lookups import Lookups
from rp_weigher.nova_plugin.shadow import Shadow
from rp_weigher.nova_plugin.stopwatch import Stopwatch
from rp_weigher.nova_plugin.supply import Supply
from rp_weigher.scoring import decision
from rp_weigher.scoring import listeners
from rp_weigher.scoring import model
from rp_weigher.scoring import ranking
from rp_weigher.scoring import refusal
from rp_weigher.scoring import request_pass
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.domains import keeper
from rp_weigher.scoring.ledger import Ledger
from rp_weigher.scoring.ledger import Summaries
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.scoring.specs import hints


class Call(NamedTuple):
    """What ``select_destinations`` was called on, and with."""

    scheduler: Any
    context: Any
    # Empty where the caller has left their number to the RequestSpec.
    uuids: Sequence[str]


class Session:
    """The pass starts with Nova's query. A rebuild makes none."""

    def __init__(
        self,
        weigher: object,
        call: Call,
        policy: Policy,
        rules: ranking.RuleClasses,
        learner: mix_learner.Learner,
        audience: listeners.Audience,
        known_hosts: KnownHosts | None,
    ) -> None:
        self.weigher = weigher
        self.accelerates = policy.accelerate
        self._call = call
        self._policy = policy
        self._rules = rules
        self._learner = learner
        self._audience = audience
        self._lookups = Lookups(
            call.scheduler.placement_client, call.context, audience
        )
        self.accelerator = Accelerator(
            call.scheduler, call.context, policy, known_hosts, self._lookups
        )
        self._guard = Guard(audience, {})
        self._parts: Parts | None = None
        self.stopwatch = Stopwatch()
        self.failed_claims = 0
        # That of the current attempt, and the one that explains a refusal.
        self.funnel = funnel.Funnel()
        self._story: funnel.Funnel | None = None
        self._has_answer = True
        # In shadow mode: the request as we would have served it.
        self._shadowed: model.Request | None = None

    def build_query(self, spec: Any, build_as_nova: Callable[[], Any]) -> Any:
        """Called a second time for the PCPU fallback query."""
        built = query.build(spec, build_as_nova)
        if not self._lookups.queries:
            self._start(spec, built)
        self._lookups.queries.append(built)
        if self._parts and (run := self._parts.run).hard:
            with self._guard:
                query.push_down(built, run.request, run.hard)
        if self._guard.refuses:
            reason = 'A hard rp_weigher rule of the flavor is not valid.'
            # A tenant sees this, and may not see the flavor's extra specs.
            if self._guard.cause and hints.hard(groups.hints_of(spec)):
                reason = f'A hard rule is not valid: {self._guard.cause}.'
            raise nova_exception.NoValidHost(reason=reason)
        return built

    def answer(self, built: Any, ask: Callable[[Any], Any]) -> Any:
        """What Nova takes for Placement's answer to one of its queries."""
        if self._parts is None or self._guard.has_failed:
            answer = ask(built)
        else:
            answer = self.accelerator.answer(self._parts.run, built, ask)
        self._has_answer &= bool(answer) and answer[0] is not None
        return answer

    def start_scheduling(self, summaries: Summaries | None) -> None:
        """Placement has offered some host, or this is a rebuild."""
        self.stopwatch.begin('load')
        self._story = self.funnel = funnel.Funnel(summaries)

    def attempt(
        self, answer: Answer, spec: Any, servers: int, as_stock: bool = False
    ) -> Attempt | None:
        parts, supply = self._parts, Supply()
        if parts is None:
            return None
        with self._guard:
            if as_stock:
                self._audience.faulted(
                    listeners.Where.MULTI_CREATE, request_pass.NO_ROOM_FOR_ALL
                )
                parts = self._parts_for(
                    spec, parts.run.request, {}, keeper.NO_PLAN
                )
            supply = self.accelerator.supply(parts.run, spec)
            parts.run.ledger.load(answer.summaries)
        wanted = self._audience.hosts_wanted()
        # Nova alone can neither keep a domain rule nor use a search.
        is_novas = self._shadowed and not (
            supply.search or parts.run.domains.hard
        )
        attempt = Attempt(
            *(parts, answer, supply, servers, wanted),
            as_stock=as_stock or bool(is_novas),
            shadow=self._shadow(spec, answer),
        )
        self.stopwatch.begin('load')
        self.funnel = attempt.funnel
        # A retry as stock Nova fails on claims that we knew to be spent.
        if not as_stock:
            self._story = attempt.funnel
        return attempt

    def retry(self, failed: Attempt, spec: Any) -> Attempt | None:
        """After NoValidHost: an attempt that is more like stock Nova's.

        First in other domains or on every host, then on Placement's own
        candidates, and for a multi-create with Nova's own choices.
        """
        guard, speed = self._guard, self.accelerator
        if failed.as_stock or guard.refuses or self._parts is None:
            return None
        (search, shortlist), answer = failed.supply, failed.answer
        # Our choice for one server can take the room that another needed.
        as_stock = False
        lessons = (
            None if guard.has_failed else self._parts.run.domains.lessons()
        )
        if not (lessons or (shortlist and shortlist.has_more)):
            as_stock = failed.is_worth_retrying()
            in_doubt = as_stock or speed.gave_up or (search and search.gave_up)
            if search and (
                guard.has_failed or (in_doubt and speed.can_afford_novas_query)
            ):
                self.stopwatch.begin('placement')
                answer = Answer(*speed.ask_as_nova())
            elif not as_stock:
                return None
        failed.forget_servers()
        if not as_stock:
            with guard:
                run = self._parts.run
                self._parts = self._parts_for(
                    spec, run.request, run.rules, lessons
                )
        return self.attempt(answer, spec, failed.servers, as_stock)

    def report(self, decisions: Iterable[decision.Decision]) -> None:
        """Nova has its answer by now, so no listener can change it."""
        for made in decisions:
            if self._parts:
                with self._guard:
                    self._learner.learn_landing(
                        self._parts.run.request,
                        made.winner.score.candidate,
                        self._policy,
                    )
            self._audience.decided(made)

    def report_refusal(self, error: Exception) -> None:
        fates, placed = {}, 0
        if self._story and not self._guard.refuses:
            with Guard(self._audience, {}):
                fates, placed = self._story.fates(), self._story.server
        self._audience.refused(
            refusal.Refusal(
                self._audience.request_id,
                dict(self._parts.run.removed) if self._parts else {},
                dict(self._guard.hard_specs),
                list(self._call.uuids),
                placed,
                funnel.stages(fates.values()) or [self._stop(error)],
                fates,
            )
        )

    def finish(self) -> None:
        self._audience.finished(
            listeners.Effort(self.stopwatch.seconds(), self.failed_claims)
        )

    def _stop(self, error: Exception) -> refusal.Stage:
        """What ended a request that lost no host to any stage."""
        stage, cause, guard = refusal.Stage, refusal.Cause, self._guard
        if guard.refuses:
            kind = cause.INVALID_RULE if guard.cause else cause.FAULT
            return stage(kind, guard.cause)
        if self._story:
            return stage(cause.LOADING)
        if self._lookups.queries:
            why = '' if self._has_answer else refusal.NO_ANSWER
            return stage(cause.PLACEMENT, why)
        reason = getattr(error, 'kwargs', {}).get('reason')
        return stage(cause.REQUEST_FILTER, str(reason or error))

    def _start(self, spec: Any, built: Any) -> None:
        hard_specs = extra_specs.hard_specs(convert.flavor_specs(spec))
        hard_specs |= hints.hard(groups.hints_of(spec))
        self._guard = Guard(self._audience, hard_specs)
        with self._guard:
            hosts = self._call.scheduler.host_manager
            request = groups.complete(
                convert.request(spec, built, hosts.enabled_filters),
                *(spec, hosts, self._policy, self._call.uuids),
            )
            # On a move, num_instances is still the size of the first batch.
            request = self._learner.prepare(
                request,
                len(self._call.uuids) or spec.num_instances,
            )
            flavor = convert.field(spec.flavor, 'name') or ''
            for problem in request.specs.unknown_keys:
                self._audience.faulted(
                    listeners.Where.UNKNOWN_KEY,
                    f'{problem} (flavor {flavor!r})',
                )
            if not self._policy.shadows(flavor):
                self._parts = self._parts_for(spec, request, self._rules)
                return
            self._parts = self._parts_for(
                spec, _without_plan(request), {}, keeper.PLAN_LATER
            )
            self.accelerator.leave_hosts_to_nova(self._parts.run)
            self._shadowed = request

    def _shadow(self, spec: Any, answer: Answer) -> Shadow | None:
        shadow = None
        if self._shadowed:
            with (guard := Guard(self._audience, {})):
                parts = self._parts_for(spec, self._shadowed, self._rules)
                parts.run.ledger.load(answer.summaries)
                shadow = Shadow(parts.run, guard, parts.states)
        return shadow

    def _parts_for(
        self,
        spec: Any,
        request: model.Request,
        rules: ranking.RuleClasses,
        lessons: keeper.Lessons | None = None,
    ) -> Parts:
        audience, lookups = self._audience, self._lookups
        filters = self._call.scheduler.host_manager.enabled_filters
        limit = functools.partial(counting_filters.most_servers, filters, spec)
        states = HostStates(
            self._policy, audience, lookups.provider_names, limit
        )
        run = request_pass.Pass(
            request, rules, Ledger(states), audience, lessons
        )
        return Parts(run, self._guard, states, lookups)


def _without_plan(request: model.Request) -> model.Request:
    """A preferred domain rule would close hosts, even with no rule scoring."""
    kept = [clause for clause in request.specs.preferred if not clause.level]
    specs = dataclasses.replace(request.specs, preferred=kept)
    return dataclasses.replace(request, specs=specs)

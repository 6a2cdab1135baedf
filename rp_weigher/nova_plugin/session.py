"""Our part in one ``select_destinations`` call."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from nova import exception as nova_exception

from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin import query
from rp_weigher.nova_plugin.accelerator import Accelerator
from rp_weigher.nova_plugin.attempt import Answer
from rp_weigher.nova_plugin.attempt import Attempt
from rp_weigher.nova_plugin.attempt import Parts
from rp_weigher.nova_plugin.guard import Guard
from rp_weigher.nova_plugin.host_states import HostStates
from rp_weigher.nova_plugin.known_hosts import KnownHosts
from rp_weigher.nova_plugin.lookups import Lookups
from rp_weigher.nova_plugin.supply import Supply
from rp_weigher.scoring import decision
from rp_weigher.scoring import listeners
from rp_weigher.scoring import model
from rp_weigher.scoring import ranking
from rp_weigher.scoring import request_pass
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.ledger import Ledger
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.specs import extra_specs


class Call(NamedTuple):
    """What ``select_destinations`` was called on, and with."""

    scheduler: Any
    context: Any
    # None where the caller has left the number to the RequestSpec.
    servers: int | None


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
            raise nova_exception.NoValidHost(
                reason='A hard rp_weigher rule of the flavor is not valid.'
            )
        return built

    def answer(self, built: Any, ask: Callable[[Any], Any]) -> Any:
        """What Nova takes for Placement's answer to one of its queries."""
        if self._parts is None or self._guard.has_failed:
            return ask(built)
        return self.accelerator.answer(self._parts.run, built, ask)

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
                parts = self._parts_for(parts.run.request, {})
            supply = self.accelerator.supply(parts.run, spec)
            parts.run.ledger.load(answer.summaries)
        wanted = self._audience.hosts_wanted()
        return Attempt(parts, answer, supply, servers, wanted, as_stock)

    def retry(self, failed: Attempt, spec: Any) -> Attempt | None:
        """After NoValidHost: an attempt that is more like stock Nova's.

        First on every host, then on Placement's own candidates, and for a
        multi-create with Nova's own choices.
        """
        guard, speed = self._guard, self.accelerator
        if failed.as_stock or guard.refuses or self._parts is None:
            return None
        (search, shortlist), answer = failed.supply, failed.answer
        # Our choice for one server can take the room that another needed.
        as_stock = False
        if not (shortlist and shortlist.has_more):
            as_stock = failed.is_worth_retrying()
            in_doubt = as_stock or speed.gave_up or (search and search.gave_up)
            if search and (
                guard.has_failed or (in_doubt and speed.can_afford_novas_query)
            ):
                answer = Answer(*speed.ask_as_nova())
            elif not as_stock:
                return None
        failed.forget_servers()
        if not as_stock:
            with guard:
                run = self._parts.run
                self._parts = self._parts_for(run.request, run.rules)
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

    def report_refusal(self) -> None:
        removed = self._parts.run.removed if self._parts else {}
        self._audience.refused(removed, self._guard.hard_specs)

    def _start(self, spec: Any, built: Any) -> None:
        hard_specs = extra_specs.hard_specs(convert.flavor_specs(spec))
        self._guard = Guard(self._audience, hard_specs)
        with self._guard:
            filters = self._call.scheduler.host_manager.enabled_filters
            # On a move, num_instances is still the size of the first batch.
            request = self._learner.prepare(
                convert.request(spec, built, filters),
                self._call.servers or spec.num_instances,
            )
            self._parts = self._parts_for(request, self._rules)

    def _parts_for(
        self, request: model.Request, rules: ranking.RuleClasses
    ) -> Parts:
        audience, lookups = self._audience, self._lookups
        states = HostStates(self._policy, audience, lookups.provider_names)
        run = request_pass.Pass(request, rules, Ledger(states), audience)
        return Parts(run, self._guard, states, lookups)

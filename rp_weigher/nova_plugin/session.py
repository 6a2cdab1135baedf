"""Our part in one ``select_destinations`` call, in the order it happens."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
import contextlib
from typing import Any

from nova import exception as nova_exception
from oslo_log import log as logging

from rp_weigher import exceptions
from rp_weigher.nova_plugin import candidates
from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin import host_ranking
from rp_weigher.nova_plugin import offers
from rp_weigher.nova_plugin import query
from rp_weigher.nova_plugin import second_choices
from rp_weigher.records import decision_log
from rp_weigher.records import decision_records
from rp_weigher.scoring import decision
from rp_weigher.scoring import model
from rp_weigher.scoring import ranking
from rp_weigher.scoring import symmetry
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.specs import constraints
from rp_weigher.scoring.specs import extra_specs

LOG = logging.getLogger(__name__)

Json = candidates.Json
Observer = Callable[[decision.Decision], None]


class Session:
    def __init__(
        self,
        weigher: object,
        request_id: str | None,
        policy: Policy,
        rules: ranking.RuleClasses,
        on_request: Callable[[model.Request, int], model.Request],
        observers: Sequence[Observer] = (),
    ) -> None:
        self.weigher = weigher
        # False for a rebuild, and after a fault of ours.
        self.is_active = False
        # True when going on could break a hard rule.
        self.refuses = False
        # host -> the hard rule, or other cause, that removed it
        self.removed: dict[str, str] = {}
        self._request_id = request_id
        self._policy = policy
        self._rules = rules
        self._on_request = on_request
        self._observers = observers
        self._warn = decision_log.Warnings(request_id)
        self._hard_specs: Mapping[str, str] | None = None
        self._hard: list[constraints.Constraint] = []
        self._weighed: Sequence[Any] = ()
        self._order: Sequence[Any] = ()
        self._claiming: second_choices.Hosts | None = None

    def build_query(self, spec: Any, build_as_nova: Callable[[], Any]) -> Any:
        """Called a second time for the PCPU fallback query."""
        built = query.build(spec, build_as_nova)
        with self._guard():
            if self._hard_specs is None:
                self._start(spec, built)
            if self._hard:
                query.push_down(built, self._request, self._hard)
        if self.refuses:
            raise nova_exception.NoValidHost(
                reason='A hard rp_weigher rule of the flavor is not valid.'
            )
        return built

    def offer(self, requests: dict[str, Any], servers: int) -> None:
        """Takes Placement's candidates, by provider."""
        self._requests = requests
        self._servers_left = servers

    def attach(
        self, states: Iterable[Any], summaries: Mapping[str, Json]
    ) -> Iterator[Any]:
        """Gives each HostState its ``provider_summaries``.

        Nova sets a host's candidates after this yields it, so this is also
        the moment to thin them out.
        """
        with self._guard():
            self._offers.load(summaries)
        for state in states:
            try:
                if self.is_active and not self._admit(state):
                    continue
            except Exception as error:
                self._give_up(error)
            yield state

    def refresh(self, states: Any) -> Any:
        """Before each server: counts the claims made since the last."""
        if self.is_active:
            with self._guard():
                return self._offers.remaining(states)
        return states

    def weigh(self, weighed_hosts: Sequence[Any]) -> list[float]:
        self._weighed = weighed_hosts
        with self._guard():
            return self._ranking.rank([host.obj for host in weighed_hosts])
        return [0.0] * len(weighed_hosts)

    def sorted(self, states: list[Any]) -> list[Any]:
        """The hosts that Nova is to claim on, in turn."""
        self._order = states
        # Nova calls no weigher for a lone host; its devices still matter.
        if len(states) == 1 and self.is_active:
            self._weighed = ()
            with self._guard():
                self._ranking.rank(states)
        if self.refuses:
            # Not an exception: this way Nova frees its earlier claims.
            return []
        if self.is_active and self._servers_left:
            self._claiming = second_choices.Hosts(states, self._rerank)
            return self._claiming
        return states

    def claimed(self, state: Any, instance: str | None) -> None:
        if self._claiming is not None:
            self._claiming.settle()
        if not self.is_active:
            return
        with self._guard():
            self._servers_left -= 1
            # An alternate replaces a claim, so the last one is not counted.
            if self._servers_left and state.allocation_candidates:
                self._offers.count(state.allocation_candidates[0])
            if state.uuid in self._ranking.scores:
                self._report(state, instance)

    def report_no_valid_host(self) -> None:
        decision_log.no_valid_host(
            self._request_id, self._hard_specs or {}, self.removed
        )
        if self._policy.decision_records:
            decision_log.record(
                decision_records.of_refusal(self._request_id, self.removed)
            )

    def _start(self, spec: Any, built: Any) -> None:
        self._hard_specs = extra_specs.hard_specs(convert.flavor_specs(spec))
        self._request = request = self._on_request(
            convert.request(spec, built), spec.num_instances
        )
        self._hard = constraints.hard(request)
        preferred, problems = constraints.soft(request)
        for problem in problems:
            self._warn(problem)
        alike = []
        if self._policy.collapse_candidates and all(
            getattr(rule, 'symmetric', False) for rule in self._rules.values()
        ):
            alike = symmetry.interchangeable(request, self._hard + preferred)
        self._ranking = host_ranking.HostRanking(
            request, self._policy, self._rules, self._warn
        )
        sieve = candidates.Sieve(request, alike)
        self._offers = offers.Offers(
            request, self._hard, sieve, self._ranking, self.removed
        )
        self.is_active = True

    def _admit(self, state: Any) -> bool:
        offered = self._requests.get(state.uuid)
        kept = self._offers.admit(state, offered) if offered else ()
        self._requests[state.uuid] = candidates.Uncopied(kept)
        return bool(kept)

    def _rerank(self, state: Any) -> None:
        with self._guard():
            before = self._ranking.scores[state.uuid].total
            [after] = self._ranking.rank([state])
            for host in self._weighed:
                if host.obj is state:
                    host.weight += after - before

    def _report(self, winner: Any, instance: str | None) -> None:
        scores = self._ranking.scores
        everyone = bool(self._observers) or decision_log.wants_every_host()
        best = (
            decision_records.MAX_HOSTS if self._policy.decision_records else 2
        )
        others = [
            state
            for state in (self._order if everyone else self._order[:best])
            if state is not winner and state.uuid in scores
        ]
        listed = dict.fromkeys([winner, *others])
        for host in self._weighed:
            if host.obj in listed:
                listed[host.obj] = host.weight
        made = decision.Decision(
            self._request_id,
            instance,
            [
                decision.Standing(scores[state.uuid], weight)
                for state, weight in listed.items()
            ],
            dict(self.removed),
        )
        decision_log.decided(made)
        if self._policy.decision_records:
            decision_log.record_mix(made)
            decision_log.record(
                decision_records.of_decision(made, len(self._order))
            )
        for observer in self._observers:
            observer(made)

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        """Leaves the request to Nova, unless that could break a hard rule."""
        self.is_active = False
        if isinstance(error, exceptions.SpecError):
            LOG.error('Cannot enforce a hard rule of the flavor: %s', error)
        else:
            LOG.error('rp-weigher failed on this request', exc_info=error)
        self.refuses = bool(self._hard_specs)

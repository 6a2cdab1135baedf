"""Our part in one ``select_destinations`` call, in the order it happens."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
import contextlib
from typing import Any

from nova import exception as nova_exception
from oslo_log import log as logging

from rp_weigher import exceptions
from rp_weigher.nova_plugin import candidates
from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin import decision_log
from rp_weigher.nova_plugin import host_ranking
from rp_weigher.nova_plugin import query
from rp_weigher.nova_plugin import records
from rp_weigher.scoring import constraints
from rp_weigher.scoring import decision
from rp_weigher.scoring import extra_specs
from rp_weigher.scoring import model
from rp_weigher.scoring import policy as policy_module
from rp_weigher.scoring import ranking
from rp_weigher.scoring import symmetry

LOG = logging.getLogger(__name__)

Json = candidates.Json
Observer = Callable[[decision.Decision], None]

SPENT = 'earlier servers of this request took what it had'
PARTIAL_GROUP = 'it offers only part of a PCIe device group'


class Session:
    def __init__(
        self,
        weigher: object,
        request_id: str | None,
        policy: policy_module.Policy,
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
        # By host: candidates that break a hard rule now, but may not later.
        self._withheld: dict[str, list[Json]] = {}
        self._changed: set[str] = set()
        self._weighed: Sequence[Any] = ()
        self._order: Sequence[Any] = ()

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
        self._summaries = dict(summaries)
        trees: dict[str, dict[str, Json]] = {}
        with self._guard():
            for uuid, summary in summaries.items():
                root = summary['root_provider_uuid']
                trees.setdefault(root, {})[uuid] = summary
        for state in states:
            try:
                if self.is_active and not self._admit(state, trees):
                    continue
            except Exception as error:
                self._give_up(error)
            yield state

    def refresh(self, states: Any) -> Any:
        """Before each server: counts the claims made since the last."""
        if self._changed and self.is_active:
            with self._guard():
                states = [state for state in states if self._update(state)]
                self._changed.clear()
        return states

    def weigh(self, weighed_hosts: Sequence[Any]) -> list[float]:
        self._weighed = weighed_hosts
        with self._guard():
            return self._ranking.rank([host.obj for host in weighed_hosts])
        return [0.0] * len(weighed_hosts)

    def sorted(self, states: Sequence[Any]) -> None:
        """Nova calls no weigher for a lone host; its devices still matter."""
        self._order = states
        if len(states) == 1 and self.is_active:
            self._weighed = ()
            with self._guard():
                self._ranking.rank(states)

    def claimed(self, state: Any, instance: str | None) -> None:
        with self._guard():
            self._servers_left -= 1
            # An alternate replaces a claim, so the last one is not counted.
            if self._servers_left and state.allocation_candidates:
                self._count(state.allocation_candidates[0])
            if state.uuid in self._ranking.scores:
                self._report(state, instance)

    def report_no_valid_host(self) -> None:
        decision_log.no_valid_host(
            self._request_id, self._hard_specs or {}, self.removed
        )
        if self._policy.decision_records:
            decision_log.record(
                records.of_refusal(self._request_id, self.removed)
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
        self._sieve = candidates.Sieve(request, alike)
        self._ranking = host_ranking.HostRanking(
            request, self._policy, self._rules, self._warn
        )
        self.is_active = True

    def _admit(self, state: Any, trees: Mapping[str, dict[str, Json]]) -> bool:
        offered = self._requests.get(state.uuid)
        if not offered:
            return False
        requests = self._sieve.sift(offered, self._summaries)
        if not requests:
            self.removed[convert.host_name(state)] = PARTIAL_GROUP
            return False
        state.provider_summaries = summaries = trees[state.uuid]
        for request in requests:
            for uuid in request['allocations']:
                if uuid not in summaries:
                    summaries[uuid] = self._summaries[uuid]
        if self._hard:
            requests = self._enforce(state, requests)
        self._requests[state.uuid] = candidates.Uncopied(requests)
        return bool(requests)

    def _enforce(self, state: Any, requests: Sequence[Json]) -> list[Json]:
        host = self._ranking.host(state)
        kept: list[Json] = []
        withheld = self._withheld[state.uuid] = []
        broken = set()
        for request in requests:
            candidate = convert.candidate(host, request)
            for rule in self._hard:
                if not rule.holds(self._request, candidate):
                    broken.add(rule.clause.text)
                    withheld.append(request)
                    break
            else:
                kept.append(request)
        if broken and not kept:
            self.removed[host.name] = '; '.join(sorted(broken))
        return kept

    def _count(self, request: Json) -> None:
        for uuid, allocation in request['allocations'].items():
            self._summaries[uuid] = candidates.after_claim(
                self._summaries[uuid], allocation['resources']
            )
            self._changed.add(uuid)

    def _update(self, state: Any) -> bool:
        """Whether the host can take another server."""
        if self._changed.isdisjoint(state.provider_summaries):
            return True
        self._ranking.forget(state)
        state.provider_summaries = summaries = {
            uuid: self._summaries[uuid] for uuid in state.provider_summaries
        }
        withheld = self._withheld.get(state.uuid, [])
        requests = [
            request
            for request in [*state.allocation_candidates, *withheld]
            if candidates.fits(request, summaries)
        ]
        if not requests:
            self.removed[convert.host_name(state)] = SPENT
        elif self._hard:
            requests = self._enforce(state, requests)
        state.allocation_candidates = requests
        return bool(requests)

    def _report(self, winner: Any, instance: str | None) -> None:
        scores = self._ranking.scores
        everyone = bool(self._observers) or decision_log.wants_every_host()
        best = records.MAX_HOSTS if self._policy.decision_records else 2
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
            decision_log.record(records.of_decision(made, len(self._order)))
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

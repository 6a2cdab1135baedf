"""Our part in one ``select_destinations`` call."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from nova import exception as nova_exception

from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin import query
from rp_weigher.nova_plugin.attempt import Attempt
from rp_weigher.nova_plugin.guard import Guard
from rp_weigher.nova_plugin.host_states import HostStates
from rp_weigher.scoring import decision
from rp_weigher.scoring import listeners
from rp_weigher.scoring import model
from rp_weigher.scoring import ranking
from rp_weigher.scoring.ledger import Ledger
from rp_weigher.scoring.ledger import Summaries
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.request_pass import Pass
from rp_weigher.scoring.specs import extra_specs


class _Prepared(NamedTuple):
    guard: Guard
    # None if the request could not be read.
    run: Pass | None


class Session:
    """The pass starts with Nova's query. A rebuild makes none."""

    def __init__(
        self,
        weigher: object,
        policy: Policy,
        rules: ranking.RuleClasses,
        learn: Callable[[model.Request, int], model.Request],
        audience: listeners.Audience,
    ) -> None:
        self.weigher = weigher
        self._rules = rules
        self._learn = learn
        self._audience = audience
        self._states = HostStates(policy, audience)
        self._prepared = _Prepared(Guard(audience, {}), None)

    def build_query(self, spec: Any, build_as_nova: Callable[[], Any]) -> Any:
        """Called a second time for the PCPU fallback query."""
        built = query.build(spec, build_as_nova)
        if not (self._prepared.run or self._prepared.guard.has_failed):
            self._prepared = self._prepare(spec, built)
        guard, run = self._prepared
        if run and run.hard:
            with guard:
                query.push_down(built, run.request, run.hard)
        if guard.refuses:
            raise nova_exception.NoValidHost(
                reason='A hard rp_weigher rule of the flavor is not valid.'
            )
        return built

    def attempt(
        self, offered: dict[str, Any], summaries: Summaries, servers: int
    ) -> Attempt | None:
        """``offered`` are Placement's candidates, by provider."""
        guard, run = self._prepared
        if run is None:
            return None
        with guard:
            run.ledger.load(summaries)
        wanted = self._audience.hosts_wanted()
        return Attempt(run, guard, self._states, offered, servers, wanted)

    def report(self, decisions: Iterable[decision.Decision]) -> None:
        """Nova has its answer by now, so no listener can change it."""
        for made in decisions:
            self._audience.decided(made)

    def report_refusal(self) -> None:
        guard, run = self._prepared
        self._audience.refused(run.removed if run else {}, guard.hard_specs)

    def _prepare(self, spec: Any, built: Any) -> _Prepared:
        hard_specs = extra_specs.hard_specs(convert.flavor_specs(spec))
        guard, run = Guard(self._audience, hard_specs), None
        with guard:
            request = convert.request(spec, built)
            request = self._learn(request, spec.num_instances)
            ledger = Ledger(self._states)
            run = Pass(request, self._rules, ledger, self._audience)
        return _Prepared(guard, run)

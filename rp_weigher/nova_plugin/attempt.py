"""Runs the pass on Nova's HostStates, as Nova filters, weighs and claims."""

from collections.abc import Callable, Iterable, Iterator, Sequence
import operator
from typing import Any, NamedTuple

from rp_weigher.nova_plugin import funnel
from rp_weigher.nova_plugin.guard import Guard
from rp_weigher.nova_plugin.host_states import HostStates
from rp_weigher.nova_plugin.lookups import Lookups
from rp_weigher.nova_plugin.shadow import Shadow
from rp_weigher.nova_plugin.supply import Filter
from rp_weigher.nova_plugin.supply import Supply
from rp_weigher.nova_plugin.turns import Turns
from rp_weigher.nova_plugin.turns import novas_scatter
from rp_weigher.nova_plugin.weigher_terms import WeigherTerms
from rp_weigher.scoring import decision
from rp_weigher.scoring import order
from rp_weigher.scoring import refusal
from rp_weigher.scoring import room
from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.ledger import Summaries
from rp_weigher.scoring.refusal import Cause
from rp_weigher.scoring.request_pass import Pass


class _Uncopied(list[Claim]):
    """Nova deep-copies a host's candidates, but only ever changes the list.

    Copying each one costs more than scoring it.
    """

    def __deepcopy__(self, memo: object) -> list[Claim]:
        return list(self)


class Answer(NamedTuple):
    """Placement's, as Nova hands it to ``_schedule``."""

    # Its candidates, by provider.
    offered: dict[str, Any]
    summaries: Summaries


class Parts(NamedTuple):
    """What an Attempt works with."""

    run: Pass
    guard: Guard
    states: HostStates
    lookups: Lookups


class Attempt:
    """One call of ``_schedule``. Its methods are in the order of their use.

    After a fault, each leaves things as Nova has them.
    """

    def __init__(
        self,
        parts: Parts,
        answer: Answer,
        supply: Supply,
        servers: int,
        hosts_wanted: int | None,
        as_stock: bool = False,
        shadow: Shadow | None = None,
    ) -> None:
        """``as_stock`` leaves every choice to Nova, within the hard rules."""
        self.decisions: list[decision.Decision] = []
        self._run, self._guard, self._states, self._lookups = parts
        self.answer = answer
        # For Nova. Admitting changes it, and a retry needs the answer whole.
        self.offered = answer.offered.copy()
        self.supply = supply
        self._load: Callable[[Summaries], Iterable[Any]] = lambda _: ()
        self.servers = servers
        self._hosts_wanted = hosts_wanted
        self.funnel = funnel.Funnel(answer.summaries)
        self.terms = WeigherTerms()
        self.as_stock = as_stock
        self._shadow = shadow
        self._sieves = bool(
            self._run.has_constraints or supply.search or not as_stock
        )
        # Each server that has been claimed, and its HostState.
        self._claimed: dict[str | None, Any] = {}
        self._chosen: list[Any] = []
        # For the server being placed: Nova's WeighedHosts, and the order.
        self._weighed: Sequence[Any] = ()
        self._order: list[Any] = []
        self._totals: dict[str, float] = {}
        # Closed to this server by a domain rule, but wanted as alternates.
        self._held_back: list[Any] = []
        self._disagrees = False

    def hosts(
        self, load: Callable[[Summaries], Iterable[Any]], spec: Any
    ) -> Iterator[Any]:
        """``load`` makes HostStates for the hosts that have a summary."""
        self._load = load
        wanted, shortlist = self.answer.summaries, self.supply.shortlist
        if shortlist and not self._guard.has_failed:
            with self._guard:
                uuids = shortlist.first(*self.answer, spec, self.servers)
                wanted = {uuid: wanted[uuid] for uuid in uuids}
        return self._admitted(load(wanted))

    def _admitted(self, states: Iterable[Any]) -> Iterator[Any]:
        """Gives each HostState its ``provider_summaries``.

        Nova sets a host's candidates after this yields it, so this is also
        the moment to thin them out.
        """
        guard = self._guard
        for state in states:
            if not guard.has_failed:
                with guard:
                    if not self._admit(state):
                        self._drop(state, funnel.ADMITTING, Cause.PLACEMENT)
                        continue
            yield state

    def readmit(self, states: Any) -> Any:
        """Before each server: the hosts that still have room."""
        if not isinstance(states, list):
            return states
        states = [*states[:], *self._held_back]
        if self._sieves and not self._guard.has_failed:
            with self._guard:
                return list(filter(self._readmit, states))
        return states

    def filtered(
        self, states: Iterable[Any], run_filters: Filter, index: int
    ) -> list[Any]:
        load = None if index else self._load_more
        return self.supply.filtered(states, run_filters, load, self._guard)

    def weigh(self, weighed_hosts: Sequence[Any]) -> list[float]:
        self._weighed = weighed_hosts
        return self._rank([host.obj for host in weighed_hosts])

    def sorted(self, states: list[Any]) -> list[Any]:
        """The hosts that Nova is to claim on, in turn."""
        # Nova calls no weigher for a lone host; its devices still matter.
        if len(states) == 1:
            self._weighed = ()
            self._rank(states)
        self._order, self._disagrees = states, False
        if states and not (self.as_stock or self._guard.has_failed):
            with self._guard:
                self._order = self._turns(self._open(states))
        # Not an exception: this way Nova frees its earlier claims.
        return [] if self._guard.refuses else self._order

    def claimed(self, state: Any, instance: str | None) -> None:
        if isinstance(self._order, Turns):
            self._order.is_claiming = False
        self._chosen.append(state)
        if instance not in state.instances:
            self._claimed[instance] = state
        if self._guard.has_failed or not state.allocation_candidates:
            return
        with self._guard:
            self.decisions.append(self._decision(state, instance))
            # An alternate replaces a claim, so the last one is not counted.
            if len(self._chosen) < self.servers:
                self._run.claim(state.uuid, state.allocation_candidates[0])
            else:
                self._run.domains.open_for_alternates()

    def is_worth_retrying(self) -> bool:
        """After NoValidHost: whether other choices might have fitted all."""
        # Stock Nova would ignore a hard domain rule, so it sets no standard.
        if not self._chosen or self._guard.refuses or self._run.domains.hard:
            return False
        run, fits = self._run, len(self._chosen)
        with self._guard:
            for uuid in filter(self.offered.get, self._states):
                fits += room.at_most(run.request, run.ledger.host(uuid, False))
        return fits >= self.servers

    def forget_servers(self) -> None:
        """Nova notes a group's new member in a list that outlives the call."""
        for instance, state in self._claimed.items():
            state.instances.pop(instance, None)

    def _open(self, states: list[Any]) -> list[Any]:
        run = self._run
        if not run.domains.is_active:
            return states
        for state in states:
            if state.uuid in run.closed:
                self._drop(state, funnel.DOMAINS, Cause.HARD_RULE)
        self._held_back = [
            state
            for state in states
            if state.uuid in run.closed
            and run.domains.may_serve_later(run.path(state.uuid))
        ]
        return [state for state in states if state.uuid not in run.closed]

    def _turns(self, states: list[Any]) -> list[Any]:
        weights = {host.obj.uuid: host.weight for host in self._weighed}
        ranked = [
            (state, weights.get(state.uuid, 0.0))
            for state in states
            if state.allocation_candidates
        ]
        if not ranked:
            return states
        # Nova has moved its own pick from the subset to the front.
        ranked.sort(key=operator.itemgetter(1), reverse=True)
        turns = Turns(
            self._run,
            self._guard,
            self._lookups,
            ranked,
            self._chosen,
            self.supply.search,
        )
        turns.is_claiming = len(self._chosen) < self.servers
        if turns.is_claiming:
            self._disagrees = self._overrules_nova(ranked)
            turns.choose_first()
        return turns

    def _overrules_nova(self, ranked: Sequence[tuple[Any, float]]) -> bool:
        """Whether we rule out the host that its weighers alone put first."""
        run = self._run
        forbidden = run.closed if run.domains.hard else ()
        # Rounded, so that taking our points back leaves its ties as they were.
        novas = {
            uuid: round(host.weight - self._totals[uuid], 9)
            for host in self._weighed
            if (uuid := host.obj.uuid) not in forbidden
        }
        return bool(novas) and not order.could_be_first(
            max(novas, key=novas.__getitem__),
            [(state.uuid, weight) for state, weight in ranked],
            run.scores.__getitem__,
            novas_scatter(),
        )

    def _load_more(self, uuids: list[str]) -> list[Any]:
        loaded = self._load({u: self.answer.summaries[u] for u in uuids})
        states = list(self._admitted(loaded))
        for state in states:
            state.allocation_candidates = list(
                self.offered.get(state.uuid, ())
            )
        return states

    def _admit(self, state: Any) -> bool:
        uuid, (search, shortlist) = state.uuid, self.supply
        self._states[uuid] = state
        if shortlist:
            shortlist.learn(state)
        offered = self.offered.get(uuid)
        kept: Sequence[Claim] = ()
        if search and uuid in search.offers:
            kept = search.build(uuid)
        elif offered:
            kept = self._run.admit(uuid, offered)
        if offered and not self._sieves:
            kept = offered
        self.offered[uuid] = _Uncopied(kept)
        if kept:
            state.provider_summaries = self._run.ledger.summaries(uuid)
        # Stock Nova weighs even a host that has no candidate.
        return bool(kept) or not self._sieves

    def _readmit(self, state: Any) -> bool:
        held = state.allocation_candidates
        left = self._run.readmit(state.uuid, held)
        search = self.supply.search
        if left is not held and search and state.uuid in search.offers:
            left = search.build(state.uuid)
        state.allocation_candidates = left
        if not left:
            self._drop(state, funnel.ADMITTING, Cause.CLAIMS)
        return bool(left)

    def _drop(self, state: Any, step: int, cause: Cause) -> None:
        """``cause`` stands unless the pass has given one."""
        why = self._run.removed.get(self._states.name(state.uuid), '')
        if why == refusal.SPENT:
            cause, why = Cause.EARLIER_SERVERS, ''
        elif why:
            cause = Cause.HARD_RULE
        self.funnel.reach([state], step, cause, why)

    def _rank(self, states: Sequence[Any]) -> list[float]:
        if not self._guard.has_failed:
            with self._guard:
                offers = {s.uuid: s.allocation_candidates for s in states}
                totals = self._run.rank(offers)
                self._totals = dict(zip(offers, totals, strict=True))
                return totals
        return [0.0] * len(states)

    def _decision(
        self, winner: Any, instance: str | None
    ) -> decision.Decision:
        listed = [winner, *self._order[: self._hosts_wanted]]
        weights = dict.fromkeys(state.uuid for state in listed)
        for host in self._weighed:
            if (uuid := host.obj.uuid) in weights:
                # A lost claim may have changed the host's candidate since.
                score = self._run.scores.get(uuid)
                change = score.total - self._totals[uuid] if score else 0.0
                weights[uuid] = host.weight + change
        made = self._run.decision(
            instance, weights, len(self._order), self.terms.of
        )
        if self._shadow:
            novas = {host.obj.uuid: host.weight for host in self._weighed}
            return self._shadow.add_to(
                made, self._order[:], novas, self.terms.of
            )
        return made._replace(disagrees=self._disagrees)

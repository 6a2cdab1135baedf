"""One try at placing a request's servers, on Nova's HostStates.

It is what our loop and Nova's own have in common: the generator that attaches
``provider_summaries``, what the weigher returns, and the decisions.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
import copy
from typing import Any

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.nova_plugin.hosts import funnel
from rp_weigher.nova_plugin.hosts.candidate_source import Answer
from rp_weigher.nova_plugin.hosts.host_states import HostStates
from rp_weigher.nova_plugin.hosts.watcher import Watcher
from rp_weigher.nova_plugin.request.shadow import Shadow
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.cycle import order
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.results import decision
from rp_weigher.scoring.results import refusal
from rp_weigher.scoring.results.refusal import Cause


class _Uncopied(list[AllocationRequest]):
    """Nova deep-copies a host's candidates, but only ever changes the list.

    Copying each one costs more than scoring it.
    """

    def __deepcopy__(self, memo: object) -> list[AllocationRequest]:
        return list(self)


class Attempt:
    """Its methods are in the order of their use."""

    def __init__(
        self,
        cycle: SchedulingCycle,
        states: HostStates,
        watcher: Watcher,
        answer: Answer,
        servers: int,
        hosts_wanted: int | None,
        as_stock: bool,
    ) -> None:
        """``as_stock`` leaves every choice to Nova, within the hard rules."""
        self.cycle = cycle
        self.states = states
        self.watcher = watcher
        self.answer = answer
        # Admitting changes this, and a retry needs the answer whole.
        self.offered = answer.offered.copy()
        # Gives a host's candidates in place of Placement's, or else None.
        self.build: Callable[[str], list[AllocationRequest] | None] = (
            lambda host: None
        )
        # Corrects what Nova knows of a HostState, before anything reads it.
        self.correct: Callable[[Any], None] = lambda state: None
        self.shadow: Shadow | None = None
        self.servers = servers
        self.as_stock = as_stock
        # Whether it drops the candidates and hosts that it knows to be of no
        # use. Stock Nova weighs even a host that has no candidate.
        self.sieves = self.cycle.has_constraints or not as_stock
        self.claimed: list[Any] = []
        self.decisions: list[decision.Decision] = []
        self._hosts_wanted = hosts_wanted
        # The servers that Nova is about to add to a HostState's list.
        self._added: dict[str, Any] = {}
        self._totals: dict[str, float] = {}
        self._disagrees = False

    def admitted(self, states: Iterable[Any]) -> Iterator[Any]:
        """Wraps Nova's generator, to give each its ``provider_summaries``.

        A host's candidates are set from ``offered`` after this yields it, so
        this is also the moment to enforce the hard rules.
        """
        for state in states:
            if self._admit(state):
                yield state
            else:
                self.drop(state, funnel.ADMITTING, Cause.PLACEMENT)

    def readmit(self, state: Any) -> bool:
        """Before a later server: whether the host still has room."""
        if not self.sieves:
            return True
        held = state.allocation_candidates
        left = self.cycle.readmit(state.uuid, held)
        if left is not held and (built := self.build(state.uuid)) is not None:
            left = built
        state.allocation_candidates = left
        if not left:
            self.drop(state, funnel.ADMITTING, Cause.CLAIMS)
        return bool(left)

    def drop(self, state: Any, step: int, cause: Cause) -> None:
        """Notes why a host is out. The cycle's own reason comes first."""
        why = self.cycle.removed.get(self.states.name(state.uuid), '')
        if why == refusal.SPENT:
            cause, why = Cause.EARLIER_SERVERS, ''
        elif why:
            cause = Cause.HARD_RULE
        self.watcher.funnel.reach([state], step, cause, why)

    def rank(self, states: Sequence[Any]) -> list[float]:
        """Our weights. Puts each host's best candidate first in its list."""
        offers = {s.uuid: s.allocation_candidates for s in states}
        totals = self.cycle.rank(offers)
        self._totals = dict(zip(offers, totals, strict=True))
        return totals

    def compare_with_nova(self, ranked: Sequence[tuple[str, float]]) -> None:
        """Notes whether we rule out the host that its weighers put first."""
        cycle = self.cycle
        forbidden = cycle.closed if cycle.domains.hard else ()
        # Rounded, so that taking our points back leaves its ties as they were.
        novas = {
            uuid: round(weight - self._totals[uuid], 9)
            for uuid, weight in self.watcher.weights().items()
            if uuid not in forbidden
        }
        self._disagrees = bool(novas and ranked) and not order.could_be_first(
            max(novas, key=novas.__getitem__),
            ranked,
            cycle.scores.__getitem__,
            convert.scatter(),
        )

    def note_claim(
        self, state: Any, instance: str, ranked: Sequence[Any]
    ) -> None:
        """Once Placement has taken it, and before Nova changes the host."""
        self.claimed.append(state)
        if instance not in state.instances:
            self._added[instance] = state
        self.decisions.append(self._decision(state, instance, ranked))
        # An alternate replaces a claim, so the last one is not counted.
        if len(self.claimed) < self.servers:
            self.cycle.claim(state.uuid, state.allocation_candidates[0])
        else:
            self.cycle.domains.open_for_alternates()

    def open_hosts(self, filters: Iterable[Any]) -> Iterator[str]:
        """Those on which other choices could have placed more servers."""
        final = {type(f).__name__ for f in filters if declarations.is_final(f)}
        removed_by = self.watcher.funnel.removed_by_filters()
        for host in self.states:
            if self.offered.get(host) and removed_by.get(host) not in final:
                yield host

    def may_block(
        self, enabled: Iterable[Any], spec: Any, hosts: Collection[str]
    ) -> bool:
        """Whether members' claims on these hosts may explain the refusal.

        Not if filters that know nothing of the group refuse every host.
        """
        states = list(self.states.values())
        # One that is missing may be so because the claim took its room.
        if not {state.host for state in states}.issuperset(hosts):
            return True
        # A claim may have taken the one device that would have passed.
        has_devices = any(self.cycle.request.groups)
        filters = [
            each
            for each in enabled
            if declarations.is_known(each)
            and not type(each).__name__.startswith('ServerGroup')
            and (declarations.is_final(each) or not has_devices)
        ]
        for state in states:
            offered = self.offered[state.uuid]
            state.allocation_candidates = list(offered)
            # One with no candidate was closed by something else.
            if not offered or all(f.host_passes(state, spec) for f in filters):
                return True
        return False

    def forget_servers(self) -> None:
        """Nova notes a group's new member in a list that outlives the call."""
        for instance, state in self._added.items():
            state.instances.pop(instance, None)

    def _admit(self, state: Any) -> bool:
        uuid = state.uuid
        self.correct(state)
        self.states[uuid] = state
        offered = self.offered.get(uuid)
        kept: Sequence[AllocationRequest] | None = self.build(uuid)
        if kept is None:
            kept = self.cycle.admit(uuid, offered) if offered else ()
        if offered and not self.sieves:
            kept = offered
        self.offered[uuid] = _Uncopied(kept)
        if kept:
            state.provider_summaries = self.cycle.ledger.summaries(uuid)
        return bool(kept) or not self.sieves

    def _decision(
        self, winner: Any, instance: str, ranked: Sequence[Any]
    ) -> decision.Decision:
        novas = self.watcher.weights()
        weights: dict[str, float | None] = {}
        for state in [winner, *ranked[: self._hosts_wanted]]:
            weight, uuid = novas.get(state.uuid), state.uuid
            # A lost claim may have changed the host's candidate since.
            if weight is not None and (score := self.cycle.scores.get(uuid)):
                weight += score.total - self._totals[uuid]
            weights[uuid] = weight
        made = self.cycle.decision(instance, weights, len(ranked), self._terms)
        if self.shadow:
            return self.shadow.add_to(made, ranked, novas, self._terms)
        return made._replace(disagrees=self._disagrees)

    def _terms(self, uuid: str) -> dict[str, float]:
        terms = sorted(self.watcher.terms(uuid).items())
        return {weigher: moved for weigher, moved in terms if moved}


class LoadedHosts:
    """A request's HostStates: loaded once, and put back after an attempt."""

    def __init__(self) -> None:
        # By provider: its HostState, or None if it has none.
        self._loaded: dict[str, Any] = {}
        self._has_reloaded = False
        # Each claimed HostState with its attributes as they were before.
        self._unclaimed: list[tuple[Any, dict[str, Any]]] = []

    def reload_once(self) -> None:
        """Stock Nova settles ties by the order in which it loads the hosts."""
        if not self._has_reloaded:
            self._loaded, self._has_reloaded = {}, True

    def admitted(
        self, attempt: Attempt, load: Callable[[Summaries], Iterable[Any]]
    ) -> list[Any]:
        """Each with its candidates. A retry loads only those that are new.

        ``load`` must pass them through ``attempt.admitted``.
        """
        summaries = attempt.answer.summaries
        known = [s for u, s in self._loaded.items() if s and u in summaries]
        states = list(attempt.admitted(known))
        new = {u: s for u, s in summaries.items() if u not in self._loaded}
        if new or not summaries:
            states += load(new)
            self._loaded |= attempt.states
            self._loaded |= dict.fromkeys(new.keys() - self._loaded.keys())
        for state in states:
            state.allocation_candidates = list(attempt.offered[state.uuid])
        return states

    def save(self, state: Any) -> None:
        """Before a claim. Nova replaces each other attribute that changes."""
        pci_stats = copy.deepcopy(state.pci_stats)
        self._unclaimed.append((state, vars(state) | {'pci_stats': pci_stats}))

    def restore(self) -> None:
        while self._unclaimed:
            state, attributes = self._unclaimed.pop()
            vars(state).update(attributes)

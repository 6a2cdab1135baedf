"""Runs the pass on Nova's HostStates, as Nova filters, weighs and claims."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rp_weigher.nova_plugin import second_choices
from rp_weigher.nova_plugin.guard import Guard
from rp_weigher.nova_plugin.host_states import HostStates
from rp_weigher.scoring import decision
from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.request_pass import Pass


class _Uncopied(list[Claim]):
    """Nova deep-copies a host's candidates, but only ever changes the list.

    Copying each one costs more than scoring it.
    """

    def __deepcopy__(self, memo: object) -> list[Claim]:
        return list(self)


class Attempt:
    """Its methods are in the order that Nova calls them.

    After a fault, each leaves things as Nova has them.
    """

    def __init__(
        self,
        run: Pass,
        guard: Guard,
        states: HostStates,
        offered: dict[str, Any],
        servers: int,
        hosts_wanted: int | None,
    ) -> None:
        self.decisions: list[decision.Decision] = []
        self._run = run
        self._guard = guard
        self._states = states
        self._offered = offered
        self._servers_left = servers
        self._hosts_wanted = hosts_wanted
        # For the server being placed: Nova's WeighedHosts, and its order.
        self._weighed: Sequence[Any] = ()
        self._order = second_choices.Hosts((), self._rerank)

    def admit(self, states: Iterable[Any]) -> Iterator[Any]:
        """Gives each HostState its ``provider_summaries``.

        Nova sets a host's candidates after this yields it, so this is also
        the moment to thin them out.
        """
        guard = self._guard
        for state in states:
            if not guard.has_failed:
                with guard:
                    if not self._admit(state):
                        continue
            yield state

    def readmit(self, states: Any) -> Any:
        """Before each server: the hosts that still have room."""
        if isinstance(states, list) and not self._guard.has_failed:
            with self._guard:
                return list(filter(self._readmit, states))
        return states

    def weigh(self, weighed_hosts: Sequence[Any]) -> list[float]:
        self._weighed = weighed_hosts
        return self._rank([host.obj for host in weighed_hosts])

    def sorted(self, states: list[Any]) -> list[Any]:
        """The hosts that Nova is to claim on, in turn."""
        # Nova calls no weigher for a lone host; its devices still matter.
        if len(states) == 1:
            self._weighed = ()
            self._rank(states)
        if self._guard.refuses:
            # Not an exception: this way Nova frees its earlier claims.
            return []
        if self._guard.has_failed or not self._servers_left:
            return states
        self._order = second_choices.Hosts(states, self._rerank)
        return self._order

    def claimed(self, state: Any, instance: str | None) -> None:
        self._order.settle()
        self._servers_left -= 1
        if self._guard.has_failed or not state.allocation_candidates:
            return
        with self._guard:
            self.decisions.append(self._decision(state, instance))
            # An alternate replaces a claim, so the last one is not counted.
            if self._servers_left:
                self._run.claim(state.uuid, state.allocation_candidates[0])

    def _admit(self, state: Any) -> bool:
        uuid = state.uuid
        self._states[uuid] = state
        offered = self._offered.get(uuid)
        kept = self._run.admit(uuid, offered) if offered else ()
        self._offered[uuid] = _Uncopied(kept)
        if kept:
            state.provider_summaries = self._run.ledger.summaries(uuid)
        return bool(kept)

    def _readmit(self, state: Any) -> bool:
        held = state.allocation_candidates
        state.allocation_candidates = left = self._run.readmit(
            state.uuid, held
        )
        return left is held or bool(left)

    def _rank(self, states: Sequence[Any]) -> list[float]:
        if not self._guard.has_failed:
            with self._guard:
                offers = {s.uuid: s.allocation_candidates for s in states}
                return self._run.rank(offers)
        return [0.0] * len(states)

    def _rerank(self, state: Any) -> None:
        with self._guard:
            before = self._run.scores[state.uuid].total
            after = self._run.rerank(state.uuid, state.allocation_candidates)
            for host in self._weighed:
                if host.obj is state:
                    host.weight += after - before

    def _decision(
        self, winner: Any, instance: str | None
    ) -> decision.Decision:
        listed = [winner, *self._order[: self._hosts_wanted]]
        weights = dict.fromkeys(state.uuid for state in listed)
        for host in self._weighed:
            if host.obj.uuid in weights:
                weights[host.obj.uuid] = host.weight
        return self._run.decision(instance, weights, len(self._order))

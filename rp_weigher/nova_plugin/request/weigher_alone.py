"""Nova's own loop, with only the generator wrapper and the weigher.

It serves shadow mode, and any Nova whose loop has been changed. That loop may
do anything, so the hard rules are also checked on what it returns.
"""

from collections.abc import Callable, Iterable, Sequence
import json
from typing import Any

from nova import exception as nova_exception

from rp_weigher import exceptions
from rp_weigher.nova_plugin.hosts import funnel
from rp_weigher.nova_plugin.hosts.candidate_source import Answer
from rp_weigher.nova_plugin.request.attempt import Attempt
from rp_weigher.nova_plugin.request.session import Session
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle import attempts
from rp_weigher.scoring.cycle.backend import Attempted
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.results.refusal import Cause

# Nova's ``_schedule``, given a RequestSpec and Placement's answer.
NovasLoop = Callable[[Any, Answer], Any]


class WeigherAlone(Attempted):
    _attempt: Attempt

    def __init__(self, session: Session, novas_loop: NovasLoop) -> None:
        self._session = session
        self._novas_loop = novas_loop
        # What ``claim`` has let through in this attempt.
        self._claimed: list[AllocationRequest] = []

    def schedule(self, spec: Any, answer: Answer) -> Any:
        session, servers = self._session, self._session.servers
        session.around_claim = self.claim
        # Placing a server changes the spec, and a retry needs it as it came.
        unchanged = spec.obj_clone() if servers > 1 else spec
        sequence = attempts.Attempts(self, servers, may_plan=False)
        retry = None
        while True:
            try:
                selections = self._try(spec, answer, retry)
            except nova_exception.NoValidHost:
                attempt, claimed = self._attempt, len(self._claimed)
                cycle = None if attempt.as_stock else attempt.cycle
                retry = sequence.after(cycle, claimed)
                # Nova does not say if it failed to release a claim.
                held = session.uuids[:claimed]
                if not (retry and session.release(held)):
                    raise
                attempt.forget_servers()
                spec = unchanged
                if session.source.was_cut:
                    answer = session.source.ask_beyond_limit()
            else:
                if session.hard_specs:
                    return self._within_hard_rules(selections)
                return selections

    def offered(self) -> Iterable[str]:
        hosts = self._session.host_manager
        return self._attempt.open_hosts(hosts.enabled_filters)

    def was_partial(self) -> bool:
        return self._session.source.was_cut

    def release(self) -> bool:
        """Nova's loop has done so."""
        return True

    def claim(
        self,
        instance: str,
        candidate: AllocationRequest,
        claim: Callable[[], bool],
    ) -> bool:
        """Around Nova's claim, which fails if it may break a hard rule."""
        self._session.watcher.stopwatch.begin('claim')
        state = self._open_host(candidate)
        if (self._session.hard_specs and not state) or not claim():
            return False
        self._claimed.append(candidate)
        if state:
            self._note_claim(state, instance)
        return True

    def _try(self, spec: Any, answer: Answer, retry: Retry | None) -> Any:
        self._claimed = []
        attempt = self._session.start_attempt(spec, answer, retry)
        self._attempt = attempt
        if self._session.is_shadowed:
            attempt.as_stock = True
            attempt.sieves = attempt.cycle.has_constraints
        return self._novas_loop(spec, answer._replace(offered=attempt.offered))

    def _open_host(self, candidate: AllocationRequest) -> Any:
        """Its HostState, if we have admitted the candidate there."""
        attempt, cycle = self._attempt, self._attempt.cycle
        for host in attempt.watcher.weighed:
            state, held = host.obj, host.obj.allocation_candidates
            if candidate not in held:
                continue
            held.insert(0, held.pop(held.index(candidate)))
            # Nova has called no weigher for a lone host.
            if len(attempt.watcher.weighed) == 1:
                cycle.rank({state.uuid: held[:1]})
            if state.uuid not in cycle.closed:
                return state
            attempt.drop(state, funnel.DOMAINS, Cause.HARD_RULE)
        return None

    def _note_claim(self, state: Any, instance: str) -> None:
        attempt, weighed = self._attempt, self._attempt.watcher.weighed
        states = [host.obj for host in weighed]
        if not attempt.as_stock:
            scored = attempt.cycle.scores
            attempt.compare_with_nova(
                [
                    (h.obj.uuid, h.weight)
                    for h in weighed
                    if h.obj.uuid in scored
                ]
            )
        attempt.note_claim(state, instance, states)
        if len(self._claimed) < attempt.servers:
            # Nova keeps a host in its list, but skips it if this empties it.
            for each in states:
                attempt.readmit(each)

    def _within_hard_rules(self, selections: Sequence[Any]) -> list[list[Any]]:
        """Drops an alternate that may break one, and refuses such a host."""
        kept = []
        for state, candidate, (first, *alternates) in zip(
            self._attempt.claimed, self._claimed, selections, strict=False
        ):
            if _takes_one_of(first, [candidate]):
                allowed = [a for a in alternates if self._allows(state, a)]
                kept.append([first, *allowed])
        if len(kept) < len(selections):
            raise exceptions.UnsupportedNova(
                "Nova's loop chose a host without a claim that we could check"
            )
        return kept

    def _allows(self, chosen: Any, alternate: Any) -> bool:
        attempt, uuid = self._attempt, alternate.compute_node_uuid
        state, cycle = attempt.states.get(uuid), attempt.cycle
        if not (
            state and _takes_one_of(alternate, state.allocation_candidates)
        ):
            return False
        domains, path = cycle.domains, cycle.path(uuid)
        if not domains.hard:
            return True
        if attempt.servers == 1:
            return not domains.cause(path)
        return domains.may_replace(cycle.path(chosen.uuid), path)


def _takes_one_of(
    selection: Any, candidates: Sequence[AllocationRequest]
) -> bool:
    taken = json.loads(selection.allocation_request or 'null') or {}
    return any(
        taken.get('allocations') == c['allocations'] for c in candidates
    )

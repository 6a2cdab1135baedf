"""What we would have picked, where Nova has been left to pick."""

from collections.abc import Callable, Mapping, Sequence
import dataclasses
import operator
from typing import Any

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.hosts.host_states import HostStates
from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.cycle import card_choice
from rp_weigher.scoring.cycle import order
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.results import decision


class Shadow:
    """A cycle of its own, which follows Nova's claims through one attempt.

    It changes nothing of Nova's, and draws no random number. It only adds to
    the report, so a fault here ends the shadow and not the request.
    """

    def __init__(
        self,
        start: Callable[[], tuple[SchedulingCycle, HostStates]],
        summaries: Summaries,
        report_fault: Callable[[Exception], None],
    ) -> None:
        self._report_fault = report_fault
        self._has_failed = False
        try:
            self._cycle, self._states = start()
            self._cycle.ledger.load(summaries)
        except Exception as fault:
            self._stop(fault)
        # By host: the claims that Nova last had, and those that we kept.
        self._seen: dict[
            str, tuple[list[AllocationRequest], list[AllocationRequest]]
        ] = {}

    def add_to(
        self,
        made: decision.Decision,
        states: Sequence[Any],
        weights: Mapping[str, float],
        weighers: Callable[[str], Mapping[str, float]],
    ) -> decision.Decision:
        """``states`` passed the filters, and ``weights`` are Nova's own."""
        if self._has_failed:
            return made
        try:
            host = made.winner.score.candidate.host.uuid
            offers = {s.uuid: held for s in states if (held := self._held(s))}
            claim = self._states[host].allocation_candidates[0]
            self._cycle.ledger.reach(host, claim['allocations'])
            made = self._judged(made, claim, offers, weights, weighers)
            self._cycle.claim(host, claim)
        except Exception as fault:
            self._stop(fault)
        return made

    def _stop(self, fault: Exception) -> None:
        self._has_failed = True
        self._report_fault(fault)

    def _held(self, state: Any) -> list[AllocationRequest]:
        cycle, uuid = self._cycle, state.uuid
        given = state.allocation_candidates
        self._states[uuid] = state
        before, held = self._seen.get(uuid, ([], []))
        if before == given:
            held = cycle.readmit(uuid, held)
        else:
            held = list(filter(cycle.ledger.fits, cycle.admit(uuid, given)))
        self._seen[uuid] = list(given), held
        return held

    def _judged(
        self,
        made: decision.Decision,
        claim: AllocationRequest,
        offers: Mapping[str, list[AllocationRequest]],
        weights: Mapping[str, float],
        weighers: Callable[[str], Mapping[str, float]],
    ) -> decision.Decision:
        cycle, novas = self._cycle, made.winner.score.candidate.host.uuid
        ranked = [
            (host, weights.get(host, 0.0) + total)
            for host, total in zip(offers, cycle.rank(offers), strict=True)
            if host not in cycle.closed
        ]
        if not ranked:
            return made
        ranked.sort(key=operator.itemgetter(1), reverse=True)
        agrees = order.could_be_first(
            novas, ranked, cycle.scores.__getitem__, convert.scatter()
        )
        ours = novas if agrees else ranked[0][0]
        held = offers[ours][:]
        [novas_score] = cycle.score_each(novas, [claim])
        if agrees and novas_score.total >= cycle.scores[ours].total:
            held.insert(0, claim)
            cycle.put_first(ours, held, 0)
        card_choice.settle(cycle, ours, held)

        scores = [cycle.scores[ours]]
        if held[0]['allocations'] != claim['allocations']:
            scores.append(novas_score)
        else:
            scores += [cycle.scores[h] for h, _ in ranked[:2] if h != ours][:1]
        standings = []
        for score in scores:
            host = score.candidate.host.uuid
            weight = weights[host] + score.total if weights else None
            standings.append(decision.Standing(score, weight, weighers(host)))
        would = cycle.decision(made.instance, {}, len(ranked))
        return made._replace(
            mix=would.mix,
            disagrees=not agrees,
            shadow=would._replace(standings=standings),
        )


def without_plan(request: model.Request) -> model.Request:
    """A preferred domain rule would close hosts, even with no rule scoring."""
    kept = [clause for clause in request.specs.preferred if not clause.level]
    specs = dataclasses.replace(request.specs, preferred=kept)
    return dataclasses.replace(request, specs=specs)

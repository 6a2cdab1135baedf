"""Runs a request through our loop, or through Nova's own."""

from typing import Any

from nova import exception as nova_exception
import nova.conf

from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin.attempt import Answer
from rp_weigher.nova_plugin.backend import CHANCE
from rp_weigher.nova_plugin.backend import NovaBackend
from rp_weigher.nova_plugin.partial_backend import PartialBackend
from rp_weigher.nova_plugin.searched_backend import SearchedBackend
from rp_weigher.nova_plugin.session import Session
from rp_weigher.nova_plugin.shortlisted_backend import ShortlistedBackend
from rp_weigher.nova_plugin.weigher_alone import NovasLoop
from rp_weigher.nova_plugin.weigher_alone import WeigherAlone
from rp_weigher.scoring.cycle import loop
from rp_weigher.scoring.cycle.backend import Backend


def schedule(
    session: Session,
    novas_loop: NovasLoop,
    spec: Any,
    answer: Answer,
    version: str | None,
    wants_alternates: bool,
) -> Any:
    """What ``_schedule`` returns: a list of Selections for each server."""
    if session.guard.has_failed:
        return _as_stock(session, novas_loop, spec, answer)
    if session.runs_our_loop:
        backend = NovaBackend(session, spec, answer, version)
        return _our_loop(session, novas_loop, backend, wants_alternates)
    alone = WeigherAlone(session, novas_loop)
    session.around_claim = alone.claim
    try:
        return alone.schedule(spec, answer)
    finally:
        session.around_claim = None


def _our_loop(
    session: Session,
    novas_loop: NovasLoop,
    base: NovaBackend,
    wants_alternates: bool,
) -> Any:
    alternates = nova.conf.CONF.scheduler.max_attempts - 1
    options = loop.Options(
        session.servers,
        alternates if wants_alternates else 0,
        convert.scatter(),
        CHANCE,
    )
    chosen = None
    # The guard lets out only what Nova's own code raises.
    with session.guard:
        chosen = loop.schedule(_with_speed_ups(session, base), options)
    if chosen is None and base.is_confirmed:
        chosen = _with_novas_alternates(session, base, options.alternates)
    if chosen is None:
        if base.claimed and not base.release():
            raise nova_exception.NoValidHost(reason=base.reason)
        return _as_stock(session, novas_loop, base.spec, base.answer)
    if not chosen:
        raise nova_exception.NoValidHost(reason=base.reason)
    selections = [base.selections(choices) for choices in chosen]
    session.report(base.attempt.decisions)
    return selections


def _with_speed_ups(session: Session, base: NovaBackend) -> Backend[list[Any]]:
    accelerator = session.accelerator
    backend: Backend[list[Any]] = base
    # A fresh answer may turn out to be a narrowed one.
    if accelerator.offers or accelerator.partial.are_used:
        backend = SearchedBackend(base, accelerator)
    if accelerator.may_shortlist:
        backend = ShortlistedBackend(backend, base, accelerator.shortlist)
    return PartialBackend(backend, base, accelerator)


def _with_novas_alternates(
    session: Session, base: NovaBackend, wanted: int
) -> list[list[loop.Choice]]:
    """After a fault that came when every server had its host."""
    taken = {choice.host for choice in base.claimed}
    others = [
        loop.Choice(state.uuid, state.allocation_candidates[0])
        for state in ([] if session.guard.refuses else base.ranked)
        if state.allocation_candidates and state.uuid not in taken
    ]
    chosen = []
    for choice in base.claimed:
        cell = base.cell(choice.host)
        near = [other for other in others if base.cell(other.host) == cell]
        chosen.append([choice, *near[:wanted]])
    return chosen


def _as_stock(
    session: Session, novas_loop: NovasLoop, spec: Any, answer: Answer
) -> Any:
    """After a fault of ours, Nova starts afresh without us."""
    session.attempt = None
    if session.guard.refuses:
        raise nova_exception.NoValidHost(
            reason='A hard rp_weigher rule could not be enforced.'
        )
    if session.accelerator.offers or session.accelerator.partial.are_used:
        answer = Answer(*session.accelerator.ask_as_nova())
    session.start_scheduling(answer.summaries)
    return novas_loop(spec, answer)

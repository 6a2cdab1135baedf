"""Tells the listeners and the learner how a request has ended."""

from rp_weigher import exceptions
from rp_weigher.nova_plugin.hosts import funnel
from rp_weigher.nova_plugin.request.session import Session
from rp_weigher.scoring.results import refusal
from rp_weigher.scoring.results.refusal import Cause
from rp_weigher.scoring.results.refusal import Stage


def decisions(session: Session) -> None:
    for made in session.attempt.decisions if session.attempt else ():
        session.notifier.decided(made)


def learn(session: Session) -> None:
    """Once for a request that was placed."""
    if (attempt := session.attempt) and attempt.decisions:
        first = attempt.decisions[0]
        session.learner.learn_placement(
            attempt.cycle.request,
            first.winner.score.candidate,
            session.policy,
            0 if session.names_host else first.hosts_ranked,
        )


def refused(
    session: Session, error: Exception, fault: Exception | None
) -> None:
    fates, placed = {}, 0
    if session.funnel and not fault:
        fates, placed = session.funnel.fates(), session.funnel.server
    session.notifier.refused(
        refusal.Refusal(
            session.notifier.request_id,
            dict(session.cycle.removed) if session.cycle else {},
            dict(session.hard_specs or {}),
            list(session.uuids),
            placed,
            funnel.stages(fates.values()) or [_stop(session, error, fault)],
            fates,
        )
    )


def _stop(
    session: Session, error: Exception, fault: Exception | None
) -> Stage:
    """What ended a request that lost no host to any stage."""
    if isinstance(fault, exceptions.SpecError):
        return Stage(Cause.INVALID_RULE, str(fault))
    if fault:
        return Stage(Cause.FAULT)
    if session.funnel:
        return Stage(Cause.LOADING)
    if session.source.queries:
        why = '' if session.placement_answered else refusal.NO_ANSWER
        return Stage(Cause.PLACEMENT, why)
    reason = getattr(error, 'kwargs', {}).get('reason')
    return Stage(Cause.REQUEST_FILTER, str(reason or error))

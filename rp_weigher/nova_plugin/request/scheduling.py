"""Runs a request in the way that its session has chosen."""

from typing import Any

from nova import exception as nova_exception
import nova.conf

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.request.attempt import Answer
from rp_weigher.nova_plugin.request.backend import CHANCE
from rp_weigher.nova_plugin.request.backend import NovaBackend
from rp_weigher.nova_plugin.request.searched_backend import SearchedBackend
from rp_weigher.nova_plugin.request.session import Session
from rp_weigher.nova_plugin.request.session import Way
from rp_weigher.nova_plugin.request.weigher_alone import NovasLoop
from rp_weigher.nova_plugin.request.weigher_alone import WeigherAlone
from rp_weigher.scoring.cycle import loop


def schedule(
    session: Session,
    novas_loop: NovasLoop,
    spec: Any,
    answer: Answer,
    version: str | None,
    wants_alternates: bool,
) -> Any:
    """What ``_schedule`` returns: a list of Selections for each server."""
    session.start_scheduling(spec, answer.summaries)
    match session.way():
        case Way.OUR_LOOP:
            is_narrowed = bool(session.source.offers)
            kind = SearchedBackend if is_narrowed else NovaBackend
            backend = kind(session, spec, answer, version)
            return _our_loop(session, backend, wants_alternates)
        case Way.WEIGHER_ALONE:
            return WeigherAlone(session, novas_loop).schedule(spec, answer)
        case Way.STOCK:
            return novas_loop(spec, answer)


def _our_loop(
    session: Session, backend: NovaBackend, wants_alternates: bool
) -> Any:
    alternates = nova.conf.CONF.scheduler.max_attempts - 1
    options = loop.Options(
        session.servers,
        alternates if wants_alternates else 0,
        convert.scatter(),
        CHANCE,
    )
    chosen = loop.schedule(backend, options)
    if not chosen:
        raise nova_exception.NoValidHost(reason=backend.reason)
    return [backend.selections(choices) for choices in chosen]

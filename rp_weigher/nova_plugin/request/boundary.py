"""The one place where a fault in a request is caught.

It does not ask whose fault it was. It releases the request's claims, and then
refuses a request that has a hard rule, and gives any other to stock Nova. A
fault of Nova's own simply happens again there.
"""

from collections.abc import Callable, Mapping
import contextvars
from typing import Any

from nova import exception as nova_exception
from oslo_log import log as logging
import oslo_messaging

from rp_weigher import exceptions
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.request import report
from rp_weigher.nova_plugin.request.session import Session
from rp_weigher.records import decision_log
from rp_weigher.scoring.specs import extra_specs

LOG = logging.getLogger(__name__)

# Nova's ``select_destinations``, given the RequestSpec.
Select = Callable[[Any], Any]


def select_destinations(
    start_session: Callable[[], Session], nova: Select, spec: Any
) -> Any:
    """``spec`` is None if the caller sent it in its legacy form."""
    # Nova's request filters, and each claim, write to the spec.
    clean = spec and spec.obj_clone()
    selections = fault = None
    session, error = _caught(start_session)
    if session:
        # The hooks are on in this copy only, so none can be left on.
        in_a_copy = contextvars.copy_context().run
        selections, error = _caught(in_a_copy, session.run, nova, spec)
    if error and not _refusal(error):
        fault = error
        selections, error = _caught(_recover, session, fault, nova, clean)
    _report(session, fault, error)
    try:
        if error:
            raise error
        return selections
    finally:
        # Their tracebacks have this frame, and would keep every HostState.
        del error, fault


def _caught(
    work: Callable[..., Any], *args: Any
) -> tuple[Any, Exception | None]:
    """So that what follows has no exception in hand for oslo.log to add."""
    try:
        return work(*args), None
    except Exception as error:
        return None, error


def _refusal(error: Exception | None) -> Exception | None:
    """Its NoValidHost, which oslo.messaging has wrapped for the caller."""
    cause = getattr(error, 'exc_info', (None, error))[1]
    return cause if isinstance(cause, nova_exception.NoValidHost) else None


@oslo_messaging.expected_exceptions(nova_exception.NoValidHost)  # type: ignore[untyped-decorator]
def _recover(
    session: Session | None, fault: Exception, nova: Select, clean: Any
) -> Any:
    # Nova would take a second claim for a move, and keep both.
    if session and not session.undo():
        reason = 'The claims of a failed attempt could not be released.'
    elif not (hard := _hard_specs(session, clean)):
        return nova(clean)
    elif not isinstance(fault, exceptions.SpecError):
        reason = 'A hard rp_weigher rule could not be enforced.'
    elif any(key.startswith('hint ') for key in hard):
        reason = f'A hard rule is not valid: {fault}.'
    else:
        # A tenant sees this, and may not see the flavor's extra specs.
        reason = 'A hard rp_weigher rule of the flavor is not valid.'
    raise nova_exception.NoValidHost(reason=reason)


def _hard_specs(session: Session | None, spec: Any) -> Mapping[str, str]:
    if session and session.hard_specs is not None:
        return session.hard_specs
    if spec is None:
        return {}
    hard: Mapping[str, str] | None = _caught(convert.hard_specs, spec)[0]
    if hard is not None:
        return hard
    # The fault is in reading them, so any key of ours may be one.
    given = spec.flavor.extra_specs if 'extra_specs' in spec.flavor else {}
    hints = spec.scheduler_hints if 'scheduler_hints' in spec else {}
    keys = *(given or ()), *(hints or ())
    return {key: '' for key in keys if key.startswith(extra_specs.NAMESPACE)}


def _report(
    session: Session | None, fault: Exception | None, error: Exception | None
) -> None:
    """The outcome is fixed by now, so a fault here is only logged."""
    # If stock Nova has failed in the same way, Nova's own log says so.
    is_news = fault is not None and type(fault) is not type(error)
    if session is None:
        if is_news:
            LOG.error(decision_log.FAILED, exc_info=fault)
        return
    steps: list[tuple[Any, ...]] = []
    if is_news:
        steps.append((session.report_fault, fault))
    if refusal := _refusal(error):
        steps.append((report.refused, session, refusal, fault))
    elif not (error or fault):
        steps += [(report.decisions, session), (report.learn, session)]
    for step in [*steps, (session.finish,)]:
        if failure := _caught(*step)[1]:
            LOG.error(decision_log.FAILED, exc_info=failure)

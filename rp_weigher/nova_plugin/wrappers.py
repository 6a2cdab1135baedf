"""Hands each step of Nova's scheduler to the request's Session or Attempt.

The wrappers do nothing unless the scheduler that calls them has our weigher.
They find the request in context variables, of which each thread and green
thread has its own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
import contextlib
import contextvars
import functools
import logging
from typing import Any, TypeVar

from nova import exception as nova_exception

from rp_weigher.nova_plugin import internals
from rp_weigher.nova_plugin.attempt import Attempt
from rp_weigher.nova_plugin.savings import switch
from rp_weigher.nova_plugin.session import Call
from rp_weigher.nova_plugin.session import Session
from rp_weigher.scoring.specs import extra_specs

Function = Callable[..., Any]
_T = TypeVar('_T')

_PARAMETERS = (
    'self',
    'context',
    'request_spec',
    'filter_properties',
    'spec_obj',
    'instance_uuids',
)

SESSION = contextvars.ContextVar[Session | None]('session', default=None)
ATTEMPT = contextvars.ContextVar[Attempt | None]('attempt', default=None)


def install() -> None:
    """Raises UnsupportedNova, and then changes nothing."""
    internals.wrap(
        [
            select_destinations,
            resources_from_request_spec,
            _schedule,
            _get_all_host_states,
            _get_sorted_hosts,
            _consume_selected_host,
        ]
    )
    switch.install()
    logging.getLogger('nova.objects.request_spec').addFilter(_is_worth_logging)


def select_destinations(nova: Function, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
    scheduler, servers = args[0], len(given.get('instance_uuids') or ())
    session = None
    for weigher in scheduler.host_manager.weighers:
        if hasattr(weigher, 'start_session'):
            call = Call(scheduler, given.get('context'), servers or None)
            session = weigher.start_session(call)
            break
    savings: frozenset[str] = frozenset()
    if session and session.weigher.policies.current().accelerate:
        hosts = scheduler.host_manager
        parts = [*hosts.enabled_filters, *hosts.weighers]
        savings = switch.suitable(any(map(internals.is_foreign, parts)))
    try:
        with _setting(SESSION, session), _setting(switch.ACTIVE, savings):
            return nova(*args, **kwargs)
    except Exception as error:
        # oslo.messaging wraps the exceptions that a caller expects.
        cause = getattr(error, 'exc_info', (None, error))[1]
        if session and isinstance(cause, nova_exception.NoValidHost):
            session.report_refusal()
        raise


def resources_from_request_spec(
    nova: Function, ctxt: Any, spec_obj: Any, *args: Any, **kwargs: Any
) -> Any:
    build = functools.partial(nova, ctxt, spec_obj, *args, **kwargs)
    session = SESSION.get()
    return session.build_query(spec_obj, build) if session else build()


def _schedule(
    nova: Function,
    self: Any,
    context: Any,
    spec_obj: Any,
    instance_uuids: Sequence[str] | None,
    alloc_reqs_by_rp_uuid: dict[str, Any] | None,
    provider_summaries: Mapping[str, Any] | None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    session = SESSION.get()
    servers = len(instance_uuids or ()) or spec_obj.num_instances

    def schedule(spec: Any, offered: Any, attempt: Attempt | None) -> Any:
        with _setting(ATTEMPT, attempt):
            selections = nova(
                *(self, context, spec, instance_uuids, offered),
                *(provider_summaries, *args),
                **kwargs,
            )
        if session and attempt:
            session.report(attempt.decisions)
        return selections

    # A rebuild has no candidates.
    if session is None or alloc_reqs_by_rp_uuid is None:
        return schedule(spec_obj, alloc_reqs_by_rp_uuid, None)
    summaries, offered = provider_summaries or {}, alloc_reqs_by_rp_uuid
    # Scheduling changes both, and a second attempt needs them as they came.
    spare_spec = spec_obj.obj_clone() if servers > 1 else None
    spare_offered = offered.copy()
    attempt = session.attempt(offered, summaries, servers)
    try:
        return schedule(spec_obj, offered, attempt)
    except nova_exception.NoValidHost:
        if not (attempt and spare_spec and attempt.is_worth_retrying()):
            raise
    # Our choice for one server can take the room that another needed.
    attempt.forget_servers()
    attempt = session.attempt(spare_offered, summaries, servers, as_stock=True)
    return schedule(spare_spec, spare_offered, attempt)


def _get_all_host_states(
    nova: Function,
    self: Any,
    context: Any,
    spec_obj: Any,
    provider_summaries: Mapping[str, Any] | None,
) -> Any:
    hosts = nova(self, context, spec_obj, provider_summaries)
    attempt = ATTEMPT.get()
    return attempt.admit(hosts) if attempt else hosts


def _get_sorted_hosts(
    nova: Function, self: Any, spec_obj: Any, host_states: Any, index: int
) -> Any:
    attempt = ATTEMPT.get()
    if attempt is None:
        return nova(self, spec_obj, host_states, index)
    hosts = nova(self, spec_obj, attempt.readmit(host_states), index)
    return attempt.sorted(hosts)


def _consume_selected_host(
    nova: Function,
    selected_host: Any,
    spec_obj: Any,
    instance_uuid: str | None = None,
) -> None:
    if attempt := ATTEMPT.get():
        attempt.claimed(selected_host, instance_uuid)
    nova(selected_host, spec_obj, instance_uuid=instance_uuid)


@contextlib.contextmanager
def _setting(
    variable: contextvars.ContextVar[_T], value: _T
) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Nova warns of every preferred or avoided trait, on every request."""
    return not (
        SESSION.get()
        and isinstance(record.args, Mapping)
        and 'tvals' in record.args
        and record.args.get('val') in extra_specs.SOFT_VALUES
    )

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
from nova.scheduler.client import report

from rp_weigher.nova_plugin import funnel
from rp_weigher.nova_plugin import internals
from rp_weigher.nova_plugin.attempt import Answer
from rp_weigher.nova_plugin.attempt import Attempt
from rp_weigher.nova_plugin.savings import switch
from rp_weigher.nova_plugin.savings.overlay import Overlay
from rp_weigher.nova_plugin.session import Call
from rp_weigher.nova_plugin.session import Session
from rp_weigher.nova_plugin.weigher_terms import WeigherTerms
from rp_weigher.scoring.refusal import Cause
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
            get_filtered_objects,
            get_weighed_objects,
            claim_resources,
            _consume_selected_host,
        ]
    )
    switch.install(SAVINGS)
    logging.getLogger('nova.objects.request_spec').addFilter(_is_worth_logging)


def select_destinations(nova: Function, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
    scheduler, uuids = args[0], given.get('instance_uuids') or ()
    session = None
    for weigher in scheduler.host_manager.weighers:
        if hasattr(weigher, 'start_session'):
            call = Call(scheduler, given.get('context'), uuids)
            session = weigher.start_session(call)
            break
    savings: frozenset[str] = frozenset()
    if session and session.accelerates:
        savings = switch.suitable(
            SAVINGS, session.accelerator.has_foreign_code
        )
    if session is None:
        with _setting(SESSION, None), _setting(switch.ACTIVE, savings):
            return nova(*args, **kwargs)
    try:
        with _setting(SESSION, session), _setting(switch.ACTIVE, savings):
            selections = nova(*args, **kwargs)
    except Exception as error:
        failure = error
    else:
        session.finish()
        return selections
    # Out here, since oslo.log ends a warning with the exception in hand.
    # oslo.messaging wraps the exceptions that a caller expects.
    cause = getattr(failure, 'exc_info', (None, failure))[1]
    if isinstance(cause, nova_exception.NoValidHost):
        session.report_refusal(cause)
    session.finish()
    try:
        raise failure
    finally:
        # The traceback has this frame, which would keep every HostState.
        del failure, cause


def resources_from_request_spec(
    nova: Function, ctxt: Any, spec_obj: Any, *args: Any, **kwargs: Any
) -> Any:
    build = functools.partial(nova, ctxt, spec_obj, *args, **kwargs)
    session = SESSION.get()
    return session.build_query(spec_obj, build) if session else build()


def get_allocation_candidates(
    nova: Function, self: Any, context: Any, resources: Any
) -> Any:
    ask, session = functools.partial(nova, self, context), SESSION.get()
    return session.answer(resources, ask) if session else ask(resources)


SAVINGS = (
    *switch.SAVINGS,
    switch.Saving(
        "narrowing Placement's query",
        report.SchedulerReportClient,
        'get_allocation_candidates',
        'self context resources',
        get_allocation_candidates,
        probe=internals.unknown_parts_of_queries,
    ),
)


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
    session, attempt = SESSION.get(), None
    servers = len(instance_uuids or ()) or spec_obj.num_instances

    def schedule(spec: Any, offered: Any, summaries: Any) -> Any:
        with _setting(ATTEMPT, attempt):
            return nova(
                *(self, context, spec, instance_uuids, offered, summaries),
                *args,
                **kwargs,
            )

    if session:
        session.start_scheduling(provider_summaries)
    # A rebuild has no candidates.
    if session and alloc_reqs_by_rp_uuid is not None:
        answer = Answer(alloc_reqs_by_rp_uuid, provider_summaries or {})
        attempt = session.attempt(answer, spec_obj, servers)
    while session and attempt:
        # Placing a server changes it, and a retry needs it as it came.
        spare_spec = spec_obj.obj_clone() if servers > 1 else spec_obj
        try:
            selections = schedule(
                spec_obj, attempt.offered, attempt.answer.summaries
            )
        except nova_exception.NoValidHost:
            spec_obj = spare_spec
            if not (attempt := session.retry(attempt, spec_obj)):
                raise
        else:
            session.report(attempt.decisions)
            return selections
    return schedule(spec_obj, alloc_reqs_by_rp_uuid, provider_summaries)


def _get_all_host_states(
    nova: Function,
    self: Any,
    context: Any,
    spec_obj: Any,
    provider_summaries: Mapping[str, Any] | None,
) -> Any:
    load = functools.partial(nova, self, context, spec_obj)
    attempt = ATTEMPT.get()
    return (
        attempt.hosts(load, spec_obj) if attempt else load(provider_summaries)
    )


def _get_sorted_hosts(
    nova: Function, self: Any, spec_obj: Any, host_states: Any, index: int
) -> Any:
    session, attempt = SESSION.get(), ATTEMPT.get()
    if session is None:
        return nova(self, spec_obj, host_states, index)
    hosts, hosts_funnel = self.host_manager, session.funnel
    hosts_funnel.server = index

    def get_filtered_hosts(states: Any, *args: Any) -> Any:
        def run_filters(some: list[Any]) -> Any:
            hosts_funnel.reach(some, funnel.ENTERED, Cause.DESTINATION)
            # Given no host, Nova would log that its first filter left none.
            return hosts.get_filtered_hosts(some, *args) if some else []

        states = list(states)
        session.stopwatch.begin('filter')
        if attempt and any(attempt.supply):
            passed = attempt.filtered(states, run_filters, index)
        else:
            passed = run_filters(states)
        session.stopwatch.begin('weigh')
        hosts_funnel.reach(passed or (), funnel.CLAIMING, Cause.CLAIMS)
        return passed

    watched = Overlay(hosts, get_filtered_hosts=get_filtered_hosts)
    self = Overlay(self, host_manager=watched)
    if attempt:
        host_states = attempt.readmit(host_states)
    ordered = nova(self, spec_obj, host_states, index)
    if attempt:
        ordered = attempt.sorted(ordered)
    session.stopwatch.begin('claim')
    return ordered


def get_filtered_objects(
    nova: Function, self: Any, filters: Any, *args: Any, **kwargs: Any
) -> Any:
    if session := SESSION.get():
        filters = session.funnel.watching(filters)
    return nova(self, filters, *args, **kwargs)


def get_weighed_objects(
    nova: Function, self: Any, weighers: Any, *args: Any, **kwargs: Any
) -> Any:
    session, attempt = SESSION.get(), ATTEMPT.get()
    if session and attempt:
        attempt.terms = WeigherTerms(session.weigher)
        weighers = attempt.terms.watching(weighers)
    return nova(self, weighers, *args, **kwargs)


def claim_resources(nova: Function, *args: Any, **kwargs: Any) -> Any:
    is_claimed = nova(*args, **kwargs)
    if not is_claimed and (session := SESSION.get()):
        session.failed_claims += 1
    return is_claimed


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

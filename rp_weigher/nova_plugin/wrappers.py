"""What we put in place of Nova's functions. Each is named for Nova's.

The wrappers do nothing unless the scheduler that calls them has our weigher.
They find the request in a context variable, of which each thread and green
thread has its own.
"""

from collections.abc import Callable, Mapping, Sequence
import functools
import logging
from typing import Any

from nova.scheduler import host_manager
from nova.scheduler.client import report

from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.compat.optimizations import switch
from rp_weigher.nova_plugin.hosts import host_cache
from rp_weigher.nova_plugin.request import boundary
from rp_weigher.nova_plugin.request import scheduling
from rp_weigher.nova_plugin.request.attempt import Answer
from rp_weigher.nova_plugin.request.session import SESSION
from rp_weigher.nova_plugin.request.session import Call
from rp_weigher.scoring.specs import extra_specs

Function = Callable[..., Any]

_PARAMETERS = (
    'self',
    'context',
    'request_spec',
    'filter_properties',
    'spec_obj',
    'instance_uuids',
)
_SCHEDULE_OPTIONS = ('allocation_request_version', 'return_alternates')


def install() -> None:
    """Raises UnsupportedNova, and then changes nothing."""
    internals.wrap(
        [
            select_destinations,
            resources_from_request_spec,
            _schedule,
            _get_all_host_states,
            claim_resources,
        ]
    )
    switch.install(OPTIMIZATIONS)
    logging.getLogger('nova.objects.request_spec').addFilter(_is_worth_logging)


def select_destinations(nova: Function, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
    scheduler, spec = args[0], given.get('spec_obj')
    weighers = scheduler.host_manager.weighers
    ours = next((w for w in weighers if hasattr(w, 'start_session')), None)
    if ours is None:
        return nova(*args, **kwargs)

    def select(spec: Any) -> Any:
        place = _PARAMETERS.index('spec_obj')
        if len(args) > place:
            return nova(*args[:place], spec, *args[place + 1 :], **kwargs)
        return nova(*args, **kwargs | ({'spec_obj': spec} if spec else {}))

    uuids = given.get('instance_uuids') or ()
    call = Call(scheduler, given.get('context'), uuids)
    start = functools.partial(ours.start_session, call, spec)
    return boundary.select_destinations(start, select, spec)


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


OPTIMIZATIONS = (
    *switch.OPTIMIZATIONS,
    switch.Optimization(
        'remembering hosts',
        host_manager.HostManager,
        'get_host_states_by_uuids',
        'self context compute_uuids spec_obj',
        host_cache.get_host_states_by_uuids,
        is_fingerprinted=True,
        probe=host_cache.differences_from_nova,
        shares_objects=True,
    ),
    switch.Optimization(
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
    alloc_reqs_by_rp_uuid: Any,
    provider_summaries: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    def as_nova(spec: Any, answer: Sequence[Any]) -> Any:
        return nova(
            self, context, spec, instance_uuids, *answer, *args, **kwargs
        )

    if (session := SESSION.get()) is None:
        return as_nova(spec_obj, (alloc_reqs_by_rp_uuid, provider_summaries))
    given = dict(zip(_SCHEDULE_OPTIONS, args, strict=False)) | kwargs
    return scheduling.schedule(
        session,
        as_nova,
        spec_obj,
        Answer(alloc_reqs_by_rp_uuid, provider_summaries),
        given.get('allocation_request_version'),
        given.get('return_alternates', False),
    )


def _get_all_host_states(nova: Function, *args: Any, **kwargs: Any) -> Any:
    states, session = nova(*args, **kwargs), SESSION.get()
    if session and session.attempt:
        return session.attempt.admitted(states)
    return states


def claim_resources(
    nova: Function,
    ctx: Any,
    client: Any,
    spec_obj: Any,
    instance_uuid: str,
    alloc_req: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    session = SESSION.get()

    def claim() -> Any:
        is_claimed = nova(
            ctx, client, spec_obj, instance_uuid, alloc_req, *args, **kwargs
        )
        if session and not is_claimed:
            session.failed_claims += 1
        return is_claimed

    if session and session.around_claim:
        return session.around_claim(instance_uuid, alloc_req, claim)
    return claim()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Nova warns of every preferred or avoided trait, on every request."""
    return not (
        SESSION.get()
        and isinstance(record.args, Mapping)
        and 'tvals' in record.args
        and record.args.get('val') in extra_specs.SOFT_VALUES
    )

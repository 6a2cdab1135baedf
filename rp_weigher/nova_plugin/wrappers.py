"""What we put in place of Nova's functions. Each is named for Nova's.

The wrappers do nothing unless the scheduler that calls them has our weigher.
They find the request in a context variable, of which each thread and green
thread has its own.
"""

from collections.abc import Callable, Mapping, Sequence
import functools
import logging
from typing import Any

from nova.pci import stats
from nova.scheduler import host_manager
from nova.scheduler.client import report
from nova.scheduler.filters import numa_topology_filter
from nova.scheduler.filters import pci_passthrough_filter

from rp_weigher.nova_plugin.compat import compatibility
from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.compat.optimizations import filters
from rp_weigher.nova_plugin.compat.optimizations import switch
from rp_weigher.nova_plugin.compat.optimizations import topologies
from rp_weigher.nova_plugin.hosts import host_cache
from rp_weigher.nova_plugin.hosts.candidate_source import Answer
from rp_weigher.nova_plugin.request import boundary
from rp_weigher.nova_plugin.request.backend import NovaBackend
from rp_weigher.nova_plugin.request.searched_backend import SearchedBackend
from rp_weigher.nova_plugin.request.session import SESSION
from rp_weigher.nova_plugin.request.weigher_alone import WeigherAlone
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

    context, uuids = given.get('context'), given.get('instance_uuids') or ()
    start = functools.partial(
        ours.start_session, scheduler, context, uuids, spec
    )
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
    return session.reply(resources, ask) if session else ask(resources)


OPTIMIZATIONS = (
    switch.Optimization(
        'remembering NUMA topologies',
        host_manager.HostState,
        '_update_from_compute_node',
        'self compute',
        topologies.update_from_compute_node,
        probe=compatibility.changes_to_a_topology,
        shares_objects=True,
    ),
    switch.Optimization(
        'shortening NUMATopologyFilter',
        numa_topology_filter.NUMATopologyFilter,
        'host_passes',
        'self host_state spec_obj',
        filters.numa_host_passes,
        is_fingerprinted=True,
    ),
    switch.Optimization(
        'shortening PciPassthroughFilter',
        pci_passthrough_filter.PciPassthroughFilter,
        'host_passes',
        'self host_state spec_obj',
        filters.pci_host_passes,
        is_fingerprinted=True,
    ),
    switch.Optimization(
        'copying only the PCI pools',
        stats.PciDeviceStats,
        'support_requests',
        'self requests provider_mapping numa_cells',
        filters.support_requests,
        is_fingerprinted=True,
    ),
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
    """Chooses among the three ways to run a request."""

    def as_nova(spec: Any, answer: Answer) -> Any:
        own = spec, instance_uuids, answer.offered, answer.summaries
        return nova(self, context, *own, *args, **kwargs)

    answer = Answer(alloc_reqs_by_rp_uuid, provider_summaries)
    if session := SESSION.get():
        session.start_scheduling(spec_obj, provider_summaries)
    # A rebuild asks Placement nothing, and so has no cycle.
    if not (session and session.cycle):
        return as_nova(spec_obj, answer)
    # Shadow mode leaves the loop to Nova, unless the request needs the search
    # or a plan for a hard domain rule. Our loop then runs it, with Nova's own
    # choices.
    is_searched = bool(session.source.offers)
    if not session.may_run_our_loop or (
        session.is_shadowed and not (is_searched or session.cycle.domains.hard)
    ):
        return WeigherAlone(session, as_nova).schedule(spec_obj, answer)
    given = dict(zip(_SCHEDULE_OPTIONS, args, strict=False)) | kwargs
    version = given.get('allocation_request_version')
    kind = SearchedBackend if is_searched else NovaBackend
    backend = kind(session, spec_obj, answer, version)
    return backend.schedule(given.get('return_alternates', False))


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

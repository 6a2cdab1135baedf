"""Every private part of Nova that we wrap or read.

The wrappers do nothing unless the scheduler that calls them has our weigher.
Each request gets a Session, which they find in a context variable; threads
and green threads each have their own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
import contextvars
import functools
import inspect
import logging
from typing import TYPE_CHECKING, Any

from nova import exception as nova_exception
from nova.scheduler import host_manager
from nova.scheduler import manager
from nova.scheduler import utils

from rp_weigher import exceptions
from rp_weigher.scoring.specs import extra_specs

if TYPE_CHECKING:
    from rp_weigher.nova_plugin.session import Session

Function = Callable[..., Any]

SESSION: contextvars.ContextVar[Session | None] = contextvars.ContextVar(
    'rp_weigher_session', default=None
)

_MARK = '_wrapped_by_rp_weigher'


def request_groups(query: Any) -> dict[str, Any]:
    """A ResourceRequest's groups, by their keys in a candidate's mappings."""
    return {key or '': group for key, group in query._rg_by_id.items()}


def add_same_subtrees(query: Any, subtrees: Iterable[Sequence[str]]) -> None:
    # A new list, since the old one belongs to the RequestSpec.
    query._same_subtree = [*query._same_subtree, *map(list, subtrees)]


def _select_destinations(nova: Function, *args: Any, **kwargs: Any) -> Any:
    scheduler = args[0]
    context = args[1] if len(args) > 1 else kwargs.get('context')
    session = None
    for weigher in scheduler.host_manager.weighers:
        if hasattr(weigher, 'start_session'):
            session = weigher.start_session(context)
            break
    token = SESSION.set(session)
    try:
        return nova(*args, **kwargs)
    except Exception as error:
        # oslo.messaging wraps the exceptions that a caller expects.
        cause = getattr(error, 'exc_info', (None, error))[1]
        if session and isinstance(cause, nova_exception.NoValidHost):
            session.report_no_valid_host()
        raise
    finally:
        SESSION.reset(token)


def _resources_from_request_spec(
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
    *args: Any,
    **kwargs: Any,
) -> Any:
    session = SESSION.get()
    if session and alloc_reqs_by_rp_uuid is not None:
        servers = len(instance_uuids or ()) or spec_obj.num_instances
        session.offer(alloc_reqs_by_rp_uuid, servers)
    return nova(
        self,
        context,
        spec_obj,
        instance_uuids,
        alloc_reqs_by_rp_uuid,
        *args,
        **kwargs,
    )


def _get_all_host_states(
    nova: Function,
    self: Any,
    context: Any,
    spec_obj: Any,
    provider_summaries: Mapping[str, Any] | None,
) -> Iterator[Any]:
    hosts: Iterator[Any] = nova(self, context, spec_obj, provider_summaries)
    session = SESSION.get()
    # A rebuild has no summaries.
    if session and session.is_active and provider_summaries is not None:
        return session.attach(hosts, provider_summaries)
    return hosts


def _get_sorted_hosts(
    nova: Function, self: Any, spec_obj: Any, host_states: Any, index: int
) -> Any:
    session = SESSION.get()
    if session is None:
        return nova(self, spec_obj, host_states, index)
    hosts = nova(self, spec_obj, session.refresh(host_states), index)
    return session.sorted(hosts)


def _consume_selected_host(
    nova: Function,
    selected_host: Any,
    spec_obj: Any,
    instance_uuid: str | None = None,
) -> None:
    if session := SESSION.get():
        session.claimed(selected_host, instance_uuid)
    nova(selected_host, spec_obj, instance_uuid=instance_uuid)


# Where, what, our wrapper, and the parameters that Nova's must start with.
_SEAMS: list[tuple[Any, str, Function, str]] = [
    (
        manager.SchedulerManager,
        'select_destinations',
        _select_destinations,
        '...',  # hidden by oslo.messaging's decorator
    ),
    (
        utils,
        'resources_from_request_spec',
        _resources_from_request_spec,
        'ctxt spec_obj ...',
    ),
    (
        manager.SchedulerManager,
        '_schedule',
        _schedule,
        'self context spec_obj instance_uuids alloc_reqs_by_rp_uuid ...',
    ),
    (
        manager.SchedulerManager,
        '_get_all_host_states',
        _get_all_host_states,
        'self context spec_obj provider_summaries',
    ),
    (
        manager.SchedulerManager,
        '_get_sorted_hosts',
        _get_sorted_hosts,
        'self spec_obj host_states index',
    ),
    (
        manager.SchedulerManager,
        '_consume_selected_host',
        _consume_selected_host,
        'selected_host spec_obj instance_uuid',
    ),
]


def install() -> None:
    """Wraps Nova, or raises UnsupportedNova and changes nothing."""
    if differences := list(_differences()):
        raise exceptions.UnsupportedNova(
            f'rp-weigher does not support this Nova: {"; ".join(differences)}.'
            f' Upgrade rp-weigher, or take it out of [filter_scheduler] '
            f'weight_classes'
        )
    for owner, name, ours, _ in _SEAMS:
        if not hasattr(getattr(owner, name), _MARK):
            _wrap(owner, name, ours)
    logging.getLogger('nova.objects.request_spec').addFilter(_is_worth_logging)


def _wrap(owner: Any, name: str, ours: Function) -> None:
    nova = getattr(owner, name)

    @functools.wraps(nova)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return ours(nova, *args, **kwargs)

    setattr(wrapper, _MARK, True)
    is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
    setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)


def _differences() -> Iterator[str]:
    for owner, name, _, expected in _SEAMS:
        function = getattr(owner, name, None)
        if not callable(function):
            yield f'{owner.__name__}.{name} is missing'
            continue
        actual = list(inspect.signature(function).parameters)
        wanted = expected.split()
        if wanted[-1] == '...':
            actual = [*actual[: len(wanted) - 1], '...']
        if actual != wanted:
            yield (
                f'{owner.__name__}.{name} takes ({", ".join(actual)}), '
                f'not ({", ".join(wanted)})'
            )
    for instance, attributes in (
        (host_manager.HostState('', '', ''), ['allocation_candidates']),
        (utils.ResourceRequest(), ['_rg_by_id', '_same_subtree']),
    ):
        for attribute in attributes:
            if not hasattr(instance, attribute):
                yield f'{type(instance).__name__}.{attribute} is missing'


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Nova warns of every preferred or avoided trait, on every request."""
    return not (
        SESSION.get()
        and isinstance(record.args, Mapping)
        and 'tvals' in record.args
        and record.args.get('val') in extra_specs.SOFT_VALUES
    )

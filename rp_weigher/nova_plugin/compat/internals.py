"""The private parts of Nova that the plugin uses, and how they are checked."""

from collections.abc import (
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
import copy
import functools
import inspect
from typing import Any

from nova.scheduler import host_manager
from nova.scheduler import manager
from nova.scheduler import utils

from rp_weigher import exceptions

# name -> its owner, and the parameters that it must take. "..." is any more.
Functions = Mapping[str, tuple[Any, str]]
# Objects, each with the attributes that it must have.
Attributes = Iterable[tuple[Any, str]]

_MANAGER = manager.SchedulerManager
_WRAPPED: Functions = {
    # oslo.messaging's decorator hides its parameters.
    'select_destinations': (_MANAGER, '...'),
    'resources_from_request_spec': (utils, 'ctxt spec_obj ...'),
    '_schedule': (
        _MANAGER,
        'self context spec_obj instance_uuids alloc_reqs_by_rp_uuid '
        'provider_summaries ...',
    ),
    '_get_all_host_states': (_MANAGER, '...'),
    'claim_resources': (
        utils,
        'ctx client spec_obj instance_uuid alloc_req ...',
    ),
}
_MARK = '_wrapped_by_rp_weigher'


def request_groups(query: Any) -> dict[str, Any]:
    """A ResourceRequest's groups, by their keys in a candidate's mappings."""
    return {key or '': group for key, group in query._rg_by_id.items()}


def beside_tree(query: Any, root: str) -> Any:
    """With no limit, and only its suffixed groups held to that tree."""
    wider = with_limit(query, None)
    wider._rg_by_id = {k: g.obj_clone() for k, g in query._rg_by_id.items()}
    for suffix, group in wider._rg_by_id.items():
        group.in_tree = root if suffix else None
    return wider


def add_same_subtrees(query: Any, subtrees: Iterable[Sequence[str]]) -> None:
    # A new list, since the old one belongs to the RequestSpec.
    query._same_subtree = [*query._same_subtree, *map(list, subtrees)]


def same_subtrees(query: Any) -> list[list[str]]:
    return list(query._same_subtree)


def limit(query: Any) -> int | None:
    """Nova sets none for a server group, or for a forced host."""
    most: int | None = query._limit
    return most


def set_limit(query: Any, most: int | None) -> None:
    query._limit = most


def with_limit(query: Any, most: int | None) -> Any:
    copied = copy.copy(query)
    set_limit(copied, most)
    return copied


def part_of(query: Any, suffixes: Iterable[str], root: str = '') -> Any:
    """The query for some of its groups, with no limit; or on one host."""
    part, groups = with_limit(query, None), request_groups(query)
    part._rg_by_id = {suffix or None: groups[suffix] for suffix in suffixes}
    part._same_subtree = []
    if root:
        # A suffixed group, since the other may use a sharing provider.
        suffix = next(filter(None, part._rg_by_id))
        part._rg_by_id[suffix] = groups[suffix].obj_clone()
        part._rg_by_id[suffix].in_tree = root
    return part


def unknown_parts_of_queries() -> Iterator[str]:
    """A narrowed query would have to take account of them."""
    known = (
        '_rg_by_id _group_policy _limit _root_required _root_forbidden '
        '_same_subtree suffixed_groups_from_flavor cpu_pinning_requested'
    )
    for name in sorted(vars(utils.ResourceRequest()).keys() ^ known.split()):
        yield f'ResourceRequest.{name} is new or missing'


def servers_on(host_manager: Any, host: str) -> Collection[str]:
    """Their UUIDs, as far as the scheduler tracks them."""
    servers: Collection[str] = host_manager._instance_info.get(host, {}).get(
        'instances', ()
    )
    return servers


def aggregates_of(hosts: Any, service: str) -> list[Any]:
    """From a HostManager."""
    found: list[Any] = hosts._get_aggregates_info(service)
    return found


def wrap(wrappers: Iterable[Callable[..., Any]]) -> None:
    """Each is named for what it wraps, and gets that as its first argument.

    Raises UnsupportedNova, and then changes nothing.
    """
    require(
        _WRAPPED,
        [
            (host_manager.HostState('', '', ''), 'allocation_candidates'),
            (utils.ResourceRequest(), '_rg_by_id _same_subtree'),
        ],
        'take it out of [filter_scheduler] weight_classes',
    )
    for ours in wrappers:
        owner = _WRAPPED[ours.__name__][0]
        if not is_wrapped(owner, ours.__name__):
            wrap_one(owner, ours.__name__, ours)


def is_wrapped(owner: Any, name: str) -> bool:
    return hasattr(getattr(owner, name, None), _MARK)


def unwrapped(function: Any) -> Any:
    """Nova's own, if this is our wrapper of it; otherwise, what was given."""
    # functools.wraps copies the mark to a wrapper of our wrapper.
    if getattr(function, _MARK, None) is function:
        return getattr(function, '__wrapped__', None)
    return function


def require(functions: Functions, attributes: Attributes, fix: str) -> None:
    """Raises UnsupportedNova, with every difference."""
    differences = [*changed(functions)]
    differences += [
        f'{getattr(owner, "__name__", type(owner).__name__)}.{name} is missing'
        for owner, names in attributes
        for name in names.split()
        if not hasattr(owner, name)
    ]
    if differences:
        raise exceptions.UnsupportedNova(
            f'rp-weigher does not support this Nova: {"; ".join(differences)}.'
            f' Upgrade rp-weigher, or {fix}'
        )


def changed(functions: Functions) -> Iterator[str]:
    for name, (owner, expected) in functions.items():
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


def wrap_one(owner: Any, name: str, ours: Callable[..., Any]) -> None:
    nova = getattr(owner, name)

    @functools.wraps(nova)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return ours(nova, *args, **kwargs)

    setattr(wrapper, _MARK, wrapper)
    setattr(owner, name, wrapper)

"""Tells whether a function of Nova's is a version that we have read.

A fingerprint is a digest of the function's syntax tree, less its comments,
docstrings, annotations and logging.
"""

import ast
from collections.abc import Iterable, Iterator
import functools
import hashlib
import inspect
import textwrap
import types
from typing import Any

from rp_weigher.nova_plugin.compat import internals

# From every release of Nova 29 to 34. Before adding one, read how it differs.
KNOWN = {
    'SchedulerManager._schedule': {'97fed5e9f18e'},
    'SchedulerManager._get_sorted_hosts': {'da6d1abe1048'},
    'SchedulerManager._get_alternate_hosts': {'1f0b9dc6accd'},
    'HostManager._get_computes_for_cells': {'174bc9e50611'},
    'HostManager._get_host_states': {'18d69d9e3f61'},
    'HostManager.get_host_states_by_uuids': {'77406d5bcc01'},
    'HostManager.host_state_cls': {'1ecd67c72f84'},
    'HostState.update': {'9be215cecb24'},
    'HostState._update_from_compute_node': {'5c690d863d85'},
    'HostState._locked_consume_from_request': {'31d76eee5f6d'},
    '_db_compute_node_get_all_by_uuids': {'5f0b57c26270'},
    'service_get_all_by_binary': {'572736ca3bb6'},
    'NUMATopologyFilter.host_passes': {'97347bfc8562'},
    'PciPassthroughFilter.host_passes': {'7b99238f83f1'},
    'NUMATopologyFilter._satisfies_cpu_policy': {'ee83ebd75a2d'},
    'ImagePropertiesFilter.host_passes': {'8328c960cee3'},
    'ImagePropertiesFilter._get_default_architecture': {'89ed28a4aba7'},
    'ImagePropertiesFilter._instance_supported': {
        '7cee31299687',
        'd8037f5688ce',
    },
    'ComputeCapabilitiesFilter.host_passes': {'ae5f699230c8'},
    'ComputeCapabilitiesFilter._get_capabilities': {'b24f5164c256'},
    'ComputeCapabilitiesFilter._satisfies_extra_specs': {'cd748cd9eeaa'},
    'ServerGroupAffinityFilter.host_passes': {'1793d6c70b39'},
    'ServerGroupAntiAffinityFilter.host_passes': {'9becbdce11b4'},
    'PciDeviceStats.support_requests': {'4a9609ba8689'},
}

_IGNORED_FIELDS = frozenset(
    {'annotation', 'returns', 'type_comment', 'ctx', 'kind', 'simple'}
)


def changes(
    owner: type[Any], methods: Iterable[str], known_as: str = ''
) -> Iterator[str]:
    """How a class's methods differ, apart from our own wrappers."""
    for name in methods:
        method = internals.unwrapped(getattr(owner, name, None))
        if found := difference(f'{known_as or owner.__name__}.{name}', method):
            yield found


def difference(name: str, function: Any) -> str | None:
    """How it differs from those ``KNOWN`` by this name, if it does."""
    # Not inspect.unwrap(): a wrapper from another package is a change too.
    code = getattr(function, '__code__', None)
    if code is None:
        return f'{name} is missing, or is not a plain function'
    found = _of_code(code, code.co_filename)
    if found is None:
        return f'the source of {name} cannot be read'
    if found not in KNOWN[name]:
        return f'{name} has been changed (its fingerprint is {found})'
    return None


def of_source(source: str) -> str:
    """``source`` is one function, and may be indented."""
    tree = ast.parse(textwrap.dedent(source))
    return hashlib.sha256(' '.join(_words(tree)).encode()).hexdigest()[:12]


@functools.lru_cache(maxsize=64)
def _of_code(code: types.CodeType, filename: str) -> str | None:
    """The filename is in the key as code objects compare without it."""
    try:
        return of_source(inspect.getsource(code))
    except (OSError, SyntaxError):
        return None


def _words(node: Any) -> Iterator[str]:
    """Unlike ``ast.dump``, the same on every version of Python."""
    if isinstance(node, ast.AnnAssign) and node.value:
        node = ast.Assign(targets=[node.target], value=node.value)
    if not isinstance(node, ast.AST):
        yield repr(node)
        return
    yield f'{type(node).__name__}('
    for field, value in ast.iter_fields(node):
        if field not in _IGNORED_FIELDS and value is not None:
            for each in value if isinstance(value, list) else [value]:
                if not _has_no_effect(each):
                    yield f'{field}='
                    yield from _words(each)
    yield ')'


def _has_no_effect(node: Any) -> bool:
    """A docstring, a bare annotation, or a statement that only logs."""
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant) or _calls_log(node.value)
    if isinstance(node, ast.If) and _calls_log(node.test):
        return all(map(_has_no_effect, [*node.body, *node.orelse]))
    return isinstance(node, ast.AnnAssign) and node.value is None


def _calls_log(node: ast.expr) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id='LOG'))):
            return True
    return False

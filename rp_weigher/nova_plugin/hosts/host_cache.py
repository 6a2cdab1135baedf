"""Builds a HostState again only when its rows in the cell have changed.

Most of a request's time on a large cloud goes into turning rows into objects.
Every request still reads the rows that Nova reads, whole. What was built from
a row is used only for an equal row, so nothing here can be stale, and threads
need no lock.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
import inspect
import operator
from typing import Any, NamedTuple
import weakref

from nova import context as nova_context
from nova import objects
from nova.db.main import api as cell_db
from nova.db.main import models
from nova.scheduler import host_manager
from oslo_log import log as logging

from rp_weigher.nova_plugin.compat import fingerprints
from rp_weigher.nova_plugin.compat.optimizations import copies

LOG = logging.getLogger(__name__)

# In one cell. A deleted node is forgotten only past this.
MAX_NODES = 20_000

_LOADING = '_get_computes_for_cells', '_get_host_states', 'host_state_cls'
# We do their work, or count on what they change in place.
_KNOWN_CODE = {
    host_manager.HostManager: _LOADING,
    host_manager.HostState: (
        'update',
        '_update_from_compute_node',
        '_locked_consume_from_request',
    ),
}

# A HostState's attribute, for as long as the state is as its row says.
_NODE = '_rp_weigher_node'

# The columns that change when a service reports that it is alive.
_HEARTBEAT = 'last_seen_up', 'report_count', 'updated_at'

Row = tuple[Any, ...]


class CachedNode:
    def __init__(self, row: Row, node: Any) -> None:
        self.row = row
        self.node = node
        # Nobody changes it: each request gets a copy.
        self.state: Any = None
        # What the rules saw of it, without and with its NUMA nodes.
        self.hosts: dict[bool, Any] = {}


class CachedService(NamedTuple):
    row: Row
    # As a HostState has it.
    fields: Any


class CellCache:
    """Each is by the row's ID."""

    def __init__(self) -> None:
        self._nodes: dict[int, CachedNode] = {}
        self._services: dict[int, CachedService] = {}

    def services(self, context: Any) -> list[Mapping[str, Any]]:
        model = models.Service
        names, rows = _read(context, model, model.binary == 'nova-compute')
        known, found, key = self._services, {}, names.index('id')
        beats = {name: names.index(name) for name in _HEARTBEAT}
        rest = operator.itemgetter(*set(range(len(names))) - {*beats.values()})
        for row in rows:
            cached = known.get(row[key])
            if cached is None or rest(cached.row) != rest(row):
                cached = CachedService(row, _service(context, names, row))
            elif cached.row != row:
                cached = CachedService(row, _after_report(cached, beats, row))
            found[row[key]] = cached
        self._services = found
        return [each.fields for each in found.values()]

    def nodes(self, context: Any, uuids: Sequence[str]) -> list[CachedNode]:
        model = models.ComputeNode
        names, rows = _read(context, model, model.uuid.in_(uuids))
        if len(self._nodes) > MAX_NODES:
            self._nodes = {}
        known, found, key = self._nodes, [], names.index('id')
        for row in rows:
            cached = known.get(row[key])
            if cached is None or cached.row != row:
                columns = dict(zip(names, row, strict=True))
                node = objects.ComputeNode._from_db_object(
                    context, objects.ComputeNode(), columns
                )
                # The context has the user's token.
                node._context = None
                cached = CachedNode(row, node)
                # Nova takes a missing host's name from another table.
                if columns['host']:
                    known[row[key]] = cached
            found.append(cached)
        return found


# By HostManager, then by cell.
_CACHES = weakref.WeakKeyDictionary[Any, dict[str, CellCache]]()


class _LoadAsNova(Exception):
    pass


def get_host_states_by_uuids(
    nova: Callable[..., Any],
    self: Any,
    context: Any,
    compute_uuids: Sequence[str] | None,
    spec_obj: Any,
) -> Any:
    """Nova's own code still chooses the cells."""
    # Another package may have patched Nova since the start.
    is_patched = not vars(self).keys().isdisjoint(_LOADING)
    if compute_uuids is None or is_patched or any(_changed_loading()):
        return nova(self, context, compute_uuids, spec_obj)
    caches = _CACHES.setdefault(self, {})
    cached = copies.shallow(
        self,
        _get_computes_for_cells=lambda context, cells, compute_uuids: (
            _read_cells(caches, context, cells, compute_uuids)
        ),
        _get_host_states=lambda *loaded: _host_states(self, *loaded),
    )
    try:
        return nova(cached, context, compute_uuids, spec_obj)
    except _LoadAsNova as error:
        why = str(error)
    LOG.warning('rp-weigher leaves the loading of hosts to Nova: %s', why)
    return nova(self, context, compute_uuids, spec_obj)


def node_of(state: Any) -> CachedNode | None:
    """The same object for each HostState that is made from an equal row."""
    return getattr(state, _NODE, None)


def note_change(state: Any) -> None:
    """Before a claim makes it differ from its row."""
    vars(state).pop(_NODE, None)


def differences_from_nova() -> Iterator[str]:
    yield from _changed_loading()
    queries = {
        '_db_compute_node_get_all_by_uuids': objects.ComputeNodeList,
        'service_get_all_by_binary': cell_db,
    }
    for name, owner in queries.items():
        query = inspect.unwrap(getattr(owner, name))
        if difference := fingerprints.difference(name, query):
            yield difference


def _changed_loading() -> Iterator[str]:
    for owner, names in _KNOWN_CODE.items():
        yield from fingerprints.changes(owner, names)


def _read(
    context: Any, model: Any, condition: Any
) -> tuple[list[str], list[Row]]:
    """The columns' names, and the rows, of which no model is built."""
    names = [column.name for column in model.__table__.columns]
    columns = [getattr(model, name) for name in names]
    with cell_db.get_context_manager(context).reader.using(context):
        query = cell_db.model_query(context, model, args=columns)
        return names, list(map(tuple, query.filter(condition).all()))


def _after_report(
    before: CachedService, columns: Mapping[str, int], row: Row
) -> Any:
    fields = host_manager.ReadOnlyDict(before.fields.data)
    for name, place in columns.items():
        if row[place] != before.row[place]:
            field = objects.Service.fields[name]
            fields.data[name] = field.coerce(None, name, row[place])
    return fields


def _service(context: Any, names: list[str], row: Row) -> Any:
    columns = dict(zip(names, row, strict=True))
    service = objects.Service._from_db_object(
        context, objects.Service(), columns
    )
    return host_manager.ReadOnlyDict(dict(service))


def _read_cells(
    caches: dict[str, CellCache],
    context: Any,
    cells: Sequence[Any],
    uuids: Sequence[str],
) -> tuple[dict[str, list[CachedNode]], dict[str, Any]]:
    """The nodes by cell and the services by host, as Nova has them."""

    def read(cell: Any) -> Any:
        cache = caches.setdefault(cell.cell_uuid, CellCache())
        return cache.services(cell), cache.nodes(cell, uuids)

    results = nova_context.scatter_gather_cells(
        context, cells, nova_context.CELL_TIMEOUT, read
    )
    nodes, services = {}, {}
    for cell, result in results.items():
        if result is nova_context.did_not_respond_sentinel:
            host_manager.LOG.warning(
                'Timeout getting computes for cell %s', cell
            )
        elif not isinstance(result, Exception):
            services.update({each['host']: each for each in result[0]})
            nodes[cell] = result[1]
        # The cell is down, and Nova's own read would wait for it again.
        elif type(result).__name__ == 'DBConnectionError':
            host_manager.LOG.warning(
                'Failed to get computes for cell %s', cell
            )
        else:
            raise _LoadAsNova(f'reading cell {cell} failed with {result!r}')
    return nodes, services


def _host_states(
    hosts: Any,
    context: Any,
    nodes: Mapping[str, list[CachedNode]],
    services: Mapping[str, Any],
) -> Iterator[Any]:
    """``hosts`` is the HostManager."""
    # Nova yields them in the order of such a set, and that settles ties.
    states, keys = {}, set()
    for cell, its_nodes in nodes.items():
        for cached in its_nodes:
            node = cached.node
            key = host, name = node.host, node.hypervisor_hostname
            if not (service := services.get(host)):
                host_manager.LOG.warning(
                    'No compute service record found for host %(host)s',
                    {'host': host},
                )
                continue
            if key in keys:
                raise _LoadAsNova(f'two compute nodes are {name} of {host}')
            if cached.state is None:
                state = host_manager.HostState(host, name, cell)
                state.update(node)
                cached.state = state
            keys.add(key)
            states[key] = copies.shallow(
                cached.state,
                service=service,
                aggregates=hosts._get_aggregates_info(host),
                instances=hosts._get_instance_info(context, node),
                # Filters and claims change these in place.
                limits={},
                allocation_candidates=[],
                pci_stats=copies.of_pci_stats(cached.state.pci_stats),
                **{_NODE: cached},
            )
    return (states[key] for key in keys)

"""The private parts of Nova that the tools use, beyond the plugin's own."""

from collections.abc import Callable, Iterator, Sequence
import contextlib
from typing import Any, Protocol

from nova import objects
from nova.pci import request as pci_request
from nova.scheduler import filters
from nova.scheduler import host_manager
from nova.scheduler import request_filter
from nova.scheduler import weights
from nova.scheduler.client import report

from rp_weigher.cloud.data import uuid_for
from rp_weigher.nova_plugin import internals

CELL = uuid_for('cell1')

_FIX = 'install a Nova that it supports beside it'
_HOSTS = host_manager.HostManager
_FUNCTIONS: internals.Functions = {
    '_get_computes_for_cells': (_HOSTS, 'self context cells compute_uuids'),
    '_get_instance_info': (_HOSTS, 'self context compute'),
    'get_compute_nodes_by_host_or_node': (_HOSTS, 'self ctxt host node cell'),
    'get_weighed_hosts': (_HOSTS, 'self hosts spec_obj'),
    '_update_from_compute_node': (host_manager.HostState, 'self compute'),
    'filter_all': (filters.BaseHostFilter, 'self filter_obj_list spec_obj'),
    'weigh_objects': (
        weights.BaseHostWeigher,
        'self weighed_obj_list weight_properties',
    ),
    'get_allocation_candidates': (report.SchedulerReportClient, '...'),
}


class Cell(Protocol):
    """Stands in for a cell's database."""

    def nodes(self, uuids: Sequence[str] | None) -> list[Any]:
        """ComputeNodes; all of them for None."""

    def service(self, node: Any) -> Any: ...

    def instances(self, node: Any) -> dict[str, Any]: ...


def check() -> None:
    """Raises UnsupportedNova."""
    attributes = [
        (objects.NUMATopology, '_to_json'),
        (request_filter, 'ALL_REQUEST_FILTERS'),
        (report, 'PLACEMENTCLIENT'),
    ]
    internals.require(_FUNCTIONS, attributes, _FIX)


@contextlib.contextmanager
def away_from_the_cloud(placement: Any) -> Iterator[None]:
    """Nova uses this adapter for Placement, and asks no cell for versions."""
    every = request_filter.ALL_REQUEST_FILTERS
    request_filter.ALL_REQUEST_FILTERS = [
        each for each in every if each.__name__ != 'owner_nova_filter'
    ]
    report.PLACEMENTCLIENT = report.SchedulerReportClient(placement)
    try:
        yield
    finally:
        request_filter.ALL_REQUEST_FILTERS = every
        report.PLACEMENTCLIENT = None


def use_cell(hosts: Any, cell: Cell) -> None:
    """Makes a HostManager read its compute nodes from there."""

    def computes(context: Any, cells: Any, compute_uuids: Any) -> Any:
        nodes = cell.nodes(compute_uuids)
        return {CELL: nodes}, {node.host: cell.service(node) for node in nodes}

    def named(context: Any, host: str, node: str, **_: Any) -> list[Any]:
        return [
            each
            for each in cell.nodes(None)
            if host in (None, each.host)
            and node in (None, each.hypervisor_hostname)
        ]

    needed = 'cells enabled_filters weighers aggs_by_id'
    internals.require({}, [(hosts, needed)], _FIX)
    hosts.cells = {CELL: None}
    hosts._get_computes_for_cells = computes
    hosts._get_instance_info = lambda context, node: cell.instances(node)
    hosts.get_compute_nodes_by_host_or_node = named


def update_state(state: Any, node: Any) -> None:
    """``HostState.update`` would also take a lock and log the whole node."""
    state._update_from_compute_node(node)


def as_stored(numa_topology: Any) -> str:
    """As a ComputeNode holds it."""
    stored: str = numa_topology._to_json()
    return stored


def forget_aliases() -> None:
    """Newer releases parse ``[pci] alias`` only once."""
    parse = getattr(pci_request, 'get_alias_from_config', None)
    getattr(parse, 'cache_clear', lambda: None)()


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Wraps a checked method of this one object.

    The wrapper gets the object and the method, then the arguments.
    """
    if name not in _FUNCTIONS:
        raise ValueError(f'{name} is not checked')
    call = getattr(owner, name)
    setattr(owner, name, lambda *args: wrapper(owner, call, *args))

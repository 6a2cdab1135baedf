"""The private parts of Nova that the tools use, beyond the plugin's own."""

from collections.abc import Callable, Collection, Iterator, Sequence
import contextlib
import functools
import types
from typing import Any, Protocol

from nova import exception
from nova import objects
from nova.compute import claims
from nova.compute import utils as compute_utils
from nova.pci import request as pci_request
from nova.scheduler import host_manager
from nova.scheduler import manager
from nova.scheduler import request_filter
from nova.scheduler.client import report

from rp_weigher.cloud.data import uuid_for
from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.compat.optimizations import copies
from rp_weigher.nova_plugin.compat.optimizations import topologies

CELL = uuid_for('cell1')

_FIX = 'install a Nova that it supports beside it'
# How many parsed NUMA topologies are kept. Each takes about 15 kB.
_MAX_TOPOLOGIES = 4096
_HOSTS = host_manager.HostManager
_FUNCTIONS: internals.Functions = {
    '_get_computes_for_cells': (_HOSTS, 'self context cells compute_uuids'),
    '_get_instance_info': (_HOSTS, 'self context compute'),
    'get_compute_nodes_by_host_or_node': (_HOSTS, 'self ctxt host node cell'),
    '_update_from_compute_node': (host_manager.HostState, 'self compute'),
    '__init__': (
        claims.Claim,
        'self context instance nodename tracker compute_node pci_requests ...',
    ),
    'update_pci_request_with_placement_allocations': (
        compute_utils,
        'context report_client pci_requests provider_mapping',
    ),
    '_schedule': (manager.SchedulerManager, 'self context spec_obj ...'),
    'claim_resources': (report.SchedulerReportClient, '...'),
    'get_allocation_candidates': (report.SchedulerReportClient, '...'),
}


class CellDatabase(Protocol):
    """Stands in for a cell's database."""

    def nodes(self, uuids: Sequence[str] | None) -> list[Any]:
        """ComputeNodes; all of them for None."""

    def cell_of(self, node: Any) -> str | None: ...

    def service(self, node: Any) -> Any: ...

    def instances(self, node: Any) -> dict[str, Any]: ...

    def servers_on(self, host: str) -> Collection[str]: ...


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


def use_cell(hosts: Any, cell: CellDatabase) -> None:
    """Makes a HostManager read its compute nodes from there."""

    def computes(context: Any, cells: Any, compute_uuids: Any) -> Any:
        nodes = cell.nodes(compute_uuids)
        by_cell: dict[str, list[Any]] = {}
        for node in nodes:
            by_cell.setdefault(cell.cell_of(node) or CELL, []).append(node)
        return by_cell, {node.host: cell.service(node) for node in nodes}

    def named(context: Any, host: str, node: str, **_: Any) -> list[Any]:
        return [
            each
            for each in cell.nodes(None)
            if host in (None, each.host)
            and node in (None, each.hypervisor_hostname)
        ]

    needed = 'cells enabled_filters weighers aggs_by_id _instance_info'
    internals.require({}, [(hosts, needed)], _FIX)
    hosts.cells = {CELL: None}
    hosts._instance_info = types.SimpleNamespace(
        get=lambda host, default=None: {'instances': cell.servers_on(host)}
    )
    hosts._get_computes_for_cells = computes
    hosts._get_instance_info = lambda context, node: cell.instances(node)
    hosts.get_compute_nodes_by_host_or_node = named


def claim(
    node: Any, pci_stats: Any, spec: Any, limits: Any, is_move: bool = False
) -> Any:
    """Runs a compute node's Claim, and returns the guest's NUMA topology.

    Raises ComputeResourcesUnavailable. Nothing is taken from the node.
    """
    requests = spec.pci_requests.obj_clone()
    aliases = [each for each in requests.requests if each.alias_name]
    if not is_move:
        # Only for aliases: a port's own provider would have to be looked up.
        compute_utils.update_pci_request_with_placement_allocations(
            None, None, aliases, spec.get_request_group_mapping() or {}
        )
    elif aliases:
        # As in Nova's ``_move_claim``, they name no provider, and have the
        # NUMA policy of the alias in place of the flavor's.
        with contextlib.suppress(exception.PciRequestAliasNotDefined):
            anew = pci_request.get_pci_requests_from_flavor(spec.flavor)
            ports = [r for r in requests.requests if not r.alias_name]
            requests.requests = anew.requests + ports
    tracker = types.SimpleNamespace(
        pci_tracker=types.SimpleNamespace(stats=pci_stats)
    )
    instance = objects.Instance(
        uuid=spec.instance_uuid, numa_topology=spec.numa_topology
    )
    return claims.Claim(
        None, instance, '', tracker, node, requests, limits=limits
    ).claimed_numa_topology


def instance(uuid: str) -> Any:
    """With only its UUID, as the scheduler tracks them. Do not change it."""
    return copies.shallow(_any_instance(), _obj_uuid=uuid)


@functools.cache
def _any_instance() -> Any:
    return objects.Instance(uuid=CELL)


def host_states(hosts: Any, context: Any) -> list[Any]:
    """Of a HostManager. Their NUMA topologies wait for ``update_state``."""
    read = hosts._get_computes_for_cells

    def without_numa(*args: Any, **kwargs: Any) -> Any:
        cells, services = read(*args, **kwargs)
        bare = {
            cell: [copies.shallow(n, _obj_numa_topology=None) for n in nodes]
            for cell, nodes in cells.items()
        }
        return bare, services

    hosts._get_computes_for_cells = without_numa
    try:
        return list(hosts.get_host_states_by_uuids(context, None, None))
    finally:
        hosts._get_computes_for_cells = read


def update_state(state: Any, node: Any) -> None:
    """``HostState.update`` would also take a lock and log the whole node."""
    state._update_from_compute_node(
        copies.shallow(node, _obj_numa_topology=None)
    )
    state.numa_topology = parsed_numa(node.numa_topology)
    state.pci_stats.numa_topology = state.numa_topology
    share_topology(state.pci_stats)


@functools.lru_cache(_MAX_TOPOLOGIES)
def parsed_numa(stored: str | None) -> Any:
    """Hosts that are alike share the result, so nobody may change it."""
    return topologies.Topologies().parsed('', stored) if stored else None


def share_topology(pci_stats: Any) -> None:
    """Nova copies the stats for every trial, but only reads their topology."""
    if topology := pci_stats.numa_topology:
        pci_stats.numa_topology = copies.shallow(
            topology, __deepcopy__=lambda memo: topology
        )


def as_stored(numa_topology: Any) -> str:
    """As a ComputeNode holds it."""
    stored: str = numa_topology._to_json()
    return stored


def forget_aliases() -> None:
    """Newer releases parse ``[pci] alias`` only once."""
    parse = getattr(pci_request, 'get_alias_from_config', None)
    getattr(parse, 'cache_clear', lambda: None)()


def around(
    owner: Any, name: str, wrapper: Callable[..., Any]
) -> Callable[[], None]:
    """Wraps a checked method of this one object. Returns what undoes that.

    The wrapper gets the object and the method, then the arguments.
    """
    if name not in _FUNCTIONS:
        raise ValueError(f'{name} is not checked')
    call = getattr(owner, name)
    setattr(owner, name, functools.partial(wrapper, owner, call))
    return functools.partial(setattr, owner, name, call)

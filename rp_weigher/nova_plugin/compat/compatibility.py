"""Finds where the installed Nova differs from those that we know."""

from collections.abc import Iterator
import functools
import itertools
from typing import Any

from nova import objects
from nova.pci import stats
from nova.scheduler import host_manager
from nova.scheduler import manager
from nova.scheduler import utils
from nova.virt import hardware
from oslo_log import log as logging

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.nova_plugin.compat import fingerprints
from rp_weigher.scoring import model
from rp_weigher.scoring.fit import numa_fit

LOG = logging.getLogger(__name__)

# Our loop does the work of the first two, and part of the third's.
BYPASSED = ('_schedule', '_get_sorted_hosts', '_get_alternate_hosts')

_DEVICE = {'vendor_id': '10de', 'product_id': '2330'}
_PAGE_KB = 2048
# For each of a host's NUMA nodes: its socket, the CPUs and GiB that are in
# use there, and its free devices.
_HOSTS = {
    'an unevenly used host': ((0, 3, 0), (0, 0, 0), (1, 1, 0)),
    'a host with devices': ((0, 0, 2), (1, 2, 0), (1, 1, 1)),
    'a host whose device is on a full node': ((0, 0, 0), (1, 4, 1), (1, 2, 0)),
}
# Each has this many cells, a CPU policy and a page size.
_GUESTS = {
    'a pinned guest': (1, 'dedicated', None),
    'a guest of two cells with huge pages': (2, 'shared', _PAGE_KB),
}
# The NUMA policy of the guest's one device, if it has one.
_POLICIES = (None, 'required', 'preferred', 'socket')


def loop_problem(manager_class: type[Any] | None = None) -> str | None:
    """None if we know this SchedulerManager's loop, and so may replace it."""
    owner = manager_class or manager.SchedulerManager
    found = list(fingerprints.changes(owner, BYPASSED, 'SchedulerManager'))
    if not found:
        return None
    return (
        f"rp-weigher does not know this Nova's scheduling loop: "
        f"{'; '.join(found)}. So Nova's own loop runs, with the weigher "
        f'alone. Traits, pressure and capacity still count, and a hard rule '
        f'is enforced or the boot is refused. Wide requests are as slow as on '
        f'stock Nova, and packing loses more claims in a burst. Upgrade '
        f'rp-weigher, or undo the change'
    )


def prediction_problem() -> str | None:
    """None if this Nova fits a few guests to a few hosts as we predict."""
    try:
        found = list(_wrong_predictions())
    except Exception as error:
        found = [f'the trial failed with {error!r}']
    if not found:
        return None
    more = f', and {len(found) - 1} more cases differ' if found[1:] else ''
    return (
        f'This Nova does not place guests as rp-weigher predicts: '
        f"{found[0]}{more}. The locality rule and rules on the guest's node "
        f'may then misjudge a host. Upgrade rp-weigher'
    )


def changes_to_a_topology() -> Iterator[str]:
    """Requests share a host's topology, so Nova must leave it as it was."""
    host = _state(_HOSTS['an unevenly used host']).numa_topology
    before = host.obj_clone()
    guest = hardware.numa_fit_instance_to_host(
        host, _spec(1, 'dedicated', _PAGE_KB, None).numa_topology, None
    )
    hardware.numa_usage_from_instance_numa(host, guest)
    if not guest or host != before:
        yield "placing a guest changes the host's NUMATopology in place"


def log_problems() -> None:
    """At the scheduler's start."""
    check_loop(manager.SchedulerManager)
    _check_prediction()


def check_loop(manager_class: type[Any]) -> str | None:
    """Also for each request, since another plugin may patch Nova after us."""
    if problem := loop_problem(manager_class):
        _log_once(problem)
    return problem


@functools.cache
def _check_prediction() -> None:
    if problem := prediction_problem():
        LOG.warning('%s.', problem)


@functools.cache
def _log_once(problem: str) -> None:
    LOG.error('%s.', problem)


def _wrong_predictions() -> Iterator[str]:
    """We mirror code that Nova changes in about every other release."""
    for host, guest, policy in itertools.product(_HOSTS, _GUESTS, _POLICIES):
        state, spec = _state(_HOSTS[host]), _spec(*_GUESTS[guest], policy)
        ours, novas = _ours(state, spec), _novas(state, spec)
        if ours != novas:
            device = f' and a device ({policy})' if policy else ''
            yield (
                f'for {guest}{device} on {host}, Nova takes {novas} and we '
                f'predict {ours}'
            )


def _ours(state: Any, spec: Any) -> str:
    request = convert.request(spec, utils.ResourceRequest(), ())
    host = convert_hosts.host(state, {}, with_numa=True)
    landing = numa_fit.landing(request, model.Candidate(host, {}, {}))
    devices = [pool.node for pool, _ in landing.devices]
    return _describe(list(landing.nodes), devices)


def _novas(state: Any, spec: Any) -> str:
    pci, requests = state.pci_stats, spec.pci_requests.requests
    fitted = hardware.numa_fit_instance_to_host(
        state.numa_topology,
        spec.numa_topology,
        provider_mapping=None,
        pci_requests=requests,
        pci_stats=pci,
    )
    if not fitted:
        return _describe([], [])
    before = {pool['numa_node']: pool['count'] for pool in pci.pools}
    pci.apply_requests(requests, None, fitted.cells)
    after = {pool['numa_node']: pool['count'] for pool in pci.pools}
    devices = [node for node in before if before[node] != after.get(node)]
    return _describe([cell.id for cell in fitted.cells], devices)


def _describe(nodes: list[int], devices: list[int | None]) -> str:
    words = f'NUMA nodes {nodes}' if nodes else 'nothing'
    return words + ''.join(f' and a device on node {n}' for n in devices)


def _state(nodes: tuple[tuple[int, int, int], ...]) -> Any:
    state = host_manager.HostState('host', 'host', None)
    cells, pools = [], []
    for number, (socket, used, devices) in enumerate(nodes):
        cpus = range(8 * number, 8 * number + 8)
        pages = objects.NUMAPagesTopology(
            size_kb=_PAGE_KB, total=2048, used=512 * used, reserved=0
        )
        cells.append(
            objects.NUMACell(
                id=number,
                socket=socket,
                cpuset=set(cpus[4:]),
                pcpuset=set(cpus[:4]),
                pinned_cpus=set(cpus[:used]),
                siblings=[{cpu} for cpu in cpus],
                cpu_usage=used,
                memory=4096,
                memory_usage=1024 * used,
                mempages=[pages],
            )
        )
        if devices:
            pools.append(
                objects.PciDevicePool(
                    **_DEVICE, numa_node=number, count=devices, tags={}
                )
            )
    state.numa_topology = objects.NUMATopology(cells=cells)
    state.pci_stats = stats.PciDeviceStats(state.numa_topology, stats=pools)
    # The filter's choice, which from this version on is the compute node's.
    state.service = {'version': convert_hosts.SPARES_PCI_NODES_SINCE}
    return state


def _spec(
    cells: int, cpu_policy: str, page_kb: int | None, policy: str | None
) -> Any:
    is_pinned = cpu_policy == 'dedicated'
    guest = [
        objects.InstanceNUMACell(
            id=number,
            cpuset=set() if is_pinned else {number},
            pcpuset={number} if is_pinned else set(),
            memory=1024,
            cpu_policy=cpu_policy,
            pagesize=page_kb,
        )
        for number in range(cells)
    ]
    device = objects.InstancePCIRequest(
        count=1,
        spec=[dict(_DEVICE)],
        alias_name='device',
        request_id=None,
        numa_policy=policy,
    )
    return objects.RequestSpec(
        flavor=objects.Flavor(extra_specs={}),
        numa_topology=objects.InstanceNUMATopology(cells=guest),
        pci_requests=objects.InstancePCIRequests(
            requests=[device] if policy else []
        ),
    )

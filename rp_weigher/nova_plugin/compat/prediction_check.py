"""Tries our prediction of NUMA nodes and PCI devices on the installed Nova.

The prediction mirrors code that Nova changes in about every other release.
"""

from collections.abc import Iterator
import itertools
from typing import Any

from nova import objects
from nova.pci import stats
from nova.scheduler import host_manager
from nova.scheduler import utils
from nova.virt import hardware

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.scoring import model
from rp_weigher.scoring.fit import numa_fit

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


def differences() -> Iterator[str]:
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
    host = convert.host(state, {}, with_numa=True)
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
    state.service = {'version': convert.SPARES_PCI_NODES_SINCE}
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

"""Stands in for nova-compute: keeps a real ComputeNode up to date."""

from collections.abc import Collection, Hashable, Mapping, Sequence
import dataclasses
from typing import Any

from nova import exception as nova_exception
from nova import objects
from nova.pci import stats
from nova.virt import hardware
from oslo_utils import timeutils

from rp_weigher.cloud import data
from rp_weigher.cloud.data import Host, Provider
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.nova_plugin.groups import member_records
from rp_weigher.sandbox import internals
from rp_weigher.sandbox.compute import compute_nodes
from rp_weigher.scoring.domains.members import Stage

# Once it backtracks, Nova can give a cell the CPUs that it found on another
# node. The compute node then fails the build, as it counts them.
_WRONG_PINNING = (
    nova_exception.CPUPinningInvalid,
    nova_exception.CPUPinningUnknown,
)


@dataclasses.dataclass
class RunningServer:
    """What one server holds on its host."""

    uuid: str
    vcpus: int
    ram_mb: int
    disk_gb: int
    numa_topology: Any = None
    # The pools that its devices came from, each with the count taken.
    devices: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    # By a host's stored NUMA topology, and 1 or -1: the one that the server's
    # coming or going leaves. Nova takes a millisecond to work that out.
    numa_after: dict[tuple[str, int], str] = dataclasses.field(
        default_factory=dict, compare=False, repr=False
    )

    @property
    def numa_nodes(self) -> list[int]:
        numa = self.numa_topology
        return [cell.id for cell in numa.cells] if numa else []

    @property
    def page_size(self) -> int | None:
        numa = self.numa_topology
        return numa.cells[0].pagesize if numa else None


# For one request: what it got on hosts whose NUMA nodes and pools were so.
KnownFits = dict[Hashable, RunningServer | None]


class Compute:
    def __init__(self, host: Host, tree: Sequence[Provider]) -> None:
        self.host = host
        self.instances = {u: internals.instance(u) for u in host.instances}
        self.service = objects.Service(
            host=host.name,
            binary='nova-compute',
            disabled=not host.is_enabled,
            disabled_reason=None,
            forced_down=not host.is_up,
            last_seen_up=timeutils.utcnow(),
        )
        if host.service_version:
            self.service.version = host.service_version
        self.node = compute_nodes.build(host, tree)
        self._started: dict[str, RunningServer] = {}

    def holding(self, server: data.Server) -> RunningServer:
        """What one of the cloud's own servers holds here."""
        if server.uuid in self._started:
            return self._started[server.uuid]
        flavor, cells = server.flavor, server.cells
        root_gb = 0 if server.boots_from_volume else flavor.disk_gb
        return RunningServer(
            server.uuid,
            flavor.vcpus,
            flavor.ram_mb,
            root_gb + flavor.ephemeral_gb,
            objects.InstanceNUMATopology(cells=list(map(_guest_cell, cells)))
            if cells and self.node.numa_topology
            else None,
            self.devices_of(server),
        )

    def devices_of(self, server: data.Server) -> list[dict[str, Any]]:
        if server.uuid in self._started:
            return self._started[server.uuid].devices
        return [compute_nodes.pool(p).to_dict() for p in server.devices or ()]

    def limits(self) -> dict[str, Any]:
        """As NUMATopologyFilter would have set them."""
        limits = objects.NUMATopologyLimits(
            cpu_allocation_ratio=self.node.cpu_allocation_ratio,
            ram_allocation_ratio=self.node.ram_allocation_ratio,
        )
        return {'numa_topology': limits}

    def fits_as_scheduler(self, spec: Any) -> bool:
        """Whether it picks the NUMA nodes that the scheduler expects.

        For a guest without devices, the scheduler prefers nodes that have
        none. A compute node does so only from Nova 34 on.
        """
        return bool(
            self.service.version >= convert_hosts.SPARES_PCI_NODES_SINCE
            or spec.pci_requests.requests
            or not spec.numa_topology
        )

    def start(
        self,
        spec: Any,
        uuid: str,
        limits: Any = None,
        as_scheduler: bool = False,
        is_move: bool = False,
        known: KnownFits | None = None,
    ) -> RunningServer | None:
        """None if Nova's own Claim refuses it.

        ``spec.requested_resources`` must have their providers filled in.
        ``limits`` are the scheduler's, from its Selection.
        """
        key = None
        if known is None:
            known = {}
        elif spec.numa_topology or spec.pci_requests.requests:
            ratios = (limits or {}).get('numa_topology')
            key = (
                self.node.numa_topology,
                repr([pool.to_dict() for pool in self.node.pci_device_pools]),
                repr(spec.get_request_group_mapping()),
                ratios and ratios.cpu_allocation_ratio,
                ratios and ratios.ram_allocation_ratio,
                self.fits_as_scheduler(spec),
                as_scheduler,
                is_move,
            )
        if key not in known:
            known[key] = self._fit(spec, limits, as_scheduler, is_move)
        if not (fitted := known[key]):
            return None
        server = dataclasses.replace(fitted, uuid=uuid)
        try:
            self.resume(server)
        except _WRONG_PINNING:
            return None
        return server

    def _fit(
        self, spec: Any, limits: Any, as_scheduler: bool, is_move: bool
    ) -> RunningServer | None:
        node, requests = self.node, spec.pci_requests.requests
        root_gb = 0 if spec.is_bfv else spec.root_gb
        server = RunningServer(
            '', spec.vcpus, spec.memory_mb, root_gb + spec.ephemeral_gb
        )
        if not (spec.numa_topology or requests):
            return server
        numa = internals.parsed_numa(node.numa_topology)
        pci = stats.PciDeviceStats(numa, node.pci_device_pools)
        internals.share_topology(pci)
        mapping = spec.get_request_group_mapping()
        is_alike = self.fits_as_scheduler(spec)
        try:
            if as_scheduler and not is_alike:
                server.numa_topology = hardware.numa_fit_instance_to_host(
                    numa and numa.obj_clone(),
                    spec.numa_topology.obj_clone(),
                    mapping,
                    (limits or {}).get('numa_topology'),
                    pci_stats=pci,
                )
            else:
                server.numa_topology = internals.claim(
                    node, pci if is_alike else None, spec, limits, is_move
                )
        except nova_exception.ComputeResourcesUnavailable:
            return None
        if spec.numa_topology and not server.numa_topology:
            return None
        cells = server.numa_topology and server.numa_topology.cells
        if not pci.support_requests(requests, mapping, cells):
            return None
        before = [(pool, pool['count']) for pool in pci.pools]
        pci.apply_requests(requests, mapping, cells)
        for pool, count in before:
            # Nova drops an emptied pool without zeroing its count.
            left = pool['count'] * any(p is pool for p in pci.pools)
            if left < count:
                server.devices.append({**pool, 'count': count - left})
        return server

    def resume(self, server: RunningServer) -> None:
        """Takes exactly these CPUs and devices, as ``stop`` gave them back."""
        self._account(server, 1)
        self.instances[server.uuid] = internals.instance(server.uuid)
        self._started[server.uuid] = server

    def stop(self, server: RunningServer) -> None:
        self.instances.pop(server.uuid, None)
        self._started.pop(server.uuid, None)
        self._account(server, -1)

    def hardware_in_use(self) -> Hashable:
        """Changes when its NUMA nodes or its PCI pools do."""
        node = self.node
        return node.numa_topology, *[p.count for p in node.pci_device_pools]

    def _account(self, server: RunningServer, sign: int) -> None:
        node = self.node
        if server.numa_topology:
            before, known = node.numa_topology, server.numa_after
            if (before, sign) not in known:
                after = known[before, sign] = internals.as_stored(
                    hardware.numa_usage_from_instance_numa(
                        internals.parsed_numa(before),
                        server.numa_topology,
                        free=sign < 0,
                    )
                )
                known[after, -sign] = before
            node.numa_topology = known[before, sign]
        node.vcpus_used += sign * server.vcpus
        node.free_ram_mb -= sign * server.ram_mb
        node.free_disk_gb -= sign * server.disk_gb
        node.local_gb_used += sign * server.disk_gb
        count = int(node.stats.get('num_instances', 0)) + sign
        node.stats = {**node.stats, 'num_instances': str(count)}
        for taken in server.devices:
            self._pool_of(taken).count -= sign * taken['count']

    def _pool_of(self, taken: Mapping[str, Any]) -> Any:
        pools, wanted = self.node.pci_device_pools, pool_identity(taken)
        for pool in pools:
            if pool_identity(pool.to_dict()) == wanted:
                return pool
        # A compute node does not report a pool that has no free device.
        pools.objects.append(
            objects.PciDevicePool.from_dict({**taken, 'count': 0})
        )
        return pools[-1]


class Cell(dict[str, Compute]):
    """The compute nodes by UUID, in place of a cell's database."""

    def __init__(self) -> None:
        self._by_service: dict[str, list[Compute]] = {}

    def clear(self) -> None:
        super().clear()
        self._by_service.clear()

    def add(self, compute: Compute) -> None:
        self[compute.host.uuid] = compute
        self._by_service.setdefault(compute.host.name, []).append(compute)

    def nodes(self, uuids: Sequence[str] | None) -> list[Any]:
        wanted = self if uuids is None else filter(self.__contains__, uuids)
        return [self[uuid].node for uuid in wanted]

    def cell_of(self, node: Any) -> str | None:
        return self[node.uuid].host.cell

    def service(self, node: Any) -> Any:
        return self[node.uuid].service

    def instances(self, node: Any) -> dict[str, Any]:
        return dict(self[node.uuid].instances)

    def servers_on(self, host: str) -> set[str]:
        its = (compute.instances for compute in self._by_service.get(host, ()))
        return set().union(*its)


def _guest_cell(cell: data.GuestCell) -> Any:
    policy = 'mixed' if cell.shared_cpus else 'dedicated'
    pinning = dict(enumerate(cell.pinned, cell.shared_cpus))
    return objects.InstanceNUMACell(
        id=cell.node,
        memory=cell.memory_mb,
        cpuset=set(range(cell.shared_cpus)),
        pcpuset=set(pinning),
        cpu_pinning_raw={str(v): cpu for v, cpu in pinning.items()} or None,
        cpu_policy=policy if pinning else 'shared',
        cpu_thread_policy=cell.thread_policy,
        cpuset_reserved=set(cell.reserved) or None,
        pagesize=cell.page_size_kb,
    )


def pool_identity(pool: Mapping[str, Any]) -> frozenset[tuple[str, Any]]:
    """The same for a pool and for the devices that were taken from it."""
    return frozenset(item for item in pool.items() if item[0] != 'count')


class CellRecords(member_records.MemberRecords):
    """Finds a group's members. With requests in turn, each claim is final."""

    def __init__(self, cell: Cell, host_manager: Any, context: Any) -> None:
        super().__init__(host_manager, context)
        self._cell = cell

    def members(self, group: Any) -> list[str]:
        return list(convert.field(group, 'members') or ())

    def records(
        self, uuids: Collection[str]
    ) -> dict[str, member_records.Record]:
        found = dict.fromkeys(
            uuids, member_records.Record(claim=Stage.SCHEDULED)
        )
        for compute in self._cell.values():
            for uuid in found.keys() & compute.instances.keys():
                found[uuid] = member_records.Record(compute.host.name)
        return found

    def hosts(self, providers: Collection[str]) -> dict[str, str]:
        cell = self._cell
        return {u: cell[u].host.name for u in providers if u in cell}

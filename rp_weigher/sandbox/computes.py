"""Stands in for nova-compute: keeps a real ComputeNode up to date."""

from collections.abc import Iterator, Sequence
import dataclasses
import itertools
from typing import Any

from nova import exception as nova_exception
from nova import objects
from nova.pci import stats
from nova.virt import hardware
from oslo_utils import timeutils

from rp_weigher.cloud.data import Host, Inventory, NumaNode, Provider
from rp_weigher.nova_plugin import convert
from rp_weigher.sandbox import internals

_SMALL_PAGE_KB = 4


@dataclasses.dataclass
class Server:
    """What one server holds on its host."""

    uuid: str
    vcpus: int
    ram_mb: int
    disk_gb: int
    numa_topology: Any = None
    # The pools that its devices came from, each with the count taken.
    devices: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    @property
    def numa_nodes(self) -> list[int]:
        numa = self.numa_topology
        return [cell.id for cell in numa.cells] if numa else []


class Compute:
    def __init__(self, host: Host, tree: Sequence[Provider]) -> None:
        self.host = host
        self.instances = {u: objects.Instance(uuid=u) for u in host.instances}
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
        self.node = _compute_node(host, tree)
        for name, value in host.reported.items():
            setattr(self.node, name, value)

    def start(self, spec: Any, uuid: str, limits: Any = None) -> Server | None:
        """None if Nova's own Claim refuses it.

        ``spec.requested_resources`` must have their providers filled in.
        ``limits`` are the scheduler's, from its Selection.
        """
        node = self.node
        root_gb = 0 if spec.is_bfv else spec.root_gb
        server = Server(
            uuid, spec.vcpus, spec.memory_mb, root_gb + spec.ephemeral_gb
        )
        requests = spec.pci_requests.requests
        if spec.numa_topology or requests:
            pci = stats.PciDeviceStats(self._numa(), node.pci_device_pools)
            mapping = spec.get_request_group_mapping()
            # As a compute node of a release before 34 does.
            is_old = self.service.version < convert.SPARES_PCI_NODES_SINCE
            try:
                server.numa_topology = internals.claim(
                    node,
                    None if is_old and not requests else pci,
                    spec,
                    limits,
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
        self.instances[uuid] = objects.Instance(uuid=uuid)
        self._account(server, 1)
        return server

    def stop(self, server: Server) -> None:
        del self.instances[server.uuid]
        self._account(server, -1)

    def _numa(self) -> Any:
        stored = self.node.numa_topology
        return objects.NUMATopology.obj_from_db_obj(stored) if stored else None

    def _account(self, server: Server, sign: int) -> None:
        node = self.node
        node.vcpus_used += sign * server.vcpus
        node.free_ram_mb -= sign * server.ram_mb
        node.free_disk_gb -= sign * server.disk_gb
        node.local_gb_used += sign * server.disk_gb
        node.stats = {'num_instances': str(len(self.instances))}
        if server.numa_topology:
            node.numa_topology = internals.as_stored(
                hardware.numa_usage_from_instance_numa(
                    self._numa(), server.numa_topology, free=sign < 0
                )
            )
        for taken in server.devices:
            for pool in node.pci_device_pools:
                if {**pool.to_dict(), 'count': taken['count']} == taken:
                    pool.count -= sign * taken['count']
                    break


class Cell(dict[str, Compute]):
    """The compute nodes by UUID, in place of a cell's database."""

    def nodes(self, uuids: Sequence[str] | None) -> list[Any]:
        wanted = self if uuids is None else filter(self.__contains__, uuids)
        return [self[uuid].node for uuid in wanted]

    def service(self, node: Any) -> Any:
        return self[node.uuid].service

    def instances(self, node: Any) -> dict[str, Any]:
        return dict(self[node.uuid].instances)

    def servers_on(self, host: str) -> set[str]:
        its = (c.instances for c in self.values() if c.host.name == host)
        return set().union(*its)


def _compute_node(host: Host, tree: Sequence[Provider]) -> Any:
    def summed(*classes: str) -> Inventory:
        found = [
            provider.inventories[name]
            for name in classes
            for provider in tree
            if name in provider.inventories
        ]
        return Inventory(
            sum(inventory.total for inventory in found),
            sum(inventory.used + inventory.reserved for inventory in found),
            found[0].allocation_ratio if found else 1.0,
        )

    cpu, ram = summed('VCPU', 'PCPU'), summed('MEMORY_MB')
    disk = summed('DISK_GB')
    cpu_ids = itertools.count()
    numa = objects.NUMATopology(
        cells=[
            _numa_cell(number, node, cpu_ids)
            for number, node in enumerate(host.numa_nodes)
        ]
    )
    return objects.ComputeNode(
        uuid=host.uuid,
        host=host.name,
        hypervisor_hostname=tree[0].name,
        vcpus=cpu.total,
        vcpus_used=cpu.used,
        cpu_allocation_ratio=cpu.allocation_ratio,
        memory_mb=ram.total,
        free_ram_mb=ram.total - ram.used,
        ram_allocation_ratio=ram.allocation_ratio,
        local_gb=disk.total,
        local_gb_used=disk.used,
        free_disk_gb=disk.total - disk.used,
        disk_available_least=None,
        disk_allocation_ratio=disk.allocation_ratio,
        numa_topology=internals.as_stored(numa) if host.numa_nodes else None,
        pci_device_pools=objects.PciDevicePoolList(
            objects=[
                objects.PciDevicePool(
                    **dataclasses.asdict(pool)
                    | {'tags': {'dev_type': 'type-PCI', **pool.tags}}
                )
                for pool in host.pci_pools
            ]
        ),
        hypervisor_type=host.hypervisor_type,
        hypervisor_version=host.hypervisor_version,
        host_ip='127.0.0.1',
        cpu_info='',
        supported_hv_specs=[],
        stats={'num_instances': str(len(host.instances))},
        metrics=None,
        updated_at=None,
    )


def _numa_cell(number: int, node: NumaNode, cpu_ids: Iterator[int]) -> Any:
    dedicated = list(itertools.islice(cpu_ids, node.pcpus))
    shared = list(itertools.islice(cpu_ids, node.vcpus))
    threads = node.threads_per_core
    huge = node.huge_pages
    small_kb = node.memory_mb * 1024 - sum(s * huge[s][0] for s in huge)
    used_kb = node.memory_mb_used * 1024 - sum(s * huge[s][1] for s in huge)
    small = small_kb // _SMALL_PAGE_KB, max(used_kb, 0) // _SMALL_PAGE_KB
    return objects.NUMACell(
        id=number,
        socket=number if node.socket is None else node.socket,
        cpuset=set(shared),
        pcpuset=set(dedicated),
        pinned_cpus=set(dedicated[: node.pcpus_used]),
        siblings=[
            set(cpus[first : first + threads])
            for cpus in (dedicated, shared)
            for first in range(0, len(cpus), threads)
        ],
        cpu_usage=node.vcpus_used,
        memory=node.memory_mb,
        memory_usage=node.memory_mb_used,
        mempages=[
            objects.NUMAPagesTopology(
                size_kb=size, total=total, used=used, reserved=0
            )
            for size, (total, used) in {_SMALL_PAGE_KB: small, **huge}.items()
        ],
    )

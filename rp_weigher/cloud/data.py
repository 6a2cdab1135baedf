"""A cloud as plain data: what Placement and Nova's databases would hold.

A snapshot stores these classes by their fields' names, and the annotations
say which values it may hold.
"""

from collections.abc import Iterable, Mapping
import dataclasses
from typing import Annotated, Any
from uuid import NAMESPACE_OID
from uuid import uuid5

from oslo_utils import uuidutils

from rp_weigher import exceptions
from rp_weigher.documents import typed
from rp_weigher.documents.typed import Count, Number, Positive, Time
from rp_weigher.scoring import model

MAX_UNIT = 2**31 - 1
MAX_CPUS = 65_536

Json = Mapping[str, Any]
Uuid = Annotated[str, typed.matching('[0-9a-fA-F-]{36}', 'a UUID')]
Amount = Annotated[int, typed.between(0, MAX_UNIT)]
Unit = Annotated[int, typed.between(1, MAX_UNIT)]
Load = Annotated[float, typed.between(0, 100)]
Cpus = Annotated[int, typed.between(0, MAX_CPUS)]
# Nova's own counts can drift below zero.
Usage = Annotated[int, typed.between(-typed.LARGEST)]
Reported = Annotated[int, typed.between(-MAX_UNIT, MAX_UNIT)]


def uuid_for(name: str) -> str:
    """The same from run to run, so that results are too."""
    return str(uuid5(NAMESPACE_OID, name))


@dataclasses.dataclass
class Inventory:
    total: Amount
    used: Annotated[int, typed.between(0, 2**62)] = 0
    allocation_ratio: Annotated[float, typed.between(0, 3.5e38)] = 1.0
    reserved: Amount = 0
    min_unit: Unit = 1
    max_unit: Unit = MAX_UNIT
    step_size: Unit = 1

    @property
    def capacity(self) -> int:
        return int((self.total - self.reserved) * self.allocation_ratio)


@dataclasses.dataclass
class Provider:
    uuid: Uuid
    name: str
    parent: Uuid | None = None
    inventories: dict[str, Inventory] = dataclasses.field(default_factory=dict)
    traits: set[str] = dataclasses.field(default_factory=set)
    # The UUIDs of its Placement aggregates.
    aggregates: set[Uuid] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class CpuLayout:
    """A NUMA node's CPUs, by their numbers on the host."""

    shared: list[Count]
    dedicated: list[Count]
    pinned: list[Count]
    # The threads of each core.
    siblings: list[list[Count]]


@dataclasses.dataclass
class NumaNode:
    memory_mb: Count
    pcpus: Cpus = 0
    vcpus: Cpus = 0
    memory_mb_used: Usage = 0
    pcpus_used: Count = 0
    vcpus_used: Usage = 0
    threads_per_core: Annotated[int, typed.between(1, MAX_CPUS)] = 1
    socket: Count | None = None
    # page size in KiB -> (total, used); the rest of the memory is 4 KiB pages
    huge_pages: dict[Positive, tuple[Usage, Usage]] = dataclasses.field(
        default_factory=dict
    )
    # The rest is known only from Nova's databases. Where ``cpus`` and
    # ``pages`` are given, they outrank the counts above.
    number: Count | None = None  # None for its place in the host's list
    cpus: CpuLayout | None = None
    # page size in KiB -> (total, used, reserved), small pages included
    pages: dict[Positive, tuple[Usage, Usage, Usage]] | None = None
    physnets: list[str] = dataclasses.field(default_factory=list)
    is_tunneled: bool = False


@dataclasses.dataclass
class PciPool:
    vendor_id: str
    product_id: str
    count: Count = 1  # free devices
    numa_node: Annotated[int, typed.between(-1)] | None = None
    # Such as rp_uuid, dev_type, physical_network and parent_ifname.
    tags: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Host:
    """A compute node. Its node name is that of its root provider."""

    uuid: Uuid
    name: str  # of the nova-compute service
    numa_nodes: list[NumaNode] = dataclasses.field(default_factory=list)
    pci_pools: list[PciPool] = dataclasses.field(default_factory=list)
    instances: list[str] = dataclasses.field(default_factory=list)
    hypervisor_type: str = 'QEMU'
    hypervisor_version: Amount = 0
    is_enabled: bool = True
    is_up: bool = True
    # ComputeNode fields, such as free_ram_mb, as a live Nova gave them. The
    # others are worked out from Placement's inventories.
    reported: dict[str, Reported] = dataclasses.field(default_factory=dict)
    # Of nova-compute; None for that of the Nova that is installed.
    service_version: Count | None = None
    # Its [libvirt] images_type, which neither an API nor a database shows.
    images_type: str | None = None
    # The share of its shared CPUs that is busy, more exactly than its trait.
    load: Load | None = None
    # The rest is known only from Nova's databases.
    cell: Uuid | None = None  # the cell's UUID
    # Such as failed_builds and io_workload.
    stats: dict[str, str] = dataclasses.field(default_factory=dict)
    cpu_info: str = ''  # JSON
    # Each is an architecture, a hypervisor and a mode.
    supported_instances: list[list[str]] = dataclasses.field(
        default_factory=list
    )
    metrics: str | None = None  # JSON, as a ComputeNode holds them
    # For cpu, ram and disk. Nova's weighers and its NUMA filter read these,
    # which differ from Placement's if those were set through its API.
    allocation_ratios: dict[str, Number] = dataclasses.field(
        default_factory=dict
    )


@dataclasses.dataclass
class Aggregate:
    uuid: Uuid
    name: str
    hosts: list[str] = dataclasses.field(default_factory=list)
    metadata: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Flavor:
    name: str
    vcpus: Amount = 1
    ram_mb: Amount = 1024
    disk_gb: Amount = 0
    extra_specs: dict[str, str] = dataclasses.field(default_factory=dict)
    ephemeral_gb: Amount = 0
    swap_mb: Amount = 0


@dataclasses.dataclass
class ServerGroup:
    """Its members are the servers that name it."""

    uuid: Uuid
    name: str
    policy: Annotated[str, typed.one_of(*model.GROUP_POLICIES)]
    per_host: Unit = 1  # the rule max_server_per_host


@dataclasses.dataclass
class RequestGroup:
    """What a port or a Cyborg device profile asks Placement for."""

    # The UUID of a port or of one of its groups, or device_profile_<n>.
    requester: str
    resources: dict[str, Count] = dataclasses.field(default_factory=dict)
    required: list[str] = dataclasses.field(default_factory=list)
    forbidden: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Port:
    """One that bears on scheduling."""

    uuid: str
    vnic_type: str = 'normal'
    # For SR-IOV: the tags that its PCI device must have.
    device_spec: dict[str, str] | None = None
    numa_policy: str | None = None
    # With a QoS policy. Their providers must be in one subtree.
    groups: list[RequestGroup] = dataclasses.field(default_factory=list)


def sriov_ports(owner: str, physical_networks: Iterable[str]) -> list[Port]:
    """A port of the type ``direct`` on each."""
    return [
        Port(
            uuid_for(f'port {number} of {owner}'),
            'direct',
            {'physical_network': name},
        )
        for number, name in enumerate(physical_networks)
    ]


@dataclasses.dataclass
class GuestCell:
    """What one of a guest's NUMA cells holds on its host."""

    node: Count
    memory_mb: Count
    shared_cpus: Count = 0
    # The host's CPUs that it is pinned to, and those held back for its
    # emulator thread or to isolate cores.
    pinned: list[Count] = dataclasses.field(default_factory=list)
    reserved: list[Count] = dataclasses.field(default_factory=list)
    page_size_kb: Count | None = None
    thread_policy: str | None = None


@dataclasses.dataclass
class AliasRequest:
    """What a PCI alias meant when a server booted."""

    name: str
    count: Unit
    # A device must match one of them.
    specs: list[dict[str, str]]
    numa_policy: str | None = None


@dataclasses.dataclass
class Server:
    uuid: Uuid
    name: str
    # As it was at the boot; the cloud's flavor of that name may differ.
    flavor: Flavor
    # The UUID of its compute node; None if it is on none.
    host: str | None = None
    # provider's UUID -> class -> amount. None if it is only described: then
    # nothing of its host counts it yet, and the sandbox seats it there.
    allocations: dict[str, dict[str, Amount]] | None = None
    state: str = 'active'  # Nova's vm_state
    task: str | None = None  # Nova's task_state
    # The zone that it is held to, which is not always the one that it is in.
    zone: str | None = None
    group: str | None = None  # the UUID of its ServerGroup
    project_id: str | None = None
    boots_from_volume: bool = False
    created_at: Time | None = None
    deleted_at: Time | None = None
    # From here on, None means that it is not known.
    # As Glance has them, such as hw_cpu_policy and trait:NAME.
    image_properties: dict[str, str] | None = None
    image_id: str | None = None
    disk_format: str | None = None
    hints: dict[str, list[str]] | None = None
    ports: list[Port] | None = None
    physnets: list[str] = dataclasses.field(default_factory=list)
    is_tunneled: bool = False
    device_groups: list[RequestGroup] | None = None  # Cyborg's
    cells: list[GuestCell] | None = None
    # Each has the tags of the pool that it came from, and how many it took.
    devices: list[PciPool] | None = None
    # A move asks for these, whatever nova.conf says of the aliases by then.
    alias_requests: list[AliasRequest] | None = None
    has_share: bool | None = None  # of Manila's
    # The servers of one request share the first, and are numbered from 0.
    reservation_id: str | None = None
    launch_index: Count = 0
    is_locked: bool | None = None
    tags: list[str] | None = None
    has_encrypted_volume: bool | None = None
    # The share of its vCPUs that is busy.
    load: Load | None = None
    # When it last moved, and the UUID of the compute node that it left.
    moved_at: Time | None = None
    moved_from: Uuid | None = None

    @property
    def is_running(self) -> bool:
        return self.state in ('active', 'building', 'rescued', 'resized')

    @property
    def shared_vcpus(self) -> int:
        if self.allocations is None:
            return self.flavor.vcpus
        return sum(held.get('VCPU', 0) for held in self.allocations.values())


@dataclasses.dataclass
class Migration:
    """One that is under way, or that can still be reverted."""

    # It holds the server's allocations on the source, under this UUID.
    uuid: Uuid
    server: str
    # The UUIDs of compute nodes; None for one that is not known, or not yet.
    source: str | None
    target: str | None
    status: str


# A total, (total, used), or the whole inventory.
Inventories = Mapping[str, int | tuple[int, int] | Inventory]


@dataclasses.dataclass
class Cloud:
    # By UUID, parents before their children.
    providers: dict[str, Provider] = dataclasses.field(default_factory=dict)
    hosts: list[Host] = dataclasses.field(default_factory=list)
    aggregates: list[Aggregate] = dataclasses.field(default_factory=list)
    flavors: dict[str, Flavor] = dataclasses.field(default_factory=dict)
    # A description is all there is to know; a snapshot is what the APIs show.
    is_snapshot: bool = dataclasses.field(default=False, compare=False)
    # A snapshot that also has what only Nova's databases hold.
    is_from_database: bool = False
    # By UUID. A host's ``instances`` has those that have allocations, and
    # stand-ins for any that the file only counts.
    servers: dict[str, Server] = dataclasses.field(default_factory=dict)
    server_groups: dict[str, ServerGroup] = dataclasses.field(
        default_factory=dict
    )
    # The cells that did not answer. Their hosts and servers are missing.
    down_cells: list[str] = dataclasses.field(default_factory=list)
    # Its start and end, in seconds since the epoch, and the servers that were
    # deleted meanwhile. Each has its last host, and no allocations.
    history: tuple[float, float] | None = None
    deleted: list[Server] = dataclasses.field(default_factory=list)
    migrations: list[Migration] = dataclasses.field(default_factory=list)
    # Of the consumers that are none of the servers, migrations included:
    # consumer's UUID -> provider's UUID -> class -> amount.
    other_allocations: dict[str, dict[str, dict[str, int]]] = (
        dataclasses.field(default_factory=dict)
    )
    # By the name of each flavor that is not open to all: the projects that
    # may use it. None if that is not known.
    flavor_access: dict[str, list[str]] | None = None
    # By described server: the hosts that it may take, if its own has no room.
    dealt_among: dict[str, list[str]] = dataclasses.field(
        default_factory=dict, compare=False
    )
    # By UUID: the names of the disabled hosts that are counted as enabled.
    to_enable: dict[str, str] = dataclasses.field(
        default_factory=dict, compare=False
    )

    def add_provider(
        self,
        name: str,
        inventories: Inventories,
        traits: Iterable[str] = (),
        parent: str | None = None,
    ) -> Provider:
        """``parent`` is the name of a provider added earlier."""
        provider = Provider(
            uuid_for(name),
            name,
            uuid_for(parent) if parent else None,
            {rc: _inventory(value) for rc, value in inventories.items()},
            set(traits),
        )
        self.providers[provider.uuid] = provider
        return provider

    def add_host(
        self,
        name: str,
        inventories: Inventories,
        traits: Iterable[str] = (),
        **details: Any,
    ) -> Host:
        root = self.add_provider(name, inventories, traits)
        self.hosts.append(Host(root.uuid, name, **details))
        return self.hosts[-1]

    def add_aggregate(
        self, name: str, hosts: Iterable[str], metadata: Mapping[str, str]
    ) -> Aggregate:
        """In Nova and, as Nova mirrors it, in Placement."""
        aggregate = Aggregate(
            uuid_for(f'aggregate {name}'), name, list(hosts), dict(metadata)
        )
        self.aggregates.append(aggregate)
        members = set(aggregate.hosts)
        for host in self.hosts:
            if host.name in members:
                self.providers[host.uuid].aggregates.add(aggregate.uuid)
        return aggregate

    def add_server(
        self, name: str, flavor: Flavor, host: str, **details: Any
    ) -> Server:
        """``host`` is the name of one added earlier."""
        server = Server(
            uuid_for(f'server {name}'), name, flavor, uuid_for(host), **details
        )
        self.servers[server.uuid] = server
        return server

    def add_server_group(
        self, name: str, policy: str, per_host: int = 1
    ) -> ServerGroup:
        group = ServerGroup(uuid_for(f'group {name}'), name, policy, per_host)
        self.server_groups[group.uuid] = group
        return group

    def flavors_open_to(self, project_id: str | None) -> list[Flavor]:
        """As far as is known. A description has only public ones."""
        if self.is_snapshot and self.flavor_access is None:
            return []
        closed = self.flavor_access or {}
        return [
            flavor
            for name, flavor in self.flavors.items()
            if name not in closed or project_id in closed[name]
        ]

    def hosts_named(self, names: Iterable[str]) -> list[int]:
        """Hosts, by service, node or UUID, and aggregates. Raises Error.

        Returns their places in ``hosts``.
        """
        known: dict[str, list[int]] = {}
        for place, host in enumerate(self.hosts):
            for name in {host.name, self.providers[host.uuid].name, host.uuid}:
                known.setdefault(name, []).append(place)
        for each in self.aggregates:
            members = [n for host in each.hosts for n in known.get(host, ())]
            known = {each.name: members, each.uuid: members} | known
        folded = {name.lower(): hosts for name, hosts in known.items()}
        found = []
        for name in names:
            hosts = known.get(name, folded.get(name.strip().lower()))
            if hosts is None:
                spoken = [n for n in known if not uuidutils.is_uuid_like(n)]
                raise exceptions.Error(
                    exceptions.no_such('host or aggregate', name, spoken)
                )
            found += hosts
        return sorted(set(found))

    def zones(self) -> set[str]:
        """Those that aggregates name, which leaves out Nova's default one."""
        named = (a.metadata.get('availability_zone') for a in self.aggregates)
        return set(filter(None, named))

    def physical_networks(self) -> set[str]:
        """Those that have SR-IOV devices, free or held."""
        pools = [pool for host in self.hosts for pool in host.pci_pools]
        pools += [p for s in self.servers.values() for p in s.devices or ()]
        named = (pool.tags.get('physical_network') for pool in pools)
        return set(filter(None, named))

    def root_of(self, uuid: str) -> str:
        while (parent := self.providers[uuid].parent) is not None:
            uuid = parent
        return uuid

    def trees(self) -> dict[str, list[Provider]]:
        """The providers by their root's UUID."""
        trees: dict[str, list[Provider]] = {}
        for uuid, provider in self.providers.items():
            trees.setdefault(self.root_of(uuid), []).append(provider)
        return trees


def _inventory(value: int | tuple[int, int] | Inventory) -> Inventory:
    if isinstance(value, Inventory):
        return dataclasses.replace(value)
    return Inventory(value) if isinstance(value, int) else Inventory(*value)

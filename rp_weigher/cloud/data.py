"""A cloud as plain data: what Placement and Nova's databases would hold."""

from collections.abc import Iterable, Mapping
import dataclasses
from typing import Any
from uuid import NAMESPACE_OID
from uuid import uuid5

MAX_UNIT = 2**31 - 1


def uuid_for(name: str) -> str:
    """The same from run to run, so that results are too."""
    return str(uuid5(NAMESPACE_OID, name))


@dataclasses.dataclass
class Inventory:
    total: int
    used: int = 0
    allocation_ratio: float = 1.0
    reserved: int = 0
    min_unit: int = 1
    max_unit: int = MAX_UNIT
    step_size: int = 1

    @property
    def capacity(self) -> int:
        return int((self.total - self.reserved) * self.allocation_ratio)


@dataclasses.dataclass
class Provider:
    uuid: str
    name: str
    parent: str | None = None
    inventories: dict[str, Inventory] = dataclasses.field(default_factory=dict)
    traits: set[str] = dataclasses.field(default_factory=set)
    # The UUIDs of its Placement aggregates.
    aggregates: set[str] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class NumaNode:
    memory_mb: int
    pcpus: int = 0
    vcpus: int = 0
    memory_mb_used: int = 0
    pcpus_used: int = 0
    vcpus_used: int = 0
    threads_per_core: int = 1
    socket: int | None = None
    # page size in KiB -> (total, used); the rest of the memory is 4 KiB pages
    huge_pages: dict[int, tuple[int, int]] = dataclasses.field(
        default_factory=dict
    )


@dataclasses.dataclass
class PciPool:
    vendor_id: str
    product_id: str
    count: int = 1  # free devices
    numa_node: int | None = None
    # Such as rp_uuid, dev_type, physical_network and parent_ifname.
    tags: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Host:
    """A compute node. Its node name is that of its root provider."""

    uuid: str
    name: str  # of the nova-compute service
    numa_nodes: list[NumaNode] = dataclasses.field(default_factory=list)
    pci_pools: list[PciPool] = dataclasses.field(default_factory=list)
    instances: list[str] = dataclasses.field(default_factory=list)
    hypervisor_type: str = 'QEMU'
    hypervisor_version: int = 0
    is_enabled: bool = True
    is_up: bool = True
    # ComputeNode fields, such as free_ram_mb, as a live Nova gave them. The
    # others are worked out from Placement's inventories.
    reported: dict[str, int] = dataclasses.field(default_factory=dict)
    # Of nova-compute; None for that of the Nova that is installed.
    service_version: int | None = None


@dataclasses.dataclass
class Aggregate:
    uuid: str
    name: str
    hosts: list[str] = dataclasses.field(default_factory=list)
    metadata: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Flavor:
    name: str
    vcpus: int = 1
    ram_mb: int = 1024
    disk_gb: int = 0
    extra_specs: dict[str, str] = dataclasses.field(default_factory=dict)
    ephemeral_gb: int = 0
    swap_mb: int = 0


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
        for host in self.hosts:
            if host.name in aggregate.hosts:
                self.providers[host.uuid].aggregates.add(aggregate.uuid)
        return aggregate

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

"""Mixed clouds on which servers come and go, and the requests that they get.

The requests do not depend on where servers land or on which are refused, so
every scheduler gets the same ones.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
import json
import random
from typing import Literal, NamedTuple

from rp_weigher.cloud.data import (
    Cloud,
    Flavor,
    Inventory,
    NumaNode,
    PciPool,
    uuid_for,
)

GIB = 1024
VF = '8086', '154c'
# Stands for a class, but is a PCI alias for GPUs that are not in Placement.
PCI_GPU = 'gpu'
PCI_GPU_IDS = '10de', '20b5'
GPUS = 'VGPU', 'PGPU', PCI_GPU
TRAIT = 'HW_CPU_X86_AVX512F'

# How a kind with a trait is held to its hosts.
Mark = Literal[
    'trait',
    # Aggregates with that trait's name as metadata, or as a project's ID.
    'metadata',
    'project',
    # A port on a routed network that has one segment, or two.
    'segment',
    'segments',
    # Aggregates that list the flavors.
    'flavor',
    # ComputeCapabilitiesFilter, on the vendor of the CPUs.
    'capability',
    # A filter that is not Nova's, and reads aggregates.
    'own filter',
    # IsolatedHostsFilter, set so that other images may use those hosts too.
    'image',
]
OWN_SPEC = 'site:needs'


class Hosts(NamedTuple):
    """So many that are alike."""

    many: int
    name: str
    cpus: int
    gib: int
    cpu_ratio: float = 1.0
    # Each is a child provider or a PCI pool: its class, and how much it has.
    devices: Sequence[tuple[str, int]] = ()
    vfs: int = 0
    zone: str | None = None
    traits: Sequence[str] = ()
    # The NUMA node of each device, if that is known.
    nodes: Sequence[int] = ()
    # How many NUMA nodes Nova knows of. The ports are on the first.
    cells: int = 0
    disk_gb: int = 2000
    # The shares of its CPUs that are for pinning, and of its memory that is in
    # huge pages. Both need cells.
    pinned: float = 0.0
    huge: float = 0.0

    @property
    def amounts(self) -> collections.Counter[str]:
        vcpus = self.cpus * self.cpu_ratio
        return _amounts(vcpus, self.gib, self.vfs, self.devices)

    def inventories(self) -> dict[str, Inventory | int]:
        pcpus = int(self.cpus * self.pinned)
        held: dict[str, Inventory | int] = {}
        if shared := self.cpus - pcpus:
            held['VCPU'] = Inventory(
                shared, 0, self.cpu_ratio, max_unit=shared
            )
        if pcpus:
            held['PCPU'] = pcpus
        return held | {'MEMORY_MB': self.gib * GIB, 'DISK_GB': self.disk_gb}

    def numa_node(self, socket: int) -> NumaNode:
        memory, cpus = self.gib * GIB // self.cells, self.cpus // self.cells
        pcpus, pages = int(cpus * self.pinned), int(memory / GIB * self.huge)
        return NumaNode(
            memory,
            pcpus,
            cpus - pcpus,
            socket=socket,
            huge_pages={GIB * 1024: (pages, 0)} if pages else {},
        )


class Kind(NamedTuple):
    """A kind of request."""

    weight: float
    name: str
    vcpus: int
    gib: int
    # Each comes from a provider of its own.
    devices: Sequence[tuple[str, int]] = ()
    takes_vf: bool = False
    zone: str | None = None
    traits: Sequence[str] = ()
    # With more than one, they are a new anti-affinity group.
    servers: int = 1
    # The kind of server that it replaces, on another host.
    resizes: str | None = None
    # So many of its requests in a row are for one group, with this policy.
    joins: tuple[int, str] | None = None
    # Whether it has one NUMA node, and only prefers that its port is there.
    is_numa_guest: bool = False
    # Its flavor's rp_weigher:prefer.
    prefers: str | None = None
    disk_gb: int = 20
    is_pinned: bool = False
    takes_huge_pages: bool = False
    # So many requests come before the first of this kind can.
    comes_after: int = 0

    @property
    def amounts(self) -> collections.Counter[str]:
        return _amounts(self.vcpus, self.gib, self.takes_vf, self.devices)

    @property
    def takes_gpus(self) -> bool:
        return any(name in GPUS for name, _ in self.devices)

    def can_use(self, hosts: Hosts) -> bool:
        return (
            self.amounts <= hosts.amounts
            and self.vcpus <= hosts.cpus
            and self.zone in (None, hosts.zone)
            and set(self.traits) <= set(hosts.traits)
        )

    def flavor(self, marked_by: Mark) -> Flavor:
        specs = {}
        for trait in self.traits:
            if marked_by == 'trait':
                specs[f'trait:{trait}'] = 'required'
            elif marked_by == 'metadata':
                specs[f'aggregate_instance_extra_specs:{trait}'] = 'true'
            elif marked_by == 'capability':
                specs['capabilities:cpu_info:vendor'] = 'Intel'
            elif marked_by == 'own filter':
                specs[OWN_SPEC] = trait
        for number, (name, amount) in enumerate(self.devices, 1):
            if name == PCI_GPU:
                specs['pci_passthrough:alias'] = f'{name}:{amount}'
            else:
                specs[f'resources{number}:{name}'] = str(amount)
        if len(self.devices) > 1:
            specs['group_policy'] = 'isolate'
        if self.is_numa_guest:
            specs['hw:numa_nodes'] = '1'
            specs['hw:pci_numa_affinity_policy'] = 'preferred'
        if self.prefers:
            specs['rp_weigher:prefer'] = self.prefers
        if self.is_pinned:
            specs['hw:cpu_policy'] = 'dedicated'
        if self.takes_huge_pages:
            specs['hw:mem_page_size'] = 'large'
        memory = self.gib * GIB
        return Flavor(self.name, self.vcpus, memory, self.disk_gb, specs)


class Boot(NamedTuple):
    kind: Kind
    # Servers are numbered from 0, in the order that they are asked for.
    servers: Sequence[int]
    replaces: int | None


class Life(NamedTuple):
    hosts: Sequence[Hosts]
    kinds: Sequence[Kind]
    # The share of the memory that is asked for, once deletes have begun.
    fill: float
    boots: int
    seed: int = 1
    # A host whose servers must all find another at the end.
    evacuates: str | None = None
    # Whether its hosts have load traits.
    is_measured: bool = False
    marked_by: Mark = 'trait'
    # The scheduler's, which take the requests in turn and learn by themselves.
    workers: int = 1
    # A third of the hosts are under pressure, drawn anew after so many boots.
    pressure_lasts: int = 0
    # Above 1, it makes that weigher one that the operator has tuned.
    io_ops_multiplier: float = 1.0
    # If set, NumInstancesFilter runs with this as max_instances_per_host.
    max_servers: int = 0
    # Whether the first sort of host is a cell, and the others are another.
    has_cells: bool = False

    def each_host(self) -> Mapping[str, Hosts]:
        return {
            f'{hosts.name}-{number}': hosts
            for hosts in self.hosts
            for number in range(hosts.many)
        }

    def special_hosts(self) -> list[str]:
        return [name for name, its in self.each_host().items() if its.traits]

    def segments(self) -> Mapping[str, list[str]]:
        """The names of their aggregates, and of the hosts in each."""
        count = ['segment', 'segments'].index(self.marked_by) + 1
        names = self.special_hosts()
        return {
            f'Neutron segment id {number}': names[number::count]
            for number in range(count)
        }

    def cloud(self) -> Cloud:
        cloud, named = Cloud(), self.each_host()
        for name, its in named.items():
            host = cloud.add_host(
                name,
                its.inventories(),
                its.traits if self.marked_by == 'trait' else (),
            )
            for number, (kind, total) in enumerate(its.devices):
                if kind == PCI_GPU:
                    host.pci_pools.append(PciPool(*PCI_GPU_IDS, total))
                    continue
                on = [f'CUSTOM_NUMA_NODE_{n}' for n in its.nodes[number:][:1]]
                cloud.add_provider(f'{name}-{number}', {kind: total}, on, name)
            if its.vfs:
                tags = {'physical_network': 'net', 'dev_type': 'type-VF'}
                node = 0 if its.cells else None
                host.pci_pools.append(PciPool(*VF, its.vfs, node, tags))
            if self.marked_by == 'capability':
                vendor = 'Intel' if its.traits else 'AMD'
                cpu = {'vendor': vendor, 'model': f'{vendor}-{its.cpus}'}
                host.cpu_info = json.dumps(cpu | {'arch': 'x86_64'})
            if self.has_cells:
                host.cell = uuid_for(f'cell {its is self.hosts[0]}')
            host.numa_nodes += map(its.numa_node, range(its.cells))
        for zone in sorted({its.zone for its in self.hosts if its.zone}):
            names = [name for name, its in named.items() if its.zone == zone]
            cloud.add_aggregate(zone, names, {'availability_zone': zone})
        names = self.special_hosts()
        if self.marked_by in ('metadata', 'own filter'):
            cloud.add_aggregate('special', names, {TRAIT: 'true'})
            # Nova's filter takes that extra spec for metadata too.
            cloud.add_aggregate('all', [*named], {'group_policy': 'isolate'})
        elif self.marked_by == 'project':
            cloud.add_aggregate('special', names, {'filter_tenant_id': TRAIT})
        elif self.marked_by in ('segment', 'segments'):
            for segment, members in self.segments().items():
                cloud.add_aggregate(segment, members, {})
        elif self.marked_by == 'flavor':
            every = ','.join(kind.name for kind in self.kinds)
            most = ','.join(k.name for k in self.kinds if not k.traits)
            cloud.add_aggregate('special', names, {'instance_type': every})
            cloud.add_aggregate('all', [*named], {'instance_type': most})
        return cloud

    def events(self) -> Iterator[Boot | int]:
        """A number is a server to delete, if it was ever placed."""
        chance = random.Random(self.seed)
        limit = self.fill * sum(its.many * its.gib for its in self.hosts)
        living: dict[int, Kind] = {}
        asked = 0
        for boot in range(self.boots):
            weights = [k.weight * (boot >= k.comes_after) for k in self.kinds]
            [kind] = chance.choices(self.kinds, weights)
            room = limit - kind.servers * kind.gib
            while living and sum(k.gib for k in living.values()) > room:
                del living[gone := chance.choice(list(living))]
                yield gone
            olds = [n for n, its in living.items() if its.name == kind.resizes]
            old = chance.choice(olds) if olds else None
            servers = range(asked, asked := asked + kind.servers)
            yield Boot(kind, servers, old)
            living |= dict.fromkeys(servers, kind)
            if old is not None:
                del living[old]
                yield old


def _amounts(
    vcpus: float, gib: int, vfs: int, devices: Iterable[tuple[str, int]]
) -> collections.Counter[str]:
    amounts = collections.Counter(VCPU=int(vcpus), MEMORY_MB=gib * GIB, VF=vfs)
    for name, amount in devices:
        amounts[name] += amount
    return +amounts

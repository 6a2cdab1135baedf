"""What a rule sees: a request, and its candidates on each host."""

from __future__ import annotations

from collections.abc import (
    Callable,
    Collection,
    Hashable,
    Iterable,
    Mapping,
    Sequence,
)
import dataclasses
import functools
import sys
from typing import Any, NamedTuple, TypeVar

from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import mixes
from rp_weigher.scoring import topology
from rp_weigher.scoring.specs import extra_specs

CPU_CLASSES = frozenset({'VCPU', 'PCPU'})
HOST_CLASSES = CPU_CLASSES | {'MEMORY_MB', 'DISK_GB'}


class GroupPolicy(NamedTuple):
    # +1 if it draws the members together, and -1 if it keeps them apart.
    sign: int = 0
    # The weigher of Nova's that serves it. Nova's filters serve the hard ones.
    weigher: str | None = None

    def most_on_a_host(self, per_host: int) -> int:
        """``per_host`` is the group's rule ``max_server_per_host``."""
        is_limit = self.sign < 0 and not self.weigher
        return per_host if is_limit else sys.maxsize


GROUP_POLICIES = {
    'affinity': GroupPolicy(1),
    'anti-affinity': GroupPolicy(-1),
    'soft-affinity': GroupPolicy(1, 'soft_affinity'),
    'soft-anti-affinity': GroupPolicy(-1, 'soft_anti_affinity'),
}


def group_policy(name: str) -> GroupPolicy:
    """One that is not known does nothing."""
    return GROUP_POLICIES.get(name, GroupPolicy())


# The metadata that gives an aggregate to a project. Nova allows any suffix.
TENANT_KEY = 'filter_tenant_id'

# What affinity rules call the request groups of Neutron's ports.
PORTS = 'ports'

# A host's value at each topology level, widest first; None if it has not
# exactly one. Its domain at a level is the path down to that level.
Path = tuple[str | None, ...]

_Given = TypeVar('_Given')
_Fact = TypeVar('_Fact')


class Inventory(NamedTuple):
    capacity: int  # with the allocation ratio applied
    used: int

    @property
    def free(self) -> int:
        return max(self.capacity - self.used, 0)


class Provider(NamedTuple):
    uuid: str
    parent: str | None
    inventories: Mapping[str, Inventory]
    # Not a set: building one of 80 traits costs more than scoring the host.
    traits: Collection[str]


class Host(NamedTuple):
    """A compute node at one moment. A claim makes a new one."""

    name: str
    uuid: str
    tree: Mapping[str, Provider]
    # The tree, and the sharing providers that its candidates use.
    providers: Mapping[str, Provider]
    traits: Collection[str]  # of the whole tree
    # For facts derived from this host, so that rules can share them.
    memo: dict[Hashable, Any]
    pci_pools: Sequence[topology.PciPool] = ()
    # Filled in only for a guest that has a NUMA topology.
    numa_nodes: Sequence[topology.NumaNode] = ()
    cpu_ratio: float = 1.0
    ram_ratio: float = 1.0
    # The UUIDs of its servers.
    servers: Collection[str] = ()
    failed_builds: int = 0
    # Its memory in MiB, in all and free, as its compute node last reported.
    reported_ram: tuple[int, int] | None = None
    # Whether its compute node puts a guest with no PCI device on the NUMA
    # node with the fewest. Before Nova 34, only the scheduler's filter did.
    spares_pci_nodes: bool = True
    path: Path = ()
    # The projects that its aggregates keep it for.
    projects: frozenset[str] = frozenset()
    # None in Nova's default zone.
    zone: str | None = None
    # What else may hold servers to it: its aggregates' metadata and its
    # capabilities, each as key=value, and its huge pages.
    metadata: frozenset[str] = frozenset()
    # With max_instances_per_host in force: that, and Nova's count of servers.
    server_limit: Inventory | None = None

    def derived(
        self, derive: Callable[[Host, _Given], _Fact], given: _Given
    ) -> _Fact:
        """``derive(host, given)``, worked out again only for another given."""
        known = self.memo.get(derive)
        if known is None or known[0] is not given:
            known = self.memo[derive] = given, derive(self, given)
        fact: _Fact = known[1]
        return fact

    def lineage(self, uuid: str) -> list[str]:
        """A provider, then its ancestors up to the root."""
        lineage = [uuid]
        parent = self.providers[uuid].parent
        while parent is not None and parent in self.providers:
            lineage.append(parent)
            parent = self.providers[parent].parent
        return lineage

    def totals(self) -> Mapping[str, Inventory]:
        """The tree's inventories, added up by class."""
        if len(self.tree) == 1:
            return self.tree[self.uuid].inventories
        totals: dict[str, Inventory] | None = self.memo.get('totals')
        if totals is None:
            sums: dict[str, tuple[int, int]] = {}
            for provider in self.tree.values():
                for name, (capacity, used) in provider.inventories.items():
                    had, had_used = sums.get(name, (0, 0))
                    had_used += used if used < capacity else capacity
                    sums[name] = had + capacity, had_used
            totals = self.memo['totals'] = {
                name: Inventory(*pair) for name, pair in sums.items()
            }
        return totals

    def free(self, name: str) -> int:
        """Of a class in Placement, or else of the PCI pools."""
        if held := self.totals().get(name):
            return held.free
        return sum(p.free for p in self.pci_pools if p.resource_class == name)

    def share_in_use(self) -> float:
        """Of its CPUs, memory, own disk or limit on servers: the fullest."""
        totals = self.totals()
        held = [totals[name] for name in HOST_CLASSES if name in totals]
        held += filter(None, [self.server_limit])
        return max([used / (size or 1) for size, used in held], default=0.0)

    def shared_cpus(self) -> cpu_load.SharedCpus:
        found: cpu_load.SharedCpus | None = self.memo.get('shared_cpus')
        if found is None:
            capacity, used = self.totals().get('VCPU', (0, 0))
            load = cpu_load.from_traits(self.traits)
            found = self.memo['shared_cpus'] = cpu_load.SharedCpus(
                self.uuid, capacity / self.cpu_ratio, used, load
            )
        return found


def highest_cpu_ratio(hosts: Iterable[Host], least: float = 1.0) -> float:
    """A host with no shared CPUs has a ratio too, which means nothing."""
    for host in hosts:
        if host.cpu_ratio > least and 'VCPU' in host.totals():
            least = host.cpu_ratio
    return least


def traits_of(providers: Mapping[str, Provider]) -> Collection[str]:
    if len(providers) == 1:
        [only] = providers.values()
        return only.traits
    return _merged([p.traits for p in providers.values() if p.traits])


def _merged(lists: Sequence[Collection[str]]) -> Collection[str]:
    if len(lists) == 1:
        return lists[0]
    *others, longest = sorted(lists, key=len) or [()]
    return (*longest, *set[str]().union(*others).difference(longest))


class Candidate(NamedTuple):
    """One way to fit the server on one host."""

    host: Host
    # provider -> resource class -> amount
    allocations: Mapping[str, Mapping[str, int]]
    # request group -> providers
    mappings: Mapping[str, Sequence[str]]

    def traits(self) -> Collection[str]:
        """Of the host's tree, and of the sharing providers used."""
        host = self.host
        if len(host.providers) == len(host.tree):
            return host.traits
        shared = self.allocations.keys() - host.tree.keys()
        return _merged(
            [host.traits, *(host.providers[uuid].traits for uuid in shared)]
        )

    def usable_traits(self) -> Collection[str]:
        """``traits``, less those of the devices that it passes over.

        Those are the child providers that it does not use, though they have
        a class that it takes.
        """
        host, allocations = self.host, self.allocations
        if len(host.tree) == 1:
            return self.traits()
        classes = set[str]().union(*allocations.values())
        return _merged(
            [
                provider.traits
                for uuid, provider in host.providers.items()
                if uuid in allocations
                or uuid == host.uuid
                or (
                    uuid in host.tree
                    and classes.isdisjoint(provider.inventories)
                )
            ]
        )

    def providers_of(self, groups: Sequence[str]) -> list[str]:
        return [uuid for group in groups for uuid in self.mappings[group]]


class Group(NamedTuple):
    """A request group of the Placement query."""

    # As affinity rules name it: a suffix, pci.<alias>, accel.<n> or ports.
    name: str
    resources: Mapping[str, int]
    required: frozenset[str] = frozenset()
    forbidden: frozenset[str] = frozenset()
    # Only groups of one origin can stand in for each other.
    origin: str = 'flavor'


class MembersOnHost(NamedTuple):
    """Nova does not always know how many there are."""

    path: Path
    least: int
    most: int
    # Of one that is moving. It counts once in each domain.
    other_ends: tuple[Path, ...] = ()


class ServerGroup(NamedTuple):
    policy: str  # as Nova spells it, such as soft-anti-affinity
    members: frozenset[str]  # servers' UUIDs
    # The request's own server is left out.
    placed: Sequence[MembersOnHost] = ()
    # Under anti-affinity: the most members that a host may have.
    per_host: int = 1
    uuid: str = ''
    # How many members wait to be scheduled, in other requests.
    coming: int = 0
    # For a move: where the server is.
    leaves: Path | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Request:
    """One server to place."""

    # By their keys in a candidate's mappings; '' is the unsuffixed group.
    groups: Mapping[str, Group]
    specs: extra_specs.Specs
    required_traits: frozenset[str] = frozenset()
    guest: topology.Guest | None = None
    pci_requests: Sequence[topology.PciRequest] = ()
    # The recent requests, as the scheduler knew them when this one came.
    mix: mixes.Mix | None = None
    server_group: ServerGroup | None = None
    # How many such servers are asked for at once.
    servers: int = 1
    project_id: str | None = None
    # The topology levels, widest first.
    levels: tuple[str, ...] = ()
    # Whether it is a move with PCI devices that are in Placement. The target
    # then picks NUMA nodes and devices without regard to the claim.
    target_picks_devices: bool = False
    # The availability zone that it names.
    zone: str | None = None
    # False until the scheduler has seen a host with scarce devices.
    cloud_has_devices: bool = True
    # None until the scheduler has seen a host with a measured load.
    load: cpu_load.CloudLoad | None = None
    # Of the hosts that the scheduler has seen, with devices or under pressure.
    highest_cpu_ratio: float = 1.0
    # None until the scheduler has looked at the hosts for ``keeps_room``.
    survey: mixes.Survey | None = None
    # What it may ask of ``Host.metadata``. A bare key stands for any value.
    metadata: frozenset[str] = frozenset()
    # Whether it would keep off one of its hosts for being under pressure.
    meets_pressure: bool = False
    # A need whose last room comes before keeping off hosts under pressure.
    before_pressure: mixes.Need | None = None

    @property
    def keeps_room(self) -> bool:
        """Whether a rule outweighs Nova's spreading, unasked, on this cloud.

        It must then keep room for the requests that ``mix`` expects.
        """
        return bool(self.cloud_has_devices or self.load or self.is_steered)

    @property
    def is_steered(self) -> bool:
        """Whether pressure or locality may send it to a fuller host."""
        return self.meets_pressure or self.seeks_locality

    @property
    def seeks_locality(self) -> bool:
        return self.most_devices + bool(self.guest) > 1

    @functools.cached_property
    def most_devices(self) -> int:
        count = sum(pci.amount for pci in self.pci_requests if not pci.groups)
        for suffix, group in self.groups.items():
            classes = sum(
                device_kinds.of_standard_class(name)
                is not device_kinds.OF_THE_HOST
                for name in group.resources
            )
            count += min(classes, 1) if suffix else classes
        return count

    @property
    def minds_load(self) -> bool:
        """Whether the load is measured, and it would share the CPUs."""
        return self.load is not None and 'VCPU' in self.classes

    @functools.cached_property
    def has_untracked_pci(self) -> bool:
        """Whether it wants a PCI device that is in no request group."""
        return not all(pci.groups for pci in self.pci_requests)

    @functools.cached_property
    def classes(self) -> frozenset[str]:
        """The resource classes that it asks Placement for."""
        return frozenset(c for g in self.groups.values() for c in g.resources)

    def groups_named(self, name: str) -> tuple[str, ...]:
        own = self.groups.get(name)
        if own is not None and own.name == name:
            return (name,)
        return tuple(
            suffix
            for suffix, group in self.groups.items()
            if group.name == name
        )

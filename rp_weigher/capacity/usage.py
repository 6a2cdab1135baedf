"""What is allocated of each host, zone and class of host, and over time."""

import collections
from collections.abc import Iterable, Mapping, Sequence
import dataclasses
import itertools
from typing import NamedTuple

from rp_weigher.capacity import growth
from rp_weigher.cloud.data import Cloud, Inventory
from rp_weigher.sandbox import scopes
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import model
from rp_weigher.simulator import measures
from rp_weigher.simulator import workload

# Further classes of host are added up as one.
MAX_HOST_CLASSES = 12
TREND_POINTS = 120

_DISK = 'DISK_GB'
_CPUS, _MEMORY = 'vCPUs', 'GiB of memory'


@dataclasses.dataclass
class Use:
    """Of one resource class."""

    used: int = 0
    capacity: int = 0
    # What there really is, before the allocation ratio.
    real: int = 0

    @classmethod
    def of(cls, held: Inventory) -> 'Use':
        return cls(held.used, held.capacity, held.total - held.reserved)

    def add(self, more: 'Use') -> None:
        self.used += more.used
        self.capacity += more.capacity
        self.real += more.real

    @property
    def share(self) -> float:
        return self.used / self.capacity if self.capacity else 0.0

    @property
    def overcommit(self) -> float | None:
        """None if Placement allows none."""
        return self.used / self.real if self.capacity > self.real else None


class HostUse(NamedTuple):
    name: str
    zone: str
    hardware: str
    is_in_service: bool
    classes: Mapping[str, Use]
    load: float | None
    is_pressured: bool

    @property
    def fullest(self) -> tuple[float, str]:
        shares = ((use.share, name) for name, use in self.classes.items())
        return max(shares, default=(0.0, ''))


class Group(NamedTuple):
    name: str
    hosts: Sequence[HostUse]
    # Of those that are in service.
    classes: Mapping[str, Use]


def of_hosts(bench: Workbench) -> list[HostUse]:
    zones = {
        host: zone
        for zone, hosts in scopes.parts(bench, scopes.ZONE).items()
        for host in hosts
    }
    devices = measures.Totals.of(bench.fleet).pools
    found = []
    for node in bench.fleet.nodes:
        host, traits = node.compute.host, node.root.traits
        classes = _classes(node, devices[node.uuid])
        # That is a pool's, and the same on each of its hosts.
        if (pool := bench.disk_pools.get(node.index)) and pool.is_likely:
            del classes[_DISK]
        found.append(
            HostUse(
                bench.name_of(node.index),
                zones[node.index],
                _hardware(node, classes),
                host.is_enabled and host.is_up,
                classes,
                cpu_load.from_traits(traits)
                if host.load is None
                else host.load,
                any(t.startswith(workload.PRESSURE_PREFIX) for t in traits),
            )
        )
    return found


def of_pools(bench: Workbench) -> list[Group]:
    """The storage that hosts share."""
    found = []
    for pool in bench.fleet.pools.values():
        stocks = pool.provider.inventories
        classes = {name: Use.of(held) for name, held in stocks.items()}
        found.append(Group(pool.provider.name, (), classes))
    for disks in dict.fromkeys(bench.disk_pools.values()):
        if not disks.is_likely:
            continue
        used = sum(node.root.inventories[_DISK].used for node in disks.nodes)
        size, first = used + disks.free(), bench.name_of(disks.nodes[0].index)
        name = f'{first} and {len(disks.nodes) - 1:,} more'
        name += '' if disks.is_certain else ', if their disks are one pool'
        found.append(Group(name, (), {_DISK: Use(used, size, size)}))
    return found


def by_zone(hosts: Sequence[HostUse]) -> list[Group]:
    ordered = sorted(hosts, key=lambda host: host.zone)
    return [
        _group(zone, list(its))
        for zone, its in itertools.groupby(ordered, lambda host: host.zone)
    ]


def by_hardware(hosts: Sequence[HostUse]) -> list[Group]:
    """The commonest first."""
    counts = collections.Counter(host.hardware for host in hosts)
    named = [name for name, _ in counts.most_common(MAX_HOST_CLASSES)]
    found = [_group(n, [h for h in hosts if h.hardware == n]) for n in named]
    others = [host for host in hosts if host.hardware not in named]
    return found + [_group('other hardware', others)] * bool(others)


def trend(cloud: Cloud) -> dict[str, list[tuple[float, float]]]:
    """By unit: what the flavors of the servers added up to, by the time.

    It starts where the history has every deletion; empty if it has none.
    """
    first = growth.start_of(cloud)
    if not cloud.history or first is None or first >= cloud.history[1]:
        return {}
    start, end = max(cloud.history[0], first), cloud.history[1]
    step = (end - start) / TREND_POINTS
    changes = {unit: [0.0] * (TREND_POINTS + 1) for unit in (_CPUS, _MEMORY)}
    for server in (*cloud.servers.values(), *cloud.deleted):
        for moment, sign in (
            (server.created_at or start, 1),
            (server.deleted_at, -1),
        ):
            if server.host and moment is not None and moment <= end:
                point = min(
                    max(-int((start - moment) // step), 0), TREND_POINTS
                )
                changes[_CPUS][point] += sign * server.flavor.vcpus
                changes[_MEMORY][point] += sign * server.flavor.ram_mb / 1024
    return {
        unit: [
            (start + point * step, amount)
            for point, amount in enumerate(itertools.accumulate(each))
        ]
        for unit, each in changes.items()
    }


def _classes(node: Node, devices: Mapping[str, int]) -> dict[str, Use]:
    found = collections.defaultdict[str, Use](Use)
    for provider in node.tree:
        for name, held in provider.inventories.items():
            found[name].add(Use.of(held))
    free = measures.pooled(node.state.pci_stats.pools)
    for name, count in devices.items():
        found[name] = Use(count - free[name], count, count)
    return found


def _hardware(node: Node, classes: Mapping[str, Use]) -> str:
    totals = collections.Counter[str]()
    for provider in node.tree:
        totals.update({n: i.total for n, i in provider.inventories.items()})
    parts = [f'{totals[n]} {n}' for n in ('VCPU', 'PCPU') if totals[n]]
    # Like hosts report a little more or less memory.
    gib = totals['MEMORY_MB'] / 1024
    parts.append(f'{16 * round(gib / 16) if gib > 64 else round(gib)} GiB')
    for name in sorted(classes.keys() - model.HOST_CLASSES):
        parts.append(f'{totals[name] or classes[name].real} x {name}')
    return ', '.join(parts)


def _group(name: str, hosts: Sequence[HostUse]) -> Group:
    return Group(name, hosts, total(hosts))


def total(hosts: Iterable[HostUse]) -> dict[str, Use]:
    found = collections.defaultdict[str, Use](Use)
    for host in hosts:
        for name, use in host.classes.items() if host.is_in_service else ():
            found[name].add(use)
    return dict(found)

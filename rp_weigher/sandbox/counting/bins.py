"""What the hosts have free, as one matrix: a row a host, a column a bin.

A bin is an inventory, a PCI pool, or one of a NUMA node's amounts. Hosts of
the same hardware have the same bins in the same columns.
"""

import collections
from collections.abc import Hashable, Iterator, Mapping
import contextlib
import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from rp_weigher.cloud.data import Inventory, Provider
from rp_weigher.sandbox.compute import computes
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Seated
from rp_weigher.sandbox.node import Node
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.devices import scarce

Ints = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]

# With a NUMA node's number, these name its bins. So does a page size in KiB.
DEDICATED, WHOLE_CORES, SHARED = 'dedicated', 'whole cores', 'shared'
# Counts down from 0, since Nova orders the nodes by their shared CPUs in use.
SHARED_IN_USE = 'shared in use'
MEMORY, OVERCOMMITTED_MEMORY = 'memory', 'overcommitted memory'


class HostColumns:
    """One host's columns, and the host as it would be with no server."""

    def __init__(self, node: Node, taken: list[Mapping[str, Any]]) -> None:
        """``taken`` are its servers' devices, whose pools may be used up."""
        self.node = node
        self.host = host = node.host(True)
        self.numa_nodes = [_emptied(each) for each in host.numa_nodes]
        pools = {
            computes.pool_identity(tags): _pool(tags)
            for tags in [*node.state.pci_stats.pools, *taken]
        }
        self.providers = _in_order(node, list(pools.values()))
        self._places = {p.uuid: n for n, p in enumerate(self.providers)}
        self.pools = dict(
            sorted(pools.items(), key=lambda item: self._pool_facts(item[1]))
        )
        keys: list[Hashable] = [
            (p.uuid, c) for p in self.providers for c in sorted(p.inventories)
        ]
        keys += [key for n in self.numa_nodes for key, _ in _of_node(n, host)]
        keys += self.pools
        self.columns = {key: column for column, key in enumerate(keys)}
        self.shared = {pool.provider.uuid for pool in node.pools}

    def provider_of(self, column: int) -> str:
        """Of an inventory's column."""
        return [p.uuid for p in self.providers for _ in p.inventories][column]

    def host_class(self) -> Hashable:
        """Equal for hosts that, empty, would take the same servers."""
        return (
            self.node.setting,
            self.host.cpu_ratio,
            self.host.ram_ratio,
            self.host.spares_pci_nodes,
            tuple(self.numa_nodes),
            tuple(map(self._pool_facts, self.pools.values())),
            tuple(
                (
                    self._places.get(provider.parent or ''),
                    provider.uuid in self.shared,
                    frozenset(provider.traits),
                    frozenset(provider.aggregates),
                    *[
                        (name, *vars(held).values())
                        for name, held in sorted(provider.inventories.items())
                    ],
                )
                for provider in self.providers
            ),
        )

    def _pool_facts(self, pool: topology.PciPool) -> tuple[int, str]:
        unsaid = {'count', *topology.IDENTITY_TAGS}
        facts = sorted(i for i in pool.tags.items() if i[0] not in unsaid)
        return self._places.get(pool.provider or '', -1), repr(facts)


class _Shared(NamedTuple):
    """A sharing provider's inventory, which is in the row of each host."""

    inventory: Inventory
    rows: Ints
    columns: Ints


class Bins:
    """A view of the fleet, but for the time of a sketch."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        taken = collections.defaultdict[int, list[Mapping[str, Any]]](list)
        for server in fleet.cloud.servers.values():
            if node := fleet.by_uuid.get(server.host or ''):
                taken[node.index] += node.compute.devices_of(server)
        self.layouts = [HostColumns(n, taken[n.index]) for n in fleet.nodes]
        width = max((len(each.columns) for each in self.layouts), default=0)
        self._free: Ints = np.zeros((len(self.layouts), width), np.int64)
        # By row. It grows whenever the row changes, in a sketch too.
        self._stamps: Ints = np.zeros(len(self.layouts), np.int64)
        self._seen: Ints = np.full(len(self.layouts), -1)
        self._hardware: list[Hashable] = [None] * len(self.layouts)
        self.is_sketch = False
        self._shared: dict[tuple[str, str], _Shared] = {}
        for uuid, pool in fleet.pools.items():
            rows = [node.index for node in pool.nodes]
            for name, held in pool.provider.inventories.items():
                columns = [self.layouts[n].columns[uuid, name] for n in rows]
                self._shared[uuid, name] = _Shared(
                    held, np.array(rows), np.array(columns)
                )
        self._refresh()
        # Of the inventories and the pools outside Placement; 0 elsewhere.
        self.capacity = np.zeros_like(self._free)
        self.is_device: Mask = np.zeros(self._free.shape, bool)
        host_classes = collections.defaultdict(list)
        for index, layout in enumerate(self.layouts):
            host_classes[layout.host_class()].append(index)
            self._describe(index, taken[index])
        # The hosts of each class, which have the same hardware.
        self.host_classes: list[Ints] = list(
            map(np.array, host_classes.values())
        )

    @property
    def free(self) -> Ints:
        """Read it again after a change, and do not write to it."""
        self._refresh()
        return self._free

    @property
    def stamps(self) -> Ints:
        """By host: a number that is the same for as long as its row is."""
        self._refresh()
        return self._stamps

    @contextlib.contextmanager
    def sketch(self) -> Iterator[None]:
        """Within it, ``free`` is a copy that only ``shift`` changes."""
        free, stamps, was_sketch = self.free, self._stamps, self.is_sketch
        self._free, self._stamps = free.copy(), stamps.copy()
        self.is_sketch = True
        try:
            yield
        finally:
            self._stamps += self._stamps != stamps
            self._free, self.is_sketch = free, was_sketch

    def shift(
        self, source: int, freed: Ints, target: int, taken: Ints
    ) -> None:
        """Sketches a move. A pool changes for all of its hosts."""
        change: dict[tuple[str, str], int] = collections.defaultdict(int)
        for host, amounts in ((source, freed), (target, -taken)):
            layout, amounts = self.layouts[host], amounts.copy()
            for pool in layout.node.pools:
                for name in pool.provider.inventories:
                    key = pool.provider.uuid, name
                    change[key] += amounts[layout.columns[key]]
                    amounts[layout.columns[key]] = 0
            self._free[host] += amounts
            self._stamps[host] += 1
        for key, amount in change.items():
            self._add_to_shared(self._shared[key], amount)

    def _refresh(self) -> None:
        if self.is_sketch:
            return
        stale = (self._fleet.versions != self._seen).nonzero()[0]
        if not len(stale):
            return
        for index in stale.tolist():
            self._read(index)
        self._seen[stale] = self._fleet.versions[stale]
        self._stamps[stale] += 1
        for shared in self._shared.values():
            held, rows, columns = shared
            was = self._free[rows[0], columns[0]]
            self._add_to_shared(shared, held.capacity - held.used - was)

    def _add_to_shared(self, shared: _Shared, amount: int) -> None:
        if amount:
            self._free[shared.rows, shared.columns] += amount
            self._stamps[shared.rows] += 1

    def _read(self, index: int) -> None:
        layout, row = self.layouts[index], self._free[index]
        node, columns = layout.node, layout.columns
        for provider in node.tree:
            for name, held in provider.inventories.items():
                row[columns[provider.uuid, name]] = held.capacity - held.used
        hardware = node.compute.hardware_in_use()
        if hardware == self._hardware[index]:
            return
        self._hardware[index] = hardware
        host = node.host(True)
        for each in host.numa_nodes:
            for key, free in _of_node(each, host):
                row[columns[key]] = free
        row[[columns[key] for key in layout.pools]] = 0
        for pool in node.state.pci_stats.pools:
            row[columns[computes.pool_identity(pool)]] += pool['count']

    def has_devices(self) -> Mask:
        """By host: whether it has any scarce one."""
        return np.asarray(self.is_device.any(axis=1))

    def held_by(self, seated: Seated) -> Ints:
        """What a server's going would free, as a row."""
        layout = self.layouts[seated.node.index]
        row = np.zeros(self._free.shape[1], np.int64)
        for key, amount in _held(seated, layout):
            if key in layout.columns:
                row[layout.columns[key]] += amount
        return row

    def _describe(self, index: int, taken: list[Mapping[str, Any]]) -> None:
        layout = self.layouts[index]
        host, columns = layout.host, layout.columns
        policy = self._fleet.policy(host.uuid)
        for provider in layout.node.tree:
            for name, held in provider.inventories.items():
                at = index, columns[provider.uuid, name]
                self.capacity[at] = held.capacity
                self.is_device[at] = scarce.verdict(
                    name, host.tree[provider.uuid], host, policy
                ).is_scarce
        for key, pool in layout.pools.items():
            if pool.provider not in host.tree:
                at = index, columns[key]
                self.capacity[at] = self._free[at] + sum(
                    t['count']
                    for t in taken
                    if computes.pool_identity(t) == key
                )
                self.is_device[at] = scarce.pool_verdict(
                    pool, policy
                ).is_scarce


def _in_order(node: Node, pools: list[topology.PciPool]) -> list[Provider]:
    """Emptied copies: the root, its children by their likeness, the shared."""
    nodes = {pool.provider: pool.node or 0 for pool in pools}
    children = sorted(
        node.tree[1:],
        key=lambda p: (
            sorted(p.inventories),
            nodes.get(p.uuid, 0),
            sorted(p.traits),
        ),
    )
    shared = node.providers[len(node.tree) :]
    return list(map(_unused, [node.root, *children, *shared]))


def _unused(provider: Provider) -> Provider:
    inventories = {
        name: dataclasses.replace(held, used=0)
        for name, held in provider.inventories.items()
    }
    return dataclasses.replace(provider, inventories=inventories)


def _pool(tags: Mapping[str, Any]) -> topology.PciPool:
    return topology.PciPool(
        0,
        tags.get('numa_node'),
        tags.get('rp_uuid'),
        device_kinds.class_of_pool(tags),
        None,
        dict(tags),
    )


def _emptied(node: topology.NumaNode) -> topology.NumaNode:
    cores, rest = divmod(node.dedicated_cpus, node.threads_per_core)
    return node._replace(
        shared_cpus_used=0,
        dedicated_cpus_free=node.dedicated_cpus,
        memory_mb_used=0,
        pages=tuple(each._replace(free=each.total) for each in node.pages),
        free_threads_by_core=(*[node.threads_per_core] * cores, rest),
    )


def _of_node(
    node: topology.NumaNode, host: model.Host
) -> Iterator[tuple[Hashable, int]]:
    free: dict[str | int, int] = {
        DEDICATED: node.dedicated_cpus_free,
        WHOLE_CORES: node.free_threads_by_core.count(node.threads_per_core),
        SHARED: int(node.shared_cpus * host.cpu_ratio) - node.shared_cpus_used,
        SHARED_IN_USE: -node.shared_cpus_used,
        MEMORY: node.memory_mb - node.memory_mb_used,
        OVERCOMMITTED_MEMORY: int(node.memory_mb * host.ram_ratio)
        - node.memory_mb_used,
    }
    free.update(
        {each.size_kb: each.size_kb * each.free for each in node.pages}
    )
    return (((node.id, name), amount) for name, amount in free.items())


def _held(
    seated: Seated, layout: HostColumns
) -> Iterator[tuple[Hashable, int]]:
    for uuid, allocation in seated.claim['allocations'].items():
        for name, amount in allocation['resources'].items():
            yield (uuid, name), amount
    for pool in seated.server.devices:
        yield computes.pool_identity(pool), pool['count']
    nodes = {node.id: node for node in layout.numa_nodes}
    guest = seated.server.numa_topology
    for cell in guest.cells if guest else ():
        if not (node := nodes.get(cell.id)):
            continue
        pinned = len(cell.cpu_pinning or ()) + len(cell.cpuset_reserved or ())
        yield (node.id, DEDICATED), pinned
        yield (node.id, WHOLE_CORES), math.ceil(pinned / node.threads_per_core)
        yield (node.id, SHARED), len(cell.cpuset)
        yield (node.id, SHARED_IN_USE), len(cell.cpuset)
        yield (node.id, MEMORY), cell.memory
        yield (node.id, OVERCOMMITTED_MEMORY), cell.memory
        for pages in node.pages[:1]:
            yield (node.id, cell.pagesize or pages.size_kb), cell.memory * 1024

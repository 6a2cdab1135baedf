"""Finds the storage pools that each of their hosts reports as its own disk.

With ``images_type = rbd``, or with its instances on NFS, a compute node does
so. Placement then counts the pool once for every host.
"""

import dataclasses

from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.node import Node

DISK = 'DISK_GB'
# Hosts that all report more than this are unlikely to have it each.
MAX_LOCAL_GB = 100_000
# A Ceph pool's size drifts, and its hosts read it at different moments.
_DRIFT = 1.01


@dataclasses.dataclass(eq=False)
class DiskPool:
    nodes: list[Node]
    # False if its hosts may as well each have a disk of that size.
    is_certain: bool
    fleet: Fleet
    # With the sum of the fleet's versions that it is for.
    _free: tuple[int, int] = -1, 0

    def free(self) -> int:
        """Below 0 if its servers were promised more than it has."""
        if self._free[0] != (version := int(self.fleet.versions.sum())):
            disks = [node.root.inventories[DISK] for node in self.nodes]
            capacity = min(disk.capacity for disk in disks)
            self._free = version, capacity - sum(disk.used for disk in disks)
        return self._free[1]

    @property
    def is_likely(self) -> bool:
        return self.is_certain or _total(self.nodes[0]) > MAX_LOCAL_GB

    @property
    def gap(self) -> gaps.Gap:
        size = f'{_total(self.nodes[0]):,} GB'
        return gaps.Gap(gaps.DISK, f'{size} on {len(self.nodes):,} hosts')


def find(fleet: Fleet, images_type: str | None) -> dict[int, DiskPool]:
    """By host. ``images_type`` is for those that do not give their own."""
    nodes = [
        node
        for node in fleet.nodes
        if DISK in node.root.inventories
        and not any(DISK in pool.provider.inventories for pool in node.pools)
    ]
    pools: list[DiskPool] = []
    last: dict[bool, DiskPool] = {}
    # Nothing in a live cloud tells one pool from many disks of one size.
    is_unknown = fleet.cloud.is_snapshot and not images_type
    for node in sorted(nodes, key=_total):
        own = node.compute.host.images_type
        is_certain = (own or images_type) == 'rbd'
        is_possible = not own and (is_unknown or _total(node) > MAX_LOCAL_GB)
        if not (is_certain or is_possible):
            continue
        pool = last.get(is_certain)
        if not pool or _total(node) > _total(pool.nodes[0]) * _DRIFT:
            pool = last[is_certain] = DiskPool([], is_certain, fleet)
            pools.append(pool)
        pool.nodes.append(node)
    return {n.index: p for p in pools if len(p.nodes) > 1 for n in p.nodes}


def _total(node: Node) -> int:
    return node.root.inventories[DISK].total

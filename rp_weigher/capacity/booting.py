"""Boots servers of several flavors through the scheduler's own loop."""

from collections.abc import Collection
import contextlib

from rp_weigher.capacity.flavor_count import FlavorCount
from rp_weigher.cloud.data import uuid_for
from rp_weigher.sandbox.counting.disk_pools import DISK
from rp_weigher.sandbox.counting.disk_pools import DiskPool
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.simulator.engine.fast_engine import FastEngine


class Booting(contextlib.ExitStack):
    """A context manager, at whose end they are all deleted again."""

    def __init__(
        self, bench: Workbench, hosts: Collection[int], seed: int = 0
    ) -> None:
        """``seed`` settles the ties between hosts."""
        super().__init__()
        self._bench, fleet = bench, bench.fleet
        self.enter_context(fleet.unlearned())
        among = [
            host
            for host in sorted(hosts)
            if (its := fleet.nodes[host].compute.host).is_enabled and its.is_up
        ]
        self._engine = FastEngine(bench.scheduler, fleet, seed, among)
        self._hosts = hosts
        # What each pool that hosts report as their own disks has left.
        self._disks = {p: p.free() for p in {*bench.disk_pools.values()}}
        self._at_first = dict(self._disks)
        # The fleet's, before each server.
        self._marks: list[int] = []
        self.callback(fleet.rollback, fleet.mark())

    def __len__(self) -> int:
        return len(self._marks)

    def boot(self, count: FlavorCount) -> bool:
        mark, uuid = self._bench.fleet.mark(), uuid_for(f'booted {len(self)}')
        full = [
            node.index
            for pool, free in self._disks.items()
            if pool.is_certain and max(free, 0) < count.wanted[DISK]
            for node in pool.nodes
        ]
        if placed := self._engine.without(full).boot(count.prepared, [uuid]):
            self._marks.append(mark)
            if pool := self._bench.disk_pools.get(placed[0].node.index):
                self._disks[pool] -= count.wanted[DISK]
        return bool(placed)

    def limits(self, count: FlavorCount) -> str:
        """What now keeps this flavor out."""
        return count.limits_now(self._hosts)

    def keep(self, first: int) -> None:
        """Deletes all but the first so many."""
        if first < len(self._marks):
            self._bench.fleet.rollback(self._marks[first])
            del self._marks[first:]
            self._disks = {pool: pool.free() for pool in self._disks}

    def overdrawn(self) -> list[DiskPool]:
        """The disks that, if they are one pool, could not hold the servers."""
        return [
            pool
            for pool in self._disks
            if self._disks[pool] < min(self._at_first[pool], 0)
        ]

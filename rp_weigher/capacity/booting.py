"""Boots servers of several flavors through the scheduler's own loop."""

from collections.abc import Collection
import contextlib

from rp_weigher.capacity.flavor_count import FlavorCount
from rp_weigher.cloud.data import uuid_for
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
        # The fleet's, before each server.
        self._marks: list[int] = []
        self.callback(fleet.rollback, fleet.mark())

    def __len__(self) -> int:
        return len(self._marks)

    def boot(self, count: FlavorCount) -> bool:
        mark, uuid = self._bench.fleet.mark(), uuid_for(f'booted {len(self)}')
        if placed := self._engine.boot(count.prepared, [uuid]):
            self._marks.append(mark)
        return bool(placed)

    def limits(self, count: FlavorCount) -> str:
        """What now keeps this flavor out."""
        return count.limits_now(self._hosts)

    def keep(self, first: int) -> None:
        """Deletes all but the first so many."""
        if first < len(self._marks):
            self._bench.fleet.rollback(self._marks[first])
            del self._marks[first:]

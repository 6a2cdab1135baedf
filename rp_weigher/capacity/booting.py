"""Boots servers of several flavors through the scheduler's own loop."""

from collections.abc import Collection
import contextlib

from rp_weigher.capacity.flavor_count import FlavorCount
from rp_weigher.cloud.data import uuid_for
from rp_weigher.sandbox.fleet import Placed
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
        # The engine reads only the hosts that are marked so.
        fleet.changed.update(range(len(fleet.nodes)))
        among = [
            host
            for host in sorted(hosts)
            if (its := fleet.nodes[host].compute.host).is_enabled and its.is_up
        ]
        self._engine = FastEngine(bench.scheduler, fleet, seed, among)
        self._hosts = hosts
        self._placed: list[Placed] = []
        self._unread: set[int] = set()
        self.callback(fleet.changed.clear)
        self.callback(self.keep, 0)

    def __len__(self) -> int:
        return len(self._placed)

    def boot(self, count: FlavorCount) -> bool:
        uuid = uuid_for(f'booted {len(self._placed)}')
        placed = self._engine.boot(count.prepared, [uuid])
        self._placed += placed
        self._unread.update(one.node.index for one in placed)
        return bool(placed)

    def limits(self, count: FlavorCount) -> str:
        """What now keeps this flavor out."""
        self._read()
        return count.limits_now(self._hosts)

    def keep(self, first: int) -> None:
        """Deletes all but the first so many."""
        while len(self._placed) > first:
            one = self._placed.pop()
            self._engine.delete(one)
            self._unread.add(one.node.index)
        self._read()

    def _read(self) -> None:
        bins = self._bench.bins
        for host, layout in enumerate(bins.layouts):
            if layout.shared or host in self._unread:
                bins.read(host)
        self._unread.clear()

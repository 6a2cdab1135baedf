"""Gives servers their use of CPUs over time, and hosts the agent's traits."""

from collections.abc import Callable, Iterator, Sequence
import random
from typing import NamedTuple

import numpy as np

from rp_weigher.cloud.data import Cloud
from rp_weigher.pressure import load
from rp_weigher.sandbox import busy_cpus
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.node import Node
from rp_weigher.scoring import cpu_load
from rp_weigher.simulator.outcome import Tally
from rp_weigher.simulator.workload import LoadSeries

# A host that is busier than this is overloaded.
OVERLOADED = 0.9
# The agent takes the mean of an hour, and a row stands for five minutes.
WINDOW_ROWS = 12


class Running(NamedTuple):
    host: int
    vcpus: int
    # Its column of the series; without one, it keeps so many CPUs busy.
    column: int | None
    steady: float = 0.0


def columns(series: LoadSeries, seed: int) -> Iterator[int]:
    """One for each server that is asked for, whatever becomes of it."""
    chance = random.Random(seed)
    while True:
        yield chance.randrange(len(series.rows[0]))


def forget_measurements(cloud: Cloud) -> None:
    """They are of the end of its history, and say nothing of the start."""
    for host in cloud.hosts:
        host.load = None
        cloud.providers[host.uuid].traits -= cpu_load.TRAITS
    for server in cloud.servers.values():
        server.load = None


class LoadReplay:
    def __init__(
        self,
        series: LoadSeries,
        fleet: Fleet,
        seed: int,
        set_trait: Callable[[Node, str, bool], None],
    ) -> None:
        self._fleet, self._set_trait = fleet, set_trait
        self._step, self._columns = series.step, columns(series, seed)
        self.rows = np.asarray(series.rows)
        self._histories = [load.History(WINDOW_ROWS) for _ in fleet.nodes]
        self.overloaded = Tally()
        # How many rows have been replayed, and the time of the first.
        self.done = 0
        self._start: float | None = None
        self.running: dict[str, Running] = {}
        found = busy_cpus.of(fleet)
        self.cpus = np.array(found.cpus)
        # What no server accounts for.
        self._own = np.array(found.of_hosts) * found.is_measured
        for node in fleet.nodes:
            is_measured = found.is_measured[node.index]
            for uuid in sorted(
                node.compute.instances.keys() & fleet.cloud.servers.keys()
            ):
                server = fleet.cloud.servers[uuid]
                use = found.of_servers.get(uuid, 0.0)
                # A history's deleted servers are on no host in the cloud.
                is_known = server.host and (
                    is_measured or busy_cpus.known_use(server) is not None
                )
                column = None if is_known else next(self._columns)
                vcpus = (
                    server.shared_vcpus if server.host else server.flavor.vcpus
                )
                self.running[uuid] = Running(node.index, vcpus, column, use)
                self._own[node.index] -= use * is_measured
        # By host: its load in the last row, and what the agent expects.
        self.loads = np.zeros(len(fleet.nodes))
        self.expected = np.zeros(len(fleet.nodes))

    def add(self, asked: int, servers: Sequence[Placed]) -> None:
        drawn = [next(self._columns) for _ in range(asked)]
        for placed, column in zip(servers, drawn, strict=False):
            held = placed.claim['allocations'].values()
            vcpus = sum(each['resources'].get('VCPU', 0) for each in held)
            running = Running(placed.node.index, vcpus, column)
            self.running[placed.server.uuid] = running

    def times_until(self, time: float) -> Iterator[float]:
        """Those of the rows that are due. Call ``measure`` for each."""
        if self._start is None:
            self._start = time
        while (due := self._start + self.done * self._step) <= time:
            yield due

    def measure(self) -> None:
        """The series start again when they end."""
        row, busy = self.rows[self.done % len(self.rows)], self._own.tolist()
        shares = row.tolist()
        for host, vcpus, column, steady in self.running.values():
            busy[host] += steady if column is None else vcpus * shares[column]
        self.done += 1
        for node in self._fleet.nodes:
            at = node.index
            if self.cpus[at] and node.compute.host.is_up:
                self.loads[at] = min(max(busy[at], 0) / self.cpus[at], 1)
                self.overloaded.add(bool(self.loads[at] > OVERLOADED))
                self._publish(node)
        self._fleet.remeasure()

    def _publish(self, node: Node) -> None:
        at = node.index
        vcpus = node.host(False).shared_cpus().vcpus
        percent = self._histories[at].add(
            self.done, 1, 100 * self.loads[at], vcpus
        )
        self.expected[at] = percent / 100
        present = cpu_load.TRAITS & node.root.traits
        wanted = load.choose_trait(percent, present)
        for trait in sorted(present ^ {wanted}):
            self._set_trait(node, trait, trait == wanted)

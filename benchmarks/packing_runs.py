"""What the packing benchmarks share: the contestants, and one run."""

from collections.abc import Callable, Iterator
import contextlib
import dataclasses
import functools
import random

import numpy as np

from benchmarks import packing_data
from benchmarks import workers
from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.nova.local_scheduler import LocalScheduler
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.simulator import configurations
from rp_weigher.simulator.engine import fast_engine
from rp_weigher.simulator.engine.fleet_backend import FleetBackend
from rp_weigher.simulator.replay import Replay


class _Random(FleetBackend):
    """The paper's Random: any host that fits, and any GPU of it."""

    def weights(self, hosts: weighing.Indexes) -> weighing.Floats:
        weights = np.zeros(len(hosts))
        if len(hosts):
            weights[self.simulation.chance.randrange(len(hosts))] = 1
        self.table.salt = random.Random(self.table.salt).getrandbits(32)
        return weights


class _BestFit(FleetBackend):
    """The paper's BestFit, with the fullest GPU that fits."""

    # By node: its free CPUs and GPUs, as shares of the largest host's.
    left: weighing.Floats
    seen: weighing.Indexes

    def hosts(self, index: int) -> weighing.Indexes:
        fleet = self.simulation.fleet
        for changed in np.flatnonzero(fleet.versions != self.seen):
            self.seen[changed] = fleet.versions[changed]
            totals = fleet.nodes[changed].host(False).totals()
            self.left[changed] = (
                totals['VCPU'].free / 128 + totals[packing_data.GPU].free / 8
            )
        return super().hosts(index)

    def weights(self, hosts: weighing.Indexes) -> weighing.Floats:
        return -self.left[hosts]

    def list_for(self, node: Node) -> list[AllocationRequest]:
        providers = self.simulation.fleet.cloud.providers
        fullest = max(
            self.table.filtering.claims(node, None),
            key=lambda claim: sum(
                providers[uuid].inventories[packing_data.GPU].used
                for uuid in claim['allocations']
                if uuid != node.root.uuid
            ),
        )
        return [fullest]


class _RandomEngine(fast_engine.FastEngine):
    backend_class = _Random


class _BestFitEngine(fast_engine.FastEngine):
    def __init__(
        self, scheduler: LocalScheduler, fleet: Fleet, seed: int
    ) -> None:
        super().__init__(scheduler, fleet, seed)

        class OnThisFleet(_BestFit):
            left = np.zeros(len(fleet.nodes))
            seen = np.full(len(fleet.nodes), -1)

        self.backend_class = OnThisFleet


_ENGINES: dict[str, Callable[..., fast_engine.FastEngine]] = {
    'Random': _RandomEngine,
    'BestFit': _BestFitEngine,
    'four workers': functools.partial(workers.Workers, count=4),
}


def configuration_of(name: str) -> configurations.Configuration:
    if name in ('default', 'four workers'):
        return configurations.plugin()
    if name == 'defragment':
        return configurations.plugin(strategy=name)
    stock = configurations.stock()
    if name != 'stock packing':
        return stock
    negative = {f'{w}_weight_multiplier': -1.0 for w in ('ram', 'cpu', 'disk')}
    return dataclasses.replace(stock, settings={**stock.settings, **negative})


@contextlib.contextmanager
def replaying(contestant: str, cloud: Cloud, seed: int) -> Iterator[Replay]:
    """Uses the cloud up."""
    configuration = configuration_of(contestant)
    if any(host.numa_nodes for host in cloud.hosts):
        filters = {'enabled_filters': ['NUMATopologyFilter']}
        configuration = dataclasses.replace(
            configuration, settings={**configuration.settings, **filters}
        )
    with configuration.open(cloud) as scheduler:
        replay = Replay(scheduler, seed)
        if engine := _ENGINES.get(contestant):
            replay.engine = engine(scheduler, replay.fleet, seed)
        yield replay

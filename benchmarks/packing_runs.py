"""What the packing benchmarks share: the contestants, and one run."""

from collections.abc import Iterator, Sequence
import contextlib
import dataclasses
import random

import numpy as np

from benchmarks import packing_data
from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox import fast_engine
from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.fleet import Node
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.score_table import Table
from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.request_pass import Pass
from rp_weigher.simulator import configurations
from rp_weigher.simulator.replay import Replay


class _Random(fast_engine.FastEngine):
    """The paper's Random: any host that fits, and any GPU of it."""

    def weigh(
        self, table: Table, run: Pass | None, earlier: Sequence[Placed]
    ) -> tuple[weighing.Indexes, weighing.Floats]:
        indexes, weights = super().weigh(table, run, earlier)
        weights[:] = 0
        if len(indexes):
            weights[self._random.randrange(len(indexes))] = 1
        table.salt = random.Random(table.salt).getrandbits(32)
        return indexes, weights


class _BestFit(fast_engine.FastEngine):
    """The paper's BestFit, with the fullest GPU that fits."""

    _left: weighing.Floats | None = None

    def weigh(
        self, table: Table, run: Pass | None, earlier: Sequence[Placed]
    ) -> tuple[weighing.Indexes, weighing.Floats]:
        if self._left is None:
            self._left = np.zeros(len(self._fleet.nodes))
        for index in self._fleet.changed:
            totals = self._fleet.ledger.host(
                self._fleet.nodes[index].uuid, False
            ).totals()
            self._left[index] = (
                totals['VCPU'].free / 128 + totals[packing_data.GPU].free / 8
            )
        indexes, _ = super().weigh(table, run, earlier)
        return indexes, -self._left[indexes]

    def _claim(
        self,
        table: Table,
        run: Pass | None,
        node: Node,
        earlier: Sequence[Placed],
    ) -> Claim:
        providers = self._fleet.cloud.providers
        return max(
            table.filtering.claims(node, run),
            key=lambda claim: sum(
                providers[uuid].inventories[packing_data.GPU].used
                for uuid in claim['allocations']
                if uuid != node.root.uuid
            ),
        )


_ENGINES = {'Random': _Random, 'BestFit': _BestFit}
_SHORTLISTED = ' shortlist'


def configuration_of(name: str) -> configurations.Configuration:
    if name == 'default':
        return configurations.plugin()
    if name.endswith(_SHORTLISTED):
        plain = configuration_of(name.removesuffix(_SHORTLISTED))
        settings = {**plain.settings, 'resource_provider_shortlist': 24}
        return dataclasses.replace(plain, settings=settings)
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

"""Runs the scheduler's own loop on a simulated cloud, and much faster.

A test holds its weights and its choices equal to the real scheduler's.
"""

from collections.abc import Sequence
import copy
import random

import numpy as np

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.sandbox.scores import ScoreCache
from rp_weigher.scoring.cycle import loop
from rp_weigher.simulator.engine import fleet_backend


class FastEngine:
    backend_class = fleet_backend.FleetBackend

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        fleet: Fleet,
        seed: int,
        among: Sequence[int] | None = None,
    ) -> None:
        """``among`` are the only hosts that it uses, by their indexes."""
        chance = random.Random(seed)
        among = range(len(fleet.nodes)) if among is None else among
        self._simulation = fleet_backend.Simulation(
            fleet,
            ScoreCache(scheduler, fleet, chance),
            np.array(chance.sample(among, len(among)), dtype=np.intp),
            convert.scatter(),
            chance,
        )

    def boot(
        self, prepared: PreparedRequest, uuids: Sequence[str]
    ) -> list[Placed]:
        """All of the servers, or none."""
        fleet, _, _, scatter, chance = self._simulation
        base = self.backend_class(self._simulation, prepared, uuids)
        try:
            loop.schedule(base, loop.Options(len(uuids), 0, scatter, chance))
            base.build()
        except fleet_backend.ComputeRefused:
            base.release()
        if base.placed and base.cycle:
            fleet.learn_from(base.cycle.request, base.placed[0], base.ranked)
        return base.placed

    def without(self, hosts: Sequence[int]) -> 'FastEngine':
        """The same engine, but it leaves these hosts out."""
        if not hosts:
            return self
        engine, listed = copy.copy(self), self._simulation.listed
        engine._simulation = self._simulation._replace(
            listed=listed[~np.isin(listed, hosts)]
        )
        return engine

    def forget(self, prepared: PreparedRequest) -> None:
        """Frees the scores of a request that will not come again."""
        self._simulation.cache.forget(prepared)

    def delete(self, placed: Placed) -> None:
        self._simulation.fleet.remove(placed)

    def set_trait(self, node: Node, trait: str, is_on: bool) -> None:
        self._simulation.fleet.set_trait(node, trait, is_on)

"""The scheduling loop's steps, done on a simulated cloud's arrays."""

from collections.abc import Iterable, Iterator
import random
from typing import NamedTuple

import numpy as np

from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.sandbox.scores import ScoreCache
from rp_weigher.sandbox.scores import Table
from rp_weigher.sandbox.weighing import Floats
from rp_weigher.sandbox.weighing import Indexes
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle import order
from rp_weigher.scoring.cycle.backend import Backend
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle

# When the sorted hosts run out, so many times as many are sorted.
_MORE = 16


class ComputeRefused(Exception):
    """nova-compute cannot fit a server that the scheduler sent it."""


class Simulation(NamedTuple):
    """What lasts from one request to the next."""

    fleet: Fleet
    cache: ScoreCache
    # Nova lists hosts in an order that is arbitrary, but that it keeps.
    listed: Indexes
    scatter: order.Scatter
    chance: random.Random


class _Ranking:
    """Sorts only as many hosts as are wanted, which is rarely many."""

    def __init__(
        self, nodes: list[Node], indexes: Indexes, weights: Floats
    ) -> None:
        self._nodes, self._indexes, self._weights = nodes, indexes, weights
        # The places of the first few, if Nova has scattered them.
        self._first: list[int] = []

    def __bool__(self) -> bool:
        return bool(len(self._indexes))

    def __iter__(self) -> Iterator[tuple[str, float]]:
        if self:
            first = self._first or [int(self._weights.argmax())]
            yield from map(self._at, first)
            done = len(first)
            while done < len(self._indexes):
                places = self._sorted(_MORE * done)
                yield from map(self._at, places[done:])
                done = len(places)

    def scatter(self, scatter: order.Scatter, chance: random.Random) -> None:
        """As stock Nova does, which reorders only the first few."""
        weights, few = self._weights, scatter.subset_size
        if scatter.shuffles:
            few = max(few, int(np.count_nonzero(weights == weights.max())))
        first = self._sorted(few)[:few].tolist()
        self._first = order.as_nova(first, scatter, chance, weights.item)

    def _sorted(self, few: int) -> Indexes:
        """The places, heaviest first: at least so many, if there are."""
        lightness, places = -self._weights, np.arange(len(self._weights))
        if few < len(places):
            last = np.partition(lightness, few)[few]
            places = places[lightness <= last]
        return places[np.argsort(lightness[places], kind='stable')]

    def _at(self, place: int) -> tuple[str, float]:
        return self._nodes[self._indexes[place]].uuid, self._weights[place]


class FleetBackend(Backend[Indexes]):
    """Its hosts are the indexes of the fleet's nodes."""

    table: Table

    def __init__(
        self,
        simulation: Simulation,
        prepared: PreparedRequest,
        uuids: Iterable[str],
    ) -> None:
        self.simulation = simulation
        self.placed: list[Placed] = []
        self.cycle: SchedulingCycle | None = None
        # For the first server.
        self.ranked: Indexes = np.zeros(0, np.intp)
        self._fleet = simulation.fleet
        self._prepared = prepared
        self._uuids = list(uuids)
        self._as_stock = False
        # For the server being placed.
        self._scores: Floats = np.zeros(0)
        self._candidates: dict[str, list[AllocationRequest]] = {}

    def start(self, retry: Retry | None) -> SchedulingCycle | None:
        if retry and self.cycle:
            self.cycle = self._fleet.retry(self.cycle, retry)
        else:
            self.cycle = self._fleet.start_cycle(
                self._prepared, len(self._uuids)
            )
        is_retry = bool(retry and retry.as_stock)
        self._as_stock = is_retry or self.cycle is None
        cache = self.simulation.cache
        self.table = cache.table(self._prepared, self.cycle, is_retry)
        return self.cycle

    def hosts(self, index: int) -> Indexes:
        return self.simulation.listed

    def filter(self, hosts: Indexes, index: int) -> Indexes:
        cache, self._candidates = self.simulation.cache, {}
        cycle, fleet = self.cycle, self._fleet
        self._scores = cache.scores(self.table, cycle, hosts, self.placed)
        hosts = hosts[~np.isnan(self._scores[hosts])]
        # The cache shows the cycle only the hosts that have changed.
        if cycle and fleet.has_had_pressure and not (index or self._as_stock):
            nodes = map(fleet.nodes.__getitem__, hosts.tolist())
            cycle.look_at_pressure([node.host(False) for node in nodes])
            if cycle.request.meets_pressure:
                self.table = cache.table(self._prepared, cycle)
                self._scores = cache.scores(self.table, cycle, hosts)
        return hosts

    def weigh(self, hosts: Indexes) -> order.Ranked:
        if not self.placed:
            self.ranked = hosts
        ranking = _Ranking(self._fleet.nodes, hosts, self.weights(hosts))
        _, _, _, scatter, chance = self.simulation
        if self._as_stock and scatter.is_on and ranking:
            ranking.scatter(scatter, chance)
        return ranking

    def weights(self, hosts: Indexes) -> Floats:
        """Nova's totals. It calls no weigher for a lone host."""
        if len(hosts) < 2:
            return np.zeros(len(hosts))
        return self.simulation.cache.weighing.weights(
            hosts, self._scores[hosts], self._prepared.spec
        )

    def candidates(self, host: str) -> list[AllocationRequest]:
        if host not in self._candidates:
            self._candidates[host] = self.list_for(self._fleet.by_uuid[host])
        return self._candidates[host]

    def list_for(self, node: Node) -> list[AllocationRequest]:
        filtering, index = self.table.filtering, len(self.placed)
        if self.cycle:
            return filtering.claims(node, self.cycle, index)
        # Stock Nova claims the first candidate that the filters leave, even
        # if it is spent. Placement's order is that of a set: arbitrary, but
        # much the same each time that a flavor is asked for.
        for one in reversed(self.placed):
            if one.node is node and filtering.passing(
                node, [one.claim], index
            ):
                return (
                    [one.claim] if self._fleet.ledger.fits(one.claim) else []
                )
        chance = random.Random(hash((self.table.salt, node.index)))
        providers = chance.sample(node.providers, len(node.providers))
        for claim in self._prepared.candidates(node.root, providers):
            if filtering.passing(node, [claim], index):
                return [claim]
        return []

    def expand(self, host: str, is_winner: bool) -> None:
        node, cycle = self._fleet.by_uuid[host], self.cycle
        held = self._candidates[host] = self.table.filtering.claims(
            node, cycle, len(self.placed), every=node.has_cards
        )
        if cycle and len(held) > 1:
            cycle.rerank(host, held)

    def claim(self, index: int, host: str) -> bool:
        """Raises ComputeRefused."""
        if not (held := self.candidates(host)):
            return False
        node = self._fleet.by_uuid[host]
        self._start(node, held[0], as_scheduler=len(self._uuids) > 1)
        # Nova counts each as a build in progress, within this request.
        node.builds += 1
        node.touch()
        return True

    def _start(
        self, node: Node, claim: AllocationRequest, as_scheduler: bool
    ) -> None:
        uuid = self._uuids[len(self.placed)]
        one = self._fleet.start(
            node, self._prepared, claim, uuid, self.cycle, as_scheduler
        )
        if one is None:
            raise ComputeRefused
        self.placed.append(one)

    def build(self) -> None:
        """Moves each server to the NUMA nodes that its compute node picks.

        Until now, several servers were where the scheduler counted them.
        Raises ComputeRefused.
        """
        self._end_builds()
        chosen, spec = self.placed, self._prepared.spec
        if len(chosen) > 1 and not all(
            one.node.compute.fits_as_scheduler(spec) for one in chosen
        ):
            self.release()
            for one in chosen:
                self._start(one.node, one.claim, as_scheduler=False)

    def _end_builds(self) -> None:
        for one in self.placed:
            one.node.builds = 0
            one.node.touch()

    def release(self) -> bool:
        self._end_builds()
        for one in self.placed:
            self._fleet.remove(one, self.cycle)
        self.placed = []
        return True

    def offered(self) -> Iterable[str]:
        return self._fleet.by_uuid

"""The hosts that the scheduler's shortlist would have Nova load.

It takes the worker to know every host as it is now.
"""

import math
import random

import numpy as np

from rp_weigher.nova_plugin import shortlist as novas_shortlist
from rp_weigher.nova_plugin.optimizations import copies
from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.node import Node
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import sieve
from rp_weigher.scoring.cycle import shortlist
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.backend import Wrapper
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.results import listeners
from rp_weigher.simulator.engine.fleet_backend import FleetBackend


class Unfiltered(Filtering):
    """What Placement offers, before Nova has loaded the host."""

    def claims(
        self,
        node: Node,
        cycle: SchedulingCycle | None,
        index: int = 0,
        every: bool = False,
    ) -> list[AllocationRequest]:
        offered = iter(self._distinct(node, True))
        if self.prepared.offer(node.root, node.providers):
            return [claim for claim in [next(offered, None)] if claim]
        return list(sieve.without_fallback(list(offered)))


class Shortlisted(Wrapper[weighing.Indexes]):
    """Only the first attempt has a shortlist."""

    def __init__(self, base: FleetBackend, size: int, servers: int) -> None:
        super().__init__(base)
        self._base = base
        self._sizes = novas_shortlist.sizes(size, servers)
        self._left_out: list[int] = []

    def start(self, retry: Retry | None) -> SchedulingCycle | None:
        cycle, self._left_out = self._base.start(retry), []
        if cycle and retry is None and not domain_rules.matter(cycle.request):
            fleet, cache, _, _, chance = self._base.simulation
            table, blind = self._base.table, _without_numa(cycle)
            unloaded = cache.table(
                table.filtering.prepared, blind, kind=Unfiltered
            )
            self._left_out = _left_out(
                blind,
                fleet.nodes,
                cache.scores(unloaded, blind, ()),
                cache.scores(table, cycle, ()),
                self._sizes,
                chance,
            )
        return cycle

    def hosts(self, index: int) -> weighing.Indexes:
        hosts = self._base.hosts(index)
        return hosts[~np.isin(hosts, self._left_out)]

    def was_partial(self) -> bool:
        return bool(self._left_out)


def _without_numa(cycle: SchedulingCycle) -> SchedulingCycle:
    """The same request, on hosts whose NUMA nodes are not known."""
    ledger = cycle.ledger
    blind = copies.shallow(
        ledger, host=lambda uuid, _: ledger.host(uuid, False)
    )
    return SchedulingCycle(
        cycle.request, cycle.rules, blind, listeners.Notifier(None, ())
    )


def _left_out(
    cycle: SchedulingCycle,
    nodes: list[Node],
    estimates: weighing.Floats,
    scores: weighing.Floats,
    sizes: novas_shortlist.ShortlistSizes,
    chance: random.Random,
) -> list[int]:
    """The nodes' indexes. A score is NaN where the filters refuse."""
    by_kind: dict[int, int] = {}

    def fits(index: int) -> int:
        node = nodes[index]
        if node.kind not in by_kind:
            by_kind[node.kind] = shortlist.fits(cycle, node.uuid)
        return by_kind[node.kind]

    offered: list[int] = np.flatnonzero(~np.isnan(estimates)).tolist()
    totals = {index: float(estimates[index]) for index in offered}
    size, wanted = sizes
    ranked, count = shortlist.arrange(cycle, totals, (), size, fits, chance)
    while count < len(ranked) and wanted > sum(
        not math.isnan(scores[index]) for index in ranked[:count]
    ):
        size *= novas_shortlist.GROWTH
        count += size
    return ranked[count:]

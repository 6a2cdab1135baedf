"""The hosts that the scheduler's shortlist would have Nova load.

It takes the worker to know every host as it is now.
"""

import math
import random

import numpy as np

from rp_weigher.nova_plugin import shortlist as novas_shortlist
from rp_weigher.nova_plugin.savings import copies
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Node
from rp_weigher.scoring.candidates import sieve
from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.cycle import shortlist
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.backend import Wrapper
from rp_weigher.scoring.cycle.scheduling_cycle import Pass
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.results import listeners
from rp_weigher.simulator.engine import weighing
from rp_weigher.simulator.engine.fleet_backend import FleetBackend


class Unfiltered(Filtering):
    """What Placement offers, before Nova has loaded the host."""

    def claims(
        self, node: Node, run: Pass | None, index: int = 0, every: bool = False
    ) -> list[Claim]:
        offered = iter(self._distinct(node, True))
        if self.demand.offer(node.root, node.providers):
            return [claim for claim in [next(offered, None)] if claim]
        return list(sieve.without_fallback(list(offered)))


class Shortlisted(Wrapper[weighing.Indexes]):
    """Only the first attempt has a shortlist."""

    def __init__(self, base: FleetBackend, size: int, servers: int) -> None:
        super().__init__(base)
        self._base = base
        self._sizes = novas_shortlist.sizes(size, servers)
        self._left_out: list[int] = []

    def start(self, retry: Retry | None) -> Pass | None:
        run, self._left_out = self._base.start(retry), []
        if run and retry is None and not domain_rules.matter(run.request):
            fleet, cache, _, _, chance = self._base.simulation
            table, blind = self._base.table, _without_numa(run)
            unloaded = cache.table(
                table.filtering.demand, blind, kind=Unfiltered
            )
            self._left_out = _left_out(
                blind,
                fleet.nodes,
                cache.scores(unloaded, blind, ()),
                cache.scores(table, run, ()),
                self._sizes,
                chance,
            )
        return run

    def hosts(self, index: int) -> weighing.Indexes:
        hosts = self._base.hosts(index)
        return hosts[~np.isin(hosts, self._left_out)]

    def was_partial(self) -> bool:
        return bool(self._left_out)


def _without_numa(run: Pass) -> Pass:
    """The same request, on hosts whose NUMA nodes are not known."""
    ledger = run.ledger
    blind = copies.shallow(
        ledger, host=lambda uuid, _: ledger.host(uuid, False)
    )
    return Pass(run.request, run.rules, blind, listeners.Audience(None, ()))


def _left_out(
    run: Pass,
    nodes: list[Node],
    estimates: weighing.Floats,
    scores: weighing.Floats,
    sizes: novas_shortlist.Sizes,
    chance: random.Random,
) -> list[int]:
    """The nodes' indexes. A score is NaN where the filters refuse."""
    by_kind: dict[int, int] = {}

    def fits(index: int) -> int:
        node = nodes[index]
        if node.kind not in by_kind:
            by_kind[node.kind] = shortlist.fits(run, node.uuid)
        return by_kind[node.kind]

    offered: list[int] = np.flatnonzero(~np.isnan(estimates)).tolist()
    totals = {index: float(estimates[index]) for index in offered}
    size, wanted = sizes
    ranked, count = shortlist.arrange(run, totals, (), size, fits, chance)
    while count < len(ranked) and wanted > sum(
        not math.isnan(scores[index]) for index in ranked[:count]
    ):
        size *= novas_shortlist.GROWTH
        count += size
    return ranked[count:]

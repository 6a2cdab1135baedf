"""The hosts that the scheduler's shortlist would have Nova load.

It takes the worker to know every host as it is now.
"""

import math
import random

import numpy as np

from rp_weigher.nova_plugin import shortlist as novas_shortlist
from rp_weigher.nova_plugin.savings import copies
from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.filtering import Filtering
from rp_weigher.sandbox.fleet import Node
from rp_weigher.scoring import listeners
from rp_weigher.scoring import shortlist
from rp_weigher.scoring import sieve
from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.request_pass import Pass


class Unfiltered(Filtering):
    """What Placement offers, before Nova has loaded the host."""

    def claims(
        self, node: Node, run: Pass | None, index: int = 0, every: bool = False
    ) -> list[Claim]:
        offered = iter(self._distinct(node, True))
        if self.demand.offer(node.root, node.providers):
            return [claim for claim in [next(offered, None)] if claim]
        return list(sieve.without_fallback(list(offered)))


def without_numa(run: Pass) -> Pass:
    """The same request, on hosts whose NUMA nodes are not known."""
    ledger = run.ledger
    blind = copies.shallow(
        ledger, host=lambda uuid, _: ledger.host(uuid, False)
    )
    return Pass(run.request, run.rules, blind, listeners.Audience(None, ()))


def left_out(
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

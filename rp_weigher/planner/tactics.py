"""Sketches several ways to make the waves, and chooses one."""

from collections.abc import Iterator
import dataclasses
import math
from typing import NamedTuple

from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.planner.waves import Campaign
from rp_weigher.planner.waves import Limits
from rp_weigher.planner.waves import Order
from rp_weigher.planner.waves import Tactic
from rp_weigher.sandbox.migration import destinations

# Tactics are sketched until so many servers have moved in them, or until
# hosts have been searched so often, as in a cloud that is nearly full.
EFFORT, MAX_SEARCHES = 12_000, 40_000


class _Cost(NamedTuple):
    """The weightiest comes first."""

    hosts_left: int
    stopped_in_place: int
    displaced: int
    waves: int
    cold_moves: int
    # Whether it crowds some hosts, though the scheduler would spread.
    crowds: bool
    moves: int


def best(context: PlanContext, limits: Limits) -> Tactic:
    cluster = context.cluster
    servers = sum(len(cluster.on[host]) for host in context.hosts)
    usual = Tactic(spreads=destinations.spreads_by_default())
    if 2 * servers > EFFORT:
        return usual if _has_full_wave(context, limits, usual) else Tactic()
    sketches = _Sketches(context, limits)
    for tactic in sketches.tactics(usual):
        if context.mover.destinations.searches > MAX_SEARCHES:
            return sketches.best()
        if (len(sketches.costs) + 1) * servers <= EFFORT:
            sketches.add(tactic)
    sketches.add(dataclasses.replace(sketches.best(), spreads=usual.spreads))
    return sketches.best()


def _has_full_wave(
    context: PlanContext, limits: Limits, tactic: Tactic
) -> bool:
    """Whether the limits, and not the room, end the first wave."""
    with context.cluster.sketch():
        campaign = Campaign(context, limits, tactic)
        next(campaign.waves(), None)
        return not campaign.was_short_of_room


class _Sketches:
    def __init__(self, context: PlanContext, limits: Limits) -> None:
        self._context, self._limits = context, limits
        self.costs: dict[Tactic, _Cost] = {}
        self._sizes: dict[Tactic, list[int]] = {}
        self._was_short_of_room = False

    def best(self) -> Tactic:
        return min(self.costs, key=self.costs.__getitem__, default=Tactic())

    def tactics(self, usual: Tactic) -> Iterator[Tactic]:
        """Each builds on the best of those that were added before it."""
        bins = self._context.cluster.bins
        yield usual
        if self._was_short_of_room:
            yield Tactic()
            if len(bins.host_classes) > 1:
                yield from (Tactic(order) for order in Order)
            if bins.is_device.any():
                yield dataclasses.replace(self.best(), spares_devices=False)
            yield dataclasses.replace(self.best(), makes_way=False)
        # The servers of the first wave all move twice, so it can pay to
        # leave some of its hosts for the last, if that has room.
        base = self.best()
        if len(waves := self._sizes[base]) > 1:
            spare = max(waves) - waves[-1]
            for share in (1, 0.75, 0.5, 0.25) if spare else ():
                size = max(waves[0] - math.ceil(spare * share), 1)
                yield dataclasses.replace(base, first_wave=size)

    def add(self, tactic: Tactic) -> None:
        if tactic in self.costs:
            return
        cluster = self._context.cluster
        with cluster.sketch():
            campaign = Campaign(self._context, self._limits, tactic)
            sizes, stopped = list[int](), 0
            for hosts in campaign.waves():
                sizes.append(len(hosts))
                stopped += sum(len(cluster.on[host]) for host in hosts)
            self._sizes[tactic] = sizes
            self._was_short_of_room |= campaign.was_short_of_room
            self.costs[tactic] = _Cost(
                int(campaign.pending.sum()),
                stopped,
                len(campaign.displacement.remaining()),
                len(sizes),
                sum(move.kind == COLD for move in cluster.moves),
                tactic.spreads != destinations.spreads_by_default(),
                len(cluster.moves),
            )

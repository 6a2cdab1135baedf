"""Each flavor's scores, worked out again only for the hosts that changed."""

from collections.abc import Sequence
import math
import random
from typing import Any

import numpy as np

from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.simulator.engine.score_table import Table


class ScoreCache:
    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        fleet: Fleet,
        chance: random.Random,
    ) -> None:
        self._scheduler = scheduler
        self._fleet = fleet
        self._random = chance
        self._tables: dict[tuple[PreparedRequest, bool, type, int], Table] = {}
        # Each scheduler worker scores by its own mix.
        self.worker = 0
        nodes = fleet.nodes
        self.weighing = weighing.Weighing(
            scheduler.manager.host_manager.weighers, nodes
        )
        self._policies = {fleet.ledger.computes.policy(n.uuid) for n in nodes}
        self._kinds = np.zeros(len(nodes), int)
        self._versions = np.zeros(len(nodes), int)
        self._largest: dict[str, weighing.Floats] = {}

    def table(
        self,
        prepared: PreparedRequest,
        cycle: SchedulingCycle | None,
        is_retry: bool = False,
        kind: type[Filtering] = Filtering,
    ) -> Table:
        key = prepared, is_retry, kind, self.worker
        table = self._tables.get(key)
        if table is None:
            table = self._tables[key] = Table(
                kind(self._scheduler, self._fleet, prepared),
                self._fleet.nodes,
                self._random.getrandbits(32),
            )
        if cycle and cycle.request.mix is not table.mix:
            table.mix = cycle.request.mix
            if (
                cycle.request.cloud_has_devices
                or not table.filtering.by_kind
                or any(policy.defragments for policy in self._policies)
            ):
                table.forget()
        return table

    def forget(self, prepared: PreparedRequest) -> None:
        """Frees the scores of a request that will not come again."""
        for key in [key for key in self._tables if key[0] is prepared]:
            del self._tables[key]

    def scores(
        self,
        table: Table,
        cycle: SchedulingCycle | None,
        earlier: Sequence[Placed],
    ) -> weighing.Floats:
        """By node; NaN where it fails the filters. Do not change the array."""
        self._read_changes(table.filtering.prepared.spec)
        if cycle:
            return self._our_scores(table, cycle, earlier)
        return self._stock_scores(table, earlier)

    def _our_scores(
        self, table: Table, cycle: SchedulingCycle, earlier: Sequence[Placed]
    ) -> weighing.Floats:
        compares_hosts = (
            cycle.surveys(self._policies) or cycle.domains.is_active
        )
        if not (compares_hosts or cycle.failed_rules):
            self._catch_up(table, cycle)
            scores = table.scores.copy() if earlier else table.scores
            if nodes := list({one.node: None for one in earlier}):
                again = table.filtering.scores(nodes, cycle, len(earlier))
                scores[[node.index for node in nodes]] = again
            if not cycle.failed_rules:
                return scores
        # No score from another request, or from before a failure, holds.
        table.forget()
        nodes = self._fleet.nodes
        return np.array(table.filtering.scores(nodes, cycle, len(earlier)))

    def _stock_scores(
        self, table: Table, earlier: Sequence[Placed]
    ) -> weighing.Floats:
        """Stock Nova keeps a host whose candidates are spent in its list."""
        if not earlier:
            self._catch_up(table, None)
            return table.scores
        scores, filtering = table.scores.copy(), table.filtering
        for node, claim in {one.node: one.claim for one in earlier}.items():
            if not (
                filtering.passing(node, [claim], len(earlier))
                or filtering.stock_takes(node, len(earlier))
            ):
                scores[node.index] = math.nan
        return scores

    def _catch_up(self, table: Table, cycle: SchedulingCycle | None) -> None:
        marks = self._kinds if table.filtering.by_kind else self._versions
        table.catch_up(cycle, marks, self._largest)

    def _read_changes(self, spec: Any) -> None:
        changed = list(self._fleet.changed)
        self._fleet.changed.clear()
        for index in changed:
            node = self._fleet.nodes[index]
            self._kinds[index] = node.kind
            self._versions[index] += 1
            largest: dict[str, int] = {}
            for provider in node.providers:
                for name, held in provider.inventories.items():
                    free = held.capacity - held.used
                    if free >= largest.get(name, free):
                        largest[name] = free
            for name, free in largest.items():
                if name not in self._largest:
                    self._largest[name] = np.zeros(len(self._kinds))
                self._largest[name][index] = free
        if changed:
            self.weighing.refresh(changed, spec)

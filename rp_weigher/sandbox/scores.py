"""Each request's scores, worked out again only for the hosts that changed."""

import collections
from collections.abc import Hashable, Sequence
import math
import random

import numpy as np

from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.sandbox.weighing import Floats
from rp_weigher.sandbox.weighing import Indexes
from rp_weigher.sandbox.weighing import Weighing
from rp_weigher.scoring import mixes
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle


class Table:
    """A score is NaN where the request cannot go, and 0 for stock Nova."""

    def __init__(self, filtering: Filtering, fleet: Fleet, salt: int) -> None:
        self.filtering, self._fleet, self.salt = filtering, fleet, salt
        self.scores = np.zeros(len(fleet.nodes))
        self.mix: mixes.Mix | None = None  # that the scores were made with
        self._seen = np.full(len(fleet.nodes), -1)
        self._by_kind: dict[int, float] = {}
        # By pool: what the scores of its hosts were made with.
        self._pools: dict[str, Hashable] = {}
        # By class: all that is asked for, and the most of one provider.
        self._wanted = collections.Counter[str]()
        self._pieces = collections.Counter[str]()
        queries = filtering.prepared.queries
        for group in queries[0].groups.values() if queries else ():
            self._wanted.update(group.resources)
            self._pieces |= collections.Counter(group.resources)
        if len(queries) > 1:
            del self._pieces['PCPU']

    def forget(self) -> None:
        self._seen[:] = -1
        self._by_kind.clear()

    def catch_up(self, cycle: SchedulingCycle | None, hosts: Indexes) -> None:
        """Scores those of these hosts that have changed."""
        fleet = self._fleet
        self._follow_pools()
        stale = hosts[fleet.versions[hosts] != self._seen[hosts]]
        if not len(stale):
            return
        self._seen[stale] = fleet.versions[stale]
        self.scores[stale] = math.nan
        nodes = [
            node
            for node in map(fleet.nodes.__getitem__, np.sort(stale).tolist())
            if node.may_hold(self._pieces)
        ]
        if self.filtering.by_kind:
            known = self._by_kind
            new = {n.kind: n for n in reversed(nodes) if n.kind not in known}
            if new:
                scores = self.filtering.scores([*new.values()], cycle)
                known.update(zip(new, scores, strict=True))
            scores = [known[node.kind] for node in nodes]
        else:
            scores = self.filtering.scores(nodes, cycle)
        self.scores[[node.index for node in nodes]] = scores

    def _follow_pools(self) -> None:
        """A pool counts by what rules see of it, and whether it has room."""
        for uuid, pool in self._fleet.pools.items():
            now = tuple(
                (
                    pool.summary['resources'][name]['used'],
                    min(held.capacity - held.used, self._wanted[name]),
                )
                for name, held in pool.provider.inventories.items()
                if name in self._wanted
            )
            if self._pools.setdefault(uuid, now) != now:
                self._pools[uuid] = now
                self._seen[[node.index for node in pool.nodes]] = -1
                self._by_kind.clear()


class ScoreCache:
    """Reads the fleet, so it knows nothing of sketched moves."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        fleet: Fleet,
        chance: random.Random | None = None,
    ) -> None:
        self._scheduler, self._fleet, self._chance = scheduler, fleet, chance
        self._tables: dict[tuple[PreparedRequest, Hashable], Table] = {}
        # Each scheduler worker scores by its own mix.
        self.worker = 0
        self.weighing = Weighing(
            scheduler.manager.host_manager.weighers, fleet
        )
        self._policies = set(map(fleet.policy, fleet.by_uuid))

    def table(
        self,
        prepared: PreparedRequest,
        cycle: SchedulingCycle | None,
        is_retry: bool = False,
    ) -> Table:
        request = cycle.request if cycle else prepared.request
        pressure = request.meets_pressure, bool(request.before_pressure)
        key = prepared, (is_retry, pressure, self.worker)
        table = self._tables.get(key)
        if table is None:
            table = self._tables[key] = Table(
                Filtering(self._scheduler, self._fleet, prepared),
                self._fleet,
                self._chance.getrandbits(32) if self._chance else 0,
            )
        if cycle and cycle.request.mix is not table.mix:
            table.mix = cycle.request.mix
            if (
                cycle.request.keeps_room
                or not table.filtering.by_kind
                or any(policy.defragments for policy in self._policies)
            ):
                table.forget()
        return table

    def forget(self, prepared: PreparedRequest) -> None:
        """Frees the scores of a request that will not come again."""
        for key in [key for key in self._tables if key[0] is prepared]:
            del self._tables[key]

    def weights(self, filtering: Filtering, hosts: Indexes) -> Floats:
        """Nova's totals, or minus infinity for a host that it filters out."""
        prepared = filtering.prepared
        cycle = self._fleet.start_cycle(prepared, 1)
        ours = self.scores(self.table(prepared, cycle), cycle, hosts)[hosts]
        if not filtering.by_kind:
            self.forget(prepared)
        weights, passes = np.full(len(hosts), -np.inf), ~np.isnan(ours)
        if passes.any():
            weights[passes] = self.weighing.weights(
                hosts[passes], ours[passes], prepared.spec
            )
        return weights

    def scores(
        self,
        table: Table,
        cycle: SchedulingCycle | None,
        hosts: Indexes,
        earlier: Sequence[Placed] = (),
    ) -> Floats:
        """By node, but right only for ``hosts``. Do not change the array."""
        if not cycle:
            return self._stock_scores(table, hosts, earlier)
        compares_hosts = (
            cycle.surveys(self._policies) or cycle.domains.is_active
        )
        if not (compares_hosts or cycle.failed_rules):
            table.catch_up(cycle, hosts)
            scores = table.scores.copy() if earlier else table.scores
            if nodes := list({one.node: None for one in earlier}):
                again = table.filtering.scores(nodes, cycle, len(earlier))
                scores[[node.index for node in nodes]] = again
            if not cycle.failed_rules:
                return scores
        # No score from another request, or from before a failure, holds.
        table.forget()
        hosts, scores = np.sort(hosts), np.full(len(table.scores), math.nan)
        nodes = [self._fleet.nodes[index] for index in hosts.tolist()]
        scores[hosts] = table.filtering.scores(
            nodes, cycle, len(earlier), are_all=True
        )
        return scores

    def _stock_scores(
        self, table: Table, hosts: Indexes, earlier: Sequence[Placed]
    ) -> Floats:
        """Stock Nova keeps a host whose candidates are spent in its list."""
        if not earlier:
            table.catch_up(None, hosts)
            return table.scores
        scores, filtering = table.scores.copy(), table.filtering
        for node, claim in {one.node: one.claim for one in earlier}.items():
            if not (
                filtering.passing(node, [claim], len(earlier))
                or filtering.stock_takes(node, len(earlier))
            ):
                scores[node.index] = math.nan
        return scores

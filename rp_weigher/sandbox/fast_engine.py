"""Schedules as Nova does, but asks again only about hosts that changed.

A test holds its weights and its choices equal to the real scheduler's.
"""

from collections.abc import Sequence
import math
import random

import nova.conf
import numpy as np

from rp_weigher.sandbox import local_scheduler
from rp_weigher.sandbox import memory_placement
from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.demand import Demand
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Node
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.judge import Judge
from rp_weigher.sandbox.judge import policies_of
from rp_weigher.scoring import ranking


class Table:
    """One flavor's score on each host; NaN where it cannot go."""

    def __init__(self, judge: Judge, hosts: int, salt: int) -> None:
        self.judge = judge
        self.salt = salt
        self.ranker: ranking.Ranker | None = None
        self.scores = np.zeros(hosts)
        self.first_scores = self.scores  # for the request's first server
        self.seen = np.full(hosts, -1)
        self.known: dict[int, float] = {}
        # The largest amount of each class that one provider must have free.
        self.pieces: dict[str, int] = {}
        for query in judge.demand.queries[:1]:
            for group in query.groups.values():
                for name, amount in group.resources.items():
                    self.pieces[name] = max(self.pieces.get(name, 0), amount)
        if len(judge.demand.queries) > 1:
            self.pieces.pop('PCPU', None)


class FastEngine:
    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        fleet: Fleet,
        seed: int,
    ) -> None:
        self._scheduler = scheduler
        self._fleet = fleet
        self._weigher = weigher = scheduler.weigher
        self._random = random.Random(seed)
        self._tables: dict[Demand, Table] = {}
        nodes = fleet.nodes
        self._weighing = weighing.Weighing(
            scheduler.manager.host_manager.weighers, nodes
        )
        if weigher:
            policy = weigher.policies.current()
            self._policies = policies_of(policy, nodes)
            self._defragments = any(p.defragments for p in self._policies)
        # Nova lists hosts in an order that is arbitrary, but that it keeps.
        self._order = np.array(
            self._random.sample(range(len(nodes)), len(nodes)), dtype=np.intp
        )
        self._kinds = np.zeros(len(nodes), int)
        self._versions = np.zeros(len(nodes), int)
        self._largest: dict[str, weighing.Floats] = {}
        options = nova.conf.CONF.filter_scheduler
        self._subset: int = options.host_subset_size
        self._shuffles: bool = options.shuffle_best_same_weighed_hosts

    def boot(self, demand: Demand, uuids: Sequence[str]) -> list[Placed]:
        """All of the servers, or none."""
        table = self._table(demand, len(uuids))
        placed: list[Placed] = []
        for uuid in uuids:
            if not (one := self._place(table, uuid, placed)):
                break
            placed.append(one)
            # Nova counts each as a build in progress, within this request.
            one.node.state.num_io_ops = sum(p.node is one.node for p in placed)
        for one in placed:
            one.node.state.num_io_ops = 0
            self._fleet.changed.add(one.node.index)
        if len(placed) == len(uuids):
            return placed
        for one in placed:
            self.delete(one)
        return []

    def delete(self, placed: Placed) -> None:
        self._fleet.stop(placed)

    def set_trait(self, node: Node, trait: str, is_on: bool) -> None:
        self._fleet.set_trait(node, trait, is_on)

    def weigh(
        self, table: Table, earlier: Sequence[Placed]
    ) -> tuple[weighing.Indexes, weighing.Floats]:
        """The hosts that pass the filters, and their final weights."""
        self._catch_up(table)
        scores = table.scores
        if not earlier:
            table.first_scores = scores.copy()
        else:
            # Stock Nova keeps a host whose candidates are spent in its list.
            scores = (scores if self._weigher else table.first_scores).copy()
            for node, claim in {p.node: p.claim for p in earlier}.items():
                if self._weigher:
                    scores[node.index] = self._score(table, node, len(earlier))
                elif not (
                    table.judge.passing(node, [claim], len(earlier))
                    or table.judge.takes(node, len(earlier))
                ):
                    scores[node.index] = math.nan
        indexes = self._order[~np.isnan(scores[self._order])]
        if len(indexes) < 2:
            return indexes, np.zeros(len(indexes))
        spec = table.judge.demand.spec
        return indexes, self._weighing.weights(indexes, scores[indexes], spec)

    def _table(self, demand: Demand, servers: int) -> Table:
        table = self._tables.get(demand)
        if table is None:
            judge = Judge(self._scheduler, self._fleet, demand)
            salt = self._random.getrandbits(32)
            table = Table(judge, len(self._kinds), salt)
            self._tables[demand] = table
        if self._weigher:
            request = self._weigher.prepare(demand.request, servers)
            if table.ranker is None or (
                request.mix is not table.ranker.request.mix
                and (self._defragments or not table.judge.by_kind)
            ):
                table.ranker = ranking.Ranker(request, self._weigher.rules)
                table.seen[:] = -1
                table.known.clear()
        return table

    def _place(
        self, table: Table, uuid: str, earlier: Sequence[Placed]
    ) -> Placed | None:
        indexes, weights = self.weigh(table, earlier)
        for attempt in range(len(indexes)):
            best = int(weights.argmax()) if attempt else self._first(weights)
            node = self._fleet.nodes[indexes[best]]
            if claim := self._claim(table, node, earlier):
                return self._fleet.start(node, table.judge.demand, claim, uuid)
            weights[best] = -math.inf
        return None

    def _first(self, weights: weighing.Floats) -> int:
        if self._subset == 1 and not self._shuffles:
            return int(weights.argmax())
        ranked: list[int] = np.argsort(-weights, kind='stable').tolist()
        if self._shuffles:
            ties = int(np.count_nonzero(weights == weights[ranked[0]]))
            ranked[:ties] = self._random.sample(ranked[:ties], ties)
        return self._random.choice(ranked[: self._subset])

    def _claim(
        self,
        table: Table,
        node: Node,
        earlier: Sequence[Placed],
    ) -> memory_placement.Json | None:
        judge, index = table.judge, len(earlier)
        if table.ranker:
            claims = judge.distinct_claims(node, index)
            if len(claims) == 1:
                return claims[0]
            policy = self._policies[node.index]
            best = judge.best(node, claims, table.ranker, policy)
            return claims[best.position]
        # Stock Nova claims the first candidate that the filters leave, even
        # if it is spent. Placement's order is that of a set: arbitrary, but
        # much the same each time that a flavor is asked for.
        for one in reversed(earlier):
            if one.node is node and judge.passing(node, [one.claim], index):
                return one.claim if self._fleet.fits(one.claim) else None
        order = random.Random(hash((table.salt, node.index)))
        providers = order.sample(node.providers, len(node.providers))
        for claim in judge.demand.candidates(node.root, providers):
            if judge.passing(node, [claim], index):
                return claim
        return None

    def _catch_up(self, table: Table) -> None:
        self._read_changes(table.judge.demand)
        by_kind = table.judge.by_kind
        current = self._kinds if by_kind else self._versions
        stale = np.flatnonzero(current != table.seen)
        if not len(stale):
            return
        table.seen[:] = current
        table.scores[stale] = math.nan
        for name, amount in table.pieces.items():
            if name not in self._largest:
                return
            stale = stale[self._largest[name][stale] >= amount]
        nodes, known = self._fleet.nodes, table.known
        scores = []
        for index in stale.tolist():
            node = nodes[index]
            score = known.get(node.kind) if by_kind else None
            if score is None:
                score = known[node.kind] = self._score(table, node)
            scores.append(score)
        table.scores[stale] = scores

    def _score(self, table: Table, node: Node, index: int = 0) -> float:
        if not table.ranker:
            return 0.0 if table.judge.takes(node, index) else math.nan
        claims = table.judge.distinct_claims(node, index)
        if not claims:
            return math.nan
        policy = self._policies[node.index]
        return table.judge.best(node, claims, table.ranker, policy).total

    def _read_changes(self, demand: Demand) -> None:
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
            self._weighing.refresh(changed, demand.spec)

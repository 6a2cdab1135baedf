"""Schedules as Nova does, but asks again only about hosts that changed.

A test holds its weights and its choices equal to the real scheduler's.
"""

from collections.abc import Sequence
import itertools
import math
import random
from typing import Any

import nova.conf
import numpy as np

from rp_weigher.nova_plugin import shortlist
from rp_weigher.sandbox import local_scheduler
from rp_weigher.sandbox import shortlisting
from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.demand import Demand
from rp_weigher.sandbox.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Node
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.score_table import Table
from rp_weigher.scoring import card_choice
from rp_weigher.scoring import order
from rp_weigher.scoring import ranking
from rp_weigher.scoring import room
from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.request_pass import Pass


class FastEngine:
    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        fleet: Fleet,
        seed: int,
    ) -> None:
        self._scheduler = scheduler
        self._fleet = fleet
        self._random = random.Random(seed)
        self._tables: dict[tuple[Demand, bool, type], Table] = {}
        nodes = fleet.nodes
        self._weighing = weighing.Weighing(
            scheduler.manager.host_manager.weighers, nodes
        )
        self._policies = {fleet.ledger.computes.policy(n.uuid) for n in nodes}
        # Nova lists hosts in an order that is arbitrary, but that it keeps.
        self._order = np.array(
            self._random.sample(range(len(nodes)), len(nodes)), dtype=np.intp
        )
        self._kinds = np.zeros(len(nodes), int)
        self._versions = np.zeros(len(nodes), int)
        self._largest: dict[str, weighing.Floats] = {}
        options = nova.conf.CONF.filter_scheduler
        self._scatter = order.Scatter(
            options.host_subset_size, options.shuffle_best_same_weighed_hosts
        )
        self._nodes = fleet.by_uuid
        policy = scheduler.weigher and scheduler.weigher.policies.current()
        self._shortlist = policy.shortlist * policy.accelerate if policy else 0
        # The nodes that are not on this attempt's shortlist.
        self._left_out: list[int] = []

    def boot(self, demand: Demand, uuids: Sequence[str]) -> list[Placed]:
        """All of the servers, or none."""
        run = self._fleet.start_pass(demand, len(uuids))
        table = self._table(demand, run)
        if run and self._shortlist:
            self._left_out = self._off_the_shortlist(table, run, len(uuids))
        placed, fitted = self._attempt(table, run, uuids)
        left_out, self._left_out = self._left_out, []
        if left_out and not placed:
            placed, fitted = self._attempt(table, run, uuids)
        if run and fitted and not placed and self._may_fit(run, len(uuids)):
            run = self._fleet.retry(run)
            table = self._table(demand, run, is_retry=True)
            placed, _ = self._attempt(table, run, uuids)
        self._fleet.learn_from(placed)
        return placed

    def _off_the_shortlist(
        self, table: Table, run: Pass, servers: int
    ) -> list[int]:
        demand, blind = table.filtering.demand, shortlisting.without_numa(run)
        self._read_changes(demand.spec)
        unloaded = self._table(demand, blind, kind=shortlisting.Unfiltered)
        return shortlisting.left_out(
            blind,
            self._fleet.nodes,
            self._our_scores(unloaded, blind, ()),
            self._our_scores(table, run, ()),
            shortlist.sizes(self._shortlist, servers),
            self._random,
        )

    def _may_fit(self, run: Pass, servers: int) -> bool:
        hosts = (self._fleet.ledger.host(uuid, False) for uuid in self._nodes)
        fits = (room.at_most(run.request, host) for host in hosts)
        return any(total >= servers for total in itertools.accumulate(fits))

    def _attempt(
        self, table: Table, run: Pass | None, uuids: Sequence[str]
    ) -> tuple[list[Placed], int]:
        """Also how many fitted, even if they were then taken back."""
        placed: list[Placed] = []
        for uuid in uuids:
            if not (one := self._place(table, run, uuid, placed)):
                break
            placed.append(one)
            # Nova counts each as a build in progress, within this request.
            one.node.state.num_io_ops = sum(p.node is one.node for p in placed)
        for one in placed:
            one.node.state.num_io_ops = 0
            self._fleet.changed.add(one.node.index)
        if len(placed) == len(uuids):
            return placed, len(placed)
        for one in placed:
            self._fleet.stop(one, run)
        return [], len(placed)

    def forget(self, demand: Demand) -> None:
        """Frees the scores of a demand that will not come again."""
        for key in [key for key in self._tables if key[0] is demand]:
            del self._tables[key]

    def delete(self, placed: Placed) -> None:
        self._fleet.stop(placed)

    def set_trait(self, node: Node, trait: str, is_on: bool) -> None:
        self._fleet.set_trait(node, trait, is_on)

    def weigh(
        self, table: Table, run: Pass | None, earlier: Sequence[Placed]
    ) -> tuple[weighing.Indexes, weighing.Floats]:
        """The hosts that pass the filters, and their final weights."""
        spec = table.filtering.demand.spec
        self._read_changes(spec)
        if run:
            scores = self._our_scores(table, run, earlier)
        else:
            scores = self._stock_scores(table, earlier)
        if self._left_out:
            scores = scores.copy()
            scores[self._left_out] = math.nan
        indexes = self._order[~np.isnan(scores[self._order])]
        if len(indexes) < 2:
            return indexes, np.zeros(len(indexes))
        return indexes, self._weighing.weights(indexes, scores[indexes], spec)

    def _our_scores(
        self, table: Table, run: Pass, earlier: Sequence[Placed]
    ) -> weighing.Floats:
        if not (run.surveys(self._policies) or run.failed_rules):
            self._catch_up(table, run)
            scores = table.scores.copy() if earlier else table.scores
            if nodes := list({one.node: None for one in earlier}):
                again = table.score(nodes, run, len(earlier))
                scores[[node.index for node in nodes]] = again
            if not run.failed_rules:
                return scores
        # No score from another request, or from before a failure, holds.
        table.forget()
        return np.array(table.score(self._fleet.nodes, run, len(earlier)))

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

    def _catch_up(self, table: Table, run: Pass | None) -> None:
        marks = self._kinds if table.filtering.by_kind else self._versions
        table.catch_up(run, marks, self._largest)

    def _table(
        self,
        demand: Demand,
        run: Pass | None,
        is_retry: bool = False,
        kind: type[Filtering] = Filtering,
    ) -> Table:
        table = self._tables.get((demand, is_retry, kind))
        if table is None:
            table = self._tables[demand, is_retry, kind] = Table(
                kind(self._scheduler, self._fleet, demand),
                self._fleet.nodes,
                self._random.getrandbits(32),
            )
        if run and run.request.mix is not table.mix:
            table.mix = run.request.mix
            defragments = any(policy.defragments for policy in self._policies)
            if defragments or not table.filtering.by_kind:
                table.forget()
        return table

    def _place(
        self,
        table: Table,
        run: Pass | None,
        uuid: str,
        earlier: Sequence[Placed],
    ) -> Placed | None:
        indexes, weights = self.weigh(table, run, earlier)
        demand = table.filtering.demand
        for attempt in range(len(indexes)):
            best = int(weights.argmax())
            if not attempt and self._scatter != (1, False):
                best = self._first(table, run, indexes, weights, len(earlier))
            node = self._fleet.nodes[indexes[best]]
            if claim := self._claim(table, run, node, earlier):
                return self._fleet.start(node, demand, claim, uuid, run)
            weights[best] = -math.inf
        return None

    def _first(
        self,
        table: Table,
        run: Pass | None,
        indexes: weighing.Indexes,
        weights: weighing.Floats,
        index: int,
    ) -> int:
        ranked: list[int] = np.argsort(-weights, kind='stable').tolist()
        if run is None:
            if self._scatter.shuffles:
                ties = int(np.count_nonzero(weights == weights[ranked[0]]))
                ranked[:ties] = self._random.sample(ranked[:ties], ties)
            return self._random.choice(ranked[: self._scatter.subset_size])

        def score_of(uuid: str) -> ranking.Score:
            claims = table.filtering.claims(self._nodes[uuid], run, index)
            run.rerank(uuid, claims)
            return run.scores[uuid]

        nodes = self._fleet.nodes
        hosts = ((nodes[indexes[n]].uuid, weights[n]) for n in ranked)
        first = order.first(hosts, score_of, self._scatter, self._random)
        return int(np.flatnonzero(indexes == self._nodes[first].index)[0])

    def _claim(
        self,
        table: Table,
        run: Pass | None,
        node: Node,
        earlier: Sequence[Placed],
    ) -> Claim | None:
        filtering, index = table.filtering, len(earlier)
        if run:
            claims = filtering.claims(node, run, index, node.has_cards)
            if len(claims) > 1:
                run.rerank(node.uuid, claims)
                card_choice.settle(run, node.uuid, claims)
            return claims[0]
        # Stock Nova claims the first candidate that the filters leave, even
        # if it is spent. Placement's order is that of a set: arbitrary, but
        # much the same each time that a flavor is asked for.
        for one in reversed(earlier):
            if one.node is node and filtering.passing(
                node, [one.claim], index
            ):
                return (
                    one.claim if self._fleet.ledger.fits(one.claim) else None
                )
        chance = random.Random(hash((table.salt, node.index)))
        providers = chance.sample(node.providers, len(node.providers))
        for claim in filtering.demand.candidates(node.root, providers):
            if filtering.passing(node, [claim], index):
                return claim
        return None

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
            self._weighing.refresh(changed, spec)

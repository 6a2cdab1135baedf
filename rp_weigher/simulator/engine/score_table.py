"""One flavor's score on each host, brought up to date as hosts change."""

from collections.abc import Mapping, Sequence
import math

import numpy as np

from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.node import Node
from rp_weigher.scoring import mixes
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle


class Table:
    """A score is NaN where the flavor cannot go, and 0 for stock Nova."""

    def __init__(
        self, filtering: Filtering, nodes: Sequence[Node], salt: int
    ) -> None:
        self.filtering = filtering
        self.salt = salt
        self.scores = np.zeros(len(nodes))
        self.mix: mixes.Mix | None = None  # that the scores were made with
        self._nodes = nodes
        self._seen = np.full(len(nodes), -1)
        self._by_kind: dict[int, float] = {}
        # The largest amount of each class that one provider must have free.
        self._pieces: dict[str, int] = {}
        queries = filtering.prepared.queries
        for group in queries[0].groups.values() if queries else ():
            for name, amount in group.resources.items():
                self._pieces[name] = max(self._pieces.get(name, 0), amount)
        if len(queries) > 1:
            self._pieces.pop('PCPU', None)

    def forget(self) -> None:
        self._seen[:] = -1
        self._by_kind.clear()

    def catch_up(
        self,
        cycle: SchedulingCycle | None,
        marks: weighing.Indexes,
        largest: Mapping[str, weighing.Floats],
    ) -> None:
        """Scores the hosts whose mark, a kind or a version, has changed.

        ``largest`` is by class: the most that one provider of a host has free.
        """
        stale = np.flatnonzero(marks != self._seen)
        if not len(stale):
            return
        self._seen[:] = marks
        self.scores[stale] = math.nan
        for name, amount in self._pieces.items():
            if name not in largest:
                return
            stale = stale[largest[name][stale] >= amount]
        nodes = [self._nodes[index] for index in stale.tolist()]
        if not self.filtering.by_kind:
            self.scores[stale] = self.filtering.scores(nodes, cycle)
            return
        known = self._by_kind
        new = {n.kind: n for n in reversed(nodes) if n.kind not in known}
        scores = self.filtering.scores([*new.values()], cycle)
        known.update(zip(new, scores, strict=True))
        self.scores[stale] = [known[node.kind] for node in nodes]

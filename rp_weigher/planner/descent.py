"""Makes, one at a time, the move that most lowers a sum of hosts' costs."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.counting.totals import Totals
from rp_weigher.sandbox.migration.movables import MovableServer

# What each host costs with so much free: its last axis is by class, and the
# one before that by host.
Cost = Callable[[Floats, Ints], Floats]
_Targets = Callable[[MovableServer], Ints]
_Move = Callable[[MovableServer, int], bool]

_NOTHING = 1e-9


class Descent:
    """Estimates every move from totals, and searches only for the best."""

    def __init__(
        self,
        context: PlanContext,
        totals: Totals,
        cost: Cost,
        movables: Sequence[MovableServer],
        is_open: Mask,
        toll: Callable[[Floats], Floats] | None = None,
    ) -> None:
        """``toll`` is what a move must gain, by the amounts that it moves."""
        self._cluster = cluster = context.cluster
        self._totals, self._cost, self._movables = totals, cost, movables
        self._numbers = np.array([p.number for p in movables], np.int64)
        self._amounts = totals.of(
            cluster.held[self._numbers], cluster.where[self._numbers]
        )
        self._tolls = toll(self._amounts) if toll else np.zeros(len(movables))
        # Servers of one kind cost a host the same.
        kinds: dict[Hashable, int] = {}
        self._kinds = np.array(
            [
                kinds.setdefault((p.shape, *amounts), len(kinds))
                for p, amounts in zip(movables, self._amounts, strict=True)
            ],
            np.int64,
        )
        examples = np.unique(self._kinds, return_index=True)[1]
        self._sizes = self._amounts[examples, None, :]
        # By kind and host.
        self._arriving = np.full((len(kinds), len(cluster.hosts)), np.inf)
        self._suits = np.zeros(self._arriving.shape, bool)
        for kind, example in enumerate(examples):
            sizes = movables[example].shape.sizes
            self._suits[kind] = is_open & (sizes.numbers >= 0)
        self._free = np.full(totals.capacity.shape, np.nan)
        # By server: what it could gain when a search last found less than
        # the estimate.
        self._found = np.full(len(movables), np.inf)

    def step(self, targets: _Targets, move: _Move) -> bool:
        """False if no move gains anything. ``move`` may refuse."""
        if not self._movables:
            return False
        self._refresh()
        leaving = self._leaving()
        hopes = leaving - self._arriving.min(axis=1)[self._kinds]
        if self._take_best(hopes, leaving, targets, move):
            return True
        # Other moves may have freed what a search missed before.
        self._found[:] = np.inf
        return self._take_best(hopes, leaving, targets, move)

    def _take_best(
        self, hopes: Floats, leaving: Floats, targets: _Targets, move: _Move
    ) -> bool:
        hopes = np.minimum(hopes, self._found)
        while hopes[best := int(hopes.argmax())] > _NOTHING:
            movable = self._movables[best]
            hosts = targets(movable)
            gains = leaving[best] - self._arriving[self._kinds[best], hosts]
            if (gain := gains.max(initial=0)) < hopes[best] - _NOTHING:
                hopes[best] = self._found[best] = gain
                continue
            order = np.argsort(-gains.round(9), kind='stable')
            able = hosts[order[gains[order] > _NOTHING]].tolist()
            if any(move(movable, host) for host in able):
                return True
            hopes[best] = self._found[best] = 0
        return False

    def _refresh(self) -> None:
        free = self._totals.free()
        hosts = np.flatnonzero((free != self._free).any(axis=1))
        self._free, left = free, free[hosts] - self._sizes
        fits = ((left >= 0) | (self._sizes == 0)).all(axis=2)
        self._arriving[:, hosts] = np.where(
            fits & self._suits[:, hosts],
            self._cost(left, hosts) - self._cost(free[hosts], hosts),
            np.inf,
        )

    def _leaving(self) -> Floats:
        """By server: what its host would save, less the toll."""
        hosts = self._cluster.where[self._numbers]
        free = self._free[hosts]
        after = self._cost(free + self._amounts, hosts)
        return self._cost(free, hosts) - after - self._tolls

"""Which of a host's servers would have to go for it to be worth more."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.sizes import Sizes
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.movables import MovableServer

# Of the sets of one size, so many are grown further. That is all of them for
# a host of up to eight servers.
BEAM = 72
# Of the sets of one cost, so many different gains are kept, each twice.
_GAINS_KEPT = 3


class Worth:
    """A host's room for some requests, each times a weight."""

    def __init__(self, terms: Sequence[tuple[Sizes, int]]) -> None:
        self.terms = terms

    def of(self, free: Ints, hosts: Ints) -> Ints:
        worth = np.zeros(len(hosts), np.int64)
        for sizes, weight in self.terms:
            worth += sizes.count(free, hosts) * weight
        return worth


class Price(NamedTuple):
    """What moving one server is likely to take."""

    moves: int = 1
    # The worth that its new host loses.
    toll: int = 0


class EvictionSet(NamedTuple):
    host: int
    movables: tuple[MovableServer, ...]
    gain: int
    # Moves: one for each server, and more for those that are hard to place.
    cost: int

    @property
    def memory_mb(self) -> int:
        return sum(movable.memory_mb for movable in self.movables)


def of_host(
    cluster: ClusterState,
    host: int,
    worth: Worth,
    price_of: Callable[[MovableServer], Price | None],
    most: int,
    enough: int | None = None,
) -> list[EvictionSet]:
    """The best that cost up to ``most``; none gains more than ``enough``.

    ``price_of`` gives None for a server that stays.
    """
    terms = [(s, w) for sizes, w in worth.terms if (s := sizes.on(host))]
    if not terms:
        return []
    prices = {
        movable: price
        for _, movable in sorted(cluster.on[host].items())
        if (price := price_of(movable))
    }
    if not (movables := list(prices)):
        return []
    costs, tolls = np.array(list(prices.values())).T
    memory = np.array([movable.memory_mb for movable in movables])
    held = cluster.held[[movable.number for movable in movables]]
    free = cluster.bins.free[host]
    ends = np.array([free, free + held.sum(axis=0)])
    live, limit = [], 0
    for sizing, weight in terms:
        now, at_most = sizing.count(ends).tolist()
        limit += (at_most - now) * weight
        # Only these can change, whichever servers go.
        if at_most > now:
            live.append((sizing, weight, now))
    limit = min(limit, enough or limit)
    sets = _Sets(held, costs, memory)
    found = []
    while limit and len(chosen := sets.grown(most)):
        rows = free + chosen @ held
        gains, hopes = np.zeros(len(rows), np.int64), np.zeros(len(rows))
        for sizing, weight, now in live:
            count = sizing.count(rows)
            gains += (count - now) * weight
            if len(rows) > BEAM:
                hopes += sizing.nearness(rows, count + 1) * weight
        gains = np.minimum(gains, limit)
        net = gains - chosen @ tolls
        found.append((chosen, net))
        order = np.lexsort(
            (chosen @ memory, -(hopes + net) / (chosen @ costs))
        )
        # One that has all that there is to gain need not grow.
        sets.keep(order[gains[order] < limit][:BEAM])
    if not found:
        return []
    chosen, gains = map(np.concatenate, zip(*found, strict=True))
    spent = chosen @ costs
    return [
        EvictionSet(
            host,
            tuple(movables[n] for n in np.flatnonzero(chosen[row])),
            int(gains[row]),
            int(spent[row]),
        )
        for row in _best(chosen, gains, spent, chosen @ memory)
    ]


class _Sets:
    """Sets of servers, as rows of 0 and 1, that grow by one at a time."""

    def __init__(self, held: Ints, costs: Ints, memory: Ints) -> None:
        self._costs = costs
        self._rows: Ints = np.zeros((1, len(costs)), np.int64)
        # Servers that hold the same get one key, so a set of them comes once.
        facts = np.column_stack([held, costs, memory]).tolist()
        self._keys = np.array([hash(tuple(each)) % 2**56 for each in facts])

    def grown(self, most: int) -> Ints:
        spent = self._rows @ self._costs
        old, new = np.nonzero(
            (self._rows == 0) & (spent[:, None] + self._costs <= most)
        )
        keys = (self._rows @ self._keys)[old] + self._keys[new]
        first = np.unique(keys, return_index=True)[1]
        self._rows = self._rows[old[first]]
        self._rows[np.arange(len(first)), new[first]] = 1
        return self._rows

    def keep(self, rows: Ints) -> None:
        self._rows = self._rows[rows]


def _best(chosen: Ints, gains: Ints, costs: Ints, memory: Ints) -> list[int]:
    """The rows that no cheaper one beats, and a few to fall back on."""
    order = np.lexsort((memory, -gains, costs))
    kept: list[int] = []
    seen: dict[int, list[int]] = {}  # by cost: the gains
    for row in order[gains[order] > 0].tolist():
        cost, gain = int(costs[row]), int(gains[row])
        same = seen.setdefault(cost, [])
        if same.count(gain) > 1 or len({*same, gain}) > _GAINS_KEPT:
            continue
        as_good = [k for k in kept if gains[k] >= gain and costs[k] < cost]
        if len(as_good) < 2 and not any(
            (chosen[k] <= chosen[row]).all() for k in as_good
        ):
            same.append(gain)
            kept.append(row)
    return kept

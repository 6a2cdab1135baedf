"""The exact integer program that bounds what any plan can achieve.

It chooses only where servers end up. It need not find an order for the moves,
and may choose each server's GPUs or nodes, which no operator can. So no plan
beats it, and the best real plan may fall short of it.
"""

import collections
from collections.abc import Iterable, Sequence
import math
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy import sparse

from benchmarks.planning_model import Kind
from benchmarks.planning_model import Site

Sum = list[tuple[int, float]]  # variables, each with its factor


class Bound(NamedTuple):
    value: int | None  # None if it cannot be done
    # Whether the program reaches it, and was not just stopped there.
    is_optimal: bool


class Program:
    """With ``is_relaxed``, a server may arrive in pieces: quick, but loose."""

    def __init__(self, site: Site, is_relaxed: bool) -> None:
        self._site, self._empty = site, site.emptied()
        self._is_relaxed = is_relaxed
        self._most: list[float] = []
        self._is_whole: list[bool] = []
        self._rows: list[tuple[Sum, float, float]] = []
        # By bin, which is a host's class or a part's: the change in its use.
        self._use: dict[tuple[int, ...], Sum] = collections.defaultdict(list)
        self._leaving: dict[int, Sum] = collections.defaultdict(list)
        self._arriving: dict[int, Sum] = collections.defaultdict(list)
        self._add_moves()
        self._moves = [each for on in self._leaving.values() for each in on]

    def fewest_moves(self, kind: Kind, count: int, seconds: float) -> Bound:
        self._rows.append((self._room(kind, 1), count, math.inf))
        return self._solve(self._moves, 1, seconds)

    def most_room(
        self, terms: Sequence[tuple[Kind, int]], moves: int, seconds: float
    ) -> Bound:
        self._rows.append((self._moves, 0, moves))
        worth = [each for term in terms for each in self._room(*term)]
        return self._solve(worth, -1, seconds)

    def most_empty(self, moves: int, seconds: float) -> Bound:
        self._rows.append((self._moves, 0, moves))
        empty = [self._variable(1) for _ in self._site.roots]
        for host, is_empty in enumerate(empty):
            for going, _ in self._leaving[host]:
                row = [(going, 1.0), (is_empty, -self._most[going])]
                self._rows.append((row, 0, math.inf))
            for coming, _ in self._arriving[host]:
                row = [(coming, 1.0), (is_empty, self._most[coming])]
                self._rows.append((row, 0, self._most[coming]))
        self._limit(
            {
                key: [(empty[key[0]], self._amount(self._empty, key))]
                for key in self._use
            }
        )
        return self._solve([(each, 1) for each in empty], -1, seconds)

    def _add_moves(self) -> None:
        left: dict[Kind, dict[int, Sum]] = {}
        for guest, count in collections.Counter(self._site.guests).items():
            kind, host, parts = guest
            going = self._variable(count)
            self._leaving[host].append((going, 1))
            left.setdefault(kind, {}).setdefault(host, []).append((going, 1))
            for key, amount in _takes(kind, host, parts):
                self._use[key].append((going, -amount))
        for kind, by_host in left.items():
            total = self._variable(len(self._site.guests))
            going_all = [each for on in by_host.values() for each in on]
            self._rows.append(([*going_all, (total, -1)], 0, 0))
            most = sum(int(self._most[going]) for going, _ in going_all)
            came = self._seats(kind, self._use, not self._is_relaxed, most)
            everywhere = [(coming, 1.0) for coming in came.values()]
            self._rows.append(([*everywhere, (total, -1)], 0, 0))
            for host, coming in came.items():
                self._arriving[host].append((coming, 1))
                # Nova moves no server to the host that it is on.
                if host in by_host:
                    row = [(coming, 1.0), *by_host[host], (total, -1)]
                    self._rows.append((row, -math.inf, 0))

    def _seats(
        self,
        kind: Kind,
        use: dict[tuple[int, ...], Sum],
        is_whole: bool,
        most: int,
    ) -> dict[int, int]:
        """By host: the variable for how many of this kind it gets."""
        room, slots = self._empty.room(kind), self._empty.slots(kind)
        found = {}
        for host in np.flatnonzero(room).tolist():
            limit = min(room[host], most)
            count = found[host] = self._variable(limit, is_whole)
            for key, amount in _takes(kind, host, ()):
                use[key].append((count, amount))
            shares: Sum = [(count, -kind.parts)]
            for part in np.flatnonzero(slots[host] * kind.parts).tolist():
                share = self._variable(min(slots[host, part], limit), is_whole)
                shares.append((share, 1))
                if kind.parts > 1:
                    self._rows.append(([(count, 1), (share, -1)], 0, math.inf))
                for number, amount in enumerate(kind.each):
                    use[host, part, number].append((share, amount))
            self._rows.append((shares, 0, 0))
        return found

    def _room(self, kind: Kind, weight: int) -> Sum:
        """As if no other flavor were booted."""
        use: dict[tuple[int, ...], Sum] = collections.defaultdict(list)
        counts = self._seats(kind, use, True, 10**6)
        self._limit(use)
        return [(count, weight) for count in counts.values()]

    def _limit(self, more: dict[tuple[int, ...], Sum]) -> None:
        for key in {*self._use, *more}:
            # Memory in MiB would dwarf the solver's tolerances.
            scale = self._amount(self._empty, key)
            row = [*self._use.get(key, ()), *more.get(key, ())]
            free = self._amount(self._site, key) / scale
            self._rows.append(
                ([(v, f / scale) for v, f in row], -math.inf, free)
            )

    def _amount(self, site: Site, key: tuple[int, ...]) -> int:
        return int((site.roots if len(key) == 2 else site.parts)[key])

    def _variable(self, most: float, is_whole: bool = True) -> int:
        self._most.append(most)
        self._is_whole.append(is_whole)
        return len(self._most) - 1

    def _solve(self, goal: Sum, sign: int, seconds: float) -> Bound:
        costs = np.zeros(len(self._most))
        for variable, factor in goal:
            costs[variable] = sign * factor
        sums, lows, highs = zip(*self._rows, strict=True)
        cells = [(f, r, v) for r, row in enumerate(sums) for v, f in row]
        factors, *places = zip(*cells, strict=True)
        matrix = sparse.coo_array((factors, places), (len(sums), len(costs)))
        result = optimize.milp(
            costs,
            integrality=self._is_whole,
            bounds=optimize.Bounds(0, self._most),
            constraints=optimize.LinearConstraint(matrix, lows, highs),
            options={'time_limit': seconds},
        )
        # SciPy gives no bound where HiGHS found no solution.
        if result.mip_dual_bound is None:
            return Bound(None, result.status == 2)
        value = sign * math.ceil(result.mip_dual_bound - 1e-4)
        return Bound(value, result.success and not self._is_relaxed)


def _takes(
    kind: Kind, host: int, parts: Iterable[int]
) -> list[tuple[tuple[int, ...], int]]:
    return [
        *(((host, number), amount) for number, amount in enumerate(kind[:2])),
        *(
            ((host, part, number), amount)
            for part in parts
            for number, amount in enumerate(kind.each)
        ),
    ]

"""Moves every server off some hosts, with as few other moves as it can."""

from collections.abc import Iterator, Sequence
import dataclasses
import random

import numpy as np

from rp_weigher.sandbox.migration import destinations
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.movables import MovableServer
from rp_weigher.sandbox.migration.relocation import Mover

# Other orders are tried until so many servers have been sketched, but no
# more than so many times.
EFFORT, MAX_ORDERS = 1500, 24
# The deepest chain: a server moves for one that moves for another.
DEPTH = 2

_Attempt = tuple[list[MovableServer], DestinationPolicy]


def vacate(mover: Mover, hosts: Sequence[int], budget: int) -> None:
    """As far as it can within so many moves."""
    cluster, start = mover.cluster, len(mover.cluster.moves)
    closed = np.isin(cluster.hosts, hosts)
    policy = DestinationPolicy(closed)
    # By server that may move: how many hosts have room for it.
    places = mover.checks.ask_each(
        cluster.movables_on(hosts),
        lambda movable: len(mover.destinations.targets(movable, policy)),
    )

    def run(attempt: _Attempt) -> tuple[int, ...]:
        _move_all(mover, *attempt, start + budget)
        moves = cluster.moves[start:]
        return (
            int(np.count_nonzero(closed[cluster.where])),
            len(moves),
            sum(move.movable.memory_mb for move in moves),
        )

    # In an evacuation no room is freed, so some may be known to stay.
    hoped_for = min(len(places), budget)
    if mover.checks.permit.is_evacuation:
        hoped_for = min(hoped_for, sum(map(bool, places.values())))
        # That is quick to take back, and the first attempt usually holds.
        run(next(_attempts(mover, places, policy, budget)))
        if len(cluster.moves) - start == hoped_for:
            return
        cluster.undo(start)
    tried: list[tuple[tuple[int, ...], int, _Attempt]] = []
    for attempt in _attempts(mover, places, policy, budget):
        with cluster.sketch():
            tried.append((run(attempt), len(tried), attempt))
            # None could do better.
            if len(cluster.moves) - start == hoped_for and all(
                closed[move.source] for move in cluster.moves[start:]
            ):
                break
    # Nova may choose other devices or nodes than the sketch did.
    real = []
    for hoped, number, attempt in sorted(tried)[:3]:
        real.append((run(attempt), number, attempt))
        if real[-1][0] <= hoped:
            break
        cluster.undo(start)
    if min(real) is not real[-1] or len(cluster.moves) == start:
        cluster.undo(start)
        run(min(real)[2])


def _attempts(
    mover: Mover,
    places: dict[MovableServer, int],
    policy: DestinationPolicy,
    budget: int,
) -> Iterator[_Attempt]:
    """Those with the fewest places to go are first, then the largest."""
    movables = list(places)
    if budget < len(movables):
        # Whole hosts, as many as can be.
        sizes = mover.cluster.population()
        movables.sort(key=lambda p: (sizes[p.host], p.host, p.memory_mb))
        yield movables, policy
        return
    largest = relocation.largest_first(movables)
    hardest = sorted(largest, key=places.__getitem__)
    if destinations.spreads_by_default():
        yield hardest, dataclasses.replace(policy, spreads=True)
    yield hardest, policy
    yield largest, policy
    chance, ranks = random.Random(0), {p: n for n, p in enumerate(hardest)}
    for _ in range(min(MAX_ORDERS, EFFORT // max(len(movables), 1))):
        noise = np.array([chance.random() < 0.3 for _ in policy.closed], float)
        blurred = {
            p: (ranks[p] + 1) * chance.uniform(0.2, 1) for p in movables
        }
        order = sorted(movables, key=blurred.__getitem__)
        yield order, dataclasses.replace(policy, reluctance=noise)


def _move_all(
    mover: Mover,
    order: Sequence[MovableServer],
    policy: DestinationPolicy,
    limit: int,
) -> None:
    cluster, bench = mover.cluster, mover.cluster.bench
    waiting = list(order)
    # All that can go directly do, before any other server is disturbed.
    for depth in range(DEPTH + 1):
        hopeless = set()
        for movable in waiting:
            mark, kind = len(cluster.moves), mover.checks.likeness(movable)
            if mark >= limit or kind in hopeless:
                continue
            why = f'empties {bench.name_of(movable.host)}'
            if not mover.relocate(movable, policy, why, depth):
                hopeless.add(kind)
            elif len(cluster.moves) > limit:
                cluster.undo(mark)
        waiting = [p for p in waiting if policy.closed[p.host]]

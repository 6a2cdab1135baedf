"""``plan consolidate``: the most hosts emptied, or devices made usable."""

import collections
from collections.abc import Sequence
import functools
import heapq

import numpy as np

from rp_weigher import exceptions
from rp_weigher.planner import gains
from rp_weigher.planner import shortcuts
from rp_weigher.planner.desk import Desk
from rp_weigher.planner.plan import Plan
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.migration import relocation
from rp_weigher.sandbox.migration.board import Move
from rp_weigher.sandbox.migration.relocation import Taste

HOSTS, DEVICES = 'hosts', 'devices'
# Devices are made usable for so many flavors.
MAX_FLAVORS = 8


def plan(
    desk: Desk,
    goals: Sequence[str] = (HOSTS, DEVICES),
    flavors: Sequence[str] = (),
) -> Plan:
    """``flavors`` are those to make room for. Raises Error."""
    board = desk.board
    terms = _terms(desk, flavors) if DEVICES in goals else {}
    desk.watch({'Empty hosts': desk.empty_hosts})
    for name, (counter, _) in terms.items():
        desk.watch(
            {f'Room for {name}': functools.partial(counter.total, board.hosts)}
        )
    made: list[Move] | None = None
    # Either goal's moves can open the way for more of the other's.
    while made != board.moves and desk.moves_left > 0:
        made = list(board.moves)
        if HOSTS in goals:
            _empty_hosts(desk)
        if terms:
            closed = (board.population() == 0) & (HOSTS in goals)
            why = 'makes room on' if flavors else 'makes devices usable on'
            taste = Taste(closed, may_worsen=False)
            gains.Gains(desk, list(terms.values()), taste, why).raise_by(None)
        shortcuts.take(
            desk,
            lambda: [
                desk.empty_hosts(),
                *(c.total(board.hosts) for c, _ in terms.values()),
            ],
        )
    result = desk.plan()
    if DEVICES in goals and HOSTS not in goals and not terms:
        result.notes.append('No flavor asks for devices that a host has.')
    return result


def _terms(desk: Desk, names: Sequence[str]) -> dict[str, tuple[Counter, int]]:
    """By flavor: its counter, and what one server of it is worth."""
    bench = desk.bench
    if names:
        counters = {n: bench.counter(bench.flavor_named(n)) for n in names}
        return {name: (c, c.devices() or 1) for name, c in counters.items()}
    in_use = collections.Counter(
        p.server.flavor.name for p in desk.board.pieces
    )
    terms = {}
    for name, flavor in bench.cloud.flavors.items():
        try:
            counter = bench.counter(flavor)
        except exceptions.Error:
            continue
        if devices := counter.devices():
            terms[name] = counter, devices
    # Those that hold the most devices now, and the one that needs the most.
    kept = sorted(terms, key=lambda name: -in_use[name] * terms[name][1])
    widest = sorted(kept, key=lambda name: -terms[name][1])[:1]
    return {
        n: terms[n] for n in list(dict.fromkeys(widest + kept))[:MAX_FLAVORS]
    }


def _empty_hosts(desk: Desk) -> None:
    """The cheapest first. A host that proves dearer waits its turn again."""
    board = desk.board
    waiting = [
        entry
        for host in board.hosts.tolist()
        if (entry := _estimate(desk, host))
    ]
    heapq.heapify(waiting)
    while waiting and waiting[0][0] <= desk.moves_left:
        cost, memory, host = heapq.heappop(waiting)
        if not (now := _estimate(desk, host)):
            continue
        if now[0] <= cost:
            with board.sketch():
                mark = len(board.moves)
                is_possible = _vacate(desk, host)
                now = len(board.moves) - mark, memory, host
            if not is_possible:
                continue
        if now[0] > cost:
            heapq.heappush(waiting, now)
            continue
        mark = len(board.moves)
        if not _vacate(desk, host) or desk.moves_left < 0:
            board.undo(mark)


def _estimate(desk: Desk, host: int) -> tuple[int, int, int] | None:
    """The moves and the memory, at the least; None if it cannot be emptied."""
    pieces = desk.board.on[host].values()
    if desk.board.strangers[host] or any(map(desk.referee.why_fixed, pieces)):
        return None
    return (
        (len(pieces), sum(p.memory_mb for p in pieces), host)
        if pieces
        else None
    )


def _vacate(desk: Desk, host: int) -> bool:
    board, population = desk.board, desk.board.population()
    # The hosts with the fewest servers are the next to be emptied.
    taste = Taste(
        population == 0, reluctance=_next_in_line(desk), may_worsen=False
    )
    taste, why = taste.without(host), f'empties {desk.bench.name_of(host)}'
    pieces = [piece for _, piece in sorted(board.on[host].items())]
    return all(
        desk.mover.relocate(piece, taste, why)
        or desk.mover.make_way(piece, taste, why, 1, most=1)
        for piece in relocation.largest_first(pieces)
    )


def _next_in_line(desk: Desk) -> Floats:
    """By host: above 0 if the moves that are left could empty it too."""
    population = desk.board.population()
    order = np.argsort(population, kind='stable')
    within = order[population[order].cumsum() <= desk.moves_left]
    reluctance = np.zeros(len(population))
    reluctance[within] = 1 / np.maximum(population[within], 1)
    return reluctance

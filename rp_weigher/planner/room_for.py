"""``plan room-for``: the fewest moves after which a flavor boots."""

import collections

import numpy as np

from rp_weigher.planner import gains
from rp_weigher.planner import shortcuts
from rp_weigher.planner.desk import Desk
from rp_weigher.planner.offers import MAX_CLEARED
from rp_weigher.planner.plan import Plan
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.migration import clearings
from rp_weigher.sandbox.migration.board import Piece
from rp_weigher.sandbox.migration.relocation import Taste

# Of the hosts that came nearest, the servers of so many are named.
_HOSTS_NAMED = 3


def plan(
    desk: Desk, flavor: str, count: int = 1, project_id: str | None = None
) -> Plan:
    """Raises Error."""
    board, bench = desk.board, desk.bench
    fields = {'project_id': project_id} if project_id else {}
    counter = bench.counter(bench.flavor_named(flavor), **fields)

    def fits() -> int:
        return counter.total(board.hosts)

    desk.watch({f'Room for {flavor}': fits})
    taste = Taste(np.zeros(len(board.hosts), bool))
    search = gains.Gains(
        desk, [(counter, 1)], taste, f'makes room for {flavor} on'
    )
    before = now = fits()
    # One round is enough, unless a provider that hosts share runs out.
    while now < count:
        mark = len(board.moves)
        search.raise_by(count - now)
        if (now := fits()) <= before:
            board.undo(mark)
            now = before
            break
        before = now
    shortcuts.take(desk, lambda: min(fits(), count))
    if now >= count:
        made = desk.plan()
    elif not counter.sizes.sizings:
        made = desk.plan(
            f'no host could take {flavor}, even if empty: '
            + _never(desk, counter)
        )
    else:
        made = desk.plan(
            f'there is room for {now} of {flavor}, and not {count}',
            _in_the_way(desk, search.worth),
        )
    if unknown := bench.overlooked(counter.filtering.demand):
        made.notes.append(
            f'The room for {flavor} is unchecked for {" and ".join(unknown)}.'
        )
    return made


def _never(desk: Desk, counter: Counter) -> str:
    found = causes.by_build(
        desk.bench.fleet,
        [b.tolist() for b in desk.bench.bins.builds],
        counter.filtering,
    )
    return (
        causes.tally(collections.Counter(found.values()), 3)
        or 'there is no host'
    )


def _in_the_way(desk: Desk, worth: clearings.Worth) -> list[tuple[Piece, str]]:
    """On the hosts that would be the cheapest, if any server could move."""
    board, price = desk.board, clearings.Price()
    offers = [
        min(found, key=lambda each: (each.cost, each.memory_mb))
        for host in board.hosts.tolist()
        if (
            found := clearings.of_host(
                board, host, worth, lambda _: price, MAX_CLEARED, 1
            )
        )
    ]
    stuck = []
    for each in sorted(offers, key=lambda c: c.cost)[:_HOSTS_NAMED]:
        taste = Taste(board.hosts == each.host, worth, is_lossless=True)
        stuck += desk.why_stuck(each.pieces, taste)
    return stuck

"""What an operator might do by hand: the host that looks cheapest, first.

Its servers go, the largest first, each to the fullest host that has room.
"""

from collections.abc import Sequence

import numpy as np

from benchmarks.planning_model import Guest
from benchmarks.planning_model import Kind
from benchmarks.planning_model import Site

Terms = Sequence[tuple[Kind, int]]


def worth(site: Site, terms: Terms) -> int:
    return sum(int(site.room(kind).sum()) * weight for kind, weight in terms)


def make_room(
    site: Site, terms: Terms, budget: int, enough: float
) -> tuple[Site, int]:
    """The site afterwards, and the moves."""
    moves = 0
    while (now := worth(site, terms)) < enough:
        offers = [_in_the_way(site, h, terms) for h in range(len(site.roots))]
        for guests in sorted(filter(None, offers), key=len):
            after = _moved(site, guests, terms, False)
            if (
                after
                and moves + len(guests) <= budget
                and worth(after, terms) > now
            ):
                site, moves = after, moves + len(guests)
                break
        else:
            break
    return site, moves


def empty_hosts(site: Site, budget: int) -> Site:
    for host in np.argsort(site.population(), kind='stable').tolist():
        guests = _largest_first(site, host)
        if len(guests) <= budget and (after := _moved(site, guests, (), True)):
            site, budget = after, budget - len(guests)
    return site


def _largest_first(site: Site, host: int) -> list[Guest]:
    return sorted(
        (guest for guest in site.guests if guest.host == host),
        key=lambda guest: -guest.kind.parts * guest.kind.each[0],
    )


def _in_the_way(site: Site, host: int, terms: Terms) -> list[Guest]:
    alone = Site(site.roots[[host]], site.parts[[host]])
    before, guests = worth(alone, terms), _largest_first(site, host)
    for count, guest in enumerate(guests, 1):
        alone.count_in(guest._replace(host=0), -1)
        if worth(alone, terms) > before:
            return guests[:count]
    return []


def _moved(
    site: Site, guests: Sequence[Guest], terms: Terms, spares_empty: bool
) -> Site | None:
    site = site.copy()
    for guest in guests:
        is_open = site.room(guest.kind) > 0
        is_open[guest.host] = False
        if spares_empty:
            is_open &= site.population() > 0
        if not is_open.any():
            return None
        # Hosts with room for what is wanted are the last to be filled.
        has_room = sum((site.room(kind) > 0 for kind, _ in terms), is_open * 0)
        order = np.lexsort((site.parts[..., 0].sum(1), has_room, ~is_open))
        site.remove(guest)
        site.add(site.guest_on(int(order[0]), guest.kind, True))
    return site

"""Orders hosts by what Placement's summaries say, before Nova loads any.

The hosts of the cycle that it is given have no NUMA nodes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
import heapq
import random
from typing import TypeVar

from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import sieve
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.fit import room

# Where requests race for the same hosts, one in this many more is chosen for
# room, so that the losers and the alternates have somewhere to go.
ROOMY_SHARE = 4

_Host = TypeVar('_Host')


def scores(
    cycle: SchedulingCycle,
    offered: Mapping[str, Sequence[AllocationRequest]],
    known: Mapping[str, float],
) -> dict[str, float]:
    """By host. ``known`` are those that hold from an earlier request."""
    new = {h: claims for h, claims in offered.items() if h not in known}
    # The cycle learns the hosts' policies by ranking them.
    new = new or dict([next(iter(offered.items()))])
    for host, claims in new.items():
        for claim in claims:
            cycle.ledger.reach(host, claim['allocations'])
    if 'PCPU' in cycle.request.classes:
        new = {h: sieve.without_fallback(c) for h, c in new.items()}
    totals = cycle.rank({host: list(held) for host, held in new.items()})
    found = {**known, **dict(zip(new, totals, strict=True))}
    return {host: found[host] for host in offered}


def arrange(
    cycle: SchedulingCycle,
    scores: Mapping[_Host, float],
    failing: Collection[_Host],
    size: int,
    room_on: Callable[[_Host], int],
    chance: random.Random,
) -> tuple[list[_Host], int]:
    """Every host, and how many of them make the first list.

    ``failing`` are those with failed builds. Chance settles a tie.
    """
    hosts, unlikely = list(scores), set(failing)
    chance.shuffle(hosts)
    if cycle.request.has_untracked_pci or 'PCPU' in cycle.request.classes:
        unlikely.update(host for host in hosts if not room_on(host))
    hosts.sort(key=lambda host: (host in unlikely, -scores[host]))
    if not cycle.is_contested:
        return hosts, size
    rest = [host for host in hosts[size:] if host not in unlikely]
    roomy = heapq.nlargest(size // ROOMY_SHARE, rest, key=room_on)
    in_order = dict.fromkeys([*hosts[:size], *roomy, *hosts[size:]])
    return list(in_order), size + len(roomy)


def fits(cycle: SchedulingCycle, host: str) -> int:
    """Roughly how many servers like this one."""
    request = cycle.request
    viewed = cycle.ledger.host(host, request.guest is not None)
    # Nova's fallback query offers it, but the NUMA filter seldom agrees.
    if 'PCPU' in request.classes and 'PCPU' not in viewed.totals():
        return 0
    return min(room.at_most(request, viewed), room.on_node(request, viewed))

"""Orders hosts by what Placement's summaries say, before Nova loads any."""

from collections.abc import Collection, Mapping, Sequence
import heapq
import random

from rp_weigher.scoring import room
from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.request_pass import Pass

# Where requests race for the same hosts, one in this many more is chosen for
# room, so that the losers and the alternates have somewhere to go.
ROOMY_SHARE = 4


def order(
    run: Pass,
    offered: Mapping[str, Sequence[Claim]],
    failing: Collection[str],
    size: int,
    chance: random.Random,
) -> tuple[list[str], int]:
    """Every host, and how many of them make the first list.

    The pass's hosts have no NUMA nodes. ``failing`` have failed builds.
    """
    hosts = list(offered)
    chance.shuffle(hosts)
    for host in hosts:
        for claim in offered[host]:
            run.ledger.reach(host, claim['allocations'])
    totals = run.rank({host: list(offered[host]) for host in hosts})
    scores = dict(zip(hosts, totals, strict=True))
    request, unlikely = run.request, set(failing)

    def fits(host: str) -> int:
        viewed = run.ledger.host(host, request.guest is not None)
        return min(
            room.at_most(request, viewed), room.on_node(request, viewed)
        )

    if request.has_untracked_pci:
        unlikely.update(host for host in hosts if not fits(host))
    hosts.sort(key=lambda host: (host in unlikely, -scores[host]))
    if not run.is_contested:
        return hosts, size
    rest = [host for host in hosts[size:] if host not in unlikely]
    roomy = heapq.nlargest(size // ROOMY_SHARE, rest, key=fits)
    in_order = dict.fromkeys([*hosts[:size], *roomy, *hosts[size:]])
    return list(in_order), size + len(roomy)

"""What each host has to offer to the plan of a request's domains."""

from collections.abc import Iterable, Iterator, Sequence
import functools

from rp_weigher.scoring import model
from rp_weigher.scoring.candidates.ledger import Computes
from rp_weigher.scoring.domains import topology_constraints
from rp_weigher.scoring.fit import room
from rp_weigher.scoring.rules import tiers


def of(
    request: model.Request,
    hosts: Iterable[Sequence[model.Candidate]],
    computes: Computes,
) -> Iterator[topology_constraints.HostOffer]:
    """Takes each host's candidates."""
    rankers = functools.cache(functools.partial(tiers.Tiers, request))
    for candidates in hosts:
        host = candidates[0].host
        tier = rankers(computes.policy(host.uuid)).of(candidates)
        fits = computes.most_servers(host.uuid, room.for_a_plan(request, host))
        yield topology_constraints.HostOffer(host, tier, fits)

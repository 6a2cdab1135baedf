"""Finds when keeping off hosts under pressure would cost other boots.

Stock Nova ignores pressure. If we fill the only hosts that some requests can
use, those are refused, which is worse than a busy host.
"""

from collections.abc import (
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
import functools
import math
from typing import NamedTuple

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.scoring.defragment import need_room
from rp_weigher.scoring.policy import PRESSURE_SPELLINGS, Policy

# A need is down to its last room with fewer places than this, or on a host
# with more than this share of its CPUs, memory or disk in use.
FEW_PLACES, NEARLY_FULL = 4, 0.75
# Where anti-affinity groups have few hosts, each group takes room on most. So
# a calm host this much fuller than one under pressure would run out early.
MOST_LEAD = 0.25
# With less than this share of the room, the hosts under pressure would make
# little difference to how soon the others fill.
LEAST_SHARE = 0.2


class CalmRoom(NamedTuple):
    """What the hosts that are not under pressure can spare."""

    # Those that are nearly full, or hold some need's last room.
    crowded: set[str]
    # If the rest are too few for the request: a need that would suffer.
    at_stake: mixes.Need | None


def under_pressure(
    request: model.Request,
    hosts: Iterable[model.Host],
    policy_of: Callable[[str], Policy],
) -> list[model.Host]:
    """Those that the request would keep off for that reason."""
    return [
        host
        for host in hosts
        if (found := PRESSURE_SPELLINGS.intersection(host.traits))
        and _avoids(request, found, policy_of(host.uuid))
    ]


def calm_room(
    request: model.Request,
    hosts: Sequence[model.Host],
    policy_of: Callable[[str], Policy],
) -> CalmRoom | None:
    """None if no need would be at stake, however full the calm hosts were."""
    avoided = under_pressure(request, hosts, policy_of)
    one = need_room.taken_by(request)
    guesses = need_guesses.for_groups(len(avoided))
    guesses += need_guesses.unasked(request)
    needs = [need_guesses.sized(guess, one) for guess in guesses]
    needs += request.mix.needs if request.mix else ()
    if not needs:
        return None
    calm = [
        host
        for host in hosts
        if not _is_last_resort(request, host, policy_of(host.uuid))
    ]
    withheld = _room(avoided, one)
    if not calm or withheld < LEAST_SHARE * (withheld + _room(calm, one)):
        return None
    each = math.ceil(request.servers / len(calm))
    taken = {name: each * amount for name, amount in one.items()}
    in_use = {host.uuid: _share_in_use(host, one, each) for host in calm}
    full = {uuid for uuid, share in in_use.items() if share > NEARLY_FULL}
    level = MOST_LEAD + min(_share_in_use(host, one, each) for host in avoided)
    ahead = {uuid for uuid, share in in_use.items() if share > level}
    expects_groups = need_guesses.expects_groups(request, len(hosts))
    found = {}
    for need in needs:
        is_frequent = need.is_apart and (expects_groups or not need.is_guess)
        too_full = full | ahead if is_frequent else full
        found[need] = _last_hosts(need, taken, calm, avoided, too_full)
    crowded = full.union(*found.values())
    if len(calm) - len(crowded) >= min(_hosts_wanted(request), len(calm)):
        return CalmRoom(crowded, None)
    # One that is known makes the better reason.
    short = sorted(filter(found.get, found), key=lambda n: (n.is_guess, n))
    return CalmRoom(crowded, next(iter(short), None))


def places_for_groups(request: model.Request, host: model.Host) -> float:
    """With the server on it, for the groups that have few hosts to spare.

    It is infinite if the server takes none of their room.
    """
    needs = request.mix.needs if request.mix else ()
    found = (
        need_room.places(
            need, need_room.amounts(need, need_room.taken_by(request)), host
        )
        for need in needs
        if need.is_apart
    )
    left = (after for before, after in filter(None, found) if after < before)
    return min(left, default=math.inf)


def _hosts_wanted(request: model.Request) -> int:
    """One calm host with room to spare is too few for servers kept apart."""
    group = request.server_group
    if group and model.group_policy(group.policy).sign < 0:
        return math.ceil(request.servers / group.per_host)
    return 1


def _last_hosts(
    need: mixes.Need,
    taken: Mapping[str, int],
    calm: Sequence[model.Host],
    avoided: Sequence[model.Host],
    too_full: set[str],
) -> set[str]:
    """The calm hosts on which the server would take this need's last room."""
    amounts = need_room.amounts(need, taken)
    # Taking its room elsewhere saves nothing, unless it needs several hosts.
    if not need.is_apart and all(
        need_room.places(need, amounts, host) for host in avoided
    ):
        return set()
    places = {h.uuid: need_room.places(need, amounts, h) for h in calm}
    in_all = sum(int(found[0]) for found in places.values() if found)
    last = set()
    for uuid, found in places.items():
        before, after = found or (0, 0)
        elsewhere = 0 if need.is_apart else in_all - int(before)
        # A guess does not know the size of the requests.
        has_few = after + elsewhere < FEW_PLACES and not need.is_guess
        if after < before and (uuid in too_full or has_few):
            last.add(uuid)
    return last


def _is_last_resort(
    request: model.Request, host: model.Host, policy: Policy
) -> bool:
    """Its room is of no help, since servers go to the other hosts first."""
    if host.failed_builds and policy.nova_multipliers.get('build_failure'):
        return True
    return _avoids(request, host.traits, policy)


def _avoids(
    request: model.Request, traits: Collection[str], policy: Policy
) -> bool:
    avoided = _spellings(*policy.avoided_traits).intersection(traits)
    return not request.specs.tolerated.issuperset(
        map(names.canonical, avoided)
    )


@functools.cache
def _spellings(*traits: str) -> frozenset[str]:
    return frozenset[str]().union(*map(names.spellings, traits))


def _room(hosts: Iterable[model.Host], taken: Mapping[str, int]) -> float:
    """How many more such servers they would hold."""
    return math.fsum(
        min((held.free / n for held, n in _limits(host, taken)), default=1)
        for host in hosts
    )


def _share_in_use(
    host: model.Host, taken: Mapping[str, int], servers: int
) -> float:
    """Of whatever is fullest, with so many more such servers."""
    shares = (
        (used + servers * amount) / max(capacity, 1)
        for (capacity, used), amount in _limits(host, taken)
    )
    return max(shares, default=0.0)


def _limits(
    host: model.Host, taken: Mapping[str, int]
) -> Iterator[tuple[model.Inventory, int]]:
    """Its CPUs, memory, own disk and servers, with what one server takes."""
    totals = host.totals()
    for name in model.HOST_CLASSES:
        if taken.get(name) and name in totals:
            yield totals[name], taken[name]
    if host.server_limit:
        yield host.server_limit, 1

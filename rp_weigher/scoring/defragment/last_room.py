"""Finds when keeping off hosts under pressure would cost other boots.

Stock Nova ignores pressure. If we fill the only hosts that some requests can
use, those are refused, which is worse than a busy host.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
import dataclasses
import math

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring.defragment import need_room
from rp_weigher.scoring.policy import PRESSURE_SPELLINGS, Policy

# A need is down to its last room with fewer places than this, or on a host
# with more than this share of its CPUs or memory in use.
FEW_PLACES, NEARLY_FULL = 4, 0.75
# With less than this share of the room, the hosts under pressure would make
# little difference to how soon the others fill.
LEAST_SHARE = 0.2


def noted(
    request: model.Request,
    hosts: Iterable[model.Host],
    policy_of: Callable[[str], Policy],
) -> model.Request:
    """The request, with what pressure on these hosts means for it."""
    calm: list[model.Host] = []
    under_pressure: list[model.Host] = []
    for host in hosts:
        found = PRESSURE_SPELLINGS.intersection(host.traits)
        is_avoided = found and _avoids(request, found, policy_of(host.uuid))
        (under_pressure if is_avoided else calm).append(host)
    if not under_pressure:
        return request
    calm = [
        host
        for host in calm
        if not _is_last_resort(request, host, policy_of(host.uuid))
    ]
    need = request.before_pressure or _at_stake(request, calm, under_pressure)
    return dataclasses.replace(
        request, meets_pressure=True, before_pressure=need
    )


def _at_stake(
    request: model.Request,
    calm: Sequence[model.Host],
    under_pressure: Sequence[model.Host],
) -> mixes.Need | None:
    """A need whose last room the server might take, to keep off pressure.

    Every calm host must be nearly full, or hold some need's last room. A
    guess does not count, since the operator asked us to avoid pressure.
    """
    if not (request.mix and request.mix.needs):
        return None
    one = need_room.taken_by(request)
    withheld = _room(under_pressure, one)
    if not calm or withheld < LEAST_SHARE * (withheld + _room(calm, one)):
        return None
    each = math.ceil(request.servers / len(calm))
    taken = {name: each * amount for name, amount in one.items()}
    full = {host.uuid for host in calm if _is_nearly_full(host, taken)}
    found = {
        need: _last_hosts(need, taken, calm, under_pressure, full)
        for need in request.mix.needs
    }
    if len(full.union(*found.values())) < len(calm):
        return None
    return min(filter(found.get, found), default=None)


def _last_hosts(
    need: mixes.Need,
    taken: Mapping[str, int],
    calm: Sequence[model.Host],
    under_pressure: Sequence[model.Host],
    nearly_full: set[str],
) -> set[str]:
    """The calm hosts on which the server would take this need's last room."""
    amounts = need_room.amounts(need, taken)
    # Taking its room elsewhere saves nothing, unless it needs several hosts.
    if not need.is_apart and all(
        need_room.places(need, amounts, host) for host in under_pressure
    ):
        return set()
    places = {h.uuid: need_room.places(need, amounts, h) for h in calm}
    in_all = sum(int(found[0]) for found in places.values() if found)
    last = set()
    for uuid, found in places.items():
        before, after = found or (0, 0)
        elsewhere = 0 if need.is_apart else in_all - int(before)
        if after < before and (
            uuid in nearly_full or after + elsewhere < FEW_PLACES
        ):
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
    return any(
        trait not in request.specs.tolerated
        and not names.spellings(trait).isdisjoint(traits)
        for trait in policy.avoided_traits
    )


def _room(hosts: Iterable[model.Host], taken: Mapping[str, int]) -> float:
    """How many such servers their CPUs and memory would hold."""
    asked = [(n, taken[n]) for n in model.ROOM_CLASSES if taken.get(n)]
    return math.fsum(
        min((host.free(name) / amount for name, amount in asked), default=1)
        for host in hosts
    )


def _is_nearly_full(host: model.Host, taken: Mapping[str, int]) -> bool:
    return any(
        used + taken[name] > NEARLY_FULL * capacity
        for name, (capacity, used) in host.totals().items()
        if name in model.ROOM_CLASSES and name in taken
    )

"""Finds when keeping off hosts under pressure would cost other boots.

Stock Nova ignores pressure. If we fill the only hosts that some requests can
use, those are refused, which is worse than a busy host.
"""

from collections.abc import Callable, Iterable, Mapping
import math

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import need_room
from rp_weigher.scoring.policy import PRESSURE_SPELLINGS, Policy

# A host is down to its last room for a need with fewer places than this, or
# with more than this share of its CPUs or memory in use.
FEW_PLACES, NEARLY_FULL = 4, 0.75


def at_stake(
    request: model.Request,
    hosts: Iterable[model.Host],
    policy_of: Callable[[str], Policy],
) -> mixes.Need | None:
    """A need whose last room is on a host with no pressure, if all such hosts
    are nearly full or down to the last room for some need.

    A guess does not count, since the operator asked us to avoid pressure.
    """
    calm: list[model.Host] = []
    under_pressure: list[model.Host] = []
    for host in hosts:
        is_calm = PRESSURE_SPELLINGS.isdisjoint(host.traits)
        (calm if is_calm else under_pressure).append(host)
    if not (under_pressure and request.mix):
        return None
    calm = [h for h in calm if not _is_last_resort(h, policy_of(h.uuid))]
    if not calm:
        return None
    each = math.ceil(request.servers / len(calm))
    taken = {n: each * x for n, x in need_room.taken_by(request).items()}
    needs = []
    for need in request.mix.needs:
        amounts = need_room.amounts(need, taken)
        # Nothing is saved by taking its room on another host, unless it
        # needs several.
        if need.is_apart or not all(
            need_room.places(need, amounts, host) for host in under_pressure
        ):
            needs.append((need, amounts))
    found = []
    for host in calm:
        is_nearly_full = _is_nearly_full(host, taken)
        here = []
        for need, amounts in needs:
            before, after = need_room.places(need, amounts, host) or (0, 0)
            if after < before and (is_nearly_full or after < FEW_PLACES):
                here.append(need)
        if not (here or is_nearly_full):
            return None
        found += here
    return min(found, default=None)


def _is_last_resort(host: model.Host, policy: Policy) -> bool:
    """Its room is of no help, since servers go to the other hosts first."""
    return any(
        trait in host.traits for trait in policy.avoided_traits
    ) or bool(
        host.failed_builds and policy.nova_multipliers.get('build_failure')
    )


def _is_nearly_full(host: model.Host, taken: Mapping[str, int]) -> bool:
    return any(
        used + taken[name] > NEARLY_FULL * capacity
        for name, (capacity, used) in host.totals().items()
        if name in model.ROOM_CLASSES and name in taken
    )

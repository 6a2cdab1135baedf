"""Notices that other requests have claimed a host since it was ranked.

Placement books neither NUMA nodes nor the PCI devices outside it, so it grants
every claim on a host whose last one they all want. It also lets a burst fill a
host that other requests need. A request therefore claims, and then reads the
host's usage: of those that overlap, the later ones see the earlier.
"""

from collections.abc import Callable, Mapping
import math

from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.defragment import last_room
from rp_weigher.scoring.fit import room

# For one server. Each costs a claim and its release.
MAX_TIMES = 16
# For one request. Each costs its claims, and a new query to Placement.
MAX_RESTARTS = 2


def has_grown(
    cycle: SchedulingCycle,
    host: str,
    claim: AllocationRequest,
    read_usages: Callable[[str], Mapping[str, int]],
) -> bool:
    """Whether it has new claims that may matter. The cycle learns of them."""
    if not cycle.rules or not (
        room.can_be_refused_late(cycle.request)
        or cycle.judged_for_pressure
        or _places_for_groups(cycle, host) < math.inf
    ):
        return False
    own = claim['allocations'].get(host, {}).get('resources', {})
    summary, usages = cycle.ledger.summaries(host)[host], read_usages(host)
    grown = {
        name: held | {'used': used}
        for name, held in summary['resources'].items()
        if (used := usages.get(name, 0) - own.get(name, 0)) > held['used']
    }
    if grown:
        resources = summary['resources'] | grown
        cycle.reload({host: {**summary, 'resources': resources}})
    return bool(grown)


def is_crowded(cycle: SchedulingCycle, host: str) -> bool:
    """Whether the server takes room there that other requests may need."""
    if _places_for_groups(cycle, host) < last_room.FEW_PLACES:
        return True
    if not cycle.judged_for_pressure:
        return False
    ledger = cycle.ledger
    hosts = [ledger.host(uuid, False) for uuid in cycle.judged_for_pressure]
    calm = last_room.calm_room(cycle.request, hosts, ledger.computes.policy)
    return calm is not None and host in calm.crowded


def _places_for_groups(cycle: SchedulingCycle, host: str) -> float:
    viewed = cycle.ledger.host(host, False)
    return last_room.places_for_groups(cycle.request, viewed)

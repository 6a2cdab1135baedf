"""Notices that other requests have claimed a host since it was ranked.

Placement books neither NUMA nodes nor the PCI devices outside it, so it grants
every claim on a host whose last one they all want. A request therefore claims,
and then reads the host's usage: of those that overlap, the later ones see the
earlier.
"""

from collections.abc import Callable, Mapping

from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.fit import room

# For one server. Each costs a claim and its release.
MAX_TIMES = 16


def is_overtaken(
    cycle: SchedulingCycle,
    host: str,
    claim: AllocationRequest,
    read_usages: Callable[[str], Mapping[str, int]],
    is_last_chance: bool,
) -> bool:
    """Whether new claims may have taken its room. The cycle learns of them."""
    if not (cycle.rules and room.can_be_refused_late(cycle.request)):
        return False
    own = claim['allocations'].get(host, {}).get('resources', {})
    summary, usages = cycle.ledger.summaries(host)[host], read_usages(host)
    grown = {
        name: held | {'used': used}
        for name, held in summary['resources'].items()
        if (used := usages.get(name, 0) - own.get(name, 0)) > held['used']
    }
    if not grown:
        return False
    resources = summary['resources'] | grown
    cycle.reload({host: {**summary, 'resources': resources}})
    return cycle.is_spoken_for(host, is_last_chance)

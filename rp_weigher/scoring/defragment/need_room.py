"""How much room a host has for a need, before and after a server lands."""

import collections
from collections.abc import Mapping
import math

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model

# Each class, what the need asks for, and what the server takes.
Amounts = list[tuple[str, int, int]]


def taken_by(request: model.Request) -> collections.Counter[str]:
    taken = collections.Counter[str]()
    for group in request.groups.values():
        taken.update(group.resources)
    return taken


def amounts(need: mixes.Need, taken: Mapping[str, int]) -> Amounts:
    """The classes that few hosts have come first."""
    found = [(name, n, taken.get(name, 0)) for name, n in need.amounts]
    return sorted(found, key=lambda each: each[0] in model.HOST_CLASSES)


def places(
    need: mixes.Need, amounts: Amounts, host: model.Host
) -> tuple[float, float] | None:
    """How many servers with that need fit, before and after.

    It is None where they would not fit however many CPUs were freed.
    """
    if not need.admits(host.zone, host.traits, host.metadata):
        return None
    totals = host.totals()
    before = host.server_limit.free if host.server_limit else math.inf
    after = before - 1
    for name, amount, taken in amounts:
        if name in totals:
            capacity, used = totals[name]
            free = capacity - used
        # A host with no disk of its own has a shared one.
        elif name == 'DISK_GB':
            continue
        else:
            capacity = free = host.free(name)
        # No server gets more vCPUs than its host has CPUs.
        if name == 'VCPU':
            capacity = math.ceil(capacity / host.cpu_ratio)
        if need.is_guess and name in model.HOST_CLASSES:
            amount = min(amount, capacity or 1)
        if (capacity if name in model.HOST_CLASSES else free) < amount:
            return None
        before = min(before, free / amount)
        after = min(after, (free - taken) / amount)
    return before, after

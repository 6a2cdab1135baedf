"""Keeps room on the hosts that some requests cannot do without.

Servers that keep off a GPU host must go somewhere. They should not crowd the
only hosts with SR-IOV, with some trait, of some size or in some zone.
"""

import collections
import math
from typing import NamedTuple

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import stranding
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import scale

# In steps: the price of the last room for a kind of request.
LAST_ROOM = 10.0
# The price falls with the square root of the servers that would fit on a cloud
# of this many hosts, if all that they can use were like the one at hand.
HOSTS = 8
# The share of it for a need that other parts of the rule also look after: a
# size, or scarce devices.
SHARED = 0.6
# Where every host has the devices, no server is being sent elsewhere. Such a
# need then only decides close calls between hosts, for servers with a device.
CLOSE_CALLS = 0.1
# The share of it for room that is already too little.
TOO_LITTLE = 0.6

_ROOM = model.CPU_CLASSES | {'MEMORY_MB'}


class _Kept(NamedTuple):
    """A need, as this request competes with it."""

    need: mixes.Need
    # Each class, what the need asks for, and what this request takes. The
    # classes that few hosts have come first.
    amounts: list[tuple[str, int, int]]
    last_room: float


class SpecialHosts(rule.Rule):
    """-step * LAST_ROOM / sqrt(1 + HOSTS * share of hosts * servers that fit)

    It is paid for the dearest of the needs that the server takes room from.
    """

    matters = rule.Matters.ROOM
    reads = rule.Reads.HOST

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._kept: list[_Kept] = []
        mix = request.mix
        # That strategy counts traits and sizes itself, in finer steps.
        if not (mix and request.cloud_has_devices) or policy.defragments:
            return
        self._shared = SHARED
        if not stranding.learnt_mix(request, policy):
            # A few requests say too little about sizes and devices.
            self._shared = 0.0
        elif mix.bystanders == 1:
            self._shared = CLOSE_CALLS * scarce.may_take(request, policy)
        taken = collections.Counter[str]()
        for group in request.groups.values():
            taken.update(group.resources)
        kept = (self._keep(need, taken) for need in mix.needs)
        self._kept = [
            each
            for each in kept
            if each.last_room and any(taken for _, _, taken in each.amounts)
        ]

    def applies(self) -> bool:
        return bool(self._kept)

    def score(self, candidate: model.Candidate) -> float:
        return -max([_price(kept, candidate.host) for kept in self._kept])

    def reason(self, candidate: model.Candidate) -> str:
        if not self.score(candidate):
            return ''
        kept = max(self._kept, key=lambda kept: _price(kept, candidate.host))
        need = kept.need
        words = [f'zone {need.zone}'] * bool(need.zone) + list(need.traits)
        words += [name for name, _ in need.amounts if name not in _ROOM]
        return f'room needed for {" with ".join(words) or "large servers"}'

    def _keep(
        self, need: mixes.Need, taken: collections.Counter[str]
    ) -> _Kept:
        amounts = [(name, n, taken[name]) for name, n in need.amounts]
        amounts.sort(key=lambda each: each[0] in _ROOM)
        scarcity = [
            scarce.may_be_scarce(name, self.policy)
            for name, _ in need.amounts
            if name not in _ROOM
        ]
        is_shared = any(scarcity) or not (scarcity or need.traits)
        share = self._shared if is_shared and not need.zone else 1.0
        last_room = LAST_ROOM * share * scale.step(self.policy)
        return _Kept(need, amounts, last_room)


def _price(kept: _Kept, host: model.Host) -> float:
    need, totals = kept.need, host.totals()
    if need.zone and need.zone != (host.zone or mixes.DEFAULT_ZONE):
        return 0.0
    # How many servers with that need fit.
    before = after = math.inf
    for name, amount, taken in kept.amounts:
        if name in totals:
            capacity, used = totals[name]
            free = capacity - used
        else:
            pools = host.pci_pools
            free = sum(p.free for p in pools if p.resource_class == name)
            capacity = free
        # No server gets more vCPUs than its host has CPUs.
        if name == 'VCPU':
            capacity = math.ceil(capacity / host.cpu_ratio)
        if (capacity if name in _ROOM else free) < amount:
            return 0.0
        before = min(before, free / amount)
        after = min(after, (free - taken) / amount)
    if after == before or not all(t in host.traits for t in need.traits):
        return 0.0
    price = kept.last_room / math.sqrt(1 + HOSTS * need.hosts * max(after, 0))
    return price * TOO_LITTLE if before < 1 else price

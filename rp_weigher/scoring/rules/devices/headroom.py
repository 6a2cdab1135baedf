"""Puts a price on a host's room, which rises as the host fills.

Without it, sparing one host's devices would fill the other hosts to the brim.
"""

import math
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import stranding
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import PACK, Policy
from rp_weigher.scoring.rules.devices import scale

# Room is free until this share of a host's CPUs, memory or disk is in use.
FREE_UNTIL = 0.5
# Or this, once the demand is learnt, and so the cost of a GPU host's room too.
ONCE_LEARNT = 0.2
# The price then rises by this power, so that the first servers pay little.
CURVE = 1.5
# In steps. A full host costs more than sparing and stranding can together.
WHEN_FULL = 5.0
# The share of that on a host with devices, if plain servers have no others.
WITH_NO_PLAIN_HOSTS = 0.35
# In steps, times the logarithm of the vCPUs that each CPU runs.
OVERCOMMIT = 11.0
# What is left of that while nobody asks for a device. With less, servers that
# keep off special hosts crowd the rest; with more, they fill those that allow
# no overcommit.
OVERCOMMIT_IF_UNWANTED = 0.7
# A limit on servers fills large hosts while their CPUs are idle, and the price
# on that room crowds the small ones. So with a limit, the price on overcommit
# rises twice as fast above this many vCPUs for each CPU. With no limit, that
# would cost boots.
STEEPER_FROM = 1.75


class Use(NamedTuple):
    """Of a host, with the server on it."""

    # The share in use that the server pays for.
    in_use: float
    # The vCPUs for each CPU: as they are, and as they are priced.
    per_cpu: float
    priced_per_cpu: float


class Headroom(rule.Rule):
    """-step * (WHEN_FULL * fullness + OVERCOMMIT * ln(vCPUs for each CPU))

    Fullness goes from 0, while room is free, to 1. A server with a device does
    not pay for it, since that room was kept for just such servers.
    """

    matters = rule.Matters.ROOM
    reads = rule.Reads.AMOUNTS

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        # If all plain servers land beside devices, no host is being spared.
        mix = stranding.learnt_mix(request, policy)
        self._has_no_plain_hosts = bool(mix and mix.bystanders == 1)
        is_sparing = request.cloud_has_devices
        is_learnt = is_sparing and mix and not self._has_no_plain_hosts
        self._free_until = ONCE_LEARNT if is_learnt else FREE_UNTIL
        self._when_full, self._overcommit = WHEN_FULL, OVERCOMMIT
        self._step = scale.room_step(request, policy)
        if is_sparing and mix and not scarce.is_asked_for(mix, policy):
            # As little as the devices are worth, so that Nova mostly decides.
            self._when_full *= scale.UNWANTED
            self._overcommit *= OVERCOMMIT_IF_UNWANTED
        self._may_take = scarce.may_take(request, policy)
        # A class that the operator wants packed has no price.
        self._priced = {
            name
            for name in model.HOST_CLASSES & request.classes
            if not policy.defragments and policy.strategy_of(name) != PACK
        }
        # Whoever packs CPUs or memory seldom thinks to say so of disks too.
        if self._priced < model.HOST_CLASSES & request.classes:
            self._priced.discard('DISK_GB')
        if request.has_untracked_pci:
            self.reads = rule.Reads.CANDIDATE

    def applies(self) -> bool:
        return self.request.cloud_has_devices and bool(self._priced)

    def score(self, candidate: model.Candidate) -> float:
        in_use, per_cpu, priced = self._after(candidate)
        host = candidate.host
        if host.server_limit and per_cpu > STEEPER_FROM:
            priced *= per_cpu / STEEPER_FROM
        steps = self._overcommit * math.log(priced) if priced > 1 else 0.0
        if fullness := self._fullness(in_use):
            if self._has_no_plain_hosts and scarce.stock(host, self.policy):
                fullness *= WITH_NO_PLAIN_HOSTS
            steps += self._when_full * fullness
        return -self._step * steps

    def reason(self, candidate: model.Candidate) -> str:
        in_use, per_cpu, priced_per_cpu = self._after(candidate)
        is_priced = self._fullness(in_use) or priced_per_cpu > 1 >= per_cpu
        parts = [f'{in_use:.0%} full'] if is_priced else []
        if per_cpu > 1:
            parts.append(f'{per_cpu:.2f} vCPUs for each CPU')
        return ', '.join(parts)

    def _fullness(self, in_use: float) -> float:
        free = self._free_until
        return ((in_use - free) / (1 - free)) ** CURVE if in_use > free else 0

    def _after(self, candidate: model.Candidate) -> Use:
        host, in_use, per_cpu = candidate.host, 0.0, 0.0
        totals = host.totals()
        if limit := host.server_limit:
            in_use = (limit.used + 1) / limit.capacity
        for amounts in candidate.allocations.values():
            for name, amount in amounts.items():
                if name in self._priced and name in totals:
                    capacity, used = totals[name]
                    share = (used + amount) / (capacity or 1)
                    if share > in_use:
                        in_use = share
                    if name == 'VCPU':
                        per_cpu = share * host.cpu_ratio
        if self._may_take and scarce.taken(
            self.request, candidate, self.policy
        ):
            return Use(0.0, per_cpu, per_cpu)
        # Or a GPU host that allows no overcommit would look the least busy
        # until plain servers had filled it. Its ratio counts as halfway up.
        lower_by = max(self.request.highest_cpu_ratio / host.cpu_ratio, 1)
        return Use(in_use, per_cpu, per_cpu * math.sqrt(lower_by))

"""Prefers the place that strands the fewest devices for requests to come."""

import math

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import stranding
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import scale

# Close calls are hundredths of a device, and must outweigh Nova's weighers.
# Whole devices must not outweigh locality. So the scale is logarithmic.
CLOSE_CALL = 0.02
HEIGHT = 0.6 * scale.STEP

# In devices: the cost of starting on a host whose devices are all free, and
# what that, or starting on one device, adds while nothing is known of demand.
WHOLE, UNKNOWN = 0.05, 0.5
# That doubt has fallen to a quarter after so many more requests for a class.
FADING = 4
# What starting on such a host adds if some requests take several devices.
WIDE = 0.1
# WHOLE and WIDE fall to nothing as other servers take this share of the host's
# CPUs or memory, since a request for all its devices would then hardly fit.
WHOLE_UNTIL = 0.3
# The share of its cost that a server with no device pays, if it has plain
# hosts to go to. More would crowd those for the sake of unwanted devices.
WITH_PLAIN_HOSTS = 0.45


class Stranded(rule.Rule):
    """-HEIGHT * asinh(cost / CLOSE_CALL), within ``most_stranded``."""

    matters = rule.Matters.PACKING

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        if request.guest is None and not request.has_untracked_pci:
            self.reads = rule.Reads.AMOUNTS
        if request.cloud_has_devices:
            self._coming = stranding.expected(request, policy)
            mix = stranding.learnt_mix(request, policy)
            has_plain_hosts = not mix or mix.bystanders < 1
            self._plain_share = WITH_PLAIN_HOSTS if has_plain_hosts else 1
            self._plain_share *= scale.bystander_factor(request, policy)
            self._may_take = scarce.may_take(request, policy)
            self._factor = scale.most_stranded(policy) / scale.MOST_STRANDED

    def applies(self) -> bool:
        # Where Nova does not spread, that strategy measures this by itself.
        if self.policy.defragments and not self.policy.spread_by_nova:
            return False
        return self.request.cloud_has_devices and self._coming.has_devices

    def score(self, candidate: model.Candidate) -> float:
        if not (change := self._change(candidate)):
            return 0.0
        cost, factor = change.cost, self._factor
        if taken := self._taken(candidate):
            cost = change.stranded + max(
                self._starting_cost(name, candidate.host, parts, change)
                for name, parts in taken.items()
            )
        else:
            factor *= self._plain_share
        score = -HEIGHT * math.asinh(cost / CLOSE_CALL)
        most = scale.MOST_STRANDED
        return factor * max(min(score, most), -most)

    def reason(self, candidate: model.Candidate) -> str:
        if not (change := self._change(candidate)):
            return ''
        host, said = candidate.host, []
        for name, parts in sorted(self._taken(candidate).items()):
            if self._is_whole(name, host):
                said.append(f'the first {name} of this host')
            elif any(held and held.used for _, held in parts):
                said.append(f'a part-used {name} device')
            elif any(held for _, held in parts):
                said.append(f'a part-used {name} host')
        mix = stranding.learnt_mix(self.request, self.policy)
        return ', '.join([*said, change.in_words(mix)])

    def detail(self, candidate: model.Candidate) -> str:
        return scarce.describe_stock(candidate.host, self.policy)

    def _change(self, candidate: model.Candidate) -> stranding.Change | None:
        """None on a host with no device that the mix asks for."""
        if not scarce.stock(candidate.host, self.policy):
            return None
        free = candidate.host.derived(stranding.FreeCapacity, self._coming)
        return (
            free.change(self.request, candidate) if free.has_devices else None
        )

    def _taken(self, candidate: model.Candidate) -> scarce.Taken:
        if not self._may_take:
            return {}
        taken = scarce.taken(self.request, candidate, self.policy)
        return {n: taken[n] for n in taken if self.policy.packs_device(n)}

    def _starting_cost(
        self,
        name: str,
        host: model.Host,
        parts: scarce.Parts,
        change: stranding.Change,
    ) -> float:
        """Keeps hosts and devices whole, for large requests seen or unseen."""
        requests, is_wide = self._coming.demand(name)
        doubt = (FADING / (FADING + max(requests - 1, 0))) ** 2
        cost = stranding.EMPTINESS_COST * change.emptiness
        if not is_wide:
            cost *= doubt
        if self._is_whole(name, host):
            intact = max(1 - host.share_in_use() / WHOLE_UNTIL, 0)
            cost += (WHOLE + WIDE * is_wide) * intact + UNKNOWN * doubt
        return cost + UNKNOWN * doubt * _starts_a_device(parts)

    def _is_whole(self, name: str, host: model.Host) -> bool:
        capacity, free = scarce.stock(host, self.policy)[name]
        return capacity == free


def _starts_a_device(parts: scarce.Parts) -> bool:
    """Whether it takes only a part of one that is not yet in use."""
    return any(
        held and not held.used and amount < held.capacity
        for amount, held in parts
    )

"""Prefers hosts that keep CPUs and memory for the devices that are left."""

from rp_weigher.scoring import model
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.rules.devices import filling
from rp_weigher.scoring.rules.devices import scale

# A host's free devices are starved when their share is over this many times
# the free share of its CPUs or memory.
STARVED_ABOVE = 1.2
# Starving one device of eight costs two steps, which is also the most.
STARVING = 16 * scale.STEP
MOST = 2 * scale.STEP

_FEEDING = model.CPU_CLASSES | {'MEMORY_MB'}


class Feed(filling.Filling):
    """-STARVING * the change in the share of a class that is starved."""

    def score(self, candidate: model.Candidate) -> float:
        change, _ = self._worst_change(candidate)
        return max(min(-STARVING * change, MOST), -MOST)

    def reason(self, candidate: model.Candidate) -> str:
        change, name = self._worst_change(candidate)
        if not change:
            return ''
        how = 'more' if change > 0 else 'fewer'
        return f'{how} {name} left without CPU or memory'

    def _worst_change(self, candidate: model.Candidate) -> tuple[float, str]:
        before, after = _fed_shares(candidate)
        if after >= 1:
            return 0.0, ''
        stock = scarce.stock(candidate.host, self.policy)
        taken = scarce.taken(self.request, candidate, self.policy)
        changes = []
        for name, devices in taken.items():
            size, free = stock[name]
            if size and self.policy.packs_device(name):
                left = free - sum([amount for amount, _ in devices])
                was = max(free / size - before, 0.0)
                change = max(left / size - after, 0.0) - was
                # That is never a reason to break into a whole host.
                if change > 0 or free < size:
                    changes.append((change, name))
        return max(changes, default=(0.0, ''))


def _fed_shares(candidate: model.Candidate) -> tuple[float, float]:
    """The share of its devices that the host can serve, before and after."""
    totals = candidate.host.totals()
    before = after = 1.0
    for amounts in candidate.allocations.values():
        for name, amount in amounts.items():
            if name in _FEEDING and name in totals:
                capacity, used = totals[name]
                before = min(before, 1 - used / (capacity or 1))
                after = min(after, 1 - (used + amount) / (capacity or 1))
    return STARVED_ABOVE * max(before, 0.0), STARVED_ABOVE * max(after, 0.0)

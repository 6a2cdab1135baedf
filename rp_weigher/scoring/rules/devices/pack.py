"""Prefers part-used hosts, and part-used devices, of a requested class."""

import math

from rp_weigher.scoring import model
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.rules.devices import filling
from rp_weigher.scoring.rules.devices import scale


def packing(
    stock: scarce.Stock, devices: list[tuple[int, model.Inventory | None]]
) -> tuple[float, str]:
    """A step for a part-used host, one for part-used devices, and the slope.

    Outside Placement, the fewer are left, the better: up to the same two
    steps.
    """
    capacity, free = stock
    left = max(free - sum([amount for amount, _ in devices]), 0)
    if capacity is None:
        return 2 * scale.STEP / (1 + left / 2), f'free {{}} left: {left}'
    score = scale.SLOPE * (1 - left / capacity)
    if free == capacity:
        return score, 'the first {} of this host'
    part_used = sum([1 for _, held in devices if held and held.used])
    score += scale.STEP + scale.STEP * part_used / len(devices)
    return (
        score,
        'a part-used {} device' if part_used else 'a part-used {} host',
    )


class Pack(filling.Filling):
    """The mean over the classes taken."""

    def score(self, candidate: model.Candidate) -> float:
        return math.fsum([found[0] for found in self._findings(candidate)])

    def reason(self, candidate: model.Candidate) -> str:
        findings = self._findings(candidate)
        return ', '.join(text.format(name) for _, text, name in findings)

    def detail(self, candidate: model.Candidate) -> str:
        return scarce.describe_stock(candidate.host, self.policy)

    def _findings(
        self, candidate: model.Candidate
    ) -> list[tuple[float, str, str]]:
        stock = scarce.stock(candidate.host, self.policy)
        taken = scarce.taken(self.request, candidate, self.policy)
        findings = []
        for name, devices in taken.items():
            if self.policy.packs_device(name):
                score, text = packing(stock[name], devices)
                findings.append((score / len(taken), text, name))
        return findings

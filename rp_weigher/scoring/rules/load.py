"""Prefers the host whose shared CPUs are measured to be the least busy."""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import REFERENCE, Policy
from rp_weigher.scoring.rules import room
from rp_weigher.scoring.rules.devices import headroom
from rp_weigher.scoring.rules.devices import scale

# These are in steps. From idle to fully busy, apart from the price that rises
# from half. It is small, so that cool hosts still spare their devices.
GENTLE = 1.0
# For passing the target: more than a strategy that packs can make up.
PAST_TARGET = 2.0
# And for each further tenth.
EACH_TENTH_PAST = 1.0
# No load counts as more than 1 + this, which keeps the rule below locality.
MOST_EXCESS = 0.25


class _OfLoad(rule.Rule):
    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._step = scale.step(policy)
        self._vcpus = sum(
            group.resources.get('VCPU', 0) for group in request.groups.values()
        )

    def expected(self, candidate: model.Candidate) -> float:
        """With this server on it."""
        assert self.request.load
        host = candidate.host.shared_cpus()
        return self.request.load.expected(host, self._vcpus)

    def _bounded(self, candidate: model.Candidate) -> float:
        load = self.expected(candidate)
        if load <= 1:
            return load
        return 1 + MOST_EXCESS * (load - 1) / (load - 1 + MOST_EXCESS)


class Cooler(_OfLoad):
    """-step * (GENTLE * load + WHEN_FULL * fullness), as for room."""

    matters = rule.Matters.ROOM
    reads = rule.Reads.HOST

    def applies(self) -> bool:
        return not room.packs(self.policy)

    def score(self, candidate: model.Candidate) -> float:
        load, free = self._bounded(candidate), headroom.FREE_UNTIL
        fullness: float = (max(load - free, 0) / (1 - free)) ** headroom.CURVE
        return -self._step * (GENTLE * load + headroom.WHEN_FULL * fullness)


class WithinTarget(_OfLoad):
    """-step * (PAST_TARGET + EACH_TENTH_PAST * tenths), above the target."""

    matters = rule.Matters.ASSUMED
    reads = rule.Reads.HOST

    def score(self, candidate: model.Candidate) -> float:
        excess = self._bounded(candidate) - self.policy.load_target / 100
        if excess < 1e-9:
            return 0.0
        return -self._step * (PAST_TARGET + EACH_TENTH_PAST * 10 * excess)

    def reason(self, candidate: model.Candidate) -> str:
        is_measured = candidate.host.shared_cpus().load is not None
        return (
            f'CPUs would be {self.expected(candidate):.0%} busy'
            + ' (not measured)' * (not is_measured)
            + ', above the target' * bool(self.score(candidate))
        )


class LoadRule(rule.Combined):
    worth = 10.0
    symmetric = True
    facts = rule.Facts.SETTINGS | rule.Facts.RESOURCES | rule.Facts.LOAD
    preferences = WithinTarget, Cooler, *room.RoomRule.preferences

    def _is_needed(self) -> bool:
        # Whoever picks the reference formula wants exactly that.
        return self.request.minds_load and self.policy.strategy != REFERENCE

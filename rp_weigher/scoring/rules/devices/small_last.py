"""Leaves small hosts until last, where some requests can use no others."""

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import scale

# In steps: the price on the hosts of a need with the top priority.
MOST = 7.5
# Most traits are never asked for. So a guess, unless it is for a device, costs
# nothing on an empty host, and in full once this share of it is in use.
GUESS_FROM = 0.4


class SmallLast(rule.Rule):
    """-step * MOST * priority, for a server with no device."""

    matters = rule.Matters.ROOM
    reads = rule.Reads.HOST

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        # Each need, and whether it is in doubt.
        self._needs: list[tuple[mixes.Need, bool]] = []
        if not self._is_needed() or scarce.may_take(request, policy):
            return
        self._step = scale.room_step(request, policy)
        sure = [*request.mix.needs] if request.mix else []
        sure += need_guesses.for_devices(request, policy)
        self._needs = [(need, False) for need in sure if need.priority]
        guesses = need_guesses.unasked(request)
        self._needs += [(need, True) for need in guesses if need.priority]

    def applies(self) -> bool:
        return bool(self._needs)

    def score(self, candidate: model.Candidate) -> float:
        host = candidate.host
        priority = max([_priority(*each, host) for each in self._needs])
        return -self._step * MOST * priority

    def reason(self, candidate: model.Candidate) -> str:
        if not self.score(candidate):
            return ''
        host = candidate.host
        need, _ = max(self._needs, key=lambda n: _priority(n[0], n[1], host))
        return f'filled last, {need_guesses.in_words(need)}'

    def _is_needed(self) -> bool:
        return self.request.cloud_has_devices and not self.policy.defragments


def _priority(need: mixes.Need, is_in_doubt: bool, host: model.Host) -> float:
    if not need.admits(host.zone, host.traits, host.metadata) or not all(
        name in model.HOST_CLASSES or host.free(name)
        for name, _ in need.amounts
    ):
        return 0.0
    if not is_in_doubt:
        return need.priority
    return need.priority * min(host.share_in_use() / GUESS_FROM, 1)

"""Keeps room on the hosts that some requests cannot do without.

Servers that keep off a GPU host must go somewhere. They should not crowd the
only hosts with SR-IOV, huge pages or some trait, of some size, or in some
zone or aggregate.
"""

from collections.abc import Callable, Mapping
import math
from typing import NamedTuple

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.scoring.defragment import need_room
from rp_weigher.scoring.defragment import stranding
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import scale

# In steps: the price of the last room for a kind that any host could take.
LAST_ROOM = 3.5
# Its factor where one fewer of that kind would fit. Otherwise the server only
# takes leftovers, and a large request's place stays whole.
ONE_FEWER = 2.0
# The share of it for a need that other parts of the rule also look after: a
# size, or scarce devices.
SHARED = 0.5
# The share of it that a server with a device pays for a guess on few hosts.
# More would send it to a host whose devices are all free.
GUESS_WITH_DEVICE = 0.25
# How many hosts a close call takes a cloud to have.
HOSTS = 8

# In steps, from a need's share of the hosts, and how many servers with that
# need fit on this one before and after.
_Curve = Callable[[float, float, float], float]


def last_room(share: float, before: float, after: float) -> float:
    """Next to nothing while there is plenty of room."""
    price = LAST_ROOM / math.sqrt(share) / (1 + share * after) ** 2
    return price * ONE_FEWER if int(after) < int(before) else price


def close_call(share: float, before: float, after: float) -> float:
    """Too flat to send a server anywhere that would strand devices."""
    return 1 / math.sqrt(1 + HOSTS * share * after)


class _Kept(NamedTuple):
    """A need, as this request competes with it."""

    need: mixes.Need
    amounts: need_room.Amounts
    curve: _Curve
    factor: float


class SpecialHosts(rule.Rule):
    """A server pays for the dearest of the needs that it takes room from."""

    matters = rule.Matters.ROOM
    reads = rule.Reads.HOST
    _shared_factor = SHARED

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._kept: list[_Kept] = []
        self._guesses_beside_devices = True
        if not self._is_needed():
            return
        self._step = scale.room_step(request, policy)
        takes_devices = scarce.may_take(request, policy)
        self._shared: tuple[_Curve, float] = last_room, self._shared_factor
        # Guesses are mostly for the servers that keep off the devices' hosts.
        self._guessed = 0.0 if takes_devices else 1.0
        guesses = need_guesses.ever_unasked(request)
        if not (learnt := stranding.learnt_mix(request, policy)):
            if takes_devices:
                # A few requests do not show that whole hosts are wanted.
                self._shared, self._guessed = (last_room, 0), GUESS_WITH_DEVICE
                guesses = [each for each in guesses if each.hosts < 0.5]
            elif policy.own_weigher_multiplier:
                # A few requests are no reason to outweigh that weigher.
                self._shared = last_room, 0
            else:
                guesses += need_guesses.for_devices(request, policy)
        elif learnt.bystanders == 1:
            # Nearly every host has the devices, so no server is being sent
            # elsewhere. The few that have none still draw plain servers.
            self._shared = close_call, 1.0 if takes_devices else 0.0
            self._guesses_beside_devices = False
        taken = need_room.taken_by(request)
        needs = [need_guesses.sized(guess, taken) for guess in guesses]
        needs += request.mix.needs if request.mix else ()
        kept = (self._keep(need, taken) for need in needs)
        self._kept = [
            each
            for each in kept
            if each.factor and any(taken for _, _, taken in each.amounts)
        ]

    def applies(self) -> bool:
        return bool(self._kept)

    def score(self, candidate: model.Candidate) -> float:
        host = candidate.host
        return -max([self._price(kept, host) for kept in self._kept])

    def reason(self, candidate: model.Candidate) -> str:
        if not self.score(candidate):
            return ''
        host = candidate.host
        kept = max(self._kept, key=lambda kept: self._price(kept, host))
        return f'room {need_guesses.in_words(kept.need)}'

    def _is_needed(self) -> bool:
        # That strategy counts traits and sizes itself, in finer steps.
        return self.request.cloud_has_devices and not self.policy.defragments

    def _keep(self, need: mixes.Need, taken: Mapping[str, int]) -> _Kept:
        amounts = need_room.amounts(need, taken)
        scarcity = [
            scarce.may_be_scarce(name, self.policy)
            for name, _ in need.amounts
            if name not in model.HOST_CLASSES
        ]
        is_shared = any(scarcity) or not (scarcity or need.marks)
        curve: _Curve = last_room
        factor = 1.0
        if need.is_guess:
            factor = self._guessed
        elif is_shared and not (need.zone or need.is_apart):
            curve, factor = self._shared
        return _Kept(need, amounts, curve, factor * self._step)

    def _price(self, kept: _Kept, host: model.Host) -> float:
        need = kept.need
        if (
            need.is_guess
            and not self._guesses_beside_devices
            and scarce.stock(host, self.policy)
        ):
            return 0.0
        before, after = need_room.places(need, kept.amounts, host) or (0, 0)
        if after == before:
            return 0.0
        # The real requests may be smaller than the guess, and still fit.
        if need.is_guess:
            before = max(before, 1)
        price = kept.factor * kept.curve(need.hosts, before, max(after, 0))
        # The less a host has, the longer it would take to have room again.
        return price * min(max(before, 0), 1)

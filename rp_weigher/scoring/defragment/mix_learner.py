"""Learns the mix from recent requests, in bounded memory."""

import collections
import copy
import dataclasses
import threading

from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy

# The mix is reviewed after 1, 2, 4, ... requests, then this often.
REVIEW_EVERY = 256
# What is kept at each such review: a half-life of about 2,300 requests.
DECAY = 0.925
# Each new mix empties the caches, so noise must not make one.
DRIFT = 0.06
MAX_COUNTED = 4 * mixes.MAX_SHAPES
# So that one large request does not stand for the whole cloud.
MAX_SERVERS = 32
# A profile is as good as this many requests.
PROFILE_WORTH = 128


class Learner:
    """Safe across threads. Each process learns from the requests it serves."""

    def __init__(self, profile: mixes.Mix | None = None) -> None:
        self.mix = profile
        self._lock = threading.Lock()
        self._counts: dict[mixes.Shape, float] = {}
        self._requests = 0
        self._next_review = 1
        # Recent servers with no scarce device: all, and those beside some.
        self._plain = self._bystanders = 0.0
        if profile:
            total = sum(weight for _, weight in profile.weights)
            for shape, weight in profile.weights:
                self._counts[shape] = PROFILE_WORTH * weight / total
            self._next_review = PROFILE_WORTH // 8

    def prepare(self, request: model.Request, servers: int) -> model.Request:
        """Call once for each request. Returns it with its mix and its size.

        It learns under any strategy: an aggregate, or a SIGHUP, may ask for
        ``defragment``.
        """
        mix = self.learn(request, servers)
        return dataclasses.replace(request, mix=mix, servers=servers)

    def learn(self, request: model.Request, servers: int) -> mixes.Mix:
        """The mix to place this request by."""
        shape = shape_of(request)
        with self._lock:
            count = self._counts.get(shape, 0.0)
            self._counts[shape] = count + min(max(servers, 1), MAX_SERVERS)
            self._requests += 1
            if self.mix is None or self._requests >= self._next_review:
                self.mix = self._review()
            elif not count and not self.mix.classes >= shape.totals().keys():
                self.mix = mixes.Mix.of(self._counts, self._bystander_share())
            return self.mix

    def learn_landing(
        self,
        request: model.Request,
        candidate: model.Candidate,
        policy: Policy,
    ) -> None:
        """Call with each server that is placed."""
        if not scarce.taken(request, candidate, policy):
            self.learn_plain(bool(scarce.stock(candidate.host, policy)))

    def learn_plain(self, is_beside_devices: bool) -> None:
        """Of a server that took no scarce device."""
        with self._lock:
            self._plain += 1
            self._bystanders += is_beside_devices

    def copy(self) -> 'Learner':
        with self._lock:
            other = copy.copy(self)
            other._counts = dict(self._counts)
        return other

    def _review(self) -> mixes.Mix:
        latest = mixes.Mix.of(self._counts, self._bystander_share())
        self._next_review += min(self._requests, REVIEW_EVERY)
        if self._requests >= REVIEW_EVERY:
            kept = collections.Counter(self._counts).most_common(MAX_COUNTED)
            self._counts = {s: DECAY * n for s, n in kept if n > 0.01}
            self._plain *= DECAY
            self._bystanders *= DECAY
        if (
            self.mix
            and self.mix.bystanders == latest.bystanders
            and (self.mix.familiar ^ latest.familiar) <= model.HOST_CLASSES
            and (mixes.distance(self.mix, latest) < DRIFT)
        ):
            return self.mix
        return latest

    def _bystander_share(self) -> float:
        """In quarters, so that noise makes no new mix."""
        if not self._plain:
            return self.mix.bystanders if self.mix else 1.0
        return round(4 * self._bystanders / self._plain) / 4


def shape_of(request: model.Request) -> mixes.Shape:
    pieces: collections.Counter[mixes.Piece] = collections.Counter()
    for suffix, group in request.groups.items():
        required = tuple(sorted(group.required)) if suffix else ()
        forbidden = tuple(sorted(group.forbidden)) if suffix else ()
        for name, amount in group.resources.items():
            pieces[mixes.Piece(name, amount, 1, required, forbidden)] += 1
    for pci in request.pci_requests:
        if not pci.groups and pci.port is None and pci.specs:
            ids = (pci.specs[0].get(k) for k in ('vendor_id', 'product_id'))
            pieces[mixes.Piece(device_kinds.pci_class(*ids), 1)] += pci.amount
    plain = request.groups.get('')
    return mixes.Shape(
        tuple(
            piece._replace(times=times)
            for piece, times in sorted(pieces.items())[: mixes.MAX_PIECES]
            if piece.amount > 0
        ),
        tuple(sorted(request.required_traits)),
        tuple(sorted(plain.forbidden)) if plain else (),
        len(request.guest.cells) if request.guest else 0,
    )

"""Learns the mix from the requests that were placed, in bounded memory."""

import collections
from collections.abc import Collection, Iterator
import copy
import dataclasses
import math
import threading
import time
from typing import NamedTuple

from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.scoring.defragment import need_learner
from rp_weigher.scoring.defragment import small_hosts
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy

# The mix is reviewed after 1, 2, 4, ... requests, then this often.
REVIEW_EVERY = 256
# What is kept at each such review: a half-life of about 2,300 requests.
DECAY = 0.925
# Each new mix empties the caches, so noise must not make one.
DRIFT = 0.06
# The rules trust a mix by its size, so it is also replaced once it rests on
# only this share of the requests.
OUTGROWN = 0.6
MAX_COUNTED = 16 * mixes.MAX_SHAPES
# A profile is as good as this many requests.
PROFILE_WORTH = 128
# The busiest project counts for no more than the next busiest. It may always
# count for this many requests, or another's first boot would be half the mix.
PROJECT_WORTH = 64

# A project's ID, and what it asked for.
_Asked = tuple[str | None, mixes.Shape, mixes.Need]


class Landing(NamedTuple):
    """How a request was placed."""

    # The scarce classes that it took, and those that its host has.
    taken: Collection[str]
    beside: Collection[str]
    # Its host's.
    zone: str | None
    # How many hosts it could choose from; 0 if its host was named.
    hosts: int
    # Its ``Host.metadata``.
    metadata: frozenset[str] = frozenset()


class Learner:
    """Safe across threads. Each process learns from the requests it serves.

    It learns under any strategy: an aggregate, or a SIGHUP, may change that.
    """

    def __init__(self, profile: mixes.Mix | None = None) -> None:
        self.mix = profile
        self.has_seen_devices = False
        self.highest_cpu_ratio = 1.0
        self.survey: mixes.Survey | None = None
        self.load: cpu_load.CloudLoad | None = None
        self._lock = threading.Lock()
        self._counts: dict[_Asked, float] = {}
        self._from_profile: dict[mixes.Shape, float] = {}
        self._needs = need_learner.NeedLearner(profile)
        self._last: tuple[str | None, mixes.Shape] | None = None
        # What the mix's needs were last worked out from.
        self._needs_from: object = None
        self._has_several_projects = False
        self._requests = 0
        self._next_review = 1
        # Recent servers with no scarce device; and by scarce class, those of
        # them that landed beside it, and the servers that took it.
        self._plain = 0.0
        self._beside = collections.defaultdict[str, float](float)
        self._took = collections.defaultdict[str, float](float)
        if profile:
            for shape, weight in profile.weights:
                share = weight / profile.requests
                self._from_profile[shape] = PROFILE_WORTH * share
            self._next_review = PROFILE_WORTH // 8

    def prepare(self, request: model.Request, servers: int) -> model.Request:
        """The request, with its size and with what has been learnt so far."""
        load = self.load
        return dataclasses.replace(
            request,
            mix=self.mix,
            servers=servers,
            cloud_has_devices=self.has_seen_devices,
            highest_cpu_ratio=self.highest_cpu_ratio,
            survey=self.survey,
            load=load if load and time.monotonic() < load.expires else None,
        )

    def learn_placement(
        self,
        request: model.Request,
        candidate: model.Candidate,
        policy: Policy,
        count: int,
    ) -> None:
        """Call once for a request whose servers were all placed.

        It could choose from ``count`` hosts.
        """
        self.has_seen_devices |= request.cloud_has_devices
        self.highest_cpu_ratio = max(
            self.highest_cpu_ratio, request.highest_cpu_ratio
        )
        if survey := request.survey or self.survey:
            self.survey = need_guesses.with_host(survey, candidate.host)
        if (load := request.load) and (
            not self.load or load.expires > self.load.expires
        ):
            self.load = load
        taken = scarce.taken(request, candidate, policy)
        stock = scarce.stock(candidate.host, policy)
        zone, metadata = candidate.host.zone, candidate.host.metadata
        self.learn(request, Landing(taken, stock, zone, count, metadata))

    def learn(
        self, request: model.Request, landing: Landing | None = None
    ) -> None:
        shape = shape_of(request)
        asked = request.project_id, shape
        if landing:
            need = need_on(request, shape, landing.zone, landing.metadata)
        else:
            need = need_learner.need_of(shape)
        with self._lock:
            last, self._last = self._last, asked
            self._has_several_projects |= bool(last and last[0] != asked[0])
            # A project that repeats itself tells nothing about the others.
            if asked == last and self._has_several_projects:
                return
            key = *asked, need
            self._counts[key] = self._counts.get(key, 0.0) + 1
            self._requests += 1
            if landing:
                self._note(request, need, landing)
            if self.mix is None or self._requests >= self._next_review:
                self.mix = self._review()
            elif not self.mix.classes >= shape.totals().keys():
                self.mix = self._latest()
            self.update_needs()

    def update_needs(self) -> None:
        """The mix takes in the survey too, so that its record is enough to
        repeat a decision.
        """
        given = self._needs.needs, self.survey, self._next_review
        if self.mix is None or given == self._needs_from:
            return
        needs = self._needs.needs
        if survey := self.survey:
            counts = collections.defaultdict[mixes.Need, float](float)
            for _, need, count in self._capped() if survey.sizes else ():
                counts[need] += count
            requests = small_hosts.demand(counts)
            rare = (need.beyond(survey.common) for need in needs)
            needs = small_hosts.learnt(rare, survey.sizes, requests)
            self.survey = small_hosts.guessed(survey, requests)
        self._needs_from = self._needs.needs, self.survey, self._next_review
        if self.mix.needs != needs:
            self.mix = dataclasses.replace(self.mix, needs=needs)

    def copy(self) -> 'Learner':
        with self._lock:
            other = copy.copy(self)
            for name in '_counts', '_beside', '_took':
                setattr(other, name, getattr(self, name).copy())
            other._needs = self._needs.copy()
        return other

    def _note(
        self, request: model.Request, need: mixes.Need, landing: Landing
    ) -> None:
        group = request.server_group
        # Under affinity only a group's first member has a choice of hosts.
        must_join = group and group.policy == 'affinity' and landing.hosts == 1
        if landing.hosts and not must_join:
            hosts = landing.hosts
            # Its last member had no choice of the other members' hosts.
            if group and group.policy == 'anti-affinity':
                hosts = max(hosts - request.servers + 1, 1)
                self._needs.learn_of_group(need, hosts)
            self._needs.learn(need, hosts)
        for name in landing.taken:
            self._took[name] += 1
        if not landing.taken:
            self._plain += 1
            for name in landing.beside:
                self._beside[name] += 1

    def _review(self) -> mixes.Mix:
        self._needs.review()
        latest = self._latest()
        self._next_review += min(self._requests, REVIEW_EVERY)
        if self._requests >= REVIEW_EVERY:
            kept = collections.Counter(self._counts).most_common(MAX_COUNTED)
            self._counts = {a: DECAY * n for a, n in kept if n > 0.01}
            self._from_profile = {
                shape: DECAY * n
                for shape, n in self._from_profile.items()
                if n > 0.01
            }
            # Hosts come and go, so the survey must in time be made again.
            if survey := self.survey:
                hosts = survey.hosts * DECAY
                self.survey = dataclasses.replace(survey, hosts=hosts)
            self._plain *= DECAY
            for counts in self._beside, self._took:
                for name in counts:
                    counts[name] *= DECAY
        if (
            self.mix
            and self.mix.bystanders == latest.bystanders
            and self.mix.classes == latest.classes
            and self.mix.requests > latest.requests * OUTGROWN
            and mixes.distance(self.mix, latest) < DRIFT
        ):
            return self.mix
        return latest

    def _latest(self) -> mixes.Mix:
        counts = collections.defaultdict[mixes.Shape, float](float)
        for shape, _, count in self._capped():
            counts[shape] += count
        needs = self.mix.needs if self.mix else ()
        return mixes.Mix.of(counts, self._bystander_share(), needs)

    def _capped(self) -> Iterator[tuple[mixes.Shape, mixes.Need, float]]:
        """The counts, with the busiest project's held to the next one's."""
        for shape, count in self._from_profile.items():
            yield shape, need_learner.need_of(shape), count
        by_project = collections.defaultdict[str | None, float](float)
        for (project, _, _), count in self._counts.items():
            by_project[project] += count
        others = sorted(by_project.values())[-2:-1]
        most = max(*others, PROJECT_WORTH) if others else math.inf
        for (project, shape, need), count in self._counts.items():
            yield shape, need, count * min(most / by_project[project], 1)

    def _bystander_share(self) -> float:
        """In quarters, so that noise makes no new mix."""
        if not self._plain:
            return self.mix.bystanders if self.mix else 1.0
        # Landing beside an NVMe disk takes no CPUs from a GPU.
        counts = self._took or self._beside
        most_wanted = max(counts, key=counts.__getitem__, default='')
        return round(4 * self._beside.get(most_wanted, 0) / self._plain) / 4


def need_on(
    request: model.Request,
    shape: mixes.Shape,
    zone: str | None,
    metadata: frozenset[str],
) -> mixes.Need:
    """Of a request that landed on a host with this zone and metadata."""
    asked = request.metadata | {f'{model.TENANT_KEY}={request.project_id}'}
    met = (p for p in metadata if p in asked or p.partition('=')[0] in asked)
    return need_learner.need_of(shape)._replace(
        zone=(zone or mixes.DEFAULT_ZONE) if request.zone else '',
        metadata=tuple(sorted(met)),
    )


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
        elif pci.port is not None:
            pieces[mixes.Piece(device_kinds.SRIOV_VF, 1)] += pci.amount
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

"""The order in which hosts are tried, once Nova has weighed them.

Packing sends every request of a burst to the hosts with the least room. So
only the first choice packs: the others are chosen for room, and vary.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
import itertools
import math
import random
from typing import NamedTuple, TypeVar

from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle import card_choice
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.fit import room
from rp_weigher.scoring.results import limits
from rp_weigher.scoring.results import ranking
from rp_weigher.scoring.rule import Matters

# The search for room stops at this many hosts that have ample.
ENOUGH_HOSTS = 16

# A difference smaller than this is rounding, not a preference.
_NOISE = 1e-10
# Preferences that only settle ties never add up to this much.
_TIES = 1e-3

# Hosts' UUIDs with Nova's final weights, the heaviest first.
Ranked = Iterable[tuple[str, float]]
_Host = TypeVar('_Host')


class Scatter(NamedTuple):
    """Nova's options of nearly these names."""

    subset_size: int
    shuffles: bool

    @property
    def is_on(self) -> bool:
        return self.shuffles or self.subset_size > 1


def as_nova(
    heaviest_first: list[_Host],
    scatter: Scatter,
    chance: random.Random,
    weight_of: Callable[[_Host], float],
) -> list[_Host]:
    """Stock Nova's order, from the same random numbers that it draws."""
    hosts = heaviest_first[:]
    if scatter.shuffles:
        best = [h for h in hosts if weight_of(h) == weight_of(hosts[0])]
        chance.shuffle(best)
        hosts[: len(best)] = best
    pick = chance.choice(hosts[: scatter.subset_size])
    hosts.remove(pick)
    return [pick, *hosts]


def first(
    ranked: Ranked,
    score_of: Callable[[str], ranking.Score],
    scatter: Scatter,
    chance: random.Random,
) -> str:
    """Scatters as Nova does, but never onto a host that is worse.

    Worse means on anything that matters more than capacity.
    """
    ties, peers = _good_enough(ranked, score_of, scatter)
    chance.shuffle(ties)
    return chance.choice((ties + peers)[: scatter.subset_size])


def for_affinity(
    cycle: SchedulingCycle,
    ranked: Ranked,
    held: Callable[[str], list[AllocationRequest]],
) -> Ranked:
    """The hosts that leave most room for the members that must follow.

    Those that already wait outrank every preference. Those that may still be
    created outrank all that the request did not ask for.
    """
    request, group = cycle.request, cycle.request.server_group
    if not (group and group.policy == 'affinity'):
        return ranked
    hosts = list(ranked)
    known = request.servers + group.coming
    most = max(known, room.FOR_AFFINITY)

    def standing(host: str, weight: float) -> tuple[float, ...]:
        fits = room.of_host(request, cycle.candidates(host, held(host)), most)
        return (
            not _is_ruled_out(hosts[0][1] - weight),
            min(fits, known),
            round(cycle.scores[host].merit(Matters.ASKED), 6),
            min(fits, most),
        )

    if len(hosts) == 1 or not cycle.rules:
        return hosts
    standings = [standing(*each) for each in hosts]
    best = max(standings)
    return [h for h, its in zip(hosts, standings, strict=True) if its == best]


def could_be_first(
    host: str,
    ranked: Sequence[tuple[str, float]],
    score_of: Callable[[str], ranking.Score],
    scatter: Scatter,
) -> bool:
    """Whether it is as heavy as any, or ``first`` might draw it."""
    if ranked[0][1] - dict(ranked).get(host, -math.inf) < _NOISE:
        return True
    ties, peers = _good_enough(ranked, score_of, scatter)
    return host in ties or host in (ties + peers)[: scatter.subset_size]


def _good_enough(
    ranked: Ranked, score_of: Callable[[str], ranking.Score], scatter: Scatter
) -> tuple[list[str], list[str]]:
    """The heaviest with those that are shuffled with it; and the others."""
    hosts = iter(ranked)
    top, top_weight = next(hosts)
    best = score_of(top)
    good_enough = best.merit(Matters.PACKING) - _NOISE
    tie = top_weight - best.total + best.merit(Matters.CAPACITY)
    peers, ties = [], [top]
    for place, (host, weight) in enumerate(hosts, 2):
        may_tie = scatter.shuffles and weight > top_weight - _TIES
        if not may_tie and (
            place > scatter.subset_size or _is_ruled_out(top_weight - weight)
        ):
            break
        score = score_of(host)
        if score.merit(Matters.PACKING) >= good_enough:
            untied = weight - score.total + score.merit(Matters.CAPACITY)
            if may_tie and abs(untied - tie) < _NOISE:
                ties.append(host)
            elif place <= scatter.subset_size:
                peers.append(host)
    return ties, peers


class _Option(NamedTuple):
    host: str
    is_ruled_out: bool
    asked: float
    assumed: float
    room: int


class Others:
    """The hosts to try when the first choice is gone.

    Each has a candidate with room first in its list when it is yielded.
    """

    def __init__(
        self,
        cycle: SchedulingCycle,
        ranked: Ranked,
        held: Callable[[str], list[AllocationRequest]],
        chance: random.Random,
        expand: Callable[[str], None],
    ) -> None:
        """``expand`` adds to a host's candidates, if not all are listed."""
        self._expand = expand
        self._cycle = cycle
        self._ranked = list(ranked)
        self._held = held
        self._chance = chance

    def after_lost_claim(self, is_last_chance: bool) -> Iterator[str]:
        options, rest = self._options(())
        if is_last_chance and room.can_be_refused_late(self._cycle.request):
            options.sort(key=self._risk)
        return self._with_candidates([option.host for option in options], rest)

    def alternates(self, taken: Collection[str], count: int) -> Iterator[str]:
        """The last is the boot's last chance, so room comes first there."""
        options, rest = self._options(taken)
        if count > 0 and options[count:]:
            least = room.half_of_most(o.room for o in options)
            last = min(
                options[count - 1 :],
                key=lambda option: (option.is_ruled_out, option.room < least),
            )
            options.remove(last)
            options.insert(count - 1, last)
        return self._with_candidates([option.host for option in options], rest)

    def _risk(self, option: _Option) -> tuple[int, ...]:
        """A last chance gives up any preference for a host with room.

        But stock Nova heeds a group's policy, so mere doubt does not undo it.
        """
        cycle, group = self._cycle, self._cycle.request.server_group
        sign = model.group_policy(group.policy if group else '').sign
        members = room.members_on(cycle.ledger.host(option.host, False), group)
        is_in_doubt = cycle.is_spoken_for(option.host, True)
        fits = option.room if is_in_doubt else room.UNLIMITED
        return option.is_ruled_out, not fits, -sign * members, -fits

    def _options(
        self, taken: Collection[str]
    ) -> tuple[list[_Option], Iterator[str]]:
        """Those that were looked at, in order; and the others."""
        cycle, options, ample = self._cycle, [], 0
        ranked = (
            (host, weight)
            for host, weight in self._ranked
            if host not in taken and self._held(host)
        )
        for host, weight in ranked:
            score = cycle.scores[host]
            fits = max(
                room.of_candidate(cycle.request, candidate)
                for candidate in cycle.candidates(host, self._held(host))
            )
            options.append(
                _Option(
                    host,
                    _is_ruled_out(self._ranked[0][1] - weight),
                    round(score.merit(Matters.ASKED), 6),
                    round(score.merit(Matters.ASSUMED)),
                    fits,
                )
            )
            if (ample := ample + (fits >= room.AMPLE)) == ENOUGH_HOSTS:
                break
        if cycle.is_contested or ample < len(options):
            least = room.half_of_most(o.room for o in options)
            options.sort(
                key=lambda option: (
                    option.is_ruled_out,
                    -option.asked,
                    option.room < least,
                    -option.assumed,
                    self._draw(option.room),
                )
            )
        return options, (host for host, _ in ranked)

    def _draw(self, fits: int) -> float:
        """Sorting by this puts a host first in proportion to its room."""
        return self._chance.expovariate(fits) if fits else math.inf

    def _with_candidates(self, *hosts: Iterable[str]) -> Iterator[str]:
        for host in itertools.chain(*hosts):
            self._expand(host)
            if len(held := self._held(host)) > 1:
                self._choose_candidate(host, held)
            yield host

    def _choose_candidate(
        self, host: str, held: list[AllocationRequest]
    ) -> None:
        """The best of those with room. Chance settles a tie."""
        cycle = self._cycle
        scores = cycle.score_each(host, held)
        rooms = [room.of_candidate(cycle.request, s.candidate) for s in scores]
        least = room.half_of_most(rooms)
        order = self._chance.sample(range(len(held)), len(held))
        merits = {
            number: (
                round(scores[number].merit(Matters.ASSUMED), 6),
                rooms[number] >= least,
                scores[number].total,
            )
            for number in order
        }
        best = max(merits.values())
        tied = [number for number in order if merits[number] == best]
        found = card_choice.cards_of(cycle, host, held[0], may_ask=False)
        card_choice.choose(cycle, host, held, tied, found)


def _is_ruled_out(gap: float) -> bool:
    """Only Nova's build-failure and cross-cell weights open such a gap."""
    return gap > 2 * limits.LINEAR_LIMIT

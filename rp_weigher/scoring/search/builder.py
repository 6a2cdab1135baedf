"""Chooses which of a host's candidates are worth building.

Where there are few different ones, that is all of them. Otherwise it starts
from each kind of device, takes the nearest ones, and then swaps single
devices for as long as the score improves.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
import functools
import itertools
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.search import twins
from rp_weigher.scoring.search.offer import Offer
from rp_weigher.scoring.search.walk import DeadEnds
from rp_weigher.scoring.search.walk import Order
from rp_weigher.scoring.search.walk import Walk

# Up to this many a host are all scored. It covers any 4 devices of 8.
FEW = 70
# Past that: how many devices to start from, and how many swaps to make.
MAX_STARTS = 16
MAX_SWAPS = 8


class Built(NamedTuple):
    candidates: list[AllocationRequest]
    # Whether every other candidate only swaps twins, or groups that are alike.
    is_complete: bool


class Builder:
    """For one host as it is now."""

    def __init__(
        self,
        request: model.Request,
        host: model.Host,
        offer: Offer,
        effort: DeadEnds,
        alike: Sequence[Sequence[str]] = (),
        hard: Sequence[constraints.Constraint] = (),
        observer: twins.Observer = twins.Observer.RULES,
    ) -> None:
        self._request = request
        self._host = host
        implied = [each for rule in hard for each in rule.same_subtrees()]
        subtrees = [s for s in offer.same_subtrees if sorted(s) not in implied]
        self._offer = offer._replace(same_subtrees=subtrees)
        self._effort = effort
        self._hard = hard
        self._observer = observer
        numbers = {s: n for n, own in enumerate(alike) for s in own}
        sets: dict[object, list[str]] = {}
        for suffix, able in offer.able.items():
            within = tuple(suffix in subtree for subtree in subtrees)
            key = numbers.get(suffix, suffix), tuple(able), within
            sets.setdefault(key, []).append(suffix)
        self._sets = list(sets.values())

    def best_few(
        self,
        score: Callable[[AllocationRequest], float],
        preferred: Sequence[constraints.Constraint] = (),
        most: int = FEW,
    ) -> Built:
        walk = self.walk()
        found = list(itertools.islice(walk, most + 1))
        if len(found) <= most and not walk.gave_up:
            return Built(found, True)
        starts = [*self._starts(preferred), *found[:1]]
        scored = [(score(candidate), candidate) for candidate in starts]
        if scored:
            starts += self._climb(score, *max(scored, key=lambda s: s[0]))
        distinct = [c for n, c in enumerate(starts) if c not in starts[:n]]
        return Built(distinct, False)

    def walk(self) -> Walk:
        return self._walk(self.kinds, self._hard)

    def walk_for_filters(self) -> Walk:
        """Fewer candidates, of which one passes if any at all does."""
        if self._hard or self._offer.same_subtrees:
            return self.walk()
        if self._observer is twins.Observer.ANYONE:
            return self.walk()
        coarse = twins.kinds(self._host, self._offer, twins.Observer.FILTERS)
        return self._walk(coarse, ())

    @functools.cached_property
    def kinds(self) -> Mapping[str, int]:
        """By provider: a number that only its twins share."""
        return twins.kinds(self._host, self._offer, self._observer)

    def _walk(
        self,
        kinds: Mapping[str, int],
        rules: Sequence[constraints.Constraint],
        order: Order | None = None,
        offer: Offer | None = None,
    ) -> Walk:
        """Another ``offer`` has its groups placed one by one."""
        return Walk(
            self._request,
            self._host,
            offer or self._offer,
            [[suffix] for suffix in offer.able] if offer else self._sets,
            kinds,
            self._effort,
            rules,
            order,
        )

    def _starts(
        self, preferred: Sequence[constraints.Constraint]
    ) -> Iterator[AllocationRequest]:
        # Even with foreign code, one start for each true twin is enough.
        looks = twins.kinds(self._host, self._offer, twins.Observer.RULES)
        seeds = [*{kind: uuid for uuid, kind in looks.items()}.values()]
        step = -(-len(seeds) // MAX_STARTS) or 1
        # All of the preferred rules, each one alone, and then none.
        wishes = [[rule] for rule in preferred]
        wishes = [list(preferred)] * (len(wishes) > 1) + wishes + [[]]
        for wished in wishes:
            for seed in seeds[::step]:
                order = functools.partial(self._distance, seed)
                walk = self._walk(self.kinds, [*self._hard, *wished], order)
                if (candidate := next(iter(walk), None)) is None:
                    break
                yield candidate

    def _distance(self, seed: str, uuid: str, taken: Sequence[str]) -> float:
        host = self._host
        place, distance = places.place_of(host, uuid), 0.0
        for other in taken or [seed]:
            theirs = places.place_of(host, other)
            distance -= len(place.switches & theirs.switches)
            distance -= bool(place.shares_node(theirs))
        return distance - 0.5 * (self.kinds[uuid] == self.kinds[seed])

    def _climb(
        self,
        score: Callable[[AllocationRequest], float],
        best: float,
        candidate: AllocationRequest,
    ) -> Iterator[AllocationRequest]:
        for _ in range(MAX_SWAPS):
            scored = [(score(each), each) for each in self._swaps(candidate)]
            total, better = max(scored, key=lambda s: s[0], default=(best, {}))
            if total <= best:
                return
            best, candidate = total, better
            yield candidate

    def _swaps(
        self, candidate: AllocationRequest
    ) -> Iterator[AllocationRequest]:
        """Those that give one group another provider, or take another base."""
        chosen = {s: candidate['mappings'][s] for s in self._offer.able}
        used, kinds = candidate['allocations'], self.kinds
        bases = self._offer.bases
        own_base = [
            b
            for b in bases
            if b['mappings'].get('') == candidate['mappings'].get('')
        ]
        options = [([b], chosen) for b in bases[:FEW] if b not in own_base]
        for own in self._sets:
            leaving = {kinds[chosen[suffix][0]]: suffix for suffix in own}
            coming = {
                uuid if uuid in used else kinds[uuid]: uuid
                for uuid in reversed(self._offer.able[own[0]])
            }
            options += [
                (own_base, {**chosen, suffix: [uuid]})
                for suffix in leaving.values()
                for uuid in coming.values()
                if [uuid] != chosen[suffix]
            ]
        for its_bases, able in options:
            offer = self._offer._replace(bases=its_bases, able=able)
            yield from self._walk(kinds, self._hard, offer=offer)

"""Lists one host's candidates: a provider for every request group.

Groups that are alike are placed together, and twin providers are used in one
order only, so each candidate comes up once, and not once a permutation.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
import itertools
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.search.offer import Offer
from rp_weigher.scoring.specs import affinity_grammar as grammar

# Rules that nothing meets can have exponentially many near misses. This many
# take about a second.
MAX_DEAD_ENDS = 20_000
# Once a request has met this many in all, each walk is allowed only a few.
MAX_DEAD_ENDS_IN_ALL, FEW_DEAD_ENDS = 100_000, 300

# From a provider, and those taken so far: how soon to try it, lowest first.
Order = Callable[[str, Sequence[str]], float]


class DeadEnds:
    """The dead ends that the walks of one request have met."""

    dead_ends = 0


class _Choice(NamedTuple):
    """A provider for one set of groups."""

    rank: float
    # Equal for providers that are twins, and have given the same so far.
    look: tuple[int, ...]
    uuid: str
    # For how many of the groups.
    room: int


class Walk:
    """``sets`` has every suffixed group once; ``kinds`` names the twins."""

    def __init__(
        self,
        request: model.Request,
        host: model.Host,
        offer: Offer,
        sets: Sequence[Sequence[str]],
        kinds: Mapping[str, int],
        effort: DeadEnds,
        rules: Sequence[constraints.Constraint] = (),
        order: Order | None = None,
    ) -> None:
        self._effort = effort
        is_tired = effort.dead_ends > MAX_DEAD_ENDS_IN_ALL
        self._patience = FEW_DEAD_ENDS if is_tired else MAX_DEAD_ENDS
        self._request = request
        self._host = host
        self._offer = offer
        self._kinds = kinds
        self._order = order
        self._rules = [*rules, *map(_subtree_rule, offer.same_subtrees)]
        ruled = {s for rule in self._rules for s in rule.groups + rule.others}
        # What is likeliest to fail goes first, so that it fails only once.
        self._sets = sorted(
            sets,
            key=lambda s: (s[0] not in ruled, len(offer.able[s[0]]) - len(s)),
        )

    @property
    def gave_up(self) -> bool:
        return self._patience < 0

    def __iter__(self) -> Iterator[AllocationRequest]:
        providers = self._host.providers
        for base in self._offer.bases:
            taken = {u: a['resources'] for u, a in base['allocations'].items()}
            if all(
                amount <= providers[uuid].inventories[name].free
                for uuid, amounts in taken.items()
                for name, amount in amounts.items()
            ):
                start = model.Candidate(self._host, taken, base['mappings'])
                if self._may_hold(start) and self._has_room(start):
                    yield from self._place(0, start)

    def _note_dead_end(self) -> None:
        self._patience -= 1
        self._effort.dead_ends += 1

    def _has_room(self, start: model.Candidate) -> bool:
        return len(self._sets) < 2 or all(
            sum(self._room(uuid, own, start) for uuid in self._able(own))
            >= len(own)
            for own in self._sets
        )

    def _able(self, suffixes: Sequence[str]) -> Sequence[str]:
        return self._offer.able[suffixes[0]]

    def _place(
        self, index: int, so_far: model.Candidate
    ) -> Iterator[AllocationRequest]:
        """Completes it with the sets from this one on."""
        if index == len(self._sets):
            # Nova finds a host's candidates by its root provider.
            if self._host.uuid in so_far.allocations:
                yield _allocation_request(so_far)
            else:
                self._note_dead_end()
            return
        choices = self._choices(index, so_far)
        rooms = [choice.room for choice in reversed(choices)]
        room_from = [*itertools.accumulate(rooms, initial=0)][::-1]

        def fill(
            first: int, left: Sequence[str], most: int, made: model.Candidate
        ) -> Iterator[AllocationRequest]:
            """A twin takes no more groups than the one before it did."""
            if not left:
                yield from self._place(index + 1, made)
                return
            for at in range(first, len(choices)):
                if room_from[at] < len(left) or self.gave_up:
                    if at == first:
                        self._note_dead_end()
                    return
                _, look, uuid, room = choices[at]
                if at and choices[at - 1].look == look:
                    room = min(room, most if at == first else 0)
                for count in range(min(room, len(left)), 0, -1):
                    more = self._with(made, uuid, left[:count])
                    if self._may_hold(more):
                        yield from fill(at + 1, left[count:], count, more)

        yield from fill(0, self._sets[index], 0, so_far)

    def _choices(self, index: int, so_far: model.Candidate) -> list[_Choice]:
        own = self._sets[index]
        served: dict[str, list[int]] = {}
        for number, suffixes in enumerate(self._sets[:index]):
            for uuid in so_far.providers_of(suffixes):
                served.setdefault(uuid, []).append(number)
        used = list(served)
        # What the unsuffixed group takes makes a provider unlike any other.
        for number, uuid in enumerate(so_far.mappings.get('', ())):
            served.setdefault(uuid, []).append(-1 - number)
        return sorted(
            _Choice(
                self._order(uuid, used) if self._order else 0.0,
                (self._kinds[uuid], *served.get(uuid, ())),
                uuid,
                room,
            )
            for uuid in self._able(own)
            if (room := self._room(uuid, own, so_far))
        )

    def _room(
        self, uuid: str, own: Sequence[str], so_far: model.Candidate
    ) -> int:
        offer, room = self._offer, len(own)
        taken = so_far.allocations.get(uuid, {})
        if offer.isolates:
            mappings = so_far.mappings.items() if taken else ()
            room = int(not any(s and uuid in used for s, used in mappings))
        inventories = self._host.providers[uuid].inventories
        for name, amount in self._request.groups[own[0]].resources.items():
            ceiling = max(offer.ceilings.get((uuid, name), 0), amount)
            most = min(ceiling, inventories[name].free) - taken.get(name, 0)
            room = min(room, most // amount)
        return max(room, 0)

    def _with(
        self, so_far: model.Candidate, uuid: str, suffixes: Sequence[str]
    ) -> model.Candidate:
        amounts = dict(so_far.allocations.get(uuid, ()))
        resources = self._request.groups[suffixes[0]].resources
        for name, amount in resources.items():
            amounts[name] = amounts.get(name, 0) + amount * len(suffixes)
        return model.Candidate(
            self._host,
            {**so_far.allocations, uuid: amounts},
            {**so_far.mappings, **{suffix: [uuid] for suffix in suffixes}},
        )

    def _may_hold(self, partial: model.Candidate) -> bool:
        for rule in self._rules:
            if not _may_still_hold(rule, self._request, partial, self._offer):
                self._note_dead_end()
                return False
        return True


def _allocation_request(candidate: model.Candidate) -> AllocationRequest:
    return {
        'allocations': {
            uuid: {'resources': amounts}
            for uuid, amounts in candidate.allocations.items()
        },
        'mappings': candidate.mappings,
    }


def _subtree_rule(suffixes: Sequence[str]) -> constraints.Constraint:
    """Placement's ``same_subtree`` parameter."""
    clause = grammar.Clause('same_subtree', grammar.GROUP_RESOURCES, ())
    return constraints.Constraint(clause, tuple(suffixes))


def _may_still_hold(
    rule: constraints.Constraint,
    request: model.Request,
    partial: model.Candidate,
    offer: Offer,
) -> bool:
    """``partial`` maps only the groups that have a provider so far."""
    host, kind = partial.host, rule.clause.kind
    groups = tuple(s for s in rule.groups if s in partial.mappings)
    others = tuple(s for s in rule.others if s in partial.mappings)
    if not groups:
        return True
    providers = partial.providers_of(groups)
    if kind == grammar.GUEST_NODE:
        if len(partial.mappings) == len(request.groups):
            return rule.holds(request, partial)
        # Any device can move the guest, but these must be on one node.
        nodes = {places.place_of(host, uuid).node for uuid in providers}
        return len(nodes) == 1 and None not in nodes
    if groups == rule.groups and others == rule.others:
        return rule.holds(request, partial)
    if kind == grammar.GROUP_RESOURCES:
        tops = set(providers).union(
            *(offer.able[s] for s in rule.groups if s not in groups)
        )
        return bool(tops.intersection(*map(host.lineage, providers)))
    if rule.clause.negated or (groups == others and len(providers) == 1):
        return True
    if kind == grammar.GROUP_DISTANCE and (
        (groups == others) != (rule.groups == rule.others)
    ):
        return True
    # The rest hold for all of the groups only if they hold for some.
    return rule._replace(groups=groups, others=others).holds(request, partial)

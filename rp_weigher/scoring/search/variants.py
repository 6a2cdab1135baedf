"""Moves a candidate from some providers to their twins."""

import collections
from collections.abc import Iterator, Mapping, Sequence

from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.devices import cards

# Of one candidate, that share as few providers as can be.
MAX_ROTATIONS = 8


def of(
    candidates: Sequence[AllocationRequest],
    kinds: Mapping[str, int],
    on_cards: cards.Cards,
) -> Iterator[AllocationRequest]:
    """On the twins that follow, then on one card, then across the cards."""
    by_kind = collections.defaultdict(list)
    for uuid, kind in kinds.items():
        by_kind[kind].append(uuid)
    orders = list(_by_cards(list(kinds), on_cards))
    for candidate in candidates:
        used = collections.Counter(
            kinds[uuid] for uuid in _movable(candidate, kinds)
        )
        turns = max(
            (-(-len(by_kind[kind]) // count) for kind, count in used.items()),
            default=0,
        )
        for turn in range(1, min(turns, MAX_ROTATIONS)):
            order = []
            for kind, count in used.items():
                first = turn * count % len(by_kind[kind])
                order += by_kind[kind][first:] + by_kind[kind][:first]
            yield moved(candidate, kinds, order)
        for order in orders:
            yield moved(candidate, kinds, order)


def moved(
    candidate: AllocationRequest,
    kinds: Mapping[str, int],
    order: Sequence[str],
) -> AllocationRequest:
    """Each provider gives way to the first of its twins in ``order``."""
    fixed = candidate['mappings'].get('', ())
    waiting = collections.defaultdict(list)
    for uuid in reversed(order):
        if uuid not in fixed:
            waiting[kinds[uuid]].append(uuid)
    new = {u: waiting[kinds[u]].pop() for u in _movable(candidate, kinds)}
    return {
        'allocations': {
            new.get(uuid, uuid): allocation
            for uuid, allocation in candidate['allocations'].items()
        },
        'mappings': {
            suffix: [new.get(uuid, uuid) for uuid in providers]
            for suffix, providers in candidate['mappings'].items()
        },
    }


def _movable(
    candidate: AllocationRequest, kinds: Mapping[str, int]
) -> list[str]:
    """Only Placement knows which twins can serve the unsuffixed group."""
    fixed = candidate['mappings'].get('', ())
    return [
        u for u in candidate['allocations'] if u in kinds and u not in fixed
    ]


def _by_cards(
    providers: Sequence[str], on_cards: cards.Cards
) -> Iterator[list[str]]:
    if not cards.are_shared(on_cards):
        return
    card = {uuid: on_cards.get(uuid, uuid) for uuid in providers}
    sizes = collections.Counter(card.values())
    roomiest = sorted(providers, key=lambda u: (-sizes[card[u]], card[u]))
    for first in sizes:
        yield sorted(roomiest, key=lambda uuid: card[uuid] != first)
    left = {}
    for uuid in roomiest:
        left[uuid] = sizes[card[uuid]]
        sizes[card[uuid]] -= 1
    yield sorted(roomiest, key=lambda uuid: -left[uuid])

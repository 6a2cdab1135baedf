"""Finds providers that can stand in for each other, and swaps them."""

import collections
from collections.abc import Hashable, Iterator, Mapping, Sequence
import enum

from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.devices import cards
from rp_weigher.scoring.search.offer import Offer

# Of one candidate, that share as few providers as can be.
MAX_ROTATIONS = 8


class Observer(enum.Enum):
    """Who must be unable to tell twins apart."""

    #: Nova's own filters, which read only a provider's PCI pools.
    FILTERS = enum.auto()
    #: Our rules too.
    RULES = enum.auto()
    #: Code that we do not know: no provider has a twin.
    ANYONE = enum.auto()


def kinds(
    host: model.Host, offer: Offer, observer: Observer
) -> dict[str, int]:
    """By provider: a number that only its twins share."""
    pools = collections.defaultdict(list)
    for pool in host.pci_pools:
        tags = pool.tags.items()
        facts = sorted(t for t in tags if t[0] not in topology.IDENTITY_TAGS)
        for uuid in (pool.provider, pool.port_provider):
            pools[uuid].append(repr(facts))
    serves = collections.defaultdict(list)
    for suffix, able in offer.able.items():
        for uuid in able:
            serves[uuid].append(suffix)
    parents = {provider.parent for provider in host.providers.values()}

    numbers: dict[Hashable, int] = {}
    found = {}
    for uuid in sorted(serves):
        _, parent, inventories, traits = host.providers[uuid]
        look: Hashable = (
            tuple(serves[uuid]),
            tuple(pools.get(uuid, ())),
            frozenset(
                (name, held, offer.ceilings.get((uuid, name)))
                for name, held in inventories.items()
            ),
        )
        if observer is Observer.RULES:
            look = uuid if uuid in parents else look, parent, frozenset(traits)
        if observer is Observer.ANYONE or parent is None:
            look = uuid
        found[uuid] = numbers.setdefault(look, len(numbers))
    return found


def variants(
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

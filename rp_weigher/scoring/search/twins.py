"""Finds the providers of a host that can stand in for each other."""

import collections
from collections.abc import Hashable
import enum

from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.search.offer import Offer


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

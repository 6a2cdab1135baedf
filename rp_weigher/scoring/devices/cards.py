"""Among equally good candidates, keeps a server's functions on few cards.

A GPU and its audio function, or the VFs of one GPU, are providers of their
own. Only a parent, a PCI address or a provider's name shows their card.
"""

import collections
from collections.abc import Mapping
import re

import os_traits

from rp_weigher.scoring import model
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy

# Nova names a VF host_pci_0000_41_00_4, and Cyborg host_0000:41:00.4. A GPU's
# VFs spill over slots, but share a bus.
_PCI_NAME = re.compile(
    r'.*_([0-9a-f]{4,8}[_:][0-9a-f]{2})[_:][0-9a-f]{2}[_.][0-7]', re.IGNORECASE
)

# By provider.
Cards = Mapping[str, str]


def needs_names(candidate: model.Candidate, policy: Policy) -> bool:
    """Whether it takes what may be a VF, of a card that nothing else shows."""
    host = candidate.host
    unknown = {
        uuid
        for uuid in _functions(host, policy).keys() - of(host, policy, {})
        if all(max(held) == 1 for held in host.tree[uuid].inventories.values())
    }
    return len(unknown) > 2 and not unknown.isdisjoint(candidate.allocations)


def of(host: model.Host, policy: Policy, names: Mapping[str, str]) -> Cards:
    """``names`` are the providers', by UUID."""
    addresses = {p.provider: p.tags.get('address') for p in host.pci_pools}
    cards = {}
    for uuid, provider in _functions(host, policy).items():
        parent = host.tree[provider.parent or uuid]
        if address := addresses.get(uuid):
            cards[uuid] = str(address).partition('.')[0]
        elif named := _PCI_NAME.fullmatch(names.get(uuid, '')):
            cards[uuid] = named[1]
        elif parent.parent and os_traits.HW_NUMA_ROOT not in parent.traits:
            cards[uuid] = parent.uuid
    return cards


def are_shared(cards: Cards) -> bool:
    return len(set(cards.values())) < len(cards)


def merit(
    candidate: model.Candidate, policy: Policy, cards: Cards
) -> tuple[int, int]:
    """The fewest cards, then the busiest; the reverse for a spread class."""
    tree = candidate.host.tree
    taken = [uuid for uuid in candidate.allocations if uuid in cards]
    busy: collections.Counter[str] = collections.Counter()
    for uuid, card in cards.items():
        busy[card] += sum(
            held.used for held in tree[uuid].inventories.values()
        )
    before = sum(count**2 for count in busy.values())
    for uuid in taken:
        busy[cards[uuid]] += sum(candidate.allocations[uuid].values())
    crowding = sum(count**2 for count in busy.values()) - before
    if any(policy.packs_device(c) for u in taken for c in tree[u].inventories):
        return -len({cards[uuid] for uuid in taken}), crowding
    return 0, -crowding


def _functions(host: model.Host, policy: Policy) -> dict[str, model.Provider]:
    stock = scarce.stock(host, policy).keys()
    return {
        uuid: provider
        for uuid, provider in host.tree.items()
        if provider.parent and not stock.isdisjoint(provider.inventories)
    }

"""Where in its host a provider's device sits."""

import re
from typing import NamedTuple

import os_traits

from rp_weigher.scoring import model

_NODE_TRAIT = re.compile(r'CUSTOM_NUMA_NODE_([0-9]{1,6})')
_SWITCH_PREFIX = 'CUSTOM_PCIE_SWITCH_'


class Place(NamedTuple):
    """Each part is None, or empty, when it is not known."""

    node: int | None = None
    numa_root: str | None = None
    switches: frozenset[str] = frozenset()

    def shares_node(self, other: 'Place') -> bool | None:
        if self.node is not None and other.node is not None:
            return self.node == other.node
        if self.numa_root and other.numa_root:
            return self.numa_root == other.numa_root
        return None


def is_place_trait(trait: str) -> bool:
    return (
        trait == os_traits.HW_NUMA_ROOT
        or trait.startswith(_SWITCH_PREFIX)
        or bool(_NODE_TRAIT.fullmatch(trait))
    )


def place_of(host: model.Host, uuid: str) -> Place:
    place: Place | None = host.memo.get(uuid)
    if place is None:
        place = host.memo[uuid] = _find(host, uuid)
    return place


def _find(host: model.Host, uuid: str) -> Place:
    if uuid not in host.tree:
        return Place()
    provider = host.tree[uuid]
    node, numa_root, switches = (
        place_of(host, provider.parent) if provider.parent else Place()
    )
    if os_traits.HW_NUMA_ROOT in provider.traits:
        numa_root = uuid
    # Traits on the compute node describe all of it, not one device.
    traits = provider.traits if provider.parent else ()
    nodes = {
        pool.node
        for pool in host.pci_pools
        if uuid in (pool.provider, pool.port_provider)
        and pool.node is not None
    } or {
        int(match[1]) for match in map(_NODE_TRAIT.fullmatch, traits) if match
    }
    if nodes:
        node = nodes.pop() if len(nodes) == 1 else None
    own = {trait for trait in traits if trait.startswith(_SWITCH_PREFIX)}
    return Place(node, numa_root, switches | own)

"""One host of a simulated cloud."""

from collections.abc import Hashable
from typing import Any

from rp_weigher.cloud.data import Provider
from rp_weigher.sandbox.compute import computes


class Node:
    """One host.

    Hosts of one ``kind`` differ only in names and in their lists of servers,
    so they take the same flavors with the same scores.
    """

    def __init__(
        self,
        index: int,
        compute: computes.Compute,
        state: Any,
        tree: list[Provider],
        shared: list[Provider],
    ) -> None:
        self.index = index
        self.compute = compute
        self.state = state  # Nova's HostState
        self.root = tree[0]
        self.uuid = self.root.uuid
        self.tree = tree
        self.providers = tree + shared
        # What no server can change.
        self.setting = (
            frozenset(aggregate.uuid for aggregate in state.aggregates),
            compute.host.is_enabled and compute.host.is_up,
            state.hypervisor_type,
            state.hypervisor_version,
            repr(compute.host.supported_instances),
        )
        # Whether its identical devices can be told apart by their cards.
        self.has_cards = any(
            '_pci_' in each.name or each.parent not in (None, self.uuid)
            for each in tree
        ) or any('address' in pool.tags for pool in compute.host.pci_pools)
        self.kind = -1
        self.provider_kinds: dict[str, int] = {}
        self.shortlists: dict[int, list[Provider]] = {}

    def representatives(self, most: int) -> list[Provider]:
        """The providers, with only the first few of identical siblings."""
        if len(self.tree) <= most + 1:
            return self.providers
        if most in self.shortlists:
            return self.shortlists[most]
        parents = {provider.parent for provider in self.tree}
        seen: dict[Hashable, int] = {}
        kept = self.shortlists[most] = []
        for provider in self.providers:
            if provider.parent and provider.uuid not in parents:
                key = provider.parent, self.provider_kinds[provider.uuid]
                seen[key] = seen.get(key, 0) + 1
                if seen[key] > most:
                    continue
            kept.append(provider)
        return kept

"""One host of a simulated cloud, and the views of it."""

import collections
from collections.abc import Hashable, Iterable, Mapping
import functools
from typing import Any

import numpy as np
import numpy.typing as npt

from rp_weigher.cloud.data import Provider
from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.nova_plugin.hosts.host_states import HostStates
from rp_weigher.sandbox import internals
from rp_weigher.sandbox.compute import computes
from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.candidates.ledger import Summaries

# Rules see a shared pool's usage to one part in so many. It is the same for
# all of its hosts, and each step means scoring them all again.
POOL_STEPS = 1000


class Pool:
    """A sharing provider, and the hosts that draw on it."""

    def __init__(self, provider: Provider, root: str) -> None:
        self.provider, self._root = provider, root
        self.nodes: list[Node] = []
        self.summary = _summary(provider, root, POOL_STEPS)

    def touch(self) -> list['Node']:
        """Call when its usage changes. Returns the hosts that now see that."""
        summary = _summary(self.provider, self._root, POOL_STEPS)
        if summary == self.summary:
            return []
        self.summary = summary
        for node in self.nodes:
            node.models.clear()
        return self.nodes


class Registry:
    """What all the hosts of a cloud have in common."""

    def __init__(self, states: HostStates, hosts: int) -> None:
        self.states = states
        self.versions: npt.NDArray[np.int64] = np.zeros(hosts, np.int64)
        self.load: cpu_load.CloudLoad | None = None
        self._numbers: dict[Hashable, int] = {}

    def number(self, *facts: Hashable) -> int:
        """The same for the same facts."""
        return self._numbers.setdefault(facts, len(self._numbers))


class Node:
    """Its providers and its compute node say what it holds.

    Every view is worked out from those, when it is first read after a change.
    """

    def __init__(
        self,
        index: int,
        registry: Registry,
        compute: computes.Compute,
        tree: list[Provider],
        pools: list[Pool],
    ) -> None:
        self.index, self._registry, self.compute = index, registry, compute
        self.root = tree[0]
        self.uuid = self.root.uuid
        self.tree, self.pools = tree, pools
        self.providers = tree + [pool.provider for pool in pools]
        # The servers that the present request has put here.
        self.builds = 0
        self._state = state = registry.states[self.uuid]
        # What no server can change.
        self.setting = registry.number(
            frozenset(aggregate.uuid for aggregate in state.aggregates),
            compute.host.is_enabled and compute.host.is_up,
            convert_hosts.capabilities_of(state),
            repr(compute.host.supported_instances),
        )
        # Whether its identical devices can be told apart by their cards.
        self.has_cards = any(
            '_pci_' in each.name or each.parent not in (None, self.uuid)
            for each in tree
        ) or any('address' in pool.tags for pool in compute.host.pci_pools)
        # As rules see it: without and with its NUMA nodes.
        self.models: dict[bool, model.Host] = {}
        self._shortlists: dict[int, list[Provider]] = {}
        self._summaries: dict[str, Mapping[str, Any]] = {}
        self._own_kinds: dict[str, int] = {}

    def touch(self, providers: Iterable[str] = ()) -> None:
        """Call when it changes, with those of its providers that have."""
        self._registry.versions[self.index] += 1
        for view in ('state', 'kind', 'provider_kinds', '_pci_pools'):
            vars(self).pop(view, None)
        self.models.clear()
        self._shortlists.clear()
        for uuid in providers:
            self._summaries.pop(uuid, None)
            self._own_kinds.pop(uuid, None)

    @functools.cached_property
    def state(self) -> Any:
        """Nova's HostState, which is always the same object."""
        internals.update_state(self._state, self.compute.node)
        self._state.instances = self.compute.instances
        self._state.num_io_ops += self.builds
        return self._state

    def summaries(self) -> Summaries:
        """As Placement would give them."""
        known = self._summaries
        for each in self.tree:
            if each.uuid not in known:
                known[each.uuid] = _summary(each, self.uuid)
        own = {each.uuid: known[each.uuid] for each in self.tree}
        return own | {pool.provider.uuid: pool.summary for pool in self.pools}

    def host(self, with_numa: bool) -> model.Host:
        if with_numa not in self.models:
            self.models[with_numa] = self._registry.states.host(
                self.state.uuid, self.summaries(), with_numa
            )
        return self.models[with_numa]

    @functools.cached_property
    def kind(self) -> int:
        """Equal for hosts that differ only in names and lists of servers.

        At any one moment, those take the same flavors with the same scores.
        """
        state, load = self.state, self._registry.load
        return self._registry.number(
            self.setting,
            load and (load.use, load.expected(self.host(False).shared_cpus())),
            state.failed_builds,
            state.total_usable_ram_mb,
            state.free_ram_mb,
            self._registry.states.limits_servers and state.num_instances,
            self.provider_kinds[self.uuid],
            tuple(pool.provider.uuid for pool in self.pools),
            tuple(self._pci_pools.get(None, ())),
            state.numa_topology and tuple(self.host(True).numa_nodes),
        )

    @functools.cached_property
    def provider_kinds(self) -> dict[str, int]:
        """By UUID. Equal for providers that, with all below, are alike."""
        number, pools = self._registry.number, self._pci_pools
        children = collections.defaultdict(list)
        for provider in self.tree:
            children[provider.parent].append(provider)
        kinds = {p.provider.uuid: number(p.provider.uuid) for p in self.pools}

        def kind_of(provider: Provider) -> int:
            uuid, kind = provider.uuid, self._own_kind(provider)
            if uuid in children or uuid in pools:
                below = sorted(map(kind_of, children.get(uuid, ())))
                kind = number(kind, *below, tuple(pools.get(uuid, ())))
            kinds[uuid] = kind
            return kind

        kind_of(self.root)
        return kinds

    def may_hold(self, pieces: Mapping[str, int]) -> bool:
        """Whether, for each class, one provider has so much free."""
        for name, amount in pieces.items():
            for provider in self.providers:
                held = provider.inventories.get(name)
                if held and held.capacity - held.used >= amount:
                    break
            else:
                return False
        return True

    def representatives(self, most: int) -> list[Provider]:
        """The providers, with only the first few of identical siblings."""
        if len(self.tree) <= most + 1:
            return self.providers
        if most in self._shortlists:
            return self._shortlists[most]
        parents = {provider.parent for provider in self.tree}
        seen: dict[Hashable, int] = {}
        kept = self._shortlists[most] = []
        for provider in self.providers:
            if provider.parent and provider.uuid not in parents:
                key = provider.parent, self.provider_kinds[provider.uuid]
                seen[key] = seen.get(key, 0) + 1
                if seen[key] > most:
                    continue
            kept.append(provider)
        return kept

    @functools.cached_property
    def _pci_pools(self) -> dict[str | None, list[Hashable]]:
        """By provider, less what tells identical devices apart."""
        pools: dict[str | None, list[Hashable]] = {}
        for pool in self.state.pci_stats.pools:
            facts = [
                item
                for item in pool.items()
                if item[0] not in topology.IDENTITY_TAGS
            ]
            pools.setdefault(pool.get('rp_uuid'), []).append(
                tuple(sorted(facts))
            )
        return pools

    def _own_kind(self, provider: Provider) -> int:
        if provider.uuid not in self._own_kinds:
            inventories = provider.inventories.items()
            self._own_kinds[provider.uuid] = self._registry.number(
                *[(name, *vars(held).values()) for name, held in inventories],
                self._registry.number(frozenset(provider.traits)),
                frozenset(provider.aggregates),
            )
        return self._own_kinds[provider.uuid]


def _summary(provider: Provider, root: str, steps: int = 0) -> dict[str, Any]:
    """With ``steps``, its usage is rounded down to one of so many."""
    resources = {}
    for name, held in provider.inventories.items():
        capacity, used = held.capacity, held.used
        if steps and used < capacity:
            used -= used % max(capacity // steps, 1)
        resources[name] = {'capacity': capacity, 'used': used}
    return {
        'parent_provider_uuid': provider.parent,
        'root_provider_uuid': root,
        'traits': list(provider.traits),
        'resources': resources,
    }

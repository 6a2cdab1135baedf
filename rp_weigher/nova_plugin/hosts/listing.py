"""Makes the candidates of a query from Placement's lists of providers.

Each class of the unsuffixed group can come from another provider, and a
suffixed group comes from one. The lists say which providers can serve each of
those parts now. A host's candidates are the ways to take one for each part.
"""

import collections
from collections.abc import Collection, Hashable, Iterator, Mapping
import itertools
from typing import Any, NamedTuple
from urllib import parse

import os_traits

from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.hosts.providers import CannotNarrow
from rp_weigher.nova_plugin.hosts.providers import Providers
from rp_weigher.nova_plugin.hosts.providers import Query
from rp_weigher.nova_plugin.hosts.providers import resources
from rp_weigher.scoring.allocation_requests import AllocationRequest

# Each costs two calls, to learn whom it shares with.
MAX_POOLS = 16

_OF_A_GROUP = 'resources', 'required', 'member_of'
_OF_THE_QUERY = 'root_required', 'group_policy', 'limit'
# Nova gives the trait to each compute node's own provider. A root that lacks
# it only makes a list longer.
_NOT_COMPUTE_NODES = ('required', f'!{os_traits.COMPUTE_NODE}')

Amounts = Mapping[str, int]


class _Part(NamedTuple):
    suffix: str
    amounts: Amounts
    # By host: the providers that can serve it there.
    able: Mapping[str, Collection[str]]


def kind_of(query: Any) -> str | None:
    """Equal for like queries. None if the lists cannot answer it.

    They cannot say whether one provider could serve two groups at once.
    """
    groups, text = internals.request_groups(query), query.to_querystring()
    classes = [name for group in groups.values() for name in group.resources]
    known = {*_OF_THE_QUERY, *(k + s for k in _OF_A_GROUP for s in groups)}
    parameters = parse.parse_qsl(text)
    if (
        '' not in groups
        or len(groups) > 2
        or len(classes) > len(set(classes))
        or not all(group.resources for group in groups.values())
        or not known.issuperset(dict(parameters))
    ):
        return None
    # A PCI alias has a new suffix in each request.
    return repr([(k.removesuffix(max(groups)), v) for k, v in parameters])


class Listing:
    """For one query. Raises CannotNarrow if only Placement can answer it."""

    def __init__(self, query: Any, providers: Providers) -> None:
        self._providers = providers
        self._groups = internals.request_groups(query)
        self._parameters = parse.parse_qsl(query.to_querystring())
        self._sharing = providers.sharing()
        listed = providers.listed([_NOT_COMPUTE_NODES])
        self.others = len(listed)
        # By root.
        self._children = collections.defaultdict[str, dict[str, Hashable]](
            dict
        )
        for each in listed:
            if parent := each['parent_provider_uuid']:
                tree = self._children[each['root_provider_uuid']]
                tree[each['uuid']] = each['generation'], parent
        # Of each host, and of each sharing provider that may serve one.
        self._generations: dict[str, int] = {}
        # By sharing provider: what it can serve.
        self.pools: dict[str, Amounts] = {}
        amounts = self._groups[''].resources
        spread = {c: n for c, n in amounts.items() if self._is_spread(c, n)}
        # What only a host's own provider can serve.
        self.own = {c: n for c, n in amounts.items() if c not in spread}
        # Any of a candidate's providers may have them.
        self.required: Collection[str] = (
            self._groups[''].required_traits if spread else ()
        )
        hosts = self._list_hosts()
        self._parts = [self._class(name, n) for name, n in spread.items()]
        for suffix in filter(None, self._groups):
            group = self._groups[suffix]
            able = providers.able(suffix, group)
            self._parts.append(self._part(suffix, group.resources, able))
        self.hosts = [
            host for host in hosts if all(host in p.able for p in self._parts)
        ]

    def generations(self, root: str) -> Mapping[str, Hashable]:
        """By provider of its tree; none unless it is a host or a pool."""
        if root not in self._generations:
            return {}
        return {root: self._generations[root], **self._children.get(root, {})}

    def candidates(self, host: str) -> Iterator[AllocationRequest]:
        """Whether or not they have the ``required`` traits."""
        for chosen in itertools.product(*[p.able[host] for p in self._parts]):
            allocations = {host: {'resources': dict(self.own)}}
            mappings = {'': [host]}
            for part, uuid in zip(self._parts, chosen, strict=True):
                taken = allocations.setdefault(uuid, {'resources': {}})
                taken['resources'].update(part.amounts)
                if uuid not in mappings.setdefault(part.suffix, []):
                    mappings[part.suffix].append(uuid)
            yield {'allocations': allocations, 'mappings': mappings}

    def _is_spread(self, name: str, amount: int) -> bool:
        """Whether a child or a sharing provider has room for it."""
        asked = [resources({name: amount})]
        if self._children:
            able = self._providers.matching([*asked, _NOT_COMPUTE_NODES])
            if any(uuid != root for uuid, root in able.items()):
                return True
        return bool(self._sharing and self._providers.sharing(asked))

    def _list_hosts(self) -> list[str]:
        if not self.own:
            raise CannotNarrow('a candidate may leave out its host')
        traits = [
            trait
            for key, value in self._parameters
            if key in ('required', 'root_required')
            for trait in value.split(',')
            if key == 'root_required' or trait not in self.required
        ]
        listed = self._providers.listed(
            [resources(self.own), *self._member_of(), *_required(traits)]
        )
        if any(each['parent_provider_uuid'] for each in listed):
            raise CannotNarrow('a child provider has just been given room')
        self._generations.update((p['uuid'], p['generation']) for p in listed)
        return [each['uuid'] for each in listed]

    def _member_of(self) -> Query:
        return [each for each in self._parameters if each[0] == 'member_of']

    def _class(self, name: str, amount: int) -> _Part:
        """A child is in its root's aggregates; a pool only in its own."""
        member_of = self._member_of()
        forbidden = sorted(self._groups[''].forbidden_traits)
        able = dict(
            self._providers.matching(
                [
                    resources({name: amount}),
                    *(each for each in member_of if each[1].startswith('!')),
                    *_required([f'!{trait}' for trait in forbidden]),
                ]
            )
        )
        if self._sharing:
            inside = self._providers.sharing(member_of)
            for pool in self._sharing.keys() - inside.keys():
                able.pop(pool, None)
        return self._part('', {name: amount}, able)

    def _part(
        self, suffix: str, amounts: Amounts, able: Mapping[str, str]
    ) -> _Part:
        pools = sorted(able.keys() & self._sharing.keys())
        if len(pools) > MAX_POOLS or any(able[p] != p for p in pools):
            raise CannotNarrow('the sharing providers are many, or children')
        by_host = collections.defaultdict(list)
        for uuid, root in able.items():
            by_host[root].append(uuid)
        for pool in pools:
            self.pools[pool] = amounts
            for host in self._providers.sharing_with(pool) - {pool}:
                by_host[host].append(pool)
        for each in self._providers.listed_sharing():
            if each['uuid'] in pools:
                self._generations[each['uuid']] = each['generation']
        return _Part(suffix, amounts, dict(by_host))


def _required(traits: list[str]) -> Query:
    return [('required', ','.join(traits))] if traits else []

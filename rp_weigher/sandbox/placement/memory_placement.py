"""Placement's allocation candidates for one host, without a database.

A property test holds this equal to the real service.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
import dataclasses
import itertools
import re
from typing import Any
from urllib import parse

import os_traits

from rp_weigher.cloud.data import Cloud, Provider
from rp_weigher.scoring.search.offer import Offer

# An allocation request, as Placement returns it.
Json = dict[str, Any]
Providers = Sequence[Provider]

_SHARES = os_traits.MISC_SHARES_VIA_AGGREGATE
_GROUP_KEY = re.compile(r'(resources|required|member_of)(.*)')


@dataclasses.dataclass
class QueryGroup:
    resources: dict[str, int] = dataclasses.field(default_factory=dict)
    required: set[str] = dataclasses.field(default_factory=set)
    forbidden: set[str] = dataclasses.field(default_factory=set)
    # At least one aggregate of each set.
    member_of: list[set[str]] = dataclasses.field(default_factory=list)
    not_member_of: set[str] = dataclasses.field(default_factory=set)

    def add_traits(self, names: str) -> None:
        for name in names.split(','):
            traits = self.forbidden if name[0] == '!' else self.required
            traits.add(name.lstrip('!'))

    def add_aggregates(self, text: str) -> None:
        uuids = set(text.lstrip('!').removeprefix('in:').split(','))
        if text[0] == '!':
            self.not_member_of |= uuids
        else:
            self.member_of.append(uuids)

    def allows(self, traits: set[str]) -> bool:
        return self.required <= traits and self.forbidden.isdisjoint(traits)

    def has_member(self, provider: Provider) -> bool:
        return all(uuids & provider.aggregates for uuids in self.member_of)


class Query:
    """A query string as Nova writes it. Its ``limit`` is not applied.

    Of the candidates that differ only by swapping the groups within one set
    of ``alike``, one is listed.
    """

    def __init__(self, text: str, alike: Sequence[Sequence[str]] = ()) -> None:
        self.groups: dict[str, QueryGroup] = {}
        self.root = QueryGroup()
        self.isolates = False
        self.subtrees: list[list[str]] = []
        for key, value in parse.parse_qsl(text):
            self._read(key, value)
        self._sets = [list(s) for s in alike if s[0] and s[0] in self.groups]
        listed = {'', *itertools.chain(*self._sets)}
        self._sets += [[s] for s in self.groups if s not in listed]
        self._suffixes = list(itertools.chain(*self._sets))
        classes = [c for g in self.groups.values() for c in g.resources]
        self._may_overdraw = len(classes) > len(set(classes))

    def _read(self, key: str, value: str) -> None:
        if key == 'group_policy':
            self.isolates = value == 'isolate'
        elif key == 'root_required':
            self.root.add_traits(value)
        elif key == 'same_subtree':
            self.subtrees.append(value.split(','))
        elif match := _GROUP_KEY.fullmatch(key):
            group = self.groups.setdefault(match[2], QueryGroup())
            if match[1] == 'required':
                group.add_traits(value)
            elif match[1] == 'member_of':
                group.add_aggregates(value)
            else:
                for item in value.split(','):
                    name, _, amount = item.partition(':')
                    group.resources[name] = int(amount)
        elif key != 'limit':
            raise ValueError(f'the parameter {key} is not supported')

    def candidates(
        self, root: Provider, providers: Providers
    ) -> Iterator[Json]:
        """``providers`` are the host's tree and those that share with it."""
        if not self.root.allows(root.traits):
            return
        able = [self.able(own[0], providers) for own in self._sets]
        if not all(able):
            return
        plain = self.groups.get('', QueryGroup())
        for spread in self.unsuffixed(plain, root, providers):
            for chosen in self._picks(able):
                if made := self._merge(plain, spread, chosen, providers):
                    yield made

    def offer(self, root: Provider, providers: Providers) -> Offer | None:
        """For the search. None where the scheduler would not search."""
        if '' not in self.groups or len(self._suffixes) < 2:
            return None
        able = {s: self.able(s, providers) for s in self._suffixes}
        serving = {p.uuid: p for each in able.values() for p in each}
        if any(_SHARES in provider.traits for provider in serving.values()):
            return None
        plain, bases = self.groups[''], []
        if self.root.allows(root.traits):
            bases = [
                _base(plain, spread)
                for spread in self.unsuffixed(plain, root, providers)
            ]
        return Offer(
            bases,
            {s: sorted(p.uuid for p in each) for s, each in able.items()},
            {
                (uuid, name): held.max_unit
                for uuid, provider in serving.items()
                for name, held in provider.inventories.items()
            },
            self.isolates,
            self.subtrees,
        )

    def able(self, suffix: str, providers: Providers) -> Providers:
        group = self.groups[suffix]
        for name, amount in group.resources.items():
            providers = with_room(providers, name, amount)
        return [
            provider
            for provider in providers
            if group.allows(provider.traits)
            and group.not_member_of.isdisjoint(provider.aggregates)
            and (not group.member_of or group.has_member(provider))
        ]

    def _picks(
        self, able: Sequence[Providers], index: int = 0
    ) -> Iterator[tuple[Provider, ...]]:
        """A provider for each group. Lazily: there can be billions."""
        if index == len(able):
            yield ()
            return
        own = self._sets[index]
        resources = self.groups[own[0]].resources
        name, amount = next(iter(resources.items()), ('', 0))
        # With no room for two groups, repeats would only be thrown away.
        repeats = (
            len(own) > 1
            and not self.isolates
            and any(can_hold(p, name, 2 * amount) for p in able[index])
        )
        for pick in (
            itertools.combinations_with_replacement(able[index], len(own))
            if repeats
            else itertools.combinations(able[index], len(own))
        ):
            is_dead_end = True
            for rest in self._picks(able, index + 1):
                is_dead_end = False
                yield pick + rest
            if is_dead_end:
                return

    def unsuffixed(
        self, group: QueryGroup, root: Provider, providers: Providers
    ) -> Iterator[tuple[Provider, ...]]:
        """A provider for each class. The root's aggregates span its tree."""
        if group.not_member_of & root.aggregates:
            return
        if group.member_of or group.not_member_of or group.forbidden:
            spans = group.has_member(root)
            providers = [
                provider
                for provider in providers
                if group.forbidden.isdisjoint(provider.traits)
                and group.not_member_of.isdisjoint(provider.aggregates)
                and (
                    group.has_member(provider)
                    or (spans and (provider is root or provider.parent))
                )
            ]
        for spread in itertools.product(
            *[with_room(providers, *item) for item in group.resources.items()]
        ):
            if not group.required or group.required.issubset(
                itertools.chain(*[provider.traits for provider in spread])
            ):
                yield spread

    def _merge(
        self,
        plain: QueryGroup,
        spread: Providers,
        chosen: Providers,
        providers: Providers,
    ) -> Json | None:
        if self.isolates and len({p.uuid for p in chosen}) < len(chosen):
            return None
        allocations, mappings = _base(plain, spread).values()
        for suffix, provider in zip(self._suffixes, chosen, strict=True):
            mappings[suffix] = [provider.uuid]
            for name, amount in self.groups[suffix].resources.items():
                held = allocations.setdefault(provider.uuid, {'resources': {}})
                amount += held['resources'].get(name, 0)
                held['resources'][name] = amount
                if self._may_overdraw and not can_hold(provider, name, amount):
                    return None
        if self.subtrees:
            parents = {p.uuid: p.parent for p in providers}
            for suffixes in self.subtrees:
                if not is_subtree({mappings[s][0] for s in suffixes}, parents):
                    return None
        return {'allocations': allocations, 'mappings': mappings}


def on_host(
    queries: Iterable[Query], root: Provider, providers: Providers
) -> Iterator[Json]:
    """Their candidates that Nova finds the host in, in Nova's order."""
    for query in queries:
        for claim in query.candidates(root, providers):
            if root.uuid in claim['allocations']:
                yield claim


def within_reach(
    cloud: Cloud, roots: Iterable[str] | None = None
) -> dict[str, tuple[list[Provider], list[Provider]]]:
    """By host: its tree, root first, and the providers that share with it."""
    trees, found = cloud.trees(), {}
    sharing = [p for p in cloud.providers.values() if _SHARES in p.traits]
    for root in (h.uuid for h in cloud.hosts) if roots is None else roots:
        aggregates = set().union(*(each.aggregates for each in trees[root]))
        shared = [
            provider
            for provider in sharing
            if provider.aggregates & aggregates
            and cloud.root_of(provider.uuid) != root
        ]
        found[root] = trees[root], shared
    return found


def without_a_host(cloud: Cloud) -> list[list[Provider]]:
    """For each root that no host has: the providers within its reach."""
    hosts = {host.uuid for host in cloud.hosts}
    roots = [
        uuid
        for uuid, each in cloud.providers.items()
        if not (each.parent or uuid in hosts or _SHARES in each.traits)
    ]
    return [a + b for a, b in within_reach(cloud, roots).values()]


def _base(plain: QueryGroup, spread: Providers) -> Json:
    """The candidate for the unsuffixed group alone."""
    allocations: Json = {}
    for provider, name in zip(spread, plain.resources, strict=True):
        held = allocations.setdefault(provider.uuid, {'resources': {}})
        held['resources'][name] = plain.resources[name]
    mappings = {'': list(allocations)} if allocations else {}
    return {'allocations': allocations, 'mappings': mappings}


def with_room(providers: Providers, name: str, amount: int) -> list[Provider]:
    return [
        provider
        for provider in providers
        if (held := provider.inventories.get(name))
        and held.min_unit <= amount <= held.max_unit
        and held.used + amount
        <= (held.total - held.reserved) * held.allocation_ratio
        and not amount % held.step_size
    ]


def can_hold(provider: Provider, name: str, amount: int) -> bool:
    held = provider.inventories.get(name)
    return not held or amount <= min(held.capacity - held.used, held.max_unit)


def is_subtree(uuids: set[str], parents: Mapping[str, str | None]) -> bool:
    """Whether one of them is, or is an ancestor of, all the others."""
    tops = set(uuids)
    for uuid in uuids:
        lineage = [uuid]
        while parent := parents.get(lineage[-1]):
            lineage.append(parent)
        tops.intersection_update(lineage)
    return bool(tops)

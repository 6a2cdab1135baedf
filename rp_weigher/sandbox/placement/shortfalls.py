"""Says, from memory, why Placement would not offer a host."""

from collections.abc import Iterator, Sequence
import dataclasses
import enum

from rp_weigher.cloud.data import Cloud, Provider
from rp_weigher.sandbox.placement import memory_placement
from rp_weigher.sandbox.placement.matching import GroupNeed
from rp_weigher.sandbox.placement.matching import Matching
from rp_weigher.sandbox.placement.memory_placement import Providers
from rp_weigher.sandbox.placement.memory_placement import Query
from rp_weigher.sandbox.placement.memory_placement import QueryGroup


class ShortfallKind(enum.Enum):
    """What is said of one host, and of several. The most lasting is first."""

    AGGREGATE = 'outside aggregate {}', 'are outside aggregate {}'
    FORBIDDEN_AGGREGATE = (
        'in forbidden aggregate {}',
        'are in forbidden aggregate {}',
    )
    NO_CLASS = 'has no {}', 'have no {}'
    TRAIT = 'lacks trait {}', 'lack trait {}'
    FORBIDDEN_TRAIT = 'has forbidden trait {}', 'have forbidden trait {}'
    # min_unit, max_unit or step_size
    UNIT = 'hands out {} in other amounts', 'hand out {} in other amounts'
    RESOURCE = 'short of {}', 'are short of {}'
    # The name is group_policy=isolate, same_subtree or "the request groups".
    LAYOUT = 'has no providers that meet {}', 'have no providers that meet {}'


ISOLATE, SUBTREE = 'group_policy=isolate', 'same_subtree'
_GROUPS = 'the request groups'
# Of a condition that no provider meets: a sentence about the host.
_DETAILS = {
    ShortfallKind.AGGREGATE: 'it is outside aggregate {}',
    ShortfallKind.FORBIDDEN_AGGREGATE: 'it is in the forbidden aggregate {}',
    ShortfallKind.TRAIT: 'it lacks the trait {}',
    ShortfallKind.FORBIDDEN_TRAIT: 'it has the forbidden trait {}',
}


@dataclasses.dataclass(frozen=True)
class Shortfall:
    kind: ShortfallKind
    # The class or trait; or the UUIDs, with commas, of which one would do.
    name: str
    # Of a class: what all the groups ask for, and what is free on as many
    # suitable providers as there are such groups.
    wanted: int = 0
    free: int = 0
    # A sentence about this host, with its figures.
    detail: str = dataclasses.field(default='', compare=False)
    # Those that would serve, but for a trait or for what they have in use.
    providers: Providers = dataclasses.field(default=(), compare=False)

    @property
    def cause(self) -> str:
        """The same for all hosts with this fault."""
        return self.kind.value[0].format(self.name)


def of(query: Query, root: Provider, providers: Providers) -> list[Shortfall]:
    """Empty if Placement would offer the host. The most lasting is first.

    ``providers`` are the host's tree and those that share with it.
    """
    host = _Host(query, root, providers)
    found = list(dict.fromkeys(host.shortfalls()))
    return sorted(
        found, key=lambda s: (list(ShortfallKind).index(s.kind), s.name)
    )


def providers_by_host(cloud: Cloud) -> dict[str, list[Provider]]:
    """Each host's tree, root first, then the providers that share with it."""
    reach = memory_placement.within_reach(cloud)
    return {host: tree + shared for host, (tree, shared) in reach.items()}


class _Host:
    def __init__(
        self, query: Query, root: Provider, providers: Providers
    ) -> None:
        self._query, self._root, self._providers = query, root, providers
        self._found: list[Shortfall] = []

    def shortfalls(self) -> list[Shortfall]:
        self._meeting_traits([self._root], self._query.root)
        needs = []
        for suffix, group in self._query.groups.items():
            if suffix:
                needs.append(self._need(suffix, group, group.resources))
            else:
                needs += self._unsuffixed(group)
        for name in {name for need in needs for name in need.resources}:
            self._count(name, [n for n in needs if name in n.resources])
        return self._found or list(self._layout())

    def _unsuffixed(self, group: QueryGroup) -> list[GroupNeed]:
        """Any one of its providers may have a required trait."""
        each = dataclasses.replace(group, required=set())
        needs = [
            self._need('', each, {name: amount})
            for name, amount in group.resources.items()
        ]
        for trait in sorted(group.required):
            having = [
                (need, found)
                for need in needs
                if (found := [p for p in need.suitable if trait in p.traits])
            ]
            if len(having) == 1:
                having[0][0].suitable = having[0][1]
            elif not having:
                suitable = [p for need in needs for p in need.suitable]
                # The root comes first, as the place for a host's trait.
                suitable.sort(key=lambda p: p is not self._root)
                self._narrow(suitable, [], ShortfallKind.TRAIT, trait)
        return needs

    def _need(
        self, suffix: str, group: QueryGroup, resources: dict[str, int]
    ) -> GroupNeed:
        found = self._providers
        for name in resources:
            if not any(name in p.inventories for p in self._providers):
                detail = f'it has no {name}'
                wanted = self._wanted(name)
                self._found.append(
                    Shortfall(ShortfallKind.NO_CLASS, name, wanted, 0, detail)
                )
                return GroupNeed(suffix, resources, [])
            found = [p for p in found if name in p.inventories]
        found = self._meeting_aggregates(found, group, spans=not suffix)
        return GroupNeed(suffix, resources, self._meeting_traits(found, group))

    def _meeting_traits(
        self, found: Providers, group: QueryGroup
    ) -> Providers:
        for trait in sorted(group.required):
            kept = [p for p in found if trait in p.traits]
            found = self._narrow(found, kept, ShortfallKind.TRAIT, trait)
        for trait in sorted(group.forbidden):
            kept = [p for p in found if trait not in p.traits]
            kind = ShortfallKind.FORBIDDEN_TRAIT
            found = self._narrow(found, kept, kind, trait)
        return found

    def _meeting_aggregates(
        self, found: Providers, group: QueryGroup, spans: bool
    ) -> Providers:
        """For the unsuffixed group, the root's aggregates span its tree."""
        root = self._root
        for uuids in group.member_of:
            inherits = spans and bool(uuids & root.aggregates)
            kept = [
                p
                for p in found
                if uuids & p.aggregates or (inherits and p.parent)
            ]
            name = ','.join(sorted(uuids))
            found = self._narrow(found, kept, ShortfallKind.AGGREGATE, name)
        for uuid in sorted(group.not_member_of):
            inherits = spans and uuid in root.aggregates
            kept = [p for p in found if not (inherits or uuid in p.aggregates)]
            kind = ShortfallKind.FORBIDDEN_AGGREGATE
            found = self._narrow(found, kept, kind, uuid)
        return found

    def _narrow(
        self, found: Providers, kept: Providers, kind: ShortfallKind, name: str
    ) -> Providers:
        """A condition that none meets is noted, and then passed over."""
        if found and not kept:
            detail = _DETAILS[kind].format(name)
            self._found.append(Shortfall(kind, name, 0, 0, detail, found))
        return kept or found

    def _wanted(self, name: str) -> int:
        groups = self._query.groups.values()
        return sum(group.resources.get(name, 0) for group in groups)

    def _count(self, name: str, needs: Sequence[GroupNeed]) -> None:
        """Notes it if this class alone does not go round."""
        needs = [
            GroupNeed(need.suffix, {name: need.resources[name]}, need.suitable)
            for need in needs
            if need.suitable
        ]
        if Matching(needs).succeeds():
            return
        suitable = {p.uuid: p for n in needs for p in n.suitable}.values()
        stocks = [provider.inventories[name] for provider in suitable]
        free = sorted(max(each.capacity - each.used, 0) for each in stocks)
        wanted = self._wanted(name)
        detail = f'{name}:{wanted} does not fit ({sum(free)} free'
        if len(free) > 1:
            detail += f', on {sum(map(bool, free))} of {len(free)} providers'
        kind = ShortfallKind.RESOURCE
        amounts = {need.resources[name] for need in needs}
        # Freeing room would not help where no provider gives one so much.
        is_too_wide = all(each.max_unit < min(amounts) for each in stocks)
        limits = {
            limit
            for each in stocks
            if each.capacity - each.used * (not is_too_wide) >= wanted
            for limit, is_broken in (
                (f'max_unit {each.max_unit}', wanted > each.max_unit),
                (f'min_unit {each.min_unit}', min(amounts) < each.min_unit),
                (
                    f'step_size {each.step_size}',
                    any(amount % each.step_size for amount in amounts),
                ),
            )
            if is_broken
        }
        if limits:
            kind = ShortfallKind.UNIT
            detail = ', '.join([detail, *sorted(limits)])
        usable = sum(free[-len(needs) :])
        large = [
            provider
            for provider in suitable
            if provider.inventories[name].capacity >= min(amounts)
        ]
        self._found.append(
            Shortfall(kind, name, wanted, usable, f'{detail})', large)
        )

    def _layout(self) -> Iterator[Shortfall]:
        """Each condition can be met, but perhaps not all at once."""
        query = self._query
        plain = query.groups.get('', QueryGroup())
        spreads = list(query.unsuffixed(plain, self._root, self._providers))
        suffixed = [
            GroupNeed(
                suffix, group.resources, query.able(suffix, self._providers)
            )
            for suffix, group in query.groups.items()
            if suffix
        ]
        parents = {each.uuid: each.parent for each in self._providers}

        def fits(isolates: bool, subtrees: Sequence[Sequence[str]]) -> bool:
            for spread in spreads:
                pairs = zip(plain.resources.items(), spread, strict=True)
                needs = [GroupNeed('', dict([item]), [p]) for item, p in pairs]
                search = Matching(
                    needs + suffixed, isolates, subtrees, parents
                )
                if search.succeeds():
                    return True
            return False

        if fits(query.isolates, query.subtrees):
            return
        if fits(query.isolates, ()):
            name = SUBTREE
        else:
            name = ISOLATE if fits(False, ()) else _GROUPS
        detail = f'its free providers cannot meet {name}'
        yield Shortfall(ShortfallKind.LAYOUT, name, detail=detail)

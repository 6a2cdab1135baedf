"""Answers Nova's query without having Placement list every permutation.

Placement says which providers can serve each group, and how each host can
serve the unsuffixed one. Nova gets one candidate a host, which the search
replaces once the host is loaded.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
import itertools
import math
from typing import Any

import os_traits

from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.hosts import providers
from rp_weigher.nova_plugin.hosts.providers import Ask
from rp_weigher.nova_plugin.hosts.providers import Reply
from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.candidates import sieve
from rp_weigher.scoring.search import builder
from rp_weigher.scoring.search import offer as offers
from rp_weigher.scoring.search.walk import DeadEnds

# Up to this many permutations in all, Placement lists them as fast as we
# could build them.
NARROW_ABOVE = 1000
# Placement gets through this many in about a minute.
AFFORDABLE = 1_000_000

# Placement's max_allocation_candidates cuts an answer without saying so. One
# this long may have been cut, so with few hosts in it we ask about others.
MAY_BE_CUT = 100
ENOUGH_HOSTS = 16
MAX_MISSES = 8

# By root, then by suffix.
Able = Mapping[str, Mapping[str, Sequence[str]]]


class Narrowing:
    """For one request, which with the PCPU fallback makes two queries."""

    def __init__(
        self,
        request: model.Request,
        hard: Sequence[constraints.Constraint],
        lists: providers.Providers,
    ) -> None:
        # By host; empty if Placement listed the candidates itself.
        self.offers: dict[str, offers.Offer] = {}
        self.permutations = 0
        self.gave_up = False
        self._request = request
        self._providers = lists
        self._effort = DeadEnds()
        self._alike = sieve.interchangeable(request, hard)
        # The others need what only Nova knows of a host.
        self._structural = [rule for rule in hard if rule.same_subtrees()]

    def answer(self, query: Any, ask: Ask, most: int | None) -> Reply:
        """With at most so many hosts. Raises CannotNarrow."""
        groups = internals.request_groups(query)
        suffixed = {s: group for s, group in groups.items() if s}
        if not suffixed or not _is_usual(query, groups):
            return ask(query)
        if len(suffixed) == 1:
            return _whole(query, ask, most)
        able = self._able(suffixed)
        self.permutations = sum(
            math.prod(map(len, each.values())) for each in able.values()
        )
        if self.permutations <= NARROW_ABOVE:
            return _whole(query, ask, most)
        answer = self._narrowed(query, ask, able, most)
        if (
            self.gave_up
            and not self.offers
            and self.permutations <= AFFORDABLE
        ):
            raise providers.CannotNarrow('the search gave up on every host')
        return answer

    def _able(self, suffixed: Mapping[str, Any]) -> Able:
        by_root: dict[str, dict[str, list[str]]] = collections.defaultdict(
            dict
        )
        for suffix, group in suffixed.items():
            found = self._providers.able(suffix, group)
            if not self._providers.sharing().keys().isdisjoint(found):
                raise providers.CannotNarrow(
                    'only Placement knows whom they share with'
                )
            for uuid, root in sorted(found.items()):
                by_root[root].setdefault(suffix, []).append(uuid)
        return {r: a for r, a in by_root.items() if len(a) == len(suffixed)}

    def _narrowed(
        self, query: Any, ask: Ask, able: Able, most: int | None
    ) -> Reply:
        # With one suffixed group, hosts that have no device are left out.
        sample = min(
            next(iter(able.values())),
            key=lambda suffix: sum(len(a[suffix]) for a in able.values()),
        )
        part = internals.part_of(query, ['', sample])
        # Enough candidates for so many hosts, if each host has one way to
        # serve the other group. If too few are of use, all are asked for.
        limits: list[int | None] = [None]
        if most and most < len(able):
            widest = max(len(each[sample]) for each in able.values())
            limits.insert(0, most * widest)
        for limit in limits:
            answer = _answered(ask(internals.with_limit(part, limit)))
            if not answer[0]:
                return answer
            listed, summaries, version = answer
            read = self._read(query, sample, listed, summaries, able)
            found = dict(itertools.islice(read, most))
            if len(found) == most or len(listed) != limit:
                break

        unseen = [root for root in able if root not in summaries]
        unseen.sort(key=lambda root: -sum(map(len, able[root].values())))
        misses, enough = 0, min(most or ENOUGH_HOSTS, ENOUGH_HOSTS)
        for root in unseen if len(listed) >= MAY_BE_CUT else ():
            if len(found) >= enough or (found and misses >= MAX_MISSES):
                break
            one = _answered(ask(internals.part_of(query, ['', sample], root)))
            more = {}
            if one[0]:
                summaries.update(one[1])
                more = dict(self._read(query, sample, one[0], one[1], able))
            found.update(more)
            misses += not more

        kept = list(found.items())
        for root, (_, offer) in kept:
            earlier = self.offers.get(root)
            self.offers[root] = earlier.joined(offer) if earlier else offer
        candidates = [candidate for _, (candidate, _) in kept]
        used = [b for _, (_, offer) in kept for b in offer.bases] + candidates
        return candidates, _summaries_for(used, summaries), version

    def _read(
        self,
        query: Any,
        sample: str,
        listed: Iterable[AllocationRequest],
        summaries: Mapping[str, Any],
        able: Able,
    ) -> Iterator[tuple[str, tuple[AllocationRequest, offers.Offer]]]:
        """Each host with room for every group: a candidate, and its offer."""
        request = self._request
        trees = providers.by_root(summaries)
        isolates = query.group_policy == 'isolate'
        groups = internals.request_groups(query).items()
        amounts = {suffix: group.resources for suffix, group in groups}
        if (sums := offers.totals(amounts, isolates)) is None:
            raise providers.CannotNarrow('its groups add up in too many ways')
        subtrees = internals.same_subtrees(query)
        for root, bases in self._bases(sample, listed, summaries).items():
            if root not in able:
                continue
            reach = {u: summaries[u] for b in bases for u in b['allocations']}
            host = convert_hosts.unloaded_host(root, trees[root] | reach)
            # A provider may have come or gone between two answers.
            own = {
                suffix: [
                    uuid
                    for uuid in uuids
                    if uuid in host.tree
                    and request.groups[suffix].resources.keys()
                    <= host.tree[uuid].inventories.keys()
                ]
                for suffix, uuids in able[root].items()
            }
            serving = map(host.tree.__getitem__, set().union(*own.values()))
            ceilings = offers.ceilings(serving, sums, self._providers.can_hold)
            offer = offers.Offer(bases, own, ceilings, isolates, subtrees)
            walk = builder.Builder(
                request,
                host,
                offer,
                self._effort,
                self._alike,
                self._structural,
            ).walk()
            candidate = next(iter(walk), None)
            self.gave_up |= walk.gave_up
            if candidate:
                yield root, (candidate, offer)

    def _bases(
        self,
        sample: str,
        listed: Iterable[AllocationRequest],
        summaries: Mapping[str, Any],
    ) -> dict[str, list[AllocationRequest]]:
        """By host: its candidates without the sample group, once each."""
        extra = self._request.groups[sample].resources
        groups = {
            s: g for s, g in self._request.groups.items() if s in ('', sample)
        }
        by_root: dict[str, list[AllocationRequest]] = {}
        for candidate in sieve.with_asked_amounts(list(listed), groups):
            [device] = candidate['mappings'][sample]
            allocations = {}
            for uuid in candidate['mappings']['']:
                amounts = candidate['allocations'][uuid]['resources']
                if uuid == device:
                    amounts = dict(
                        collections.Counter(amounts)
                        - collections.Counter(extra)
                    )
                allocations[uuid] = {'resources': amounts}
            root = summaries[device]['root_provider_uuid']
            base = {
                'allocations': allocations,
                'mappings': {'': sorted(allocations)},
            }
            if base not in by_root.setdefault(root, []):
                by_root[root].append(base)
        return by_root


def _is_usual(query: Any, groups: Mapping[str, Any]) -> bool:
    """If not, Placement probably refuses it, and Nova logs why."""
    return (
        '' in groups
        and all(group.resources for group in groups.values())
        and (len(groups) == 2 or query.group_policy is not None)
        and all(
            suffix and suffix in groups
            for subtree in internals.same_subtrees(query)
            for suffix in subtree
        )
    )


def _answered(answer: Reply) -> Reply:
    """Nova's client gives no error, and its own query might still succeed."""
    if providers.has_failed(answer):
        raise ConnectionError('the query failed')
    return answer


def _whole(query: Any, ask: Ask, limit: int | None) -> Reply:
    """Placement's own candidates, with the limit on hosts."""
    if internals.limit(query) is None:
        return ask(query)
    answer = _answered(ask(internals.with_limit(query, None)))
    if limit is None or len(answer[0]) <= limit:
        return answer
    listed, summaries, version = answer
    hosts: set[frozenset[str]] = set()
    kept = []
    for candidate in listed:
        host = frozenset(
            summaries[uuid]['root_provider_uuid']
            for uuid in candidate['allocations']
            if os_traits.MISC_SHARES_VIA_AGGREGATE
            not in summaries[uuid]['traits']
        )
        if host in hosts or len(hosts) < limit:
            hosts.add(host)
            kept.append(candidate)
    return kept, _summaries_for(kept, summaries), version


def _summaries_for(
    candidates: Iterable[AllocationRequest], summaries: Mapping[str, Any]
) -> dict[str, Any]:
    """Nova loads every host that has a summary."""
    roots = {
        summaries[uuid]['root_provider_uuid']
        for candidate in candidates
        for uuid in candidate['allocations']
    }
    return providers.under(roots, summaries)

"""Asks Placement for a host's summaries again only when they have changed.

Placement takes several times as long to list allocation candidates as to list
providers. So a request's candidates are made from lists of the providers that
can serve it now. A tree's summaries come from an earlier answer if none of its
providers has a new generation.

Deleting an allocation raises no generation. A summary can therefore show a
host fuller than it is, which only its score sees, until the summary expires.
"""

from collections.abc import Collection, Hashable, Mapping
import math
import sys
import time
from typing import Any, NamedTuple

from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.hosts import listing
from rp_weigher.nova_plugin.hosts import providers
from rp_weigher.nova_plugin.hosts.providers import Ask
from rp_weigher.nova_plugin.hosts.providers import Reply
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import ledger

KEEP_SECONDS = 60
# For fewer hosts, Placement's whole answer costs no more than the lists.
MIN_HOSTS = 300
# Nor does it if it has a smaller share of the cloud's child providers.
MIN_SHARE = 0.5
# To ask about one host costs as much as so many hosts of a whole answer.
COST_OF_ONE = 60
MAX_QUERIES = 1000


class CachedTree(NamedTuple):
    # By provider, as they were before the summaries were read.
    generations: Mapping[str, Hashable]
    expires_at: float
    summaries: ledger.Summaries


class SummaryCache:
    """Safe across threads: each request works on a copy of what is kept."""

    def __init__(self) -> None:
        # By root provider.
        self._trees: dict[str, CachedTree] = {}
        # By kind of query: from when it is worth serving from here.
        self._suits_from: dict[str, float] = {}
        # How many providers the cloud has besides its compute nodes.
        self._others = 0
        self._version = ''

    def answer(
        self, lists: providers.Providers, ask: Ask, query: Any
    ) -> Reply:
        """What ``ask(query)`` would give."""
        kind, now = listing.kind_of(query), time.monotonic()
        if kind is None or now < self._suits_from.get(kind, now):
            return ask(query)
        if kind not in self._suits_from:
            return self._judged(kind, ask(query))
        try:
            listed = listing.Listing(query, lists)
            self._others = listed.others
            trees = _Trees(self._trees, listed, now)
            made = self._from_trees(trees, internals.limit(query), lists)
        except providers.CannotNarrow:
            self._suits_from[kind] = now + KEEP_SECONDS
            return ask(query)
        if made is None:
            made = self._judged(kind, ask(query))
            trees.keep(made[1] if made and made[0] else {})
            # They would be missing from the next answer too.
            if len(trees.unknown()) > trees.most_reads:
                self._suits_from[kind] = now + KEEP_SECONDS
        self._trees = trees.kept
        return made

    def _from_trees(
        self, trees: '_Trees', limit: int | None, lists: providers.Providers
    ) -> Reply:
        """None if the whole query is cheaper."""
        if sum(map(len, trees.offered.values())) > (limit or math.inf):
            raise providers.CannotNarrow(
                "what the limit cuts off is Placement's to say"
            )
        unknown = trees.unknown()
        if len(unknown) > trees.most_reads:
            return None
        for root, amounts in unknown.items():
            trees.kept.pop(root, None)
            trees.keep(lists.summaries(root, amounts))
        return *trees.answer(unknown), self._version

    def _judged(self, kind: str, answer: Reply) -> Reply:
        """Notes from a whole answer whether the next could come from here."""
        if providers.has_failed(answer):
            return answer
        _, summaries, self._version = answer
        roots = {each['root_provider_uuid'] for each in summaries.values()}
        suits = (
            len(roots) >= MIN_HOSTS
            and len(summaries) >= MIN_SHARE * self._others
        )
        # The names of traits would be most of the memory that is kept.
        for each in summaries.values() if suits else ():
            each['traits'] = list(map(sys.intern, each['traits']))
        if len(self._suits_from) >= MAX_QUERIES:
            self._suits_from = {}
        self._suits_from[kind] = time.monotonic() + KEEP_SECONDS * (not suits)
        return answer


class _Trees:
    """What is kept, checked against one query's lists."""

    def __init__(
        self,
        kept: Mapping[str, CachedTree],
        listed: listing.Listing,
        now: float,
    ) -> None:
        self.kept = {r: t for r, t in kept.items() if now < t.expires_at}
        self.offered = {h: list(listed.candidates(h)) for h in listed.hosts}
        self.most_reads = len(listed.hosts) // COST_OF_ONE
        self._listed = listed
        self._expires_at = now + KEEP_SECONDS

    def keep(self, summaries: ledger.Summaries) -> None:
        for root, tree in providers.by_root(summaries).items():
            generations = self._listed.generations(root)
            self.kept[root] = CachedTree(generations, self._expires_at, tree)

    def unknown(self) -> dict[str, listing.Amounts]:
        """The trees to read again, each with what its root can serve."""
        listed, unknown = self._listed, {}
        for pool, amounts in listed.pools.items():
            taken = {'allocations': {pool: {'resources': amounts}}}
            if not self._holds(pool, [taken]):
                unknown[pool] = amounts
        for host, candidates in self.offered.items():
            if not self._holds(host, candidates):
                unknown[host] = listed.own
        return unknown

    def answer(
        self, read: Collection[str]
    ) -> tuple[list[AllocationRequest], dict[str, Any]]:
        """The trees that were ``read`` may have lost room since the lists."""
        listed, kept = self._listed, self.kept
        pools = {
            uuid: summary
            for pool in listed.pools.keys() & kept.keys()
            for uuid, summary in kept[pool].summaries.items()
        }
        has_read_pools = not listed.pools.keys().isdisjoint(read)
        candidates, summaries = [], dict[str, Any]()
        for host, offered in self.offered.items():
            tree = kept[host].summaries if host in kept else {}
            if has_read_pools or host in read or listed.required:
                reach = {**pools, **tree}
                offered = [c for c in offered if self._is_valid(c, reach)]
            if offered:
                candidates += offered
                summaries.update(tree)
        return candidates, summaries | pools if candidates else {}

    def _holds(
        self, root: str, candidates: Collection[AllocationRequest]
    ) -> bool:
        """If a summary shows no room, a delete has made the room since."""
        tree = self.kept.get(root)
        if not tree or tree.generations != self._listed.generations(root):
            return False
        pools = self._listed.pools.keys() - {root}
        return tree.summaries.keys() == tree.generations.keys() and all(
            _has_room(tree.summaries.get(uuid), taken['resources'])
            for candidate in candidates
            for uuid, taken in candidate['allocations'].items()
            if uuid not in pools
        )

    def _is_valid(
        self, candidate: AllocationRequest, summaries: ledger.Summaries
    ) -> bool:
        return all(
            _has_room(summaries.get(uuid), taken['resources'])
            for uuid, taken in candidate['allocations'].items()
        ) and all(
            any(
                trait in summaries[u]['traits']
                for u in candidate['mappings']['']
            )
            for trait in self._listed.required
        )


def _has_room(
    summary: Mapping[str, Any] | None, amounts: listing.Amounts
) -> bool:
    resources = summary['resources'] if summary else {}
    for name, amount in amounts.items():
        held = resources.get(name)
        if not held or held['used'] + amount > held['capacity']:
            return False
    return True

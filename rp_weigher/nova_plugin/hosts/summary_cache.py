"""Asks Placement for a host's summaries again only when they have changed.

Placement takes several times as long to list allocation candidates as to list
providers. So a request lists the providers that can serve it now, and those
are its hosts. A host's summaries come from an earlier answer if no provider of
its tree has a new generation.

Deleting an allocation raises no generation. A summary can therefore show a
host fuller than it is, which only its score sees, until the summary expires.
"""

from collections.abc import Callable, Iterable, Mapping
import time
from typing import Any, NamedTuple
from urllib import parse

from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.hosts.providers import Generations
from rp_weigher.nova_plugin.hosts.providers import Providers
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import ledger

KEEP_SECONDS = 60
# For fewer hosts, Placement's whole answer costs no more than the lists.
MIN_HOSTS = 300
# Nor does it if the hosts are a smaller share of the cloud's providers.
MIN_SHARE = 0.25
# To ask about one host costs as much as so many hosts of a whole answer.
COST_OF_ONE = 60
MAX_QUERIES = 1000

# A query with any other may have several candidates on a host.
_PARAMETERS = {
    'resources',
    'required',
    'root_required',
    'member_of',
    'group_policy',
    'limit',
}

# Candidates, summaries and a microversion; Nones, or None, on an error.
Answer = Any
Ask = Callable[[Any], Answer]


class CachedTree(NamedTuple):
    # As they were before the summaries were read.
    generations: Generations
    expires_at: float
    summaries: ledger.Summaries


class SummaryCache:
    """Safe across threads: each request works on a copy of what is kept."""

    def __init__(self) -> None:
        # By root provider.
        self._trees: dict[str, CachedTree] = {}
        # By query: from when it is worth serving from here.
        self._suits_from: dict[str, float] = {}
        self._providers = 0
        self._version = ''

    def answer(self, query: Any, ask: Ask, providers: Providers) -> Answer:
        """What ``ask(query)`` would give. Raises CannotNarrow."""
        text, now = query.to_querystring(), time.monotonic()
        parameters = parse.parse_qsl(text)
        if not {'resources'} <= dict(parameters).keys() <= _PARAMETERS:
            return ask(query)
        if (suits_from := self._suits_from.get(text)) is None:
            return self._judged(text, ask(query))
        if now < suits_from:
            return ask(query)

        generations = providers.generations()
        self._providers = sum(map(len, generations.values()))
        trees = {
            root: tree
            for root, tree in self._trees.items()
            if tree.generations == generations.get(root)
            and now < tree.expires_at
        }

        def read(asked: Any) -> Answer:
            answer = ask(asked)
            if answer and answer[0]:
                for root, summaries in _by_root(answer[1]).items():
                    before = generations.get(root, frozenset())
                    expires_at = now + KEEP_SECONDS
                    trees[root] = CachedTree(before, expires_at, summaries)
            self._trees = dict(trees)
            return answer

        # Too many changes are known before the costlier list is asked for.
        changed, self._trees = len(self._trees) - len(trees), dict(trees)
        if trees and changed <= _most_reads(len(trees)):
            amounts = internals.request_groups(query)[''].resources
            hosts = providers.matching(_for_providers(parameters))
            # Which hosts the limit cuts off is Placement's to say.
            if len(hosts) > (internals.limit(query) or len(hosts)) or (
                not _only_roots_can_serve(amounts, providers)
            ):
                self._suits_from[text] = now + KEEP_SECONDS
                return read(query)
            if made := self._from_trees(query, amounts, hosts, trees, read):
                return made
        return self._judged(text, read(query))

    def _from_trees(
        self,
        query: Any,
        amounts: Mapping[str, int],
        hosts: Iterable[str],
        trees: Mapping[str, CachedTree],
        read: Ask,
    ) -> Answer:
        """None if the whole query is cheaper."""
        candidates: dict[str, AllocationRequest] = {
            host: {
                'allocations': {host: {'resources': dict(amounts)}},
                'mappings': {'': [host]},
            }
            for host in hosts
        }
        # If a summary shows no room, a delete has made the room since.
        unknown = [
            host
            for host, candidate in candidates.items()
            if not (
                host in trees and ledger.fits(trees[host].summaries, candidate)
            )
        ]
        if len(unknown) > _most_reads(len(trees)):
            return None
        for host in unknown:
            answer = read(internals.on_host(query, host))
            if not answer or answer[0] is None:
                return None
            if not answer[0]:
                del candidates[host]
        summaries: dict[str, Any] = {}
        for host in candidates:
            summaries.update(trees[host].summaries)
        return list(candidates.values()), summaries, self._version

    def _judged(self, text: str, answer: Answer) -> Answer:
        """Notes from a whole answer whether the next could come from here."""
        if not answer or answer[0] is None:
            return answer
        candidates, summaries, self._version = answer
        suits = (
            len(candidates) >= MIN_HOSTS
            and len(summaries) >= MIN_SHARE * self._providers
            and all(
                len(candidate['allocations']) == 1
                and summaries[uuid]['root_provider_uuid'] == uuid
                for candidate in candidates
                for uuid in candidate['allocations']
            )
        )
        if len(self._suits_from) >= MAX_QUERIES:
            self._suits_from = {}
        self._suits_from[text] = time.monotonic() + KEEP_SECONDS * (not suits)
        return answer


def _most_reads(hosts: int) -> int:
    return hosts // COST_OF_ONE


def _only_roots_can_serve(
    amounts: Mapping[str, int], providers: Providers
) -> bool:
    """Whether no child or sharing provider has room for any of these."""
    others = providers.children() | providers.sharing().keys()
    return not others or all(
        others.isdisjoint(providers.matching([('resources', f'{name}:{n}')]))
        for name, n in amounts.items()
    )


def _for_providers(parameters: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """A query for candidates, as one for the providers that are one alone."""
    kept = [(k, v) for k, v in parameters if k in ('resources', 'member_of')]
    traits = [v for k, v in parameters if k in ('required', 'root_required')]
    return [*kept, ('required', ','.join(traits))] if traits else kept


def _by_root(summaries: ledger.Summaries) -> dict[str, dict[str, Any]]:
    trees: dict[str, dict[str, Any]] = {}
    for uuid, summary in summaries.items():
        trees.setdefault(summary['root_provider_uuid'], {})[uuid] = summary
    return trees

"""Lists providers, which costs Placement far less than candidates do."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any
from urllib import parse

from nova.scheduler.client import report
import os_traits

# For one request. Each is a call to Placement.
MAX_LISTS = 48

# Of one tree: each provider, with its generation and its parent.
Generations = frozenset[tuple[str, int, str | None]]


class CannotNarrow(Exception):
    """Nova's own query has to do."""


class Providers:
    """A list maps providers to their roots. All can raise CannotNarrow."""

    def __init__(self, client: Any, context: Any) -> None:
        self._client = client
        self._context = context
        self._lists: dict[str, list[Any]] = {}
        self._roots: dict[str, Mapping[str, str]] = {}

    def able(self, suffix: str, group: Any) -> Mapping[str, str]:
        """For a suffixed RequestGroup."""
        return self.matching(
            (key.removesuffix(suffix), value)
            for key, value in group.to_queryparams()
        )

    def sharing(self) -> Mapping[str, str]:
        return self.matching(
            [('required', os_traits.MISC_SHARES_VIA_AGGREGATE)]
        )

    def can_hold(self, uuid: str, name: str, amount: int) -> bool:
        return uuid in self.matching([('resources', f'{name}:{amount}')])

    def matching(self, query: Iterable[tuple[str, str]]) -> Mapping[str, str]:
        text = parse.urlencode(list(query))
        if text not in self._roots:
            self._roots[text] = {
                each['uuid']: each['root_provider_uuid']
                for each in self._list(text)
            }
        return self._roots[text]

    def children(self) -> set[str]:
        """In the whole cloud."""
        return {u for u, root in self.matching(()).items() if u != root}

    def generations(self) -> dict[str, Generations]:
        """Of every tree, by its root."""
        trees = collections.defaultdict(list)
        for each in self._list(''):
            facts = (
                each['uuid'],
                each['generation'],
                each['parent_provider_uuid'],
            )
            trees[each['root_provider_uuid']].append(facts)
        return {root: frozenset(tree) for root, tree in trees.items()}

    def _list(self, query: str) -> list[Any]:
        url = f'/resource_providers?{query}'
        if url not in self._lists:
            if len(self._lists) == MAX_LISTS:
                raise CannotNarrow(f'it would take over {MAX_LISTS} lists')
            try:
                response = self._client.get(
                    url,
                    version=report.SAME_SUBTREE_VERSION,
                    global_request_id=self._context.global_id,
                )
                response.raise_for_status()
                self._lists[url] = response.json()['resource_providers']
            except Exception as error:
                raise CannotNarrow(repr(error)) from error
        return self._lists[url]

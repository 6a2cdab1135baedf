"""Lists providers, which costs Placement far less than candidates do."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any
from urllib import parse

from nova.scheduler.client import report
import os_traits

from rp_weigher.scoring.candidates.ledger import Summaries

# For one request. Each is a call to Placement.
MAX_LISTS = 48

Query = Sequence[tuple[str, str]]
# What Nova's client gives for a query: candidates, summaries and a
# microversion. On an error it is three Nones, or None.
Reply = Any
Ask = Callable[[Any], Reply]

_SHARES = 'required', os_traits.MISC_SHARES_VIA_AGGREGATE


class CannotNarrow(Exception):
    """Nova's own query has to do."""


class Providers:
    """A list maps providers to their roots. All can raise CannotNarrow."""

    def __init__(self, client: Any, context: Any) -> None:
        self._client = client
        self._context = context
        self._answers: dict[str, Any] = {}
        self._roots: dict[Query, Mapping[str, str]] = {}

    def able(self, suffix: str, group: Any) -> Mapping[str, str]:
        """For a suffixed RequestGroup."""
        return self.matching(
            (key.removesuffix(suffix), value)
            for key, value in group.to_queryparams()
        )

    def sharing(self, query: Query = ()) -> Mapping[str, str]:
        return self.matching([_SHARES, *query])

    def listed_sharing(self) -> list[Any]:
        return self.listed([_SHARES])

    def sharing_with(self, pool: str) -> set[str]:
        """The roots of the trees that are in an aggregate with it."""
        url = f'/resource_providers/{pool}/aggregates'
        if not (aggregates := self._once(url)['aggregates']):
            return set()
        among = 'member_of', f'in:{",".join(sorted(aggregates))}'
        return set(self.matching([among]).values())

    def can_hold(self, uuid: str, name: str, amount: int) -> bool:
        return uuid in self.matching([('resources', f'{name}:{amount}')])

    def matching(self, query: Iterable[tuple[str, str]]) -> Mapping[str, str]:
        asked = tuple(query)
        if asked not in self._roots:
            self._roots[asked] = {
                each['uuid']: each['root_provider_uuid']
                for each in self.listed(asked)
            }
        return self._roots[asked]

    def listed(self, query: Query) -> list[Any]:
        """As Placement gives them."""
        url = f'/resource_providers?{parse.urlencode(query)}'
        listed: list[Any] = self._once(url)['resource_providers']
        return listed

    def summaries(
        self, root: str, amounts: Mapping[str, int]
    ) -> dict[str, Any]:
        """Of one tree; none if it no longer has room for the amounts."""
        query = [resources(amounts), ('in_tree', root), ('limit', '1')]
        answer = self._get(f'/allocation_candidates?{parse.urlencode(query)}')
        return dict(answer['provider_summaries'])

    def usages(self, uuid: str) -> dict[str, int]:
        return dict(self._get(f'/resource_providers/{uuid}/usages')['usages'])

    def _once(self, url: str) -> Any:
        if url not in self._answers:
            if len(self._answers) == MAX_LISTS:
                raise CannotNarrow(f'it would take over {MAX_LISTS} lists')
            self._answers[url] = self._get(url)
        return self._answers[url]

    def _get(self, url: str) -> Any:
        try:
            response = self._client.get(
                url,
                version=report.SAME_SUBTREE_VERSION,
                global_request_id=self._context.global_id,
            )
            response.raise_for_status()
            return response.json()
        except Exception as error:
            raise CannotNarrow(repr(error)) from error


def resources(amounts: Mapping[str, int]) -> tuple[str, str]:
    """As a parameter of a query."""
    return 'resources', ','.join(f'{c}:{n}' for c, n in amounts.items())


def has_failed(reply: Reply) -> bool:
    return not reply or reply[0] is None


def by_root(summaries: Summaries) -> dict[str, dict[str, Any]]:
    trees: dict[str, dict[str, Any]] = {}
    for uuid, summary in summaries.items():
        trees.setdefault(summary['root_provider_uuid'], {})[uuid] = summary
    return trees


def under(roots: Collection[str], summaries: Summaries) -> dict[str, Any]:
    """Those of these trees."""
    return {
        uuid: summary
        for uuid, summary in summaries.items()
        if summary['root_provider_uuid'] in roots
    }

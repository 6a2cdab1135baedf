"""Asks Placement which providers could serve one request group."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib import parse

from nova.scheduler.client import report
import os_traits

# For one request. Each is a call to Placement.
MAX_LISTS = 48


class CannotNarrow(Exception):
    """Nova's own query has to do."""


class Providers:
    """A list maps providers to their roots. All can raise CannotNarrow."""

    def __init__(self, client: Any, context: Any) -> None:
        self._client = client
        self._context = context
        self._lists: dict[str, Mapping[str, str]] = {}

    def able(self, suffix: str, group: Any) -> Mapping[str, str]:
        """For a suffixed RequestGroup."""
        return self._list(
            (key.removesuffix(suffix), value)
            for key, value in group.to_queryparams()
        )

    def sharing(self) -> Mapping[str, str]:
        return self._list([('required', os_traits.MISC_SHARES_VIA_AGGREGATE)])

    def can_hold(self, uuid: str, name: str, amount: int) -> bool:
        return uuid in self._list([('resources', f'{name}:{amount}')])

    def _list(self, query: Iterable[tuple[str, str]]) -> Mapping[str, str]:
        url = f'/resource_providers?{parse.urlencode(list(query))}'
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
                self._lists[url] = {
                    provider['uuid']: provider['root_provider_uuid']
                    for provider in response.json()['resource_providers']
                }
            except Exception as error:
                raise CannotNarrow(repr(error)) from error
        return self._lists[url]

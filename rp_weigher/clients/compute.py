"""Reads hosts, aggregates and flavors from Nova's REST API."""

from collections.abc import Iterator
from typing import Any

from keystoneauth1 import adapter as ks_adapter

from rp_weigher.clients import service

# From 2.61 flavors come with their extra specs. From 2.88 hypervisors lose
# their usage, and listing them asks every compute service for its uptime.
MICROVERSION = '2.61'
PAGE_SIZE = 500

Json = dict[str, Any]


class Client(service.Service):
    """Nova."""

    headers = {
        **service.Service.headers,
        'OpenStack-API-Version': f'compute {MICROVERSION}',
    }

    def __init__(
        self, adapter: ks_adapter.Adapter, *, backoff: float = 0.25
    ) -> None:
        super().__init__(adapter, 'Nova', backoff=backoff)

    def hosts(self) -> list[Json]:
        return list(self._paged('/os-hypervisors/detail', 'hypervisors'))

    def aggregates(self) -> list[Json]:
        return list(self.get('/os-aggregates')['aggregates'])

    def flavors(self) -> list[Json]:
        # 'None' asks for private flavors too.
        return list(
            self._paged('/flavors/detail', 'flavors', is_public='None')
        )

    def _paged(self, path: str, key: str, **params: str) -> Iterator[Json]:
        """Reads up to an empty page.

        Nova gives no "next" link on a page from which it dropped a node
        that has lost its service.
        """
        seen: set[str] = set()
        while page := [
            item
            for item in self.get(path, {'limit': PAGE_SIZE, **params})[key]
            if item['id'] not in seen
        ]:
            yield from page
            seen.update(item['id'] for item in page)
            params['marker'] = page[-1]['id']

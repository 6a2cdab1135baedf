"""Reads hosts, aggregates and flavors from Nova's REST API."""

from collections.abc import Iterator
from typing import Any

from keystoneauth1 import adapter as ks_adapter

from rp_weigher.clients import placement
from rp_weigher.cloud import snapshot_schema

# From 2.61 flavors come with their extra specs. From 2.88 hypervisors lose
# their usage, and listing them asks every compute service for its uptime.
MICROVERSION = '2.61'
PAGE_SIZE = 500

Json = dict[str, Any]


class Client(placement.Service):
    """Each method gives items as a snapshot holds them."""

    headers = {
        **placement.Service.headers,
        'OpenStack-API-Version': f'compute {MICROVERSION}',
    }

    def __init__(
        self, adapter: ks_adapter.Adapter, *, backoff: float = 0.25
    ) -> None:
        super().__init__(adapter, 'Nova', backoff=backoff)

    def hosts(self) -> list[Json]:
        pages = self._paged('/os-hypervisors/detail', 'hypervisors')
        return [_host(hypervisor) for hypervisor in pages]

    def aggregates(self) -> list[Json]:
        return [
            {key: item[key] for key in ('uuid', 'name', 'hosts', 'metadata')}
            for item in self.get('/os-aggregates')['aggregates']
        ]

    def flavors(self) -> list[Json]:
        return [
            {
                'name': item['name'],
                'vcpus': item['vcpus'],
                'ram_mb': item['ram'],
                'disk_gb': item['disk'],
                'extra_specs': item['extra_specs'],
                'ephemeral_gb': item['OS-FLV-EXT-DATA:ephemeral'] or 0,
                'swap_mb': item['swap'] or 0,
            }
            # 'None' asks for private flavors too.
            for item in self._paged(
                '/flavors/detail', 'flavors', is_public='None'
            )
        ]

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


def _host(hypervisor: Json) -> Json:
    reported = {
        name: hypervisor[name]
        for name in snapshot_schema.REPORTED
        if hypervisor[name] is not None
    }
    # The scheduler takes the lower of the two.
    least = hypervisor['disk_available_least']
    if least is not None and 'free_disk_gb' in reported:
        reported['free_disk_gb'] = min(reported['free_disk_gb'], least)
    return {
        'uuid': hypervisor['id'],
        'name': hypervisor['service']['host'],
        'servers': hypervisor['running_vms'] or 0,
        'hypervisor_type': hypervisor['hypervisor_type'],
        'hypervisor_version': hypervisor['hypervisor_version'],
        'enabled': hypervisor['status'] == 'enabled',
        'up': hypervisor['state'] == 'up',
        'reported': reported,
    }

"""Copies a live cloud, with GET requests alone."""

from collections.abc import Iterator, Mapping
from concurrent import futures
import contextlib
from typing import Any

import tqdm

from rp_weigher.clients import compute
from rp_weigher.clients import placement
from rp_weigher.clients import service
from rp_weigher.cloud import snapshot
from rp_weigher.cloud import snapshot_layout
from rp_weigher.cloud.data import Cloud, Provider

CONCURRENCY = 8
# The size of a keystoneauth session's connection pool.
MAX_CONCURRENCY = 10

Json = Mapping[str, Any]


def cloud(
    placement_client: placement.Client,
    nova: compute.Client,
    concurrency: int = CONCURRENCY,
) -> Cloud:
    with expecting('Nova'):
        hosts = list(map(_host, nova.hosts()))
        aggregates = nova.aggregates()
        flavors = list(map(_flavor, nova.flavors()))
    found = providers(placement_client, concurrency)
    # A host that Placement does not know is never offered to the scheduler.
    roots = {item['uuid'] for item in found if not item['parent']}
    with expecting('Nova or Placement'):
        return snapshot.from_json(
            {
                'version': snapshot.VERSION,
                'providers': found,
                'hosts': [host for host in hosts if host['uuid'] in roots],
                'aggregates': aggregates,
                'flavors': flavors,
            }
        )


def providers(
    client: placement.Client, concurrency: int = CONCURRENCY
) -> list[Json]:
    """As a snapshot holds them. One deleted meanwhile is left out."""
    with expecting('Placement'):
        listed = client.get('/resource_providers')['resource_providers']
        summaries = _summaries(client)
        pool = futures.ThreadPoolExecutor(concurrency)
        try:
            read = pool.map(
                lambda item: _provider(client, item, summaries), listed
            )
            progress = tqdm.tqdm(
                read,
                'Reading providers',
                len(listed),
                leave=False,
                unit='',
                disable=None,
            )
            found = [item for item in progress if item]
        finally:
            pool.shutdown(cancel_futures=True)
    rooted = snapshot.parents_first(
        Provider(item['uuid'], item['name'], item['parent']) for item in found
    )
    return [item for item in found if item['uuid'] in rooted]


@contextlib.contextmanager
def expecting(sender: str) -> Iterator[None]:
    """For code that takes a service's answers apart."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise service.Refused(
            f'an answer is not what {sender} sends ({error!r:.200}): check '
            f"the endpoint's address, and that the user has the admin role"
        ) from None
    except service.NotFound as error:
        raise service.Refused(
            f"{error}; check the endpoint's address"
        ) from None


def _summaries(client: placement.Client) -> Json:
    """The usage and traits of every tree that has memory left, in one call.

    This halves the requests, since Placement has no other bulk read.
    """
    try:
        body = client.get(
            '/allocation_candidates', {'resources': 'MEMORY_MB:1'}
        )
    except service.RequestError:
        return {}
    summaries: Json = body['provider_summaries']
    return summaries


def _provider(
    client: placement.Client, listed: Json, summaries: Json
) -> Json | None:
    def read(part: str) -> Any:
        return client.get(f'/resource_providers/{listed["uuid"]}/{part}')[part]

    try:
        inventories, aggregates = read('inventories'), read('aggregates')
        summary = summaries.get(listed['uuid'])
        if summary and summary['resources'].keys() == inventories.keys():
            traits = summary['traits']
            used = {c: r['used'] for c, r in summary['resources'].items()}
        else:
            traits, used = read('traits'), read('usages')
    except service.NotFound:
        return None
    return {
        'uuid': listed['uuid'],
        'name': listed['name'],
        'parent': listed['parent_provider_uuid'],
        'inventories': {
            name: {**inventory, 'used': used.get(name, 0)}
            for name, inventory in sorted(inventories.items())
        },
        'traits': traits,
        'aggregates': aggregates,
    }


def _host(hypervisor: Json) -> Json:
    reported = {
        name: hypervisor[name]
        for name in snapshot_layout.REPORTED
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


def _flavor(item: Json) -> Json:
    return {
        'name': item['name'],
        'vcpus': item['vcpus'],
        'ram_mb': item['ram'],
        'disk_gb': item['disk'],
        'extra_specs': item['extra_specs'],
        'ephemeral_gb': item['OS-FLV-EXT-DATA:ephemeral'] or 0,
        'swap_mb': item['swap'] or 0,
    }

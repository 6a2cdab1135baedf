"""Copies a live cloud, with GET requests alone."""

from collections.abc import Iterator, Mapping
from concurrent import futures
import contextlib
from typing import Any

import tqdm

from rp_weigher.clients import compute
from rp_weigher.clients import placement
from rp_weigher.cloud import snapshot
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
        hosts, aggregates = nova.hosts(), nova.aggregates()
        flavors = nova.flavors()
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
def expecting(service: str) -> Iterator[None]:
    """For code that takes a service's answers apart."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise placement.Refused(
            f'an answer is not what {service} sends ({error!r:.200}): check '
            f"the endpoint's address, and that the user has the admin role"
        ) from None
    except placement.NotFound as error:
        raise placement.Refused(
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
    except placement.RequestError:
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
    except placement.NotFound:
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

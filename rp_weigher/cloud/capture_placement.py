"""Copies Placement's providers, and who holds what of each."""

from collections.abc import Iterator
import logging
from multiprocessing import pool
from typing import Any

import tqdm

from rp_weigher.clients import placement
from rp_weigher.clients import service
from rp_weigher.cloud import snapshot
from rp_weigher.cloud.data import Json, Provider

LOG = logging.getLogger(__name__)

CONCURRENCY = 8
# The size of a keystoneauth session's connection pool.
MAX_CONCURRENCY = 10


def providers(
    client: placement.Client,
    concurrency: int = CONCURRENCY,
    with_consumers: bool = False,
) -> list[Json]:
    """As a snapshot holds them. One deleted meanwhile is left out.

    Each also has ``consumers``: a consumer's UUID -> class -> amount.
    """
    with service.expecting('Placement'):
        listed = client.get('/resource_providers')['resource_providers']
        summaries = _summaries(client)
        # Unlike an executor's, its threads do not hold up Ctrl-C.
        with pool.ThreadPool(concurrency) as threads:
            read = threads.imap(
                lambda item: _provider(
                    client, item, summaries, with_consumers
                ),
                listed,
            )
            found = [p for p in progress(read, 'providers', len(listed)) if p]
    if listed and not found:
        raise service.Refused(
            f'Placement lists {len(listed)} providers, but answers HTTP 404 '
            f'for each: check the proxy or load balancer in front of it'
        )
    rooted = snapshot.parents_first(
        Provider(item['uuid'], item['name'], item['parent']) for item in found
    )
    if lost := len(listed) - len(rooted):
        LOG.warning('Providers that vanished while being read: %d.', lost)
    return [item for item in found if item['uuid'] in rooted]


def progress(items: Any, what: str, total: int | None = None) -> Iterator[Any]:
    """Shows a bar, on a terminal only."""
    yield from tqdm.tqdm(
        items, f'Reading {what}', total, leave=False, unit='', disable=None
    )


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
    client: placement.Client,
    listed: Json,
    summaries: Json,
    with_consumers: bool,
) -> Json | None:
    def read(part: str) -> Any:
        return client.get(f'/resource_providers/{listed["uuid"]}/{part}')[part]

    consumers = {}
    try:
        inventories, aggregates = read('inventories'), read('aggregates')
        summary = summaries.get(listed['uuid'])
        if summary and summary['resources'].keys() == inventories.keys():
            traits = summary['traits']
            used = {c: r['used'] for c, r in summary['resources'].items()}
        else:
            traits, used = read('traits'), read('usages')
        if with_consumers and any(used.values()):
            consumers = {
                uuid: held['resources']
                for uuid, held in read('allocations').items()
            }
    except service.NotFound:
        return None
    for name in inventories:
        # A server that boots between the two answers is only in the second.
        claimed = sum(held.get(name, 0) for held in consumers.values())
        used[name] = max(used.get(name, 0), claimed)
    return {
        'uuid': listed['uuid'],
        'name': listed['name'],
        'parent': listed['parent_provider_uuid'],
        'inventories': {
            name: {**inventory, 'used': used[name]}
            for name, inventory in sorted(inventories.items())
        },
        'traits': traits,
        'aggregates': aggregates,
        'consumers': consumers,
    }

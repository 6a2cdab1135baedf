"""A small Placement client. One instance can serve many threads."""

from collections.abc import Collection
import dataclasses
from typing import Any

import tenacity

from rp_weigher.clients import service

# Served since Yoga.
MICROVERSION = '1.39'
# Every claim on a host moves its generation, so a write may lose often.
CONFLICT_ATTEMPTS = 8


@dataclasses.dataclass(frozen=True)
class ProviderRecord:
    uuid: str
    # A provider that is renamed or moved is still the same one.
    name: str = dataclasses.field(compare=False)
    is_root: bool = dataclasses.field(compare=False)


class Client(service.Service):
    name, microversion = 'Placement', f'placement {MICROVERSION}'

    def list_providers(self, **filters: str) -> list[ProviderRecord]:
        body = self.get('/resource_providers', filters)
        return [
            ProviderRecord(p['uuid'], p['name'], not p['parent_provider_uuid'])
            for p in self._field(body, 'resource_providers')
        ]

    def holds_any(self, consumer: str) -> bool:
        body = self.get(f'/allocations/{consumer}')
        return bool(self._field(body, 'allocations'))

    def consumers(self, root: str) -> set[str]:
        """Of this provider, and of any below it."""
        paths = [
            f'/resource_providers/{provider.uuid}/allocations'
            for provider in self.list_providers(in_tree=root)
        ]
        return {
            consumer
            for path in paths
            for consumer in self._field(self.get(path), 'allocations')
        }

    def get_usages(self, uuid: str) -> dict[str, int]:
        body = self.get(f'/resource_providers/{uuid}/usages')
        return dict(self._field(body, 'usages'))

    def list_usages(self) -> dict[str, dict[str, int]]:
        """By UUID, in one request: of the hosts that have any memory free."""
        body = self.get('/allocation_candidates', {'resources': 'MEMORY_MB:1'})
        return {
            uuid: {
                name: held['used'] for name, held in it['resources'].items()
            }
            for uuid, it in self._field(body, 'provider_summaries').items()
        }

    def find_known_traits(self, names: Collection[str]) -> frozenset[str]:
        """Return those of ``names`` that Placement has heard of."""
        body = self.get('/traits', {'name': f'in:{",".join(sorted(names))}'})
        return frozenset(self._field(body, 'traits'))

    def ensure_traits(self, names: Collection[str]) -> None:
        """Create the custom traits that do not exist yet."""
        for name in sorted(set(names) - self.find_known_traits(names)):
            self._retry(self._send, 'PUT', f'/traits/{name}')

    def get_traits(self, uuid: str) -> frozenset[str]:
        body = self.get(f'/resource_providers/{uuid}/traits')
        return frozenset(self._field(body, 'traits'))

    def change_traits(
        self, uuid: str, add: Collection[str], remove: Collection[str]
    ) -> None:
        """Add and remove traits, keeping whatever others write meanwhile."""
        path = f'/resource_providers/{uuid}/traits'

        # Placement only replaces the whole set, and may report a stale
        # generation as a 500, so every attempt starts with a fresh read.
        def attempt() -> None:
            body = self._send('GET', path)
            present = set(self._field(body, 'traits'))
            wanted = present.union(add).difference(remove)
            if wanted != present:
                generation = body['resource_provider_generation']
                self._send(
                    'PUT',
                    path,
                    json={
                        'traits': sorted(wanted),
                        'resource_provider_generation': generation,
                    },
                )

        tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(service.Conflict),
            stop=tenacity.stop_after_attempt(CONFLICT_ATTEMPTS),
            wait=tenacity.wait_random_exponential(
                self._backoff / 4, max=self._backoff * 4
            ),
            reraise=True,
        )(self._retry, attempt)

    @staticmethod
    def object_hook(item: dict[str, Any]) -> dict[str, Any]:
        # Links are most of the memory that a list of providers takes.
        if 'root_provider_uuid' in item:
            item.pop('links', None)
        return item

    @staticmethod
    def _field(body: Any, key: str) -> Any:
        if not isinstance(body, dict) or key not in body:
            raise service.Unavailable(
                f'an answer has no "{key}": check that the endpoint is '
                f'the address of Placement'
            )
        return body[key]

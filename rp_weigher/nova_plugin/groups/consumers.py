"""Reads and releases servers' allocations, with Nova's client."""

from collections.abc import Callable
import contextlib
from typing import Any

from nova.scheduler.client import report
import os_traits

# A call that fails is made this often.
TRIES = 3
_SHARES = os_traits.MISC_SHARES_VIA_AGGREGATE


class Consumers:
    def __init__(self, client: Any, context: Any) -> None:
        self._client = client
        self._context = context
        # By server: its providers before this request claimed for it.
        self._before: dict[str, set[str]] = {}

    def allocations(self, uuid: str) -> dict[str, Any]:
        """By provider. Raises if Placement does not answer."""
        allocations: dict[str, Any] = self._get(uuid)['allocations']
        return allocations

    def on(self, provider: str) -> set[str]:
        """Those that have an allocation there. Raises as the above does."""
        read = self._client.get_allocations_for_resource_provider
        found = _tried(lambda: read(self._context, provider))
        return set(found.allocations)

    def generations(self) -> dict[str, int]:
        """Of the roots that share nothing. Raises as the above does."""

        def read() -> Any:
            response = self._client.get(
                f'/resource_providers?required=!{_SHARES}',
                version=report.SAME_SUBTREE_VERSION,
                global_request_id=self._context.global_id,
            )
            response.raise_for_status()
            return response.json()

        return {
            each['uuid']: each['generation']
            for each in _tried(read)['resource_providers']
            if not each['parent_provider_uuid']
        }

    def remember(self, uuid: str) -> None:
        """An evacuation's claim is added to the source's allocations."""
        if held := self.allocations(uuid):
            self._before[uuid] = set(held)

    def release(self, uuid: str) -> bool:
        """Whether Placement has confirmed it.

        Nova's client hides a lost call, and would take the next claim for a
        move, which leaves the server on two hosts.
        """
        if uuid not in self._before:
            with contextlib.suppress(Exception):
                if self._client.delete_allocation_for_instance(
                    self._context, uuid, force=True
                ):
                    return True
        before = self._before.get(uuid, ())
        for _ in range(TRIES):
            with contextlib.suppress(Exception):
                held = self._get(uuid)
                wanted = {
                    provider: {'resources': allocation['resources']}
                    for provider, allocation in held['allocations'].items()
                    if provider in before
                }
                if held['allocations'].keys() == wanted.keys() or (
                    self._client.put_allocations(
                        self._context, uuid, held | {'allocations': wanted}
                    )
                ):
                    return True
        return False

    def _get(self, uuid: str) -> dict[str, Any]:
        get = self._client.get_allocs_for_consumer
        return dict(_tried(lambda: get(self._context, uuid)))


def _tried(read: Callable[[], Any]) -> Any:
    """One lost call must not let a request overlook a member.

    Nova's client gives None for some failures.
    """
    for _ in range(TRIES - 1):
        with contextlib.suppress(Exception):
            if (answer := read()) is not None:
                return answer
    return read()

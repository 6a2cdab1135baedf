"""Reads and locks the Placement providers of one host's groups."""

from collections.abc import Sequence
import dataclasses
from typing import Any
import urllib.parse

from cyborg.common import exception as cyborg_exception
from cyborg.common import placement_client
from keystoneauth1 import exceptions as ksa_exceptions

from rp_weigher import exceptions
from rp_weigher.cyborg_plugin import naming

# The first that lets a whole inventory be reserved, as a disabled one is.
_MICROVERSION = '1.26'
# A claim that lands between our read and our write costs one attempt.
_ATTEMPTS = 5


class PlacementError(exceptions.Error):
    """Placement could not be reached, or refused a request."""


@dataclasses.dataclass(frozen=True)
class DeviceProvider:
    uuid: str
    name: str

    @property
    def url(self) -> str:
        return f'/resource_providers/{self.uuid}'


class PlacementProviders:
    """Uses the agent's own ``[placement]`` credentials."""

    def __init__(self, root_names: Sequence[str]) -> None:
        self._root_names = root_names
        self._client: Any = None

    def below_host(self) -> list[DeviceProvider]:
        for name in self._root_names:
            query = urllib.parse.urlencode({'name': name})
            for root in self._list(query):
                tree = self._list(f'in_tree={root.uuid}')
                return [provider for provider in tree if provider != root]
        raise PlacementError(
            f'Placement has no provider named {" or ".join(self._root_names)}'
        )

    def close_if_idle(self, provider: DeviceProvider) -> bool:
        """Return whether the provider is idle, and will stay so."""
        if self._is_busy(provider):
            return False
        self.close(provider)
        return not self._is_busy(provider)

    def _is_busy(self, provider: DeviceProvider) -> bool:
        """Whether a server holds it, or an operator has disabled it."""
        usages = self._get(f'{provider.url}/usages')['usages']
        inventories = self._get(f'{provider.url}/inventories')['inventories']
        return any(usages.values()) or any(
            inventory['reserved'] for inventory in inventories.values()
        )

    def members(self, provider: DeviceProvider) -> frozenset[str]:
        return naming.members(self._get(f'{provider.url}/traits')['traits'])

    def lock(self, provider: DeviceProvider) -> None:
        """Let a server claim the whole inventory, and nothing less."""
        self._set_units(provider, extra_step=0)

    def close(self, provider: DeviceProvider) -> None:
        """Let no server claim it.

        A step larger than the total does that. ``reserved`` would too, but it
        records that an operator disabled the device.
        """
        self._set_units(provider, extra_step=1)

    def _set_units(self, provider: DeviceProvider, extra_step: int) -> None:
        url = f'{provider.url}/inventories'
        for _ in range(_ATTEMPTS):
            body = self._get(url)
            changed = False
            for name, inventory in body['inventories'].items():
                total = inventory['total']
                wanted = {
                    'min_unit': total,
                    'max_unit': total,
                    'step_size': total + extra_step,
                    'allocation_ratio': 1.0,
                }
                if name.startswith(naming.CLASS_PREFIX):
                    changed |= not wanted.items() <= inventory.items()
                    inventory.update(wanted)
            if not changed or self._request('put', url, body).ok:
                return
        raise PlacementError(f'Placement keeps answering 409 to PUT {url}')

    def _list(self, query: str) -> list[DeviceProvider]:
        found = self._get(f'/resource_providers?{query}')['resource_providers']
        return [DeviceProvider(each['uuid'], each['name']) for each in found]

    def _get(self, url: str) -> Any:
        try:
            return self._request('get', url).json()
        except ValueError:
            raise PlacementError(f'GET {url} did not return JSON') from None

    def _request(self, method: str, url: str, *body: Any) -> Any:
        try:
            self._client = self._client or placement_client.PlacementClient()
            send = getattr(self._client, method)
            response = send(url, *body, version=_MICROVERSION)
        except (
            cyborg_exception.CyborgException,
            ksa_exceptions.ClientException,
        ) as error:
            raise PlacementError(f'{method.upper()} {url}: {error}') from None
        if response.ok or (method, response.status_code) == ('put', 409):
            return response
        raise PlacementError(
            f'Placement answered {response.status_code} to {method.upper()} '
            f'{url}'
        )

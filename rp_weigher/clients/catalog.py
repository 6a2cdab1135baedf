"""Reads from the APIs that only some commands need."""

from typing import Any, TypeVar
from urllib import parse

from keystoneauth1 import adapter as ks_adapter

from rp_weigher.clients import service
from rp_weigher.clients.service import Json

_Client = TypeVar('_Client', bound='_InCatalog')


class _InCatalog(service.Service):
    service_type: str
    version = '2'

    @classmethod
    def beside(cls: type[_Client], other: service.Service) -> _Client:
        """The one in the same catalog and region as another service."""
        return cls(
            ks_adapter.Adapter(
                other._adapter.session,
                service_type=cls.service_type,
                interface=other._adapter.interface,
                region_name=other._adapter.region_name,
                version=cls.version,
            )
        )

    def _find(self, collection: str, uuid: str) -> Any:
        """None if there is no such thing."""
        try:
            return self.get(f'/{collection}/{parse.quote(uuid, safe="")}')
        except service.NotFound:
            return None


class Cinder(_InCatalog):
    name, service_type, version = 'Cinder', 'block-storage', '3'
    page_size = 1000

    def encryption(self) -> dict[str, bool]:
        """By UUID, of every volume that this user may see."""
        listed = self._paged('/volumes/detail', 'volumes', all_tenants='true')
        return {each['id']: each['encrypted'] for each in listed}


class Cyborg(_InCatalog):
    name, service_type = 'Cyborg', 'accelerator'

    def device_profiles(self) -> list[Json]:
        return list(self.get('/device_profiles')['device_profiles'])


class Glance(_InCatalog):
    name, service_type = 'Glance', 'image'

    def image(self, uuid: str) -> Json | None:
        found: Json | None = self._find('images', uuid)
        return found


class Neutron(_InCatalog):
    name, service_type = 'Neutron', 'network'

    def ports_of(self, server: str) -> list[Json]:
        return list(self.get('/ports', {'device_id': server})['ports'])

    def port(self, uuid: str) -> Json | None:
        found = self._find('ports', uuid)
        return dict(found['port']) if found else None

    def network(self, uuid: str) -> Json:
        return dict(self.get(f'/networks/{uuid}')['network'])

"""Reads ports and networks from Neutron."""

from typing import Any

from rp_weigher.clients import service

Json = dict[str, Any]


class Client(service.InCatalog):
    title, service_type = 'Neutron', 'network'

    def ports_of(self, server: str) -> list[Json]:
        return list(self.get('/ports', {'device_id': server})['ports'])

    def port(self, uuid: str) -> Json | None:
        found = self.find('ports', uuid)
        return dict(found['port']) if found else None

    def network(self, uuid: str) -> Json:
        return dict(self.get(f'/networks/{uuid}')['network'])

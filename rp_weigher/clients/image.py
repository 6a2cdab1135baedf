"""Reads an image's properties from Glance."""

from typing import Any

from rp_weigher.clients import service


class Client(service.InCatalog):
    title, service_type = 'Glance', 'image'

    def image(self, uuid: str) -> dict[str, Any] | None:
        found: dict[str, Any] | None = self.find('images', uuid)
        return found

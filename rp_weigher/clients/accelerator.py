"""Reads device profiles from Cyborg's REST API."""

from typing import Any

from rp_weigher.clients import service


class Client(service.InCatalog):
    title, service_type = 'Cyborg', 'accelerator'

    def device_profiles(self) -> list[dict[str, Any]]:
        return list(self.get('/device_profiles')['device_profiles'])

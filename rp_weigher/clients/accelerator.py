"""Reads device profiles from Cyborg's REST API."""

from typing import Any

from keystoneauth1 import adapter as ks_adapter

from rp_weigher.clients import service


class Client(service.Service):
    """Cyborg."""

    def __init__(self, adapter: ks_adapter.Adapter) -> None:
        super().__init__(adapter, 'Cyborg')

    @classmethod
    def beside(cls, other: service.Service) -> 'Client':
        """The one in the same catalog and region as another service."""
        return cls(
            ks_adapter.Adapter(
                other._adapter.session,
                service_type='accelerator',
                interface=other._adapter.interface,
                region_name=other._adapter.region_name,
                version='2',
            )
        )

    def device_profiles(self) -> list[dict[str, Any]]:
        return list(self.get('/device_profiles')['device_profiles'])

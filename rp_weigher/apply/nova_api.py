"""The requests with which ``apply`` changes a cloud, and watches it change."""

from typing import Any

from rp_weigher.clients import compute
from rp_weigher.clients import service
from rp_weigher.planner import plan

# From here, a move to a named host cannot bypass the scheduler. From 2.95, an
# evacuated server would be left stopped.
MICROVERSION = '2.68'

HOST = 'OS-EXT-SRV-ATTR:host'
STATE = 'OS-EXT-STS:vm_state'
TASK = 'OS-EXT-STS:task_state'


class Client(compute.Client):
    """No action is sent twice, since Nova may have taken the first."""

    headers = {
        **service.Service.headers,
        'OpenStack-API-Version': f'compute {MICROVERSION}',
    }

    @classmethod
    def beside(cls, reader: compute.Client) -> 'Client':
        return cls(reader._adapter)

    def server(self, uuid: str) -> compute.Json | None:
        """None if it has been deleted."""
        try:
            return dict(self.get(f'/servers/{uuid}')['server'])
        except service.NotFound:
            return None

    def servers_on(self, host: str) -> list[compute.Json]:
        return list(
            self._paged(
                '/servers/detail', 'servers', all_tenants='1', host=host
            )
        )

    def services(self) -> dict[str, compute.Json]:
        """The compute services, by host. Those of a down cell are left out."""
        listed = self.get('/os-services', {'binary': 'nova-compute'})
        return {s['host']: s for s in listed['services'] if 'id' in s}

    def change_service(self, uuid: str, **fields: str) -> None:
        self._retry(self._send, 'PUT', f'/os-services/{uuid}', json=fields)

    def move(self, step: plan.Step) -> None:
        arguments = {'host': step.target}
        if step.kind == plan.LIVE:
            arguments['block_migration'] = 'auto'
        names = {plan.LIVE: 'os-migrateLive', plan.COLD: 'migrate'}
        self._act(step.uuid, names.get(step.kind, 'evacuate'), arguments)

    def confirm(self, uuid: str) -> None:
        self._act(uuid, 'confirmResize', None)

    def _act(self, uuid: str, action: str, arguments: Any) -> None:
        self._send('POST', f'/servers/{uuid}/action', json={action: arguments})

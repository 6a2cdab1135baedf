"""The requests with which ``apply`` changes a cloud, and watches it change."""

import collections
from collections.abc import Callable, Collection
from typing import Any

from rp_weigher.apply import timing
from rp_weigher.clients import compute
from rp_weigher.clients import service
from rp_weigher.clients.service import Json
from rp_weigher.planner import plan

# From here, a move to a named host cannot bypass the scheduler. From 2.95, an
# evacuated server would be left stopped.
MICROVERSION = '2.68'
UPTIME_MICROVERSION = '2.88'

HOST = 'OS-EXT-SRV-ATTR:host'
STATE = 'OS-EXT-STS:vm_state'
TASK = 'OS-EXT-STS:task_state'

_ACTIONS = {
    plan.LIVE: 'os-migrateLive',
    plan.COLD: 'migrate',
    plan.EVACUATE: 'evacuate',
    plan.STOP: 'os-stop',
    plan.START: 'os-start',
}


class Client(compute.Client):
    """Reads outlast an outage. No action is sent twice: Nova may have it."""

    microversion = f'compute {MICROVERSION}'

    def __init__(
        self, reader: compute.Client, patiently: timing.Patiently
    ) -> None:
        super().__init__(reader._adapter)
        self._patiently = patiently

    def server(self, uuid: str) -> Json | None:
        """None if it has been deleted."""
        try:
            return dict(self.get(f'/servers/{uuid}')['server'])
        except service.NotFound:
            return None

    def servers_with(self, **filters: str) -> list[Json]:
        path = '/servers/detail'
        return list(self._paged(path, 'servers', all_tenants='1', **filters))

    def last_action(self, uuid: str, among: Collection[str]) -> str | None:
        try:
            names = [each['action'] for each in self.actions(uuid)]
        except service.NotFound:
            return None
        return next((name for name in names if name in among), None)

    def services(self, **filters: str) -> dict[str, Json]:
        """The compute services, by host. Those of a down cell are left out."""
        query = {'binary': 'nova-compute', **filters}
        listed = self.get('/os-services', query)['services']
        return {each['host']: each for each in listed if 'id' in each}

    def service(self, host: str) -> Json | None:
        return self.services(host=host).get(host)

    def nodes(self) -> dict[str, list[Json]]:
        """By host. One that is reinstalled has new UUIDs."""
        found = collections.defaultdict[str, list[Json]](list)
        for each in self.hosts():
            found[each['service']['host']].append(each)
        return found

    def uptime(self, node: str) -> str | None:
        """Nova may ask the host itself, so this fails if that is down."""
        path = f'/os-hypervisors/{node}'
        try:
            answer = self._at(UPTIME_MICROVERSION).get(path)
        except service.NotFound:
            return None
        text: str | None = answer['hypervisor']['uptime']
        return text

    def change_service(self, uuid: str, **fields: str) -> None:
        self._retry(self._send, 'PUT', f'/os-services/{uuid}', json=fields)

    def begin(self, step: plan.Step) -> None:
        arguments = {'host': step.target}
        if step.kind == plan.LIVE:
            arguments['block_migration'] = 'auto'
        is_move = step.kind in plan.MOVES
        self._act(
            step.uuid, _ACTIONS[step.kind], arguments if is_move else None
        )

    def confirm(self, uuid: str) -> None:
        self._act(uuid, 'confirmResize', None)

    def stop(self, uuid: str) -> None:
        self._act(uuid, _ACTIONS[plan.STOP], None)

    def abort(self, uuid: str, migration: int) -> None:
        self._send('DELETE', f'/servers/{uuid}/migrations/{migration}')

    def _act(self, uuid: str, action: str, arguments: Any) -> None:
        self._send('POST', f'/servers/{uuid}/action', json={action: arguments})

    def _retry(
        self, call: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Any:
        return self._patiently(call, *args, **kwargs)


def is_rebuilding(task: str | None) -> bool:
    return task is not None and task.startswith('rebuild')

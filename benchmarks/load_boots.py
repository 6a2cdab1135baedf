"""The requests of the load run, and how each is judged."""

from collections.abc import Iterator, Mapping, Sequence
import itertools
import threading
import time
from typing import Any, NamedTuple

from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig import stand_ins
from rp_weigher.tests.cloud.rig.api import HOST

RACKS = {'big': 'one', 'small1': 'one', 'small2': 'two'}
# Seconds. A request that the killed worker held is sent again after 300.
GIVE_UP = 900
# Without the plugin, Placement refuses two suffixed groups that have none.
_POLICY = {'group_policy': 'none'}
_GPU = {'resources:VGPU': '1'}


class Kind(NamedTuple):
    specs: Mapping[str, str]
    servers: int = 1
    group: str | None = None


KINDS = {
    'near': Kind({**hardware.NEAR, **_POLICY}),
    'far': Kind({**hardware.APART, **hardware.PREFERS_NEW, **_POLICY}),
    'gpu': Kind(_GPU),
    'plain': Kind(hardware.PREFERS_SSD),
    'hosts': Kind(_GPU, 2, 'anti-affinity'),
    'racks': Kind(
        {'rp_weigher:require': 'apart(rack)'}, 2, 'soft-anti-affinity'
    ),
}


def requests(boots: int) -> Iterator[tuple[str, str]]:
    """Each one's name and kind, until they hold so many servers."""
    for number, kind in enumerate(itertools.cycle(KINDS)):
        if boots <= 0:
            return
        boots -= KINDS[kind].servers
        yield f'{kind}{number}', kind


class Tenant:
    """Boots servers, looks at what they got, and deletes them."""

    def __init__(self, api: Any, at_a_time: int) -> None:
        self._api = api
        self._flavors = {k: api.flavor(v.specs) for k, v in KINDS.items()}
        self._names = {uuid: name for name, uuid in api.providers().items()}
        self._slots = threading.Semaphore(at_a_time)
        self._taking = threading.Lock()
        self._listed = threading.Condition()
        self._building: set[str] = set()
        self._is_over = False
        for rack in set(RACKS.values()):
            body = {'aggregate': {'name': rack}}
            made = api.nova.post('/os-aggregates', json=body).json()
            url = f'/os-aggregates/{made["aggregate"]["id"]}/action'
            metadata = {'metadata': {'rack': rack}}
            api.nova.post(url, json={'set_metadata': metadata})
            for host in (h for h in RACKS if RACKS[h] == rack):
                api.nova.post(url, json={'add_host': {'host': host}})

    def watch(self, done: threading.Event) -> None:
        """One poller for all: fifty would keep nova-api too busy to boot."""
        try:
            while not done.wait(2):
                found = self._api.nova.get('/servers?status=BUILD').json()
                names = {s['name'].partition('-')[0] for s in found['servers']}
                with self._listed:
                    self._building = names
                    self._listed.notify_all()
        finally:
            with self._listed:
                self._is_over = True
                self._listed.notify_all()

    def boot(self, name: str, kind: str) -> dict[str, int]:
        count = KINDS[kind].servers
        with self._taking:
            for _ in range(count):
                self._slots.acquire()
        try:
            servers = self._settled(name, self._create(name, kind))
            active = [each for each in servers if each['status'] == 'ACTIVE']
            held = [self._providers(server) for server in active]
            for server in servers:
                if server not in active:
                    print(name, server['status'], server.get('fault', ''))
                self._api.delete(server)
        finally:
            self._slots.release(count)
        hosts = [server[HOST] for server in active]
        own = [
            [p for p in providers if p.partition('-')[0] == host]
            for host, providers in zip(hosts, held, strict=True)
        ]
        return {
            'boots': count,
            'boots lost': count - len(active),
            'servers with an allocation on another host': sum(
                a != b for a, b in zip(own, held, strict=True)
            ),
            'hard rules broken': bool(active) and not _holds(kind, hosts, own),
        }

    def _create(self, name: str, kind: str) -> str:
        nova, (_, count, policy) = self._api.nova, KINDS[kind]
        hints = {}
        if policy:
            body = {'server_group': {'name': name, 'policy': policy}}
            made = nova.post('/os-server-groups', json=body).json()
            hints['group'] = made['server_group']['id']
        server = {
            'name': name,
            'flavorRef': self._flavors[kind],
            'imageRef': stand_ins.IMAGE,
            'networks': 'none',
            'min_count': count,
            'return_reservation_id': True,
        }
        answer = nova.post(
            '/servers', json={'server': server, 'os:scheduler_hints': hints}
        )
        return str(answer.json()['reservation_id'])

    def _settled(self, name: str, reservation: str) -> list[Any]:
        deadline = time.monotonic() + GIVE_UP
        while True:
            with self._listed:
                if not self._is_over:
                    self._listed.wait()
            is_late = self._is_over or time.monotonic() > deadline
            if is_late or name not in self._building:
                url = f'/servers/detail?reservation_id={reservation}'
                found: list[Any] = self._api.nova.get(url).json()['servers']
                states = {server['status'] for server in found} or {'BUILD'}
                if is_late or 'BUILD' not in states:
                    return found

    def _providers(self, server: Any) -> list[str]:
        held = self._api.placement.get(f'/allocations/{server["id"]}').json()
        return [self._names[uuid] for uuid in held['allocations']]


def _holds(
    kind: str, hosts: Sequence[str], providers: Sequence[Sequence[str]]
) -> bool:
    if kind in ('near', 'far'):
        # The host, a GPU and a NIC.
        is_pair = len(providers[0]) == 3
        return is_pair and hardware.is_near(providers[0]) == (kind == 'near')
    domains = [RACKS[host] for host in hosts] if kind == 'racks' else hosts
    return len(set(domains)) == len(domains)

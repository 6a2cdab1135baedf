"""The requests of the load run, and how each is judged."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
import itertools
import math
import threading
import time
from typing import Any, NamedTuple

from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig import stand_ins
from rp_weigher.tests.cloud.rig.api import HOST

RACKS = {'big': 'one', 'small1': 'one', 'small2': 'two'}
# Seconds. A request that the killed worker held times out after 300.
GIVE_UP = 900
# In MiB. The three hosts then hold 121 servers.
RAM = 13_000
# A host that is seen with so few places left may be full between two looks.
FULL = 2
HELD = 'boots held by the killed worker'
# Counting those that have no claim yet, and those that are being deleted.
MOST_FILL = 0.95
# Servers are deleted this far ahead of need, since that takes a while.
DELETED_AHEAD = 4
# Without the plugin, Placement refuses two suffixed groups that have none.
_POLICY = {'group_policy': 'none'}
_GPU = {'resources:VGPU': '1'}


class Kind(NamedTuple):
    specs: Mapping[str, str]
    servers: int = 1
    group: str | None = None
    # Whether it fits, given the hosts that have room.
    fits: Callable[[set[str]], bool] = bool


KINDS = {
    'near': Kind(
        {**hardware.NEAR, **_POLICY}, fits=lambda hosts: bool(hosts - {'big'})
    ),
    'far': Kind({**hardware.APART, **hardware.PREFERS_NEW, **_POLICY}),
    'gpu': Kind(_GPU),
    'plain': Kind(hardware.PREFERS_SSD),
    'hosts': Kind(_GPU, 2, 'anti-affinity', lambda hosts: len(hosts) > 1),
    'racks': Kind(
        {'rp_weigher:require': 'apart(rack)'},
        2,
        'soft-anti-affinity',
        lambda hosts: len({RACKS[host] for host in hosts}) > 1,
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
    """Boots servers, looks at what they got, and keeps the cloud 90% full."""

    def __init__(self, api: Any, at_a_time: int, prefers: bool) -> None:
        """Without ``prefers``, no flavor has a preferred trait."""
        self._api = api
        self._flavors = {}
        for name, kind in KINDS.items():
            specs = kind.specs.items()
            kept = {k: v for k, v in specs if prefers or v != 'preferred'}
            self._flavors[name] = api.flavor(kept, ram=RAM)
        self._names = {uuid: name for name, uuid in api.providers().items()}
        self._slots = threading.Semaphore(at_a_time)
        self._taking = threading.Lock()
        self._listed = threading.Condition()
        self._building: set[str] = set()
        self._is_over = False
        api.add_racks(RACKS)
        hosts = {name: uuid for uuid, name in self._names.items()}
        self._hosts = {name: hosts[name] for name in RACKS}
        # The servers that stay, the oldest first, and all that hold room.
        self._kept = collections.deque[Any]()
        self._leaving = collections.deque[Any]()
        self._holding = 0
        self._room = sum(self._free_slots().values())
        # By host: when it was last seen to be full.
        self._full_at: dict[str, float] = {}
        self.fullest = 0.0

    def watch(self, done: threading.Event) -> None:
        """One poller for all: fifty would keep nova-api too busy to boot."""
        try:
            while not done.wait(2):
                found = self._api.nova.get('/servers?status=BUILD').json()
                names = {s['name'].partition('-')[0] for s in found['servers']}
                self._note_room()
                with self._listed:
                    self._building = names
                    self._listed.notify_all()
        finally:
            with self._listed:
                self._is_over = True
                self._listed.notify_all()

    def boot(
        self, name: str, kind: str, start: threading.Barrier | None = None
    ) -> dict[str, int]:
        """With ``start``, it waits for that once it has its room."""
        count = KINDS[kind].servers
        with self._taking:
            for _ in range(count):
                self._slots.acquire()
            self._make_room(count)
        if start:
            start.wait()
        began = time.monotonic()
        try:
            servers = self._settled(name, self._create(name, kind))
            servers.sort(key=lambda server: server['status'] != 'ACTIVE')
            active = [each for each in servers if each['status'] == 'ACTIVE']
            held = [self._providers(server) for server in active]
            self._kept += active
            for server in servers[len(active) :]:
                self._note_room()
                self._delete(server)
        finally:
            self._slots.release(count)
        hosts = [server[HOST] for server in active]
        own = [
            [p for p in providers if p.partition('-')[0] == host]
            for host, providers in zip(hosts, held, strict=True)
        ]
        fault = _fault(servers[-1])
        free = {h for h in RACKS if self._full_at.get(h, 0) < began}
        outcome = 'boots lost'
        if fault == 'MessagingTimeout':
            outcome = HELD
        elif fault.startswith('No valid host') and not KINDS[kind].fits(free):
            outcome = (
                f'boots of "{kind}" refused because their hosts were full'
            )
        elif fault:
            print(name, 'is lost:', fault)
        return {
            'boots': count,
            outcome: count - len(active),
            'servers with an allocation on another host': sum(
                a != b for a, b in zip(own, held, strict=True)
            ),
            'hard rules broken': bool(active) and not _holds(kind, hosts, own),
        }

    def delete_all(self) -> None:
        while self._kept:
            self._api.delete(self._kept.pop())

    def _delete(self, server: Any) -> None:
        self._api.delete(server)
        self._leaving.append(server)

    def _make_room(self, count: int) -> None:
        self._holding += count
        most = math.floor(MOST_FILL * self._room)
        while True:
            staying = self._holding - len(self._leaving)
            if self._kept and staying > most - DELETED_AHEAD:
                self._delete(self._kept.popleft())
            elif self._holding <= most:
                return
            elif self._leaving and not self._providers(self._leaving[0]):
                self._leaving.popleft()
                self._holding -= 1
            else:
                time.sleep(0.2)

    def _free_slots(self) -> dict[str, int]:
        def get(uuid: str, part: str) -> Any:
            url = f'/resource_providers/{uuid}/{part}'
            return self._api.placement.get(url).json()[part]['MEMORY_MB']

        free = {}
        for name, uuid in self._hosts.items():
            has = get(uuid, 'inventories')
            total = (has['total'] - has['reserved']) * has['allocation_ratio']
            free[name] = int(total - get(uuid, 'usages')) // RAM
        return free

    def _note_room(self) -> None:
        free, now = self._free_slots(), time.monotonic()
        self._full_at |= {host: now for host in free if free[host] <= FULL}
        self.fullest = max(self.fullest, 1 - sum(free.values()) / self._room)

    def _create(self, name: str, kind: str) -> str:
        nova, (_, count, policy, _) = self._api.nova, KINDS[kind]
        hints = {}
        if policy:
            hints['group'] = self._api.server_group(policy)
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


def _fault(server: Any) -> str:
    return str(server.get('fault', {}).get('message', ''))


def _holds(
    kind: str, hosts: Sequence[str], providers: Sequence[Sequence[str]]
) -> bool:
    if kind in ('near', 'far'):
        # The host, a GPU and a NIC.
        is_pair = len(providers[0]) == 3
        return is_pair and hardware.is_near(providers[0]) == (kind == 'near')
    domains = [RACKS[host] for host in hosts] if kind == 'racks' else hosts
    return len(set(domains)) == len(domains)

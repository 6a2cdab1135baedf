"""A cloud as bare numbers, for the planners that ours is compared with.

It shares no arithmetic with ours. A host has CPUs and memory, and *parts*:
its GPUs, or its NUMA nodes. A server takes the same from each of a few parts.
"""

from collections.abc import Sequence
import dataclasses
from typing import NamedTuple

import numpy as np

from benchmarks.packing_data import GPU
from rp_weigher.cloud.data import Cloud, Flavor, GuestCell, NumaNode
from rp_weigher.sandbox.counting.bins import Ints


class Kind(NamedTuple):
    cpus: int
    memory_mb: int
    parts: int
    # From each part: thousandths of a GPU, or CPUs and memory.
    each: tuple[int, ...]

    @property
    def name(self) -> str:
        return '-'.join(map(str, [*self[:3], *self.each]))

    def flavor(self) -> Flavor:
        specs = {'hw:numa_nodes': str(self.parts)}
        if len(self.each) == 1:
            specs = {'group_policy': 'isolate'} if self.parts > 1 else {}
            for group in range(1, self.parts + 1):
                specs[f'resources{group}:{GPU}'] = str(self.each[0])
        return Flavor(self.name, self.cpus, self.memory_mb, extra_specs=specs)


class Guest(NamedTuple):
    kind: Kind
    host: int
    parts: tuple[int, ...]


@dataclasses.dataclass
class Site:
    # What is free: by host and class, and by host, part and class.
    roots: Ints
    parts: Ints
    guests: list[Guest] = dataclasses.field(default_factory=list)

    def copy(self) -> 'Site':
        return Site(self.roots.copy(), self.parts.copy(), list(self.guests))

    def emptied(self) -> 'Site':
        empty = self.copy()
        for guest in self.guests:
            empty.count_in(guest, -1)
        return Site(empty.roots, empty.parts)

    def count_in(self, guest: Guest, sign: int) -> None:
        self.roots[guest.host] -= np.multiply(guest.kind[:2], sign)
        for part in guest.parts:
            self.parts[guest.host, part] -= np.multiply(guest.kind.each, sign)

    def add(self, guest: Guest) -> None:
        self.count_in(guest, 1)
        self.guests.append(guest)

    def remove(self, guest: Guest) -> None:
        self.count_in(guest, -1)
        self.guests.remove(guest)

    def slots(self, kind: Kind) -> Ints:
        """By host and part."""
        slots: Ints = (self.parts // np.maximum(kind.each, 1)).min(axis=2)
        return slots

    def room(self, kind: Kind) -> Ints:
        """By host."""
        room: Ints = (self.roots // kind[:2]).min(axis=1)
        slots = self.slots(kind)
        if kind.parts:
            room = np.minimum(room, slots.sum(axis=1) // kind.parts)
        # Each of n servers needs different parts, so no part gives over n.
        while (
            is_over := np.minimum(slots, room[:, None]).sum(axis=1)
            < room * kind.parts
        ).any():
            room -= is_over
        return room

    def guest_on(self, host: int, kind: Kind, packs: bool) -> Guest:
        """On the fullest parts that fit, or else on the first."""
        able = np.flatnonzero((self.parts[host] >= kind.each).all(axis=1))
        if packs:
            able = able[np.argsort(self.parts[host, able, 0], kind='stable')]
        return Guest(kind, host, tuple(able[: kind.parts].tolist()))

    def population(self) -> Ints:
        hosts = [guest.host for guest in self.guests]
        return np.bincount(hosts, minlength=len(self.roots))

    def cloud(self, kinds: Sequence[Kind]) -> Cloud:
        cloud, empty = Cloud(), self.emptied()
        for host in range(len(self.roots)):
            self._add_host(cloud, host, empty)
        for kind in {*kinds, *(guest.kind for guest in self.guests)}:
            cloud.flavors[kind.name] = kind.flavor()
        cloud.flavors = dict(sorted(cloud.flavors.items()))
        trees = cloud.trees()
        for number, (kind, host, parts) in enumerate(self.guests):
            root, *children = trees[cloud.hosts[host].uuid]
            held = {
                root.uuid: {'VCPU': kind.cpus, 'MEMORY_MB': kind.memory_mb}
            }
            server = cloud.add_server(
                f'server-{number}',
                cloud.flavors[kind.name],
                root.name,
                allocations=held,
            )
            cloud.hosts[host].instances.append(server.uuid)
            if len(kind.each) == 1:
                held |= {children[p].uuid: {GPU: kind.each[0]} for p in parts}
            else:
                cpus, memory = kind.each
                server.cells = [GuestCell(p, memory, cpus) for p in parts]
        return cloud

    def _add_host(self, cloud: Cloud, host: int, empty: 'Site') -> None:
        name, totals = f'host-{host}', empty.roots[host]
        used = (totals - self.roots[host]).tolist()
        pairs = zip(totals.tolist(), used, strict=True)
        inventories = dict(zip(['VCPU', 'MEMORY_MB'], pairs, strict=True))
        nodes = cloud.add_host(name, inventories).numa_nodes
        for part, total in enumerate(empty.parts[host].tolist()):
            used = (total - self.parts[host, part]).tolist()
            if len(total) == 1 and total[0]:
                held = {GPU: (total[0], used[0])}
                cloud.add_provider(f'{name}-{part}', held, parent=name)
            elif total[0]:
                nodes.append(
                    NumaNode(
                        total[1],
                        vcpus=total[0],
                        memory_mb_used=used[1],
                        vcpus_used=used[0],
                    )
                )

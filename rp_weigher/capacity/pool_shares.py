"""Shares out a part's storage pools again, after each loss of hosts.

``Counter.shared_out`` visits every host, and so would take most of the time.
But where no host has a choice of pools, its answer is a running sum.
"""

import collections
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rp_weigher.capacity.losses import Change
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.counting.counter import Room
from rp_weigher.sandbox.counting.disk_pools import DISK
from rp_weigher.sandbox.counting.disk_pools import DiskPool
from rp_weigher.sandbox.workbench import Workbench

_IN_FULL = -1


class _Queue(NamedTuple):
    """The hosts that one pool serves in turn, until it has run out."""

    # A sharing provider's UUID, or the disks of hosts.
    pool: str | DiskPool
    resource_class: str
    # What one server takes.
    amount: int


class PoolShares:
    """Make it before any host is lost."""

    def __init__(
        self, bench: Workbench, counter: Counter, rooms: dict[int, Room]
    ) -> None:
        """Each of ``rooms`` is as if its host had the pools to itself."""
        self._bench, self._counter, self._rooms = bench, counter, rooms
        self.given = counter.shared_out(rooms)
        self._is_short = self.given != rooms
        self._hosts = np.array(sorted(rooms), np.int64)
        self._fits = np.array([rooms[h].fits for h in sorted(rooms)], np.int64)
        queues = self._find_queues()
        self._has_choice, self._queues = queues is None, queues or {}
        self._free = list(map(self._free_now, self._queues))
        self._served = self._serve(self._fits.copy(), self._free)

    def after(self, change: Change, stale: Collection[int]) -> dict[int, Room]:
        """The shares of the ``stale`` hosts, and of any that now differ."""
        hosts = sorted(host for host in stale if host in self._rooms)
        fresh = self._counter.rooms(np.array(hosts, np.int64))
        if not (self._is_short or change.touches_shared):
            return fresh
        if self._has_choice:
            return self._by_every_host(fresh, change.lost)
        fits = self._fits.copy()
        fits[self._places(fresh)] = [room.fits for room in fresh.values()]
        fits[self._places([h for h in change.lost if h in self._rooms])] = 0
        free = self._free
        if change.touches_shared:
            free = list(map(self._free_now, self._queues))
        served, queues = self._serve(fits, free), list(self._queues)
        differing = self._hosts[(served != self._served).any(axis=0)].tolist()
        hosts, found = sorted({*differing, *fresh} - change.lost), {}
        shares = served[:, self._places(hosts)].T.tolist()
        for host, (share, cut_by) in zip(hosts, shares, strict=True):
            if cut_by == _IN_FULL:
                found[host] = fresh.get(host, self._rooms[host])
            else:
                name = queues[cut_by].resource_class
                found[host] = Room(share, f'shared {name}')
        return found

    def _by_every_host(
        self, fresh: dict[int, Room], lost: frozenset[int]
    ) -> dict[int, Room]:
        rooms = self._rooms | fresh
        given = self._counter.shared_out(
            {host: room for host, room in rooms.items() if host not in lost}
        )
        return {
            host: room
            for host, room in given.items()
            if host in fresh or room != self.given[host]
        }

    def _serve(self, fits: Ints, free: list[int]) -> Ints:
        """Two rows: each host's share, and the queue that cut it short."""
        cut_by = np.full_like(fits, _IN_FULL)
        for number, (queue, places) in enumerate(self._queues.items()):
            wanted = fits[places]
            earlier = wanted.cumsum() - wanted
            most = np.maximum(free[number] // queue.amount - earlier, 0)
            cut_by[places[most < wanted]] = number
            fits[places] = np.minimum(wanted, most)
        return np.stack([fits, cut_by])

    def _find_queues(self) -> dict[_Queue, Ints] | None:
        """With the places of their hosts. None if a host has a choice."""
        found = collections.defaultdict[_Queue, list[int]](list)
        for host in self._hosts.tolist():
            needs = list(self._counter.shared_needs(host))
            for name, amount, own, pools in needs:
                if own or len(pools) > 1 or len(needs) > 1:
                    return None
                [(uuid, _)] = pools
                found[_Queue(uuid, name, amount)].append(host)
        if len({queue.pool for queue in found}) < len(found):
            return None
        disks, amount = self._bench.disk_pools, self._counter.wanted[DISK]
        for pool in dict.fromkeys(map(disks.get, self._rooms)):
            if pool and pool.is_certain and amount:
                found[_Queue(pool, DISK, amount)] = [
                    node.index
                    for node in pool.nodes
                    if node.index in self._rooms
                ]
        return {queue: self._places(hosts) for queue, hosts in found.items()}

    def _free_now(self, queue: _Queue) -> int:
        if isinstance(queue.pool, DiskPool):
            return queue.pool.free()
        provider = self._bench.cloud.providers[queue.pool]
        held = provider.inventories[queue.resource_class]
        return held.capacity - held.used

    def _places(self, hosts: Collection[int]) -> Ints:
        return np.searchsorted(self._hosts, list(hosts)).astype(np.int64)

"""How many more servers of a flavor the scheduler would boot on each host.

Arithmetic answers where no choice of the scheduler's can change the count.
Elsewhere the servers are booted, one by one, and deleted again.
"""

import collections
from collections.abc import Iterator, Mapping
import dataclasses
from typing import NamedTuple

import numpy as np

from rp_weigher.cloud.data import uuid_for
from rp_weigher.sandbox.counting.bins import Bins
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.disk_pools import DISK
from rp_weigher.sandbox.counting.disk_pools import DiskPool
from rp_weigher.sandbox.counting.needs import Need
from rp_weigher.sandbox.counting.sizes import Sizes
from rp_weigher.sandbox.counting.sizing import NUMA
from rp_weigher.sandbox.counting.sizing import POOLED
from rp_weigher.sandbox.counting.sizing import Certainty
from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.filters.filtering import broken_domain_rule
from rp_weigher.sandbox.node import Node
from rp_weigher.scoring.defragment import need_room
from rp_weigher.scoring.fit.room import UNLIMITED


class Room(NamedTuple):
    fits: int
    limit: str  # what keeps one more out


class Counter:
    def __init__(
        self,
        bins: Bins,
        filtering: Filtering,
        disk_pools: Mapping[int, DiskPool],
    ) -> None:
        self._fleet, self._bins = filtering.fleet, bins
        self.filtering, self._disk_pools = filtering, disk_pools
        # By class: what one server takes.
        self.wanted = need_room.taken_by(filtering.prepared.request)
        self.sizes = Sizes(bins, filtering)
        self._run = self._fleet.start_cycle(filtering.prepared, 1)
        # By kind of host, and its bound, which a shared pool may set.
        self._booted: dict[tuple[int, Room], Room] = {}

    def rooms(self, hosts: Ints) -> dict[int, Room]:
        """By host, less those that could never take it.

        Each is as if no other host drew on the providers that it shares.
        """
        found = {}
        for sizing, places in self.sizes.parts(hosts):
            free = self._bins.free[hosts[places]]
            counts, limits = sizing.count(free), sizing.limits(free)
            doubts = sizing.is_in_doubt(free) | (not self.filtering.is_steady)
            steps = counts
            if sizing.certainty is Certainty.STEPS:
                steps = np.where(doubts, counts, sizing.count_by_steps(free))
            for row, host in enumerate(hosts[places].tolist()):
                limit = NUMA if steps[row] < counts[row] else limits[row]
                room = Room(int(steps[row]), limit)
                found[host] = self._check(host, room, bool(doubts[row]))
        return found

    def is_plain_arithmetic(self, free: Ints, hosts: Ints) -> bool:
        """Whether ``sizes.count`` alone is right for these."""
        return (
            self.filtering.by_kind
            and not (self._run and self._run.domains.hard)
            and self.sizes.is_exact(free, hosts)
        )

    def devices(self) -> int:
        """How many units of scarce devices one server takes."""
        for sizing, hosts in self.sizes.parts(np.arange(len(self._bins.free))):
            empty = np.full_like(self._bins.free[:1], UNLIMITED)
            # No node of this build may have all the devices that it needs.
            if sizing.count(empty)[0]:
                taken = (empty - sizing.take(empty))[0]
                return int(taken[self._bins.is_device[hosts[0]]].sum())
        return 0

    def total(self, hosts: Ints) -> int:
        return sum(r.fits for r in self.shared_out(self.rooms(hosts)).values())

    def shared_out(self, rooms: dict[int, Room]) -> dict[int, Room]:
        """With each sharing provider given to the first hosts that want it."""
        rooms, spent = dict(rooms), dict[tuple[str, str], int]()
        for host, room in rooms.items():
            for name, amount, own, pools in self.shared_needs(host):
                left = {k: n - spent.get(k, 0) for k, n in pools.items()}
                most = own + sum(n // amount for n in left.values())
                if most < room.fits:
                    room = rooms[host] = Room(most, f'shared {name}')
                wanted = max(room.fits - own, 0)
                for key, free in left.items():
                    taken = min(wanted, free // amount)
                    spent[key] = spent.get(key, 0) + taken * amount
                    wanted -= taken
        for pool in self.overdrawn(rooms, is_certain=True):
            most = max(pool.free(), 0) // self.wanted[DISK]
            for node in pool.nodes:
                if (its := rooms.get(node.index)) and its.fits > most:
                    its = rooms[node.index] = Room(most, f'shared {DISK}')
                most -= its.fits if its else 0
        return rooms

    def is_contested(self, rooms: Mapping[int, Room]) -> bool:
        """Whether a host with a choice could use up what others need."""
        left: dict[tuple[str, str], int] = {}
        users, choosers = collections.Counter[tuple[str, str]](), set()
        for host, room in rooms.items():
            needs = self.shared_needs(host) if room.fits else ()
            for _, amount, own, pools in needs:
                for key, free in pools.items():
                    left[key] = left.get(key, free) - room.fits * amount
                    users[key] += 1
                    if own or len(pools) > 1:
                        choosers.add(key)
        return any(left[key] < 0 and users[key] > 1 for key in choosers)

    def overdrawn(
        self, rooms: Mapping[int, Room], is_certain: bool
    ) -> list[DiskPool]:
        """The hosts' disks that, as one pool, would not hold so many."""
        taken = collections.Counter[DiskPool]()
        for host, room in rooms.items() if self._disk_pools else ():
            pool = self._disk_pools.get(host)
            if pool and pool.is_certain == is_certain:
                taken[pool] += room.fits * self.wanted[DISK]
        return [pool for pool in taken if taken[pool] > max(pool.free(), 0)]

    def pooled_left(self, host: int, fits: int) -> dict[str, int]:
        """The devices outside Placement that so many servers leave free."""
        free, sizing = self._bins.free[host : host + 1], self.sizes.on(host)
        found = sizing.slots(free) if sizing else {}
        return {
            name: int(slots[0]) - copies * fits
            for name, (slots, copies) in found.items()
            if name.startswith(POOLED)
        }

    def shared_needs(
        self, host: int
    ) -> Iterator[tuple[str, int, int, dict[tuple[str, str], int]]]:
        """The class, its amount, the room of the host's own, and the pools."""
        layout = self._bins.layouts[host]
        if not (layout.shared and (sizing := self.sizes.on(host))):
            return
        free = self._bins.free[host]
        for need in sizing.needs:
            if not isinstance(need, Need):
                continue
            shared = {
                column: (uuid, need.name)
                for uuid in sorted(layout.shared)
                if (column := layout.columns.get((uuid, need.name), -1),)
                in need.options
            }
            if shared:
                own = tuple(o for o in need.options if o[0] not in shared)
                alone = own and dataclasses.replace(need, options=own)
                yield (
                    need.name,
                    need.amounts[0] * need.copies,
                    int(alone.count(free[None])[0]) if alone else 0,
                    {key: max(int(free[c]), 0) for c, key in shared.items()},
                )

    def _check(self, host: int, room: Room, is_in_doubt: bool) -> Room:
        node, filtering = self._fleet.nodes[host], self.filtering
        if not room.fits:
            return room
        if name := filtering.refuser(node):
            return Room(0, name)
        if rule := broken_domain_rule(node, self._run):
            return Room(0, f'hard rule {rule}')
        if not is_in_doubt:
            most, name = filtering.most_servers(node, room.fits)
            return Room(most, name) if most < room.fits else room
        if not filtering.by_kind:
            return self.by_booting(node, room)
        if (key := (node.kind, room)) not in self._booted:
            self._booted[key] = self.by_booting(node, room)
        return self._booted[key]

    def by_booting(self, node: Node, bound: Room) -> Room:
        """Up to ``bound``. The host is left as it was."""
        fleet, prepared = self._fleet, self.filtering.prepared
        mark, fits, limit = fleet.mark(), 0, bound.limit
        while fits < bound.fits:
            run = fleet.start_cycle(prepared, 1)
            claim = self.filtering.best(node, run)
            uuid = uuid_for(f'counted {fits}')
            if not (claim and fleet.start(node, prepared, claim, uuid)):
                limit = causes.of(self.filtering, node, run).one
                break
            fits += 1
        fleet.rollback(mark)
        return Room(fits, limit)

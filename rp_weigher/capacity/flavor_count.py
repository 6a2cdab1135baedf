"""Counts one flavor in each part of a cloud.

A loss changes few hosts, so only those are counted again.
"""

import collections
from collections.abc import Collection, Iterable, Iterator, Mapping
import functools
from typing import NamedTuple

import numpy as np

from rp_weigher.capacity import result
from rp_weigher.capacity.losses import Change
from rp_weigher.capacity.pool_shares import PoolShares
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox import scopes
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.counting.counter import Room
from rp_weigher.sandbox.counting.disk_pools import DISK
from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.workbench import Workbench

# By level and name: the hosts.
Parts = Mapping[tuple[str, str], frozenset[int]]
# Sums over hosts: of _FITS, of _LIMIT and _NEVER by cause, and of _LEFT by
# class.
_Tally = collections.Counter[tuple[str, str]]

_FITS, _LIMIT, _NEVER, _LEFT = 'fits', 'limit', 'never', 'left'
_MAX_LIMITS = 3


class _Part(NamedTuple):
    """As it is before any host is lost."""

    hosts: Ints
    shares: PoolShares
    by_host: dict[int, _Tally]
    tally: _Tally
    doubts: list[gaps.Gap]


class FlavorCount:
    """Make it before any host is lost."""

    def __init__(
        self, bench: Workbench, counter: Counter, parts: Parts
    ) -> None:
        self._bench, self.counter = bench, counter
        self.prepared = counter.filtering.prepared
        self.name: str = self.prepared.spec.flavor.name
        self._whole = functools.cache(
            functools.partial(scopes.known_whole, bench)
        )
        self.wanted = counter.wanted
        self._lacks = ''
        for what, key in bench.blind.lacking_hardware(self.prepared.spec):
            self._lacks = f'no host has {what}'
            if not bench.cloud.is_snapshot:
                self._lacks += f': describe them with {key}'
        every = sorted(frozenset().union(*parts.values()))
        self._never = self._why_never(every)
        hosts = np.array(every, np.int64)
        rooms = counter.rooms(hosts)
        bounds = counter.sizes.count(bench.bins.free[hosts], hosts)
        self._most_on_a_host = int(bounds.max(initial=0))
        self._tallied = {
            key: self._tally({h: rooms.get(h) for h in sorted(its)})
            for key, its in parts.items()
        }

    def rows(self, change: Change) -> Iterator[result.Row]:
        stale = self._stale(change)
        for key, part in self._tallied.items():
            kept = change.kept(part.hosts)
            tally = self._after(part, change, stale)
            fits = tally[_FITS, '']
            found = [*self.gaps_in(key, kept, fits), *change.unknown]
            found += part.doubts
            yield result.Row(
                self.name,
                key[1],
                fits,
                self._limits(tally),
                _named(tally, _LEFT),
                key[0],
                found,
                change.loss,
            )

    def gaps_in(
        self, part: tuple[str, str], hosts: Ints, fits: int
    ) -> list[gaps.Gap]:
        level, name = part
        found = self._bench.gaps_in_count(self.counter, hosts)
        if found and level != result.CLOUD and name in self._whole(level):
            found = [gap for gap in found if gap.cause != gaps.DOWN_CELLS]
        # What is left out of a request could only remove hosts.
        return found if fits else [gap for gap in found if gap.hides_hosts]

    def limits_now(self, hosts: Collection[int]) -> str:
        ordered = sorted(hosts)
        rooms = self.counter.rooms(np.array(ordered, np.int64))
        rooms = self.counter.shared_out(dict(sorted(rooms.items())))
        return self._limits(self._count(ordered, rooms))

    def free_now(self, hosts: Collection[int]) -> dict[str, int]:
        """Of its classes, on the hosts that have all of them."""
        on = self.counter.sizes.on
        rooms = {host: Room(0, '') for host in hosts if on(host)}
        return _named(self._count(hosts, rooms), _LEFT)

    def _tally(self, of_hosts: Mapping[int, Room | None]) -> _Part:
        rooms = {host: room for host, room in of_hosts.items() if room}
        shares = PoolShares(self._bench, self.counter, rooms)
        by_host = {h: self._of_host(h, shares.given.get(h)) for h in of_hosts}
        return _Part(
            np.fromiter(of_hosts, np.int64),
            shares,
            by_host,
            _sum(by_host.values()),
            self._disk_doubts(rooms),
        )

    def _stale(self, change: Change) -> set[int]:
        """The hosts that, each by itself, may now fit another number."""
        found = set(change.filled)
        for (uuid, name), free in change.least_free.items():
            enough = (self._most_on_a_host + 1) * self.wanted[name]
            if enough and free < enough:
                nodes = self._bench.fleet.pools[uuid].nodes
                found.update(node.index for node in nodes)
        return found - change.lost

    def _after(self, part: _Part, change: Change, stale: set[int]) -> _Tally:
        changed = {host for host in stale if host in part.by_host}
        lost = {host for host in change.lost if host in part.by_host}
        rooms = part.shares.after(change, changed)
        changed.update(rooms)
        tally = part.tally + self._count(changed, rooms)
        tally -= _sum(part.by_host[host] for host in changed | lost)
        return tally

    def _count(
        self, hosts: Iterable[int], rooms: Mapping[int, Room]
    ) -> _Tally:
        return _sum(self._of_host(host, rooms.get(host)) for host in hosts)

    def _limits(self, tally: _Tally) -> str:
        """On the hosts that could take it; if none could, why not."""
        if self._lacks and not tally[_FITS, '']:
            return self._lacks
        limits = collections.Counter(
            _named(tally, _LIMIT) or _named(tally, _NEVER)
        )
        if len(limits) < 2:
            return next(iter(limits), 'no host')
        return causes.tally(limits, _MAX_LIMITS)

    def _why_never(self, hosts: Collection[int]) -> dict[int, str]:
        bench, sizes, among = self._bench, self.counter.sizes, set(hosts)
        host_classes = [
            its.tolist()
            for its in bench.bins.host_classes
            if not (sizes.on(its[0]) or among.isdisjoint(its.tolist()))
        ]
        return causes.by_host_class(
            bench.fleet, host_classes, self.counter.filtering
        )

    def _disk_doubts(self, rooms: Mapping[int, Room]) -> list[gaps.Gap]:
        pools = self.counter.overdrawn(rooms, is_certain=False)
        found = [pool.gap for pool in pools]
        if self.counter.is_contested(rooms):
            found.append(gaps.Gap(gaps.DISKS, 'which it will take'))
        return found

    def _of_host(self, host: int, room: Room | None) -> _Tally:
        """What is left counts on a host in service that has every class."""
        node, fits = self._bench.fleet.nodes[host], room.fits if room else 0
        tally = _Tally()
        if room:
            tally[_FITS, ''], tally[_LIMIT, room.limit] = fits, 1
        else:
            tally[_NEVER, self._never[host]] = 1
            if not self._has_every_class(host):
                return tally
        for name, amount in self.wanted.items():
            # What is left of a pool is no host's, and so not unusable.
            if name == DISK and host in self._bench.disk_pools:
                continue
            held = [
                p.inventories[name] for p in node.tree if name in p.inventories
            ]
            free = sum(max(each.capacity - each.used, 0) for each in held)
            tally[_LEFT, name] = max(free - fits * amount, 0)
        if self.prepared.request.has_untracked_pci:
            for name, left in self.counter.pooled_left(host, fits).items():
                tally[_LEFT, name] += left
        return tally

    def _has_every_class(self, host: int) -> bool:
        node = self._bench.fleet.nodes[host]
        classes = {name for p in node.providers for name in p.inventories}
        return bool(
            node.compute.host.is_enabled
            and node.compute.host.is_up
            and classes >= self.wanted.keys()
            and (
                self._bench.bins.layouts[host].pools
                or not self.prepared.request.has_untracked_pci
            )
        )


def _sum(tallies: Iterable[_Tally]) -> _Tally:
    total = _Tally()
    for each in tallies:
        total.update(each)
    return total


def _named(tally: _Tally, kind: str) -> dict[str, int]:
    return {
        name: amount
        for (its, name), amount in sorted(tally.items())
        if its == kind and amount > 0
    }

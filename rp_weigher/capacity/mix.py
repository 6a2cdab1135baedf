"""Counts whole sets of flavors, which compete for the same hosts."""

from collections.abc import Iterator, Mapping
import itertools
import math
from typing import NamedTuple

import numpy as np

from rp_weigher.capacity import result
from rp_weigher.capacity.booting import Booting
from rp_weigher.capacity.flavor_count import FlavorCount
from rp_weigher.capacity.flavor_count import Parts
from rp_weigher.capacity.losses import Change
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox import progress
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring import model

# Ties between hosts are settled in so many ways: fewer, down to the least,
# once so many servers have been booted.
MIN_RUNS, MAX_RUNS, EFFORT = 2, 8, 3000
# So many numbers of sets are tried with the largest servers first: fewer,
# down to the least, once so many servers have been booted for that.
MIN_TRIES, MAX_TRIES, EFFORT_IN_ORDER = 2, 16, 4000

OneSet = Mapping[FlavorCount, int]


class _Run(NamedTuple):
    sets: int
    boots: int
    limit: str
    left: dict[str, int]
    # Of disks that may be one pool, which it has overdrawn.
    doubts: list[gaps.Gap]


def rows(
    bench: Workbench, one_set: OneSet, parts: Parts, change: Change
) -> Iterator[result.Row]:
    for key, hosts in parts.items():
        search = _Search(bench, one_set, hosts - change.lost)
        in_turn = search.set_after_set()
        best = search.largest_first(in_turn)
        found = [*change.unknown, *best.doubts]
        for count in one_set:
            found += count.gaps_in(
                key, search.hosts, max(search.luckiest, best.boots)
            )
            # Unlike one flavor's count, a mix's depends on where servers go.
            found += gaps.on_choice(count.prepared.gaps) * bool(best.boots)
            if best.boots and len(one_set) > 1:
                found += bench.gaps_in_devices(count.prepared)
        if search.luckiest > best.sets:
            part = f'a luckier run, with {search.luckiest}'
            found.append(gaps.Gap(gaps.TIES, part))
        elif search.bound > best.sets:
            part = f'other orders, with up to {search.bound}'
            found.append(gaps.Gap(gaps.ORDER, part))
        row = result.Row(
            result.MIX,
            key[1],
            best.sets,
            best.limit,
            best.left,
            key[0],
            found,
            change.loss,
        )
        if best.sets > in_turn.sets and key[0] == result.CLOUD:
            order = ', then '.join(count.name for count in search.by_size)
            row.note = (
                f'That many sets fit if the largest servers boot first: all '
                f'of {order}. Set after set, the count is {in_turn.sets}.'
            )
        yield row


class _Search:
    """A count is the lowest of its runs."""

    def __init__(
        self, bench: Workbench, one_set: OneSet, hosts: frozenset[int]
    ) -> None:
        self._bench, self._one_set = bench, one_set
        self.hosts = np.array(sorted(hosts), np.int64)
        self.bound = _bound(bench, one_set, self.hosts)
        # The largest is the flavor of which the fewest fit.
        self._alone = {c: c.counter.total(self.hosts) for c in one_set}
        self.by_size = sorted(one_set, key=self._alone.__getitem__)
        # How many sets the servers of the last run that failed are worth.
        self._estimate = self.bound
        self.luckiest = self._boots = 0

    def set_after_set(self) -> _Run:
        runs: list[_Run] = []
        while len(runs) < MIN_RUNS or (
            len(runs) < MAX_RUNS and self._boots < EFFORT
        ):
            runs += filter(None, [self._run(0, len(runs))])
        return min(runs, key=lambda run: run.sets)

    def largest_first(self, best: _Run) -> _Run:
        """Tries the bound first. After a success, it bisects."""
        too_many, self._boots = self.bound + 1, 0
        for tries in range(MAX_TRIES if len(self._one_set) > 1 else 0):
            if too_many - best.sets < 2 or (
                tries >= MIN_TRIES and self._boots > EFFORT_IN_ORDER
            ):
                break
            sets = min(max(self._estimate, best.sets + 1), too_many - 1)
            attempts = (self._run(sets, seed) for seed in range(MIN_RUNS))
            runs = list(filter(None, itertools.takewhile(bool, attempts)))
            if len(runs) == MIN_RUNS:
                best = min(runs, key=lambda run: run.sets)
                self._estimate = (best.sets + too_many) // 2
            else:
                too_many = sets
        return best

    def _share(self, servers: list[FlavorCount]) -> float:
        """Of the hosts, by how many of each flavor would fit alone."""
        return sum(1 / max(self._alone[count], 1) for count in servers)

    def _run(self, first: int, seed: int) -> _Run | None:
        """So many sets, the largest servers first, and then set after set.

        None if not even those boot.
        """
        one_set, hosts = self._one_set, self.hosts.tolist()
        opening = [c for c in self.by_size for _ in range(one_set[c] * first)]
        order = [count for count, n in one_set.items() for _ in range(n)]
        with (
            Booting(self._bench, hosts, seed) as booting,
            progress.counting('servers booted') as step,
        ):
            for refused in itertools.chain(opening, itertools.cycle(order)):
                if not booting.boot(refused):
                    break
                step()
            boots, left = len(booting), dict[str, int]()
            self._boots += boots
            if boots < len(opening):
                share = self._share(opening[:boots]) / self._share(order)
                self._estimate = int(share)
                return None
            limit = f'{refused.name}: {booting.limits(refused)}'
            booting.keep(boots - boots % len(order))
            for count in one_set:
                for name, free in count.free_now(hosts).items():
                    left[name] = max(free, left.get(name, 0))
            doubts = [pool.gap for pool in booting.overdrawn()]
        sets = boots // len(order)
        self.luckiest = max(self.luckiest, sets)
        return _Run(sets, boots, limit, dict(sorted(left.items())), doubts)


def _bound(bench: Workbench, one_set: OneSet, hosts: Ints) -> int:
    """The most sets that could fit, wherever their servers went."""
    free = bench.bins.free[hosts]
    rooms = {c: c.counter.sizes.count(free, hosts) for c in one_set}
    return min(
        *(count.counter.total(hosts) // n for count, n in one_set.items()),
        *_by_class(bench, one_set, hosts, rooms),
        *_by_places(one_set, rooms),
    )


def _by_class(
    bench: Workbench,
    one_set: OneSet,
    hosts: Ints,
    rooms: Mapping[FlavorCount, Ints],
) -> Iterator[int]:
    """What is free of each class, in pieces that some flavor can take."""
    for name in {name for count in one_set for name in count.wanted}:
        takers = [count for count in one_set if count.wanted[name]]
        piece = math.gcd(
            *(
                group.resources.get(name, 0)
                for count in takers
                for group in count.prepared.request.groups.values()
            )
        )
        able = hosts[sum(rooms[count] for count in takers) > 0].tolist()
        free = {
            provider.uuid: max(held.capacity - held.used, 0) // piece * piece
            for host in able
            for provider in bench.fleet.nodes[host].providers
            if (held := provider.inventories.get(name))
        }
        pools = {bench.disk_pools.get(host) for host in able}
        for pool in pools if name == 'DISK_GB' else ():
            if pool and pool.is_certain:
                each = sum(free.pop(node.uuid, 0) for node in pool.nodes)
                free[pool.nodes[0].uuid] = min(each, max(pool.free(), 0))
        # With no PCPU anywhere, a pinned guest takes VCPU.
        if free:
            wanted = sum(c.wanted[name] * one_set[c] for c in takers)
            yield sum(free.values()) // wanted


def _by_places(
    one_set: OneSet, rooms: Mapping[FlavorCount, Ints]
) -> Iterator[int]:
    """A server that is twice a plain one in every class takes two places."""
    for plain in one_set:
        request = plain.prepared.request
        if (
            request.guest
            or request.pci_requests
            or {*request.groups} != {''}
            or not request.classes <= model.HOST_CLASSES
        ):
            continue
        places = sum(
            n
            * min(other.wanted[c] // each for c, each in plain.wanted.items())
            for other, n in one_set.items()
            if {*other.prepared.request.groups} == {''}
            and rooms[plain][rooms[other] > 0].all()
        )
        yield int(rooms[plain].sum()) // places

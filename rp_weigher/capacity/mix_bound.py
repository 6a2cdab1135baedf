"""The most sets of a mix that could fit, wherever their servers went."""

from collections.abc import Collection, Iterator, Mapping
import math

import numpy as np

from rp_weigher.capacity.flavor_count import FlavorCount
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring import model

OneSet = Mapping[FlavorCount, int]


def of(bench: Workbench, one_set: OneSet, among: Collection[int]) -> int:
    hosts = np.array(sorted(among), np.int64)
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

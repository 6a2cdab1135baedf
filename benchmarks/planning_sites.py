"""Clouds from public traces, fragmented by servers that come and go."""

from collections.abc import Callable, Sequence
import functools
import pathlib
import random
import statistics

import numpy as np

from benchmarks import packing_data
from benchmarks.packing_data import GIB
from benchmarks.packing_data import GPU
from benchmarks.planning_model import Kind
from benchmarks.planning_model import Site
from rp_weigher.cloud.data import Cloud

# Each server is replaced so many times, on average.
TURNOVER = 2
MAX_GPUS = 8
# After so many in a row, the cloud is as full as it will get.
MAX_REFUSALS = 50

Requests = list[Kind]


def kind_of(pod: packing_data.Pod) -> Kind:
    return Kind(pod.cpu_milli, pod.memory_mib, pod.gpus, (pod.gpu_milli,))


def site_of(cloud: Cloud) -> Site:
    """Of an empty cloud from ``packing_data.openb``."""
    trees = list(cloud.trees().values())
    roots = [[h.total for h in tree[0].inventories.values()] for tree in trees]
    parts = np.zeros((len(trees), MAX_GPUS, 1), np.int64)
    for host, (_, *gpus) in enumerate(trees):
        parts[host, : len(gpus), 0] = [p.inventories[GPU].total for p in gpus]
    return Site(np.array(roots), parts)


def openb(data: pathlib.Path, hosts: int, seed: int) -> tuple[Site, Requests]:
    cloud, _ = packing_data.openb(data, 'default', seed, hosts)
    _, pods = packing_data.openb(data, 'default', seed)
    return site_of(cloud), list(map(kind_of, pods))


def numa_vms(
    data: pathlib.Path, hosts: int, seed: int, are_alike: bool = False
) -> tuple[Site, Requests]:
    """``are_alike`` makes every host the commonest one of the file."""
    listed, requests = _numa_vms(data)
    listed = [host for host in listed if all(host[:2])]
    chosen = random.Random(seed).sample(listed, hosts)
    if are_alike:
        chosen = [statistics.mode(listed)] * hosts
    parts = np.array(chosen).reshape(-1, 2, 2) * [1, GIB]
    parts *= parts.all(axis=2, keepdims=True)
    return Site(parts.sum(axis=1), parts), [
        Kind(cpus, gib * GIB, cells, (cpus // cells, gib * GIB // cells))
        for cpus, gib, cells in requests
    ]


@functools.cache
def _numa_vms(data: pathlib.Path) -> packing_data.NumaVms:
    return packing_data.numa_vms(data, 'C1')


def churn(
    site: Site,
    requests: Sequence[Kind],
    seed: int,
    is_full: Callable[[Site], bool],
) -> Site:
    """Each goes to any host that has room, and its first parts that do."""
    chance = random.Random(seed)

    def fill() -> None:
        refusals = 0
        while not is_full(site) and refusals < MAX_REFUSALS:
            kind = chance.choice(requests)
            if hosts := np.flatnonzero(site.room(kind)).tolist():
                site.add(site.guest_on(chance.choice(hosts), kind, False))
            refusals = 0 if hosts else refusals + 1

    fill()
    for _ in range(TURNOVER * len(site.guests)):
        site.remove(chance.choice(site.guests))
        fill()
    return site


def at_load(site: Site, share: float) -> Callable[[Site], bool]:
    """Of this empty site's GPUs, or of either its CPUs or its memory."""
    left = site.parts.sum(axis=(0, 1)) * (1 - share)
    return lambda now: bool((now.parts.sum(axis=(0, 1)) <= left).any())

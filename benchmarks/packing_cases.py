"""The packing experiments. Each returns the figures of one run."""

import collections
from collections.abc import Iterable, Sequence
import itertools
import pathlib
import random

import os_traits

from benchmarks import packing_data
from benchmarks import packing_runs
from benchmarks.packing_data import GIB
from benchmarks.packing_data import GPU
from rp_weigher.cloud.data import Cloud, Flavor, NumaNode
from rp_weigher.simulator import workload
from rp_weigher.simulator.replay import run

SMALL_CLOUD_HOSTS = 40
NUMA_REQUESTS = 600
AZURE_BATCH_SHARE = 1 / 32
AZURE_HOST = {'VCPU': 64, 'MEMORY_MB': 128 * GIB}

_CLOSED = os_traits.COMPUTE_STATUS_DISABLED

Figures = dict[str, float]


def openb(
    data: pathlib.Path,
    pod_list: str,
    contestant: str,
    seed: int,
    hosts: int | None = None,
) -> Figures:
    cloud, pods = packing_data.openb(data, pod_list, seed, hosts)
    with packing_runs.replaying(contestant, cloud, seed) as replay:
        capacity = replay.totals.capacity[GPU]
        boots = [workload.Boot(0, pod.name) for pod in pods]
        placed = [was_placed for _, was_placed in replay.play(boots)]
        allocated = replay.totals.used[GPU] / capacity
    demand = itertools.accumulate(pod.demand for pod in pods)
    large = [
        was_placed
        for pod, was_placed, so_far in zip(pods, placed, demand, strict=True)
        if pod.gpus > 1 and so_far <= capacity
    ]
    return {
        'GPUs allocated (%)': 100 * allocated,
        'multi-GPU requests': len(large),
        'multi-GPU placed': sum(large),
        'requests': len(pods),
    }


def small(
    data: pathlib.Path, pod_list: str, contestant: str, seed: int
) -> Figures:
    return openb(data, pod_list, contestant, seed, SMALL_CLOUD_HOSTS)


def scale(
    data: pathlib.Path, requests: str, contestant: str, seed: int
) -> Figures:
    """A whole run of ``simulate``, with departures so that it stays busy."""
    cloud, pods = packing_data.openb(data, 'default', seed)
    shares = [
        workload.Share(name, count, lifetime=len(pods))
        for name, count in collections.Counter(p.name for p in pods).items()
    ]
    outcome = run(
        cloud,
        workload.FlavorMix(int(requests), shares),
        packing_runs.configuration_of(contestant),
        seed,
    )
    return {'placed': outcome.placed.total()}


def numa_workload(
    data: pathlib.Path, name: str, seed: int
) -> tuple[Cloud, list[workload.Boot]]:
    generator = random.Random(seed)
    hosts, requests = packing_data.numa_vms(data, name)
    cloud = Cloud()
    count = min(NUMA_REQUESTS, len(requests))
    for number, host in enumerate(generator.sample(hosts, count // 2)):
        nodes = [
            NumaNode(gib * GIB, vcpus=cpus)
            for cpus, gib in (host[:2], host[2:])
            if cpus and gib
        ]
        if nodes:
            inventories = {
                'VCPU': sum(node.vcpus for node in nodes),
                'MEMORY_MB': sum(node.memory_mb for node in nodes),
            }
            cloud.add_host(f'host-{number}', inventories, numa_nodes=nodes)
    boots = []
    for cpus, gib, cells in generator.sample(requests, count):
        flavor = f'{cpus}-{gib}-{cells}'
        cloud.flavors[flavor] = Flavor(
            flavor, cpus, gib * GIB, extra_specs={'hw:numa_nodes': str(cells)}
        )
        boots.append(workload.Boot(0, flavor))
    return cloud, boots


def azure_workload(
    data: pathlib.Path, seed: int
) -> tuple[Cloud, list[workload.Boot]]:
    generator = random.Random(seed)
    flavors, batches = packing_data.azure_vms(data)
    kept = [b for b in batches if generator.random() < AZURE_BATCH_SHARE]
    boots = list(itertools.chain(*kept))
    cloud = Cloud(flavors=flavors)
    peak = _peak(cloud, boots)
    least = max(peak[name] // size for name, size in AZURE_HOST.items())
    for number in range(2 * least + 2):
        cloud.add_host(f'host-{number}', AZURE_HOST)
    return cloud, boots


def numa(data: pathlib.Path, name: str, contestant: str, seed: int) -> Figures:
    return _fill(*numa_workload(data, name, seed), contestant, seed)


def azure(data: pathlib.Path, _: str, contestant: str, seed: int) -> Figures:
    return _fill(*azure_workload(data, seed), contestant, seed)


def least_hosts(cloud: Cloud, boots: Iterable[workload.Boot]) -> int:
    """How many of the hosts, in order, just add up to the peak demand."""
    needed = _peak(cloud, boots)
    for count, host in enumerate(cloud.hosts, 1):
        inventories = cloud.providers[host.uuid].inventories
        needed -= collections.Counter(
            {name: held.capacity for name, held in inventories.items()}
        )
        if not needed:
            return count
    raise ValueError('there are too few hosts')


def _peak(
    cloud: Cloud, boots: Iterable[workload.Boot]
) -> collections.Counter[str]:
    changes = []
    for boot in boots:
        changes.append((boot.time, 1, boot.flavor))
        if boot.lifetime is not None:
            changes.append((boot.time + boot.lifetime, -1, boot.flavor))
    changes.sort()
    return collections.Counter(
        {
            name: max(
                itertools.accumulate(
                    sign * getattr(cloud.flavors[flavor], field)
                    for _, sign, flavor in changes
                )
            )
            for name, field in (('VCPU', 'vcpus'), ('MEMORY_MB', 'ram_mb'))
        }
    )


def _fill(
    cloud: Cloud,
    boots: Sequence[workload.Boot],
    contestant: str,
    seed: int,
) -> Figures:
    """Starts with the least hosts, and adds one for each refusal."""
    hosts = least = least_hosts(cloud, boots)
    for host in cloud.hosts[least:]:
        cloud.providers[host.uuid].traits.add(_CLOSED)
    with packing_runs.replaying(contestant, cloud, seed) as replay:
        for boot in boots:
            while not all(placed for _, placed in replay.play([boot])):
                replay.engine.set_trait(
                    replay.fleet.nodes[hosts], _CLOSED, False
                )
                hosts += 1
        first = replay.outcome.before_first_refusal
    return {
        'VMs': len(boots),
        'placed before the first refusal': len(boots)
        if first is None
        else first,
        'least hosts': least,
        'hosts needed': hosts,
    }

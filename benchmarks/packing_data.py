"""Reads public traces as simulator clouds and workloads.

``data`` is a directory that holds ``openb``, ``numa_vms`` and ``azure_vms``;
the benchmarks page says where each comes from.
"""

from collections.abc import Iterator
import csv
import pathlib
import random
from typing import Any, NamedTuple

from rp_weigher.cloud.data import Cloud, Flavor
from rp_weigher.simulator import workload

GPU = 'VGPU'
MILLI = 1000
DEMAND = 1.3
GIB = 1024


class Pod(NamedTuple):
    cpu_milli: int
    memory_mib: int
    gpus: int
    gpu_milli: int  # of each
    models: tuple[str, ...]

    @property
    def name(self) -> str:
        return '-'.join(map(str, [*self[:4], *self.models]))

    @property
    def demand(self) -> int:
        return self.gpus * self.gpu_milli


def _rows(path: pathlib.Path) -> list[dict[str, str]]:
    with path.open(newline='') as file:
        return list(csv.DictReader(file))


def _any_of(models: tuple[str, ...]) -> str:
    """A flavor cannot ask for one of several traits, so each set is one."""
    return 'CUSTOM_MODEL_' + '_OR_'.join(models)


def openb(
    data: pathlib.Path, pod_list: str, seed: int, hosts: int | None = None
) -> tuple[Cloud, list[Pod]]:
    """CPUs and GPUs are in thousandths, and each GPU is a child provider."""
    generator = random.Random(seed)
    nodes = _rows(data / 'openb' / 'openb_node_list_gpu_node.csv')
    if hosts:
        nodes = generator.sample(nodes, hosts)
    listed = [
        Pod(
            int(row['cpu_milli']),
            max(int(row['memory_mib']), 1),
            int(row['num_gpu']),
            int(row['gpu_milli']),
            tuple(sorted({*row.get('gpu_spec', '').split('|')} - {''})),
        )
        for row in _rows(data / 'openb' / f'openb_pod_list_{pod_list}.csv')
    ]

    def arrivals() -> Iterator[Pod]:
        yield from generator.sample(listed, len(listed))
        while True:
            yield generator.choice(listed)

    pods = []
    wanted = DEMAND * MILLI * sum(int(node['gpu']) for node in nodes)
    for pod in arrivals():
        wanted -= pod.demand
        if wanted < 0:
            break
        pods.append(pod)

    cloud = Cloud()
    sets = {pod.models for pod in listed}
    for node in nodes:
        name = node['sn']
        cloud.add_host(
            name,
            {
                'VCPU': int(node['cpu_milli']),
                'MEMORY_MB': int(node['memory_mib']),
            },
        )
        traits = [_any_of(one) for one in sets if node['model'] in one]
        for number in range(int(node['gpu'])):
            cloud.add_provider(f'{name}-{number}', {GPU: MILLI}, traits, name)
    for pod in dict.fromkeys(pods):
        specs = {'group_policy': 'isolate'} if pod.gpus > 1 else {}
        for group in range(1, pod.gpus + 1):
            specs[f'resources{group}:{GPU}'] = str(pod.gpu_milli)
            if pod.models:
                specs[f'trait{group}:{_any_of(pod.models)}'] = 'required'
        cloud.flavors[pod.name] = Flavor(
            pod.name, pod.cpu_milli, pod.memory_mib, extra_specs=specs
        )
    return cloud, pods


class NumaVms(NamedTuple):
    # CPUs and GiB of the first node, then of the second.
    hosts: list[tuple[int, ...]]
    # CPUs, GiB and nodes.
    requests: list[tuple[int, ...]]


def sheet(data: pathlib.Path, stem: str) -> list[tuple[Any, ...]]:
    """The rows of one of the files of numa_vms, less the header."""
    import openpyxl

    book = openpyxl.load_workbook(
        data / 'numa_vms' / f'{stem}.xlsx', read_only=True
    )
    _, *rows = book.active.values
    book.close()
    return list(rows)


def numa_vms(data: pathlib.Path, name: str) -> NumaVms:
    """The requests' group constraints are left out."""
    hosts, requests = (
        [tuple(map(int, row[:columns])) for row in sheet(data, stem)]
        for stem, columns in (('PM_res', 4), (f'VM_data_{name}', 3))
    )
    return NumaVms(hosts, requests)


def azure_vms(
    data: pathlib.Path,
) -> tuple[dict[str, Flavor], list[list[workload.Boot]]]:
    """The flavors, and the tenants' batches in order of time."""
    directory = data / 'azure_vms'

    def lines(name: str) -> list[list[str]]:
        text = (directory / name).read_text()
        return [line.split() for line in text.splitlines()]

    flavors = {}
    for size, letter in lines('flav_map.txt'):
        cores, gib = size.split(',')
        flavors[letter] = Flavor(letter, int(cores), round(float(gib) * GIB))
    # A lifetime is the middle of its bin. Every VM lives at least one period.
    bins: dict[str, list[int]] = {}
    for seconds, number in lines('v1.interval_map.txt'):
        bins.setdefault(f'U{number}', []).append(int(seconds))
    lifetimes = {
        code: max((seconds[0] + seconds[-1]) / 2, 1)
        for code, seconds in bins.items()
    }
    batches = []
    for (time, *letters), (_, *codes) in zip(
        lines('v1.dev.txt'), lines('v1.dev.c2100000.txt'), strict=True
    ):
        for batch, ends in zip(
            ''.join(letters).split('|'), ''.join(codes).split('|'), strict=True
        ):
            pairs = zip(batch.split(','), ends.split(','), strict=True)
            batches.append(
                [
                    workload.Boot(int(time), letter, 1, lifetimes.get(code))
                    for letter, code in pairs
                    if letter
                ]
            )
    return flavors, [batch for batch in batches if batch]

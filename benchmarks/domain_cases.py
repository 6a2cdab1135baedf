"""The experiments on racks and switches. Each returns one run's figures."""

import collections
from collections.abc import Mapping, Sequence
import csv
import dataclasses
import pathlib
import random
from typing import Any

from benchmarks import packing_data
from benchmarks import packing_runs
from benchmarks.packing_data import GIB
from rp_weigher.cloud.data import Cloud, Flavor, NumaNode
from rp_weigher.simulator import replay
from rp_weigher.simulator import workload

CONTESTANTS = {'jobs': ('stock', 'prefer'), 'groups': ('stock', 'levels set')}

# The data has no jobs. These are hosts a job, and the percentage of jobs.
JOB_SIZES = {1: 25, 2: 20, 4: 20, 8: 17, 16: 10, 32: 6, 64: 2}
JOBS = 240
# In arrivals. At this mean, the jobs would ask for 130% of the hosts.
JOB_LIFETIME = 140

RACKS = 8
SERVERS = 300
# The source does not define "fault_domain". It is taken to mean spreading.
POLICIES = {
    'anti-affinity': 'anti-affinity',
    'fault_domain': 'soft-anti-affinity',
}

Figures = dict[str, float]


def jobs(
    data: pathlib.Path, contestant: str, seed: int, most: int | None
) -> Figures:
    """Training jobs of whole hosts fill a cluster, and then come and go."""
    cloud = Cloud()
    switches = collections.defaultdict(list)
    with (data / 'lingjun' / 'topo.csv').open(encoding='utf-8-sig') as file:
        for number, row in enumerate(csv.DictReader(file)):
            cloud.add_host(
                f'host-{number}', {'VCPU': 128, 'MEMORY_MB': GIB**2}
            )
            switches[row['PSW'], row['ASW']].append(f'host-{number}')
    for (pod, switch), hosts in switches.items():
        metadata = {'pod': pod, 'switch': switch}
        cloud.add_aggregate(f'{pod} {switch}', hosts, metadata)
    rule = {'rp_weigher:prefer': 'together(pod); together(switch)'}
    cloud.flavors['host'] = Flavor('host', 128, GIB**2, extra_specs=rule)
    chance = random.Random(seed)
    sizes = chance.choices([*JOB_SIZES], [*JOB_SIZES.values()], k=JOBS)
    boots = [
        workload.Boot(time, 'host', size, chance.expovariate(1 / JOB_LIFETIME))
        for time, size in enumerate(sizes)
    ]
    return _play(cloud, boots[:most], contestant, seed, ['pod', 'switch'], [])


def groups(
    data: pathlib.Path, contestant: str, seed: int, most: int | None
) -> Figures:
    """The trace's groups that want to be apart, with no rule of ours."""
    chance = random.Random(seed)
    cloud = _racked_hosts(data, chance)
    by_group = collections.defaultdict(list)
    for cpus, gib, cells, strategy, group, _ in packing_data.sheet(
        data, 'VM_data_C1'
    ):
        if policy := POLICIES.get(strategy):
            name = f'{cpus}-{gib}-{cells}'
            specs = {'hw:numa_nodes': str(cells)}
            cloud.flavors[name] = Flavor(
                name, cpus, gib * GIB, extra_specs=specs
            )
            its = workload.WorkloadGroup(policy, str(group))
            by_group[its].append(workload.Boot(0, name, group=its))
    boots: list[workload.Boot] = []
    for members in chance.sample([*by_group.values()], len(by_group)):
        if len(boots) + len(members) <= SERVERS:
            boots += members
    filters = ['NUMATopologyFilter', 'ServerGroupAntiAffinityFilter']
    return _play(cloud, boots[:most], contestant, seed, ['rack'], filters)


def _racked_hosts(data: pathlib.Path, chance: random.Random) -> Cloud:
    """The racks have no key to the hosts, so the hosts are drawn."""
    import xlrd

    book = xlrd.open_workbook(data / 'numa_vms' / 'topology_provider.xls')
    racks = collections.Counter(book.sheet_by_index(0).col_values(1)[1:])
    models = [
        row[:4] for row in packing_data.sheet(data, 'PM_res') if all(row[:4])
    ]
    cloud = Cloud()
    for rack, count in enumerate(chance.sample([*racks.values()], RACKS)):
        names = [f'host-{rack}-{number}' for number in range(count)]
        for name, model in zip(
            names, chance.sample(models, count), strict=True
        ):
            nodes = [
                NumaNode(gib * GIB, vcpus=cpus)
                for cpus, gib in (model[:2], model[2:])
            ]
            cloud.add_host(
                name,
                {
                    'VCPU': sum(node.vcpus for node in nodes),
                    'MEMORY_MB': sum(node.memory_mb for node in nodes),
                },
                numa_nodes=nodes,
            )
        cloud.add_aggregate(f'rack {rack}', names, {'rack': str(rack)})
    return cloud


def _play(
    cloud: Cloud,
    boots: Sequence[workload.Boot],
    contestant: str,
    seed: int,
    levels: list[str],
    filters: list[str],
) -> Figures:
    base = packing_runs.configuration_of(
        'stock' if contestant == 'stock' else 'default'
    )
    settings: Mapping[str, Any] = {
        **base.settings,
        'resource_provider_topology_levels': levels,
        'enabled_filters': ['ComputeFilter', *filters],
    }
    with dataclasses.replace(base, settings=settings).open(cloud) as scheduler:
        run = replay.Replay(scheduler, seed, real_placement=True)
        refused = sum(not is_placed for _, is_placed in run.play(boots))
        return {
            'requests': len(boots),
            'refused': refused,
            **run.groups.measures(),
        }

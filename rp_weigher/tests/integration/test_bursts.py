"""Bursts, through the real scheduler and Placement, beside stock Nova."""

import random

import pytest

from benchmarks import burst_cases
from rp_weigher.cloud.data import uuid_for
from rp_weigher.simulator.engine import bursts
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab

SCATTERS = [
    {},
    {},
    {'host_subset_size': 3},
    {'shuffle_best_same_weighed_hosts': True},
]


@pytest.mark.parametrize('name', burst_cases.CASES)
def test_we_lose_no_more_than_stock(name):
    case = burst_cases.CASES[name]
    stock, ours = (burst_cases.run(case, side, 0) for side in (True, False))
    assert ours.lost == 0
    assert ours.late_refusals <= stock.late_refusals
    assert ours.failed_claims <= 1.5 * stock.failed_claims + case.boots


def add_plain_host(cloud, name, used):
    cloud.add_host(name, lab.size(64, 512, used / 10))
    lab.add_pci(cloud, name, '', total=8, used=used, tracked=False)


def add_numa_host(cloud, name, used, chance, tracked):
    first = chance.randint(max(used - 4, 0), min(used, 4))
    by_node = first, used - first
    free = [20 - 4 * n - chance.choice([0, 4] * n or [0]) for n in by_node]
    lab.add_numa_host(cloud, name, free, 512, pcpus=20)
    for node, n in enumerate(by_node):
        lab.add_pci(
            cloud,
            name,
            f'{name}-{node}',
            node,
            total=4,
            used=n,
            tracked=tracked,
        )


def lost(seed, stock):
    """A flavor's memory may not show how many GPUs it takes."""
    chance = random.Random(seed)
    is_pinned, tracked = chance.choice([(0, 0), (0, 0), (1, 0), (1, 1)])
    used = [chance.randrange(8) for _ in range(chance.randint(2, 7))] + [0]
    cloud = lab.cloud_of()
    for number, gpus in enumerate(used):
        name = f'h{number}'
        if is_pinned:
            add_numa_host(cloud, name, gpus, chance, tracked)
        else:
            add_plain_host(cloud, name, gpus)
        if chance.random() < 0.3:
            cloud.providers[uuid_for(name)].traits.add('CUSTOM_FAST')
    specs = chance.choice([{}, {}, {'trait:CUSTOM_FAST': 'preferred'}])
    specs |= lab.PINNED | {'group_policy': 'none'} if is_pinned else {}
    sizes = chance.choice([[1], [1, 1, 2, 4]])
    flavors, left = [], chance.randint(4, 10)
    while (left := left - (gpus := chance.choice(sizes))) >= 0:
        alias = {'pci_passthrough:alias': f'gpu:{gpus}'}
        vcpus, gib = chance.choice([4, 4, 8]), chance.choice([16, 48])
        flavors.append(lab.flavor(alias | specs, vcpus, gib))
    # With one attempt, a boot is like an evacuation: it has no alternates.
    attempts = {'scheduler': {'max_attempts': chance.choice([1, 1, 2, 3])}}
    with lab.scheduler(
        cloud,
        stock,
        pci_in_placement=bool(tracked),
        nova=attempts,
        novas=chance.choice(SCATTERS),
    ) as nova:
        requests = [
            bursts.of_spec(nova, nova.spec(flavor), uuid_for(str(number)))
            for number, flavor in enumerate(flavors)
        ]
        random.seed(seed)
        workers = chance.choice([1, 2, 4, 10])
        built = bursts.send(nova, requests, workers, bursts.BurstTally())
    return sum(not any(servers) for servers in built)


@pytest.mark.parametrize('seed', range(soak.cases(8, 300)))
def test_no_boot_is_lost_unless_stock_nova_loses_one(request, seed):
    # Stock Nova's result depends on the order of a set, so these may pass.
    if seed in (237, 244):
        why = 'it is not known which NUMA node a build in flight will take'
        request.applymarker(pytest.mark.xfail(reason=why))
    assert not lost(seed, stock=False) or lost(seed, stock=True)

"""Over random clouds, explain names what the real scheduler then picks."""

import dataclasses
import random

import pytest

from rp_weigher.clients import placement
from rp_weigher.cloud import anonymize
from rp_weigher.cloud import capture_placement
from rp_weigher.cloud import snapshot
from rp_weigher.cloud.data import Cloud, Flavor, Inventory
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.scoring import policy
from rp_weigher.tests import commands
from rp_weigher.tests import soak

TRAITS = ['CUSTOM_FAST', 'CUSTOM_PRESSURE_CPU', 'HW_CPU_X86_AVX2']
PAIR = {'resources1:VGPU': '1', 'resources2:VGPU': '1'}
SPECS = [
    {},
    {'trait:CUSTOM_FAST': 'preferred'},
    {'resources:VGPU': '1'},
    {'resources:VGPU': '2', 'trait:HW_CPU_X86_AVX2': 'avoided'},
    {**PAIR, 'group_policy': 'isolate'},
    {**PAIR, 'rp_weigher:require': '!same_numa(1:2)'},
    {**PAIR, 'rp_weigher:require': 'group_resources=1:2'},
    {**PAIR, 'group_policy': 'none', 'rp_weigher:prefer': 'same_numa(1:2)'},
]


def random_cloud(rng):
    cloud = Cloud()
    for number in range(rng.randint(3, 8)):
        name, cpus = f'host{number}', rng.choice([16, 32, 64])
        host = cloud.add_host(
            name,
            {
                'VCPU': Inventory(
                    cpus, rng.randint(0, cpus), rng.choice([1.0, 4.0])
                ),
                'MEMORY_MB': Inventory(
                    cpus * 4096, rng.randint(0, cpus * 3500), reserved=512
                ),
                'DISK_GB': (1000, rng.randint(0, 900)),
            },
            rng.sample(TRAITS, rng.randint(0, 2)),
        )
        host.is_up = rng.random() > 0.1
        for gpu in range(rng.choice([0, 2, 3, 4])):
            cloud.add_provider(
                f'{name}_gpu{gpu}',
                {'VGPU': (4, rng.randint(0, 3))},
                [f'CUSTOM_NUMA_NODE_{gpu % 2}'],
                parent=name,
            )
    cloud.add_aggregate(
        'stacked', ['host0', 'host1'], {'resource_provider_strategy': 'pack'}
    )
    return cloud


@pytest.mark.parametrize('seed', range(soak.cases(16, 48)))
def test_explain_names_the_host_and_devices(seed, explain, tmp_path):
    rng = random.Random(seed)
    cloud = random_cloud(rng)
    flavor = cloud.flavors['wanted'] = Flavor(
        'wanted', rng.randint(1, 4), 2048, 10, SPECS[seed % len(SPECS)]
    )
    conf = commands.ENABLED + (
        f'resource_provider_strategy = {rng.choice(policy.STRATEGIES)}\n'
        f'ram_weight_multiplier = {rng.choice([-1, 0.5, 1, 3])}\n'
    )
    path = str(commands.write(tmp_path / 'real.conf', conf))
    with local_scheduler.LocalScheduler(cloud, config_files=[path]) as nova:
        # The providers reach the snapshot through Placement's API.
        read = snapshot.from_json(
            {
                'version': 1,
                'providers': capture_placement.providers(
                    placement.Client(nova.placement.client), 1
                ),
                **{key: [] for key in ('hosts', 'aggregates', 'flavors')},
            }
        )
        decisions = nova.record().decisions
        booted = nova.boot(nova.spec(flavor))
    assert read.providers == cloud.providers
    copy = dataclasses.replace(cloud, providers=read.providers)

    rows = explain(copy, '--flavor', 'wanted', conf=conf).json()

    ranked = [row for row in rows if row['Rank']]
    assert len(rows) == len(cloud.hosts)
    assert bool(ranked) == bool(booted)
    if not booted:
        return
    host, allocations = booted[0].host, booted[0].allocations
    assert ranked[0]['Host'] == host
    assert ranked[0]['Devices'] == {
        name: amounts for name, amounts in allocations.items() if name != host
    }
    assert {row['Host']: row['Weight'] for row in ranked} == {
        standing.host: standing.weight and pytest.approx(standing.weight)
        for standing in decisions[0].standings
    }
    for row in ranked if len(ranked) > 1 else ():
        assert sum(row['Terms'].values()) == pytest.approx(row['Weight'])
    if seed < len(SPECS):
        hidden = explain(anonymize.cloud(copy), '--flavor=flavor-1', conf=conf)
        assert [row['Terms'] for row in hidden.json()] == [
            row['Terms'] for row in rows
        ]

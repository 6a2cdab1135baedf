"""``capacity`` counts what the real scheduler then boots."""

import random

import numpy as np
import pytest

from rp_weigher.capacity import count
from rp_weigher.sandbox.counting.counter import Room
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.tests import random_clouds


@pytest.mark.parametrize('seed', random_clouds.seeds(8))
def test_the_count_is_what_then_boots(seed):
    rng = random.Random(seed)
    tracked = rng.random() < 0.5
    cloud = random_clouds.hardware(rng, 2, tracked)
    random_clouds.populate(cloud, rng, rng.choice([0, 4, 8]), tracked)
    options = {}
    if rng.random() < 0.25:
        options = {
            'enabled_filters': [*random_clouds.FILTERS, 'NumInstancesFilter'],
            'max_instances_per_host': 4,
        }
    flavors = rng.sample(list(cloud.flavors), 5)
    with random_clouds.scheduler(
        seating.own_copy(cloud), tracked, **options
    ) as nova:
        rows = count.report(Workbench(nova), flavors).rows
        booted = {}
        for name in flavors:
            nova.load(cloud)
            booted[name] = random_clouds.boots(nova, cloud.flavors[name])
    assert {row.flavor: row.fits for row in rows} == booted


@pytest.mark.parametrize('seed', random_clouds.seeds(8))
def test_arithmetic_gives_what_booting_in_memory_does(seed):
    """Far quicker than the real Placement, so it covers every flavor."""
    rng = random.Random(seed)
    tracked = rng.random() < 0.5
    cloud = random_clouds.hardware(rng, 1, tracked)
    random_clouds.populate(cloud, rng, rng.choice([0, 3, 6]), tracked)
    with random_clouds.scheduler(seating.own_copy(cloud), tracked) as nova:
        bench = Workbench(nova)
        for flavor in cloud.flavors.values():
            counter = bench.counter(flavor)
            booted = counter.by_booting(bench.fleet.nodes[0], Room(100, ''))
            assert counter.total(np.arange(1)) == booted.fits, flavor

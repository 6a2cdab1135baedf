"""``capacity`` counts what the real scheduler then boots."""

import random

import numpy as np
import pytest

from rp_weigher.capacity import count
from rp_weigher.capacity import losses
from rp_weigher.capacity import result
from rp_weigher.sandbox.counting.counter import Room
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring.defragment import mix_learner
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
        rows = count.report(Workbench(nova), result.Question(flavors)).rows
        booted = {}
        for name in flavors:
            nova.load(cloud)
            nova.weigher.learner = mix_learner.Learner()
            booted[name] = random_clouds.boots(nova, cloud.flavors[name])
    assert {row.flavor: row.fits for row in rows} == booted


@pytest.mark.parametrize('seed', random_clouds.seeds(5))
def test_the_sets_of_a_mix_then_boot(seed):
    rng = random.Random(seed)
    tracked = rng.random() < 0.5
    cloud = random_clouds.hardware(rng, 3, tracked)
    random_clouds.populate(cloud, rng, 4, tracked)
    names = rng.sample(['plain', 'slice', 'card', 'pinned', 'huge'], 2)
    mix = {name: rng.randint(1, 2) for name in names}
    with random_clouds.scheduler(seating.own_copy(cloud), tracked) as nova:
        [row] = count.report(Workbench(nova), result.Question(mix=mix)).rows
        nova.load(cloud)
        sets = 0
        while all(
            random_clouds.boots(nova, cloud.flavors[name], n) == n
            for name, n in mix.items()
        ):
            sets += 1
    assert sets == row.fits if row.is_exact else sets >= row.fits


@pytest.mark.parametrize('seed', random_clouds.seeds(3))
def test_without_each_is_without_for_each(seed):
    rng = random.Random(seed)
    tracked = rng.random() < 0.5
    cloud = random_clouds.hardware(rng, 4, tracked)
    random_clouds.populate(cloud, rng, 20, tracked)
    asked = {'flavors': rng.sample(list(cloud.flavors), 6), 'by': ['rack']}

    def facts(row):
        stuck = [name for name, _ in row.loss.stuck]
        return vars(row) | {'loss': (row.loss.displaced, stuck)}

    with random_clouds.scheduler(seating.own_copy(cloud), tracked) as nova:
        question = result.Question(**asked, without_each='host')
        each = count.report(Workbench(nova), question)
        for host in cloud.hosts:
            nova.load(seating.own_copy(cloud))
            bench = Workbench(nova)
            question = result.Question(**asked, without=[host.name])
            alone = count.report(bench, question).rows
            own = [row for row in each.rows if row.loss.name == host.name]
            assert list(map(facts, own)) == list(map(facts, alone))

            # Both count again only the hosts that change, so count them all.
            lost = bench.cloud.hosts_named([host.name])
            kept = np.setdiff1d(np.arange(len(cloud.hosts)), lost)
            with losses.Losses(bench).losing([host.name], lost):
                for row in (row for row in alone if row.by == result.CLOUD):
                    counter = bench.counter(cloud.flavors[row.flavor])
                    assert row.fits == counter.total(kept)
    stuck = [loss.not_placed for loss in each.losses]
    assert stuck == sorted(stuck, reverse=True)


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

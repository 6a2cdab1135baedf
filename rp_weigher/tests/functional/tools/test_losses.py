"""After a loss, only some hosts are counted again. That changes no row."""

import random

import pytest

from rp_weigher.capacity import count
from rp_weigher.capacity import result
from rp_weigher.capacity.flavor_count import FlavorCount
from rp_weigher.capacity.losses import Change
from rp_weigher.capacity.losses import Losses
from rp_weigher.cloud import description as describing
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.tests import random_clouds
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server

FLAVORS = {
    'small': flavor(1) | {'disk_gb': 10},
    'large': flavor(3) | {'disk_gb': 25},
    'diskless': flavor(2),
}
NAMES = list('abcdefgh')
# The hosts of each sharing provider; and of each pool that they report.
LAYOUTS = {
    'one pool': (['abcdefgh'], []),
    'two pools': (['aceg', 'bdfh'], []),
    'a choice of pools': (['abcde', 'defgh'], []),
    'rbd': ([], ['abcdefgh']),
    'rbd twice': ([], ['aceg', 'bdfh']),
    'both kinds': (['abcd'], ['efgh']),
}


def cloud_of(layout, rng, spare_gb=(5, 40, 150, 300)):
    shared, reported = LAYOUTS[layout]
    hosts = {name: host(name, rng.choice([6, 8, 12])) for name in NAMES}
    for number, names in enumerate(reported):
        size = 25 * len(names) + rng.choice(spare_gb) + 7 * number
        for name in names:
            hosts[name]['resources']['DISK_GB'] = size
    servers = [
        server(f's{name}', rng.choice(['small', 'large']), name)
        for name in NAMES
    ]
    pools = [
        {
            'name': f'pool-{names}',
            'disk_gb': 25 * len(names) + rng.choice(spare_gb),
            'hosts': list(names),
        }
        for names in shared
    ]
    document = description(
        list(hosts.values()), servers, FLAVORS, shared_storage=pools
    )
    return seating.own_copy(describing.build_cloud(document))


def facts(rows):
    return [
        (row.scope, row.fits, row.limited_by, row.unusable) for row in rows
    ]


@pytest.mark.parametrize('seed', random_clouds.seeds(3))
@pytest.mark.parametrize('layout', LAYOUTS)
def test_the_rows_are_those_of_a_whole_count(layout, seed):
    rng = random.Random(f'{layout} {seed}')
    parts = {
        ('cloud', 'cloud'): frozenset(range(8)),
        ('aggregate', 'some'): frozenset(rng.sample(range(8), 5)),
    }
    with lab.scheduler(cloud_of(layout, rng)) as nova:
        bench = Workbench(nova, images_type='rbd')
        losses = Losses(bench)
        counters = [bench.counter(nova.cloud.flavors[n]) for n in FLAVORS]
        counts = [FlavorCount(bench, each, parts) for each in counters]
        for lost in [[n] for n in range(8)] + [[0, 1, 2], [3, 7]]:
            with losses.losing(['lost'], lost, says_why=False) as change:
                kept = {key: its - change.lost for key, its in parts.items()}
                for each in counts:
                    whole = FlavorCount(bench, each.counter, kept)
                    assert facts(each.rows(change)) == facts(
                        whole.rows(Change())
                    )


@pytest.mark.parametrize('layout', ['one pool', 'rbd'])
def test_a_full_pool_is_not_shared_out_host_by_host_for_each_loss(
    layout, monkeypatch
):
    calls, shared_out = [], Counter.shared_out

    def counted(counter, rooms):
        calls.append(rooms)
        return shared_out(counter, rooms)

    monkeypatch.setattr(Counter, 'shared_out', counted)
    with lab.scheduler(cloud_of(layout, random.Random(1), [150])) as nova:
        question = result.Question(['small'], without_each='host')
        rows = count.report(Workbench(nova, images_type='rbd'), question).rows
    assert all('shared DISK_GB' in row.limited_by for row in rows)
    assert (len(rows), len(calls)) == (8, 1)

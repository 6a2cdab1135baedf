"""Plans on a cloud whose load is measured."""

import collections
import time

import pytest

from rp_weigher.cloud import description as described_cloud
from rp_weigher.cloud.data import uuid_for
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import server
from rp_weigher.tests.functional.tools.test_plan import moves

CPU = 'CUSTOM_PRESSURE_CPU'
BY_METRICS = f"""{described.CONF}
[metrics]
weight_setting = cpu.percent=-1.0
weight_multiplier = 10
"""


def host(name, *traits, **details):
    return {
        'name': name,
        'resources': {'VCPU': 32, 'MEMORY_MB': 262144},
        'allocation_ratios': {'VCPU': 4},
        'traits': list(traits),
        **details,
    }


def many(name, count, size='c2', **details):
    return server(f'{name}-{size}', size, name, count=count, **details)


def targets(done, status=0):
    return collections.Counter(to for *_, to in moves(done, status))


@pytest.mark.parametrize(
    ('traits', 'calm', 'count'),
    [
        # From 95% to 80%, in fortieths of 95%.
        ([CPU, 'CUSTOM_LOAD_CPU_90'], ['CUSTOM_LOAD_CPU_50'], 7),
        (['CUSTOM_LOAD_CPU_90'], [], 0),
        (['CUSTOM_LOAD_CPU_80'], ['CUSTOM_LOAD_CPU_50'], 3),
        (['CUSTOM_LOAD_CPU_70'], ['CUSTOM_LOAD_CPU_10'], 0),
        ([CPU], [], 8),
        (['CUSTOM_PRESSURE_DISK', 'CUSTOM_LOAD_CPU_10'], [], 8),
        (['CUSTOM_RETIRING'], [], 40),
    ],
)
def test_relieve_gives_one_hot_host_its_dose(plan, traits, calm, count):
    cloud = description(
        [host('hot', *traits), host('calm', *calm, count=2)],
        [many('hot', 40), many('calm', 80)],
        {'c2': flavor(2, {'trait:CUSTOM_RETIRING': 'avoided'})},
    )
    assert len(moves(plan(cloud, 'relieve'))) == count


def noisy(**details):
    return description(
        [host('hot', load=0.97), host('a', load=0.5), host('b', load=0.4)],
        [
            server('noisy', 'c4', 'hot', load=1, **details),
            server('loud', 'c4', 'hot', load=0.9),
            server('busy', 'c4', 'hot', load=0.8),
            many('hot', 10, 'c8', load=0.2),
            many('a', 10, 'c4'),
            many('b', 10, 'c4'),
        ],
    )


def moved(done, status=0):
    return [name for name, *_ in moves(done, status)]


def test_relieve_moves_the_few_servers_that_matter(plan):
    done = plan(noisy(), 'relieve')
    assert moved(done) == ['noisy', 'loud']
    assert done.json()[0]['Why'] == 'leaves a host that is 97% busy'
    assert 'Hosts that need relief: 1 before, 0 after.' in done.err
    assert moved(plan(noisy(), 'relieve', '--margin', 20)) == []
    assert moved(plan(noisy(locked=True), 'relieve')) == ['loud', 'busy']
    conf = described.CONF.replace(
        '[pci]', 'resource_provider_load_target = 90\n[pci]'
    )
    assert moved(plan(noisy(), 'relieve', conf=conf)) == ['noisy']


def test_relieve_takes_no_host_past_the_target(plan):
    cloud = noisy()
    cloud['hosts'][1:] = [host('a', load=0.69), host('b', load=0.79)]
    done = plan(cloud, 'relieve')
    assert moves(done) == [('busy', 'hot', 'a')]
    assert 'These hosts stay hot' in done.err


def test_relieve_names_only_the_servers_that_stand_in_its_way(plan):
    cloud = noisy()
    for each in cloud['servers']:
        each['locked'] = True
    done = plan(cloud, 'relieve')
    assert moved(done, 1) == []
    assert done.err.count('--allow-locked') == 2


@pytest.mark.parametrize('goal', ['relieve', 'balance', 'consolidate'])
def test_no_preference_draws_a_server_onto_a_host_under_pressure(plan, goal):
    specs = {
        'trait:STORAGE_DISK_SSD': 'preferred',
        'rp_weigher:trait_weight.STORAGE_DISK_SSD': '2',
    }
    cloud = description(
        [host('hot', CPU, 'STORAGE_DISK_SSD'), host('idle')],
        [many('hot', 2, 'db'), many('idle', 8, 'db')],
        {'db': flavor(8, specs)},
    )
    assert 'hot' not in targets(plan(cloud, goal))


def test_max_moves_goes_to_the_moves_that_relieve_most(plan):
    cloud = description(
        [host('hot', CPU, count=3), host('calm', count=3)],
        [many('hot', 60, 'c2'), many('hot', 9, 'c8')],
    )
    done = plan(cloud, 'relieve', '--max-moves', 3)
    assert {on for _, on, _ in moves(done)} == {'hot-1', 'hot-2', 'hot-3'}
    assert all('c8' in name for name in moved(done))
    assert 'Hosts that still need relief: 3.' in done.err
    assert 'stuck' not in done.err


def test_hot_only_leaves_preferences_alone(plan):
    cloud = description(
        [host('old'), host('new', 'CUSTOM_NEW')],
        [server('web', 'f', 'old')],
        {'f': flavor(1, {'trait:CUSTOM_NEW': 'preferred'})},
    )
    assert moved(plan(cloud, 'relieve')) == ['web']
    assert moved(plan(cloud, 'relieve', '--hot-only')) == []


def having_moved(cloud, hours, source, *names):
    cloud = described_cloud.build_cloud(cloud)
    for name in names:
        its = cloud.servers[uuid_for(f'server {name}')]
        its.moved_at = time.time() - 3600 * hours
        its.moved_from = uuid_for(source)
    return cloud


def test_a_server_that_has_just_moved_stays(plan):
    cloud = having_moved(noisy(), 3, 'a', 'noisy')
    assert moved(plan(cloud, 'relieve')) == ['loud', 'busy']
    assert moved(plan(cloud, 'relieve', '--min-stay', 2.5))[0] == 'noisy'

    cloud = description([host('a'), host('b')], [many('a', 2, 'c8')])
    cloud = having_moved(cloud, 3, 'b', 'a-c8-1', 'a-c8-2')
    done = plan(cloud, 'balance')
    assert moved(done) == []
    assert 'moved in the last 24 hours: 2' in done.err
    assert len(moved(plan(cloud, 'balance', '--min-stay', 0))) == 1


@pytest.mark.parametrize('trait', [CPU, 'CUSTOM_LOAD_CPU_90'])
@pytest.mark.parametrize('hours', [0, 1])
def test_a_trait_that_lags_gets_no_second_dose(plan, trait, hours):
    cloud = description(
        [host('hot', trait), host('calm', 'CUSTOM_LOAD_CPU_10')],
        [many('hot', 8), many('calm', 2)],
    )
    cloud = having_moved(cloud, hours, 'hot', 'calm-c2-1', 'calm-c2-2')
    assert bool(moves(plan(cloud, 'relieve'))) == bool(hours)


@pytest.mark.parametrize(('load', 'count'), [(0.95, 0), (0.76, 1)])
def test_balance_makes_no_hot_host(plan, load, count):
    """Each server of the idle hosts is 2.5% of a host."""
    cloud = description(
        [host('busy', load=load), host('idle', load=0.5, count=2)],
        [many('busy', 16), many('idle', 40, 'c4')],
    )
    assert targets(plan(cloud, 'balance'))['busy'] == count


def draining():
    loads = {'old': 0.8, 'a': 0.3, 'b': 0.32, 'c': 0.34}
    return description(
        [
            host(
                name,
                f'CUSTOM_LOAD_CPU_{load * 10:.0f}0',
                metrics={'cpu.percent': load},
            )
            for name, load in loads.items()
        ],
        [many('old', 24), *(many(name, 10) for name in 'abc')],
    )


@pytest.mark.parametrize('goal', ['empty', 'maintain'])
@pytest.mark.parametrize(
    'conf',
    [
        BY_METRICS,
        described.CONF.replace('[pci]', 'ram_weight_multiplier = -9\n[pci]'),
    ],
    ids=['by metrics', 'stacking'],
)
def test_a_drain_counts_the_load_that_it_moves(plan, goal, conf):
    found = targets(plan(draining(), goal, 'old', conf=conf))
    del found['']  # the host's service
    assert found.total() == 24
    assert max(found.values()) <= 12


def test_a_drain_goes_on_when_every_host_would_be_hot(plan):
    cloud = description(
        [host('old', load=0.8), host('other', load=0.75, count=2)],
        [many('old', 8, 'c4'), many('other', 16, 'c4')],
    )
    assert targets(plan(cloud, 'empty', 'old')) == {'other-1': 4, 'other-2': 4}


@pytest.mark.parametrize(('load', 'empty'), [(0.2, 3), (0.4, 2), (0.7, 0)])
def test_consolidate_stops_at_the_target(plan, load, empty):
    cloud = description([host('h', load=load, count=4)], [many('h', 16, 'c8')])
    assert (
        f'Empty hosts: 0 before, {empty} after'
        in plan(cloud, 'consolidate').err
    )


@pytest.mark.parametrize(('load', 'is_said'), [(0.5, True), (0.1, False)])
def test_capacity_says_when_load_runs_out_first(capacity, load, is_said):
    cloud = description([host('h', load=load)], [many('h', 5, 'c8')])
    done = capacity(cloud, '--flavor', 'c1')
    assert ('about 24 of the 88 free vCPUs' in done.err) == is_said
    assert ('load target' in done.err) == is_said


@pytest.mark.parametrize(('load', 'size'), [(0.2, 3), (0.5, 2)])
def test_a_wave_ends_before_it_makes_a_host_hot(plan, load, size):
    cloud = description([host('h', load=load, count=6)], [many('h', 48, 'c4')])
    rows = plan(cloud, 'maintain', '--max-hosts', 3).json()
    waves = collections.Counter(r['Wave'] for r in rows if not r['To'])
    assert max(waves.values()) == size


def test_a_cloud_that_is_hot_all_over_is_still_serviced(plan):
    cloud = description([host('h', load=0.9, count=6)], [many('h', 48, 'c4')])
    rows = plan(cloud, 'maintain', '--max-hosts', 3).json()
    assert sum(row['Kind'] == 'service' for row in rows) == 6

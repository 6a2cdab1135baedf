"""``plan maintain``, ``evacuate`` and ``balance``, and saved plans."""

import collections
import itertools
import json
import pathlib
import random

import pytest

from rp_weigher import exceptions
from rp_weigher.planner import saved
from rp_weigher.tests import commands
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server

SAMPLE = pathlib.Path(__file__).parents[1] / 'public' / 'plan-1.json'
ON_GPU = {'pci_passthrough:alias': 'gpu:1'}
GPUS = [{'count': 2, 'resources': {'VGPU': 1}}]


def waves(done, status=0):
    assert done.status == status, done.err
    found = collections.defaultdict(list)
    for row in done.json():
        if row['Kind'] == 'service':
            found[row['Wave']].append(row['From'])
    return list(found.values())


def evenly(hosts, each, **details):
    """Hosts of 8 CPUs, with so many servers of one CPU on each."""
    names = [f'h{n}' for n in range(hosts)]
    return description(
        [host(name, **details) for name in names],
        [server(f'{h}-{n}', 'c1', h) for h in names for n in range(each)],
    )


@pytest.mark.parametrize(('each', 'fewest'), [(0, 1), (4, 2), (5, 3), (7, 8)])
def test_the_fewest_waves_and_no_move_back_to_an_old_host(plan, each, fewest):
    cloud = evenly(8, each)
    done = plan(cloud, 'maintain', '--max-hosts', 8)

    assert len(waves(done)) == fewest
    where = {s['name']: s['host'] for s in cloud['servers']}
    serviced = []
    for row in done.json():
        if row['Kind'] == 'service':
            assert row['From'] not in where.values()
            serviced.append(row['From'])
            continue
        assert where[row['Server']] == row['From'] not in serviced
        where[row['Server']] = row['To']
        assert list(where.values()).count(row['To']) <= 8
    assert sorted(serviced) == [each['name'] for each in cloud['hosts']]


def test_only_the_servers_of_the_first_host_move_twice(plan):
    done = plan(evenly(6, 2), 'maintain', '--max-hosts', 1)

    assert list(map(len, waves(done))) == [1] * 6
    assert len(done.json()) - 6 == 12 + 2


def test_a_wave_stays_in_its_rack_and_a_host_in_none_goes_alone(plan):
    cloud = evenly(6, 1)
    for number, each in enumerate(cloud['hosts'][:4]):
        each['aggregates'] = [f'r{number % 2}']
    cloud['aggregates'] = {name: {'rack': name} for name in ('r0', 'r1')}

    wide = 'maintain', '--max-hosts', 6

    assert sorted(waves(plan(cloud, *wide, '--by', 'rack'))) == [
        *(['h0', 'h2'], ['h1', 'h3'], ['h4'], ['h5'])
    ]
    assert sorted(waves(plan(cloud, *wide, 'r1'))) == [['h1', 'h3']]


def test_a_wave_has_a_tenth_of_the_hosts_by_default(plan):
    sizes = map(len, waves(plan(evenly(25, 0), 'maintain')))
    assert sorted(sizes) == [1] + [2] * 12


def test_one_zone_is_finished_before_the_next_begins(plan):
    cloud = description(
        [host(zone, count=4, aggregates=[zone]) for zone in 'abc'],
        [server(zone, 'c2', zone, count=8, zone=zone) for zone in 'abc'],
        aggregates={zone: {'availability_zone': zone} for zone in 'abc'},
    )
    done = plan(cloud, 'maintain', '--by', 'zone', '--max-hosts', 4)

    zones = [''.join({name[0] for name in wave}) for wave in waves(done)]
    assert [len(list(its)) for _, its in itertools.groupby(zones)] == [2] * 3


@pytest.mark.parametrize('status', ['disabled', 'down'])
def test_a_host_out_of_service_is_taken_only_by_its_own_name(plan, status):
    cloud = evenly(2, 1, aggregates=['all'])
    cloud['hosts'].append(host('broken', status=status, aggregates=['all']))

    for names in ([], ['all']):
        done = plan(cloud, 'maintain', *names)
        assert sorted(waves(done)) == [['h0'], ['h1']]
        assert f'Left out, as they are {status}: broken.' in done.err
    assert ['broken'] in waves(plan(cloud, 'maintain', 'all', 'Broken'))


def test_a_host_that_keeps_a_server_is_not_drained(plan):
    cloud = evenly(3, 2)
    cloud['servers'][0] |= {'state': 'stopped', 'project_id': 'team-a'}

    done = plan(cloud, 'maintain')

    assert sorted(waves(done, status=1)) == [['h1'], ['h2']]
    assert 'h0' not in [row['From'] for row in done.json()]
    [line] = [line for line in done.err.splitlines() if 'is stuck' in line]
    assert 'Project: team-a. Ways out: plan with --allow-stopped' in line
    assert len(waves(plan(cloud, 'maintain', '--allow-stopped'))) == 3


def test_a_host_whose_largest_server_fits_nowhere_is_not_drained(plan):
    cloud = description(
        [host('a', 16), host('b', 7)],
        [server('large', 'c8', 'a'), server('small', 'c1', 'a')],
    )
    done = plan(cloud, 'maintain')

    assert [(r['Kind'], r['From']) for r in done.json()] == [('service', 'b')]
    assert done.err.count('is stuck') == 1


def places(cloud, done):
    """Where each server is when each wave ends."""
    where = {each['name']: each['host'] for each in cloud['servers']}
    found = {}
    for row in done.json():
        if row['To']:
            where[row['Server']] = row['To']
        found[row['Wave']] = dict(where)
    return list(found.values())


def test_no_wave_brings_a_soft_anti_affinity_group_together(plan):
    cloud = evenly(6, 2, vcpus=32)
    cloud['servers'] += [server(n, 'c1', f'h{n}', group='g') for n in '012']
    cloud['server_groups'] = {'g': 'soft-anti-affinity'}

    done = plan(cloud, 'maintain', '--max-hosts', 5)

    assert len(waves(done)) == 2
    for where in places(cloud, done):
        assert len({where[name] for name in '012'}) == 3


@pytest.mark.parametrize('most', [1, 6])
@pytest.mark.parametrize(
    'special',
    [
        {'devices': GPUS},
        {'traits': ['CUSTOM_PRESSURE_CPU']},
        {'aggregates': ['far']},
    ],
)
def test_no_wave_sends_a_server_to_a_worse_host(plan, special, most):
    cloud = evenly(4, 4)
    cloud['hosts'].append(host('special', count=2, **special))
    cloud['aggregates'] = {
        name: {'availability_zone': name}
        for name in special.get('aggregates', ())
    }

    done = plan(cloud, 'maintain', '--max-hosts', most)

    assert sum(map(len, waves(done))) == 6
    assert not [row for row in done.json() if 'special' in row['To']]


@pytest.mark.parametrize(
    ('specs', 'policy', 'hosts'),
    [
        ({'trait:CUSTOM_FAST': 'preferred'}, None, 'a'),
        ({}, 'soft-anti-affinity', 'abc'),
        ({}, 'soft-affinity', 'aaa'),
    ],
)
def test_a_server_that_has_to_take_a_worse_place_returns(
    plan, specs, policy, hosts
):
    group = {'group': 'g'} if policy else {}
    cloud = description(
        [host('a', 3, traits=['CUSTOM_FAST']), host('b', 2), host('c', 2)],
        [server(f's{n}', 'f', on, **group) for n, on in enumerate(hosts)],
        {'f': flavor(1, specs)},
        server_groups={'g': policy or 'affinity'},
    )
    done = plan(cloud, 'maintain')

    assert len(waves(done)) == 3
    assert sorted(places(cloud, done)[-1].values()) == list(hosts)
    assert 'cannot return' not in done.err


def test_a_server_is_not_stopped_again_to_return(plan):
    gpu = {'devices': [{'pci': described.GPU}]}
    specs = {'trait:CUSTOM_FAST': 'preferred', **ON_GPU}
    cloud = description(
        [host('a', traits=['CUSTOM_FAST'], **gpu), host('b', **gpu)],
        [server('render', 'f', 'a')],
        {'f': flavor(1, specs)},
    )
    done = plan(cloud, 'maintain', '--allow-cold')

    assert [row['Kind'] for row in done.json() if row['To']] == ['cold']
    assert 'cannot return: render.' in done.err


def test_waves_spread_servers_as_the_scheduler_does(plan):
    cloud = evenly(20, 2)
    last = places(cloud, plan(cloud, 'maintain'))[-1]
    assert max(collections.Counter(last.values()).values()) <= 4


def test_newer_cpus_are_kept_for_the_servers_that_cannot_leave_them(plan):
    cloud = evenly(4, 5)
    cloud['hosts'] += [host(n, traits=['HW_CPU_X86_AVX512F']) for n in 'xy']
    cloud['servers'].append(server('vector', 'c7', 'x'))

    done = plan(cloud, 'maintain')

    assert len(waves(done)) == 6
    assert {r['Server'] for r in done.json() if r['To'] in ('x', 'y')} == {
        'vector'
    }


@pytest.fixture
def one_card():
    return description(
        [host('gpu', devices=[{'pci': described.GPU}]), host('a'), host('b')],
        [
            server('render', 'card', 'gpu', project_id='film'),
            server('parked', 'c1', 'gpu', state='stopped'),
            server('web', 'c1', 'gpu', project_id='shop'),
        ],
        {'card': flavor(1, ON_GPU)},
    )


def test_a_server_that_cannot_move_is_stopped_in_place(
    plan, one_card, tmp_path
):
    path = tmp_path / 'plan.json'
    done = plan(one_card, 'maintain', '--stop-in-place', '--save', path)

    assert len(waves(done)) == 3
    steps = saved.load(str(path)).steps
    rows = [row for row in done.json() if row['From'] == 'gpu']
    assert [(r['Kind'], r['Server'], r['Project']) for r in rows] == [
        ('live', 'web', 'shop'),
        ('stop', 'render', 'film'),
        ('service', '', ''),
        ('start', 'render', 'film'),
    ]
    for earlier, row in itertools.pairwise(rows):
        assert earlier['Step'] in steps[row['Step'] - 1].after
    assert len(steps[rows[2]['Step'] - 1].staying) == 2
    assert places(one_card, done)[-1]['web'] != 'gpu'


@pytest.mark.parametrize(
    ('details', 'option'),
    [
        ({'locked': True}, ['--allow-locked']),
        ({'encrypted_volume': True}, ['--secrets-of', 'film']),
        ({'state': 'paused'}, None),
    ],
)
def test_what_is_not_stopped_in_place(plan, one_card, details, option):
    one_card['servers'][0] |= details

    done = plan(one_card, 'maintain', '--stop-in-place')

    assert (done.status, done.err.count('is stuck')) == (1, 1)
    assert 'gpu' not in [row['From'] for row in done.json()]
    if option:
        done = plan(one_card, 'maintain', '--stop-in-place', *option)
        assert len(waves(done)) == 3


def test_the_table_leads_with_a_line_for_each_wave(plan, one_card):
    one_card['flavors']['c1'] = flavor(1, ram_mb=40960)
    one_card['hosts'][0]['resources']['MEMORY_MB'] *= 2

    done = plan(one_card, 'maintain', 'gpu', '--stop-in-place', form='table')

    # 30 s and 40 GiB at 1 GiB/s make 2 minutes, and the service takes 15.
    wave, total, *rest = done.out.splitlines()
    assert wave == (
        'Wave 1, about 17 min: 1 move, 40 GiB, 1 stopped. Hosts: gpu. '
        'Warn of downtime: film. Warn of moves: shop.'
    )
    assert total.startswith('In all about 17 min. This assumes')
    assert any('render' in line for line in rest)


def test_a_long_plan_is_listed_only_on_request(plan):
    cloud = evenly(3, 0, vcpus=128)
    cloud['servers'] = [
        server('web', 'c1', 'h0', count=60),
        server('off', 'c1', 'h1', count=60, state='stopped'),
    ]
    brief = plan(cloud, 'maintain', form='table')
    whole = plan(cloud, 'maintain', '--steps', form='table')

    assert len((brief.out + brief.err).splitlines()) < 12
    assert 'Add --steps to list the 62 steps.' in brief.out
    assert 'and 50 more. For each, it is stopped' in brief.err
    assert (whole.out.count('web-'), whole.err.count('is stuck')) == (60, 60)
    assert len(plan(cloud, 'maintain').json()) == 62


def test_a_full_cloud_still_lists_every_server(plan):
    done = plan(evenly(2, 8), 'maintain')

    assert waves(done, status=1) == []
    assert done.err.count('add or free a host') == 16


def test_no_wave_stops_two_members_of_an_anti_affinity_group(plan):
    cloud = description(
        [host(name) for name in 'abcdef'],
        [server(name, 'gpu', name, group='pair') for name in 'ab'],
        {'gpu': flavor(1, ON_GPU)},
        server_groups={'pair': 'anti-affinity'},
    )
    for each in cloud['hosts']:
        each['devices'] = [{'pci': described.GPU}]

    for option in ('--allow-cold', '--stop-in-place'):
        done = plan(cloud, 'maintain', 'a', 'b', '--max-hosts', 2, option)
        stops = [r for r in done.json() if r['Kind'] in ('cold', 'stop')]
        assert [row['Wave'] for row in stops] == [1, 2]


def test_a_budget_ends_the_plan_after_a_whole_host(plan):
    done = plan(evenly(4, 3), 'maintain', '--max-moves', 4)

    assert list(map(len, waves(done, status=1))) == [1]
    assert len(done.json()) == 4
    assert '--max-moves 4' in done.err


def test_evacuate_finds_the_order_in_which_all_fit(plan):
    cloud = description(
        [host('dead', 16), host('a', 6), host('b', 4)],
        [
            server('mid-1', 'c3', 'dead'),
            server('mid-2', 'c3', 'dead', state='stopped'),
            server('big', 'c4', 'dead'),
        ],
    )
    done = plan(cloud, 'evacuate', 'dead')

    assert {(r['Server'], r['To'], r['Kind']) for r in done.json()} == {
        ('big', 'b', 'evacuate'),
        ('mid-1', 'a', 'evacuate'),
        ('mid-2', 'a', 'evacuate'),
    }
    assert 'these are up: dead' in done.err


def after(cloud, done):
    assert done.status == 0, done.err
    to = {row['Server']: row['To'] for row in done.json()}
    servers = [
        s | {'host': to.get(s['name'], s['host'])} for s in cloud['servers']
    ]
    return cloud | {'servers': servers}


def test_balance_moves_the_server_that_gains_most_and_then_nothing(plan):
    sizes = {'small': 'c1', 'half': 'c4', 'rest': 'c3'}
    cloud = description(
        [host('a'), host('b')], [server(n, f, 'a') for n, f in sizes.items()]
    )
    done = plan(cloud, 'balance')

    assert [row['Server'] for row in done.json()] == ['half']
    assert 'Spread of VCPU use, in points: 100 before, 0 after.' in done.err


@pytest.mark.parametrize('seed', range(3))
def test_a_balanced_cloud_needs_no_second_plan(plan, seed):
    chance, names = random.Random(seed), 'abcde'
    cloud = description(
        [host(name, chance.choice([64, 96])) for name in names],
        [
            server(f's{n}', f'c{chance.randint(1, 4)}', chance.choice('aabc'))
            for n in range(30)
        ],
    )
    done = plan(cloud, 'balance')

    assert done.json()
    assert plan(after(cloud, done), 'balance').json() == []


@pytest.mark.parametrize(
    ('cpu', 'ram', 'moved'), [(1, 0, 'cpus'), (0, 1, 'ram')]
)
def test_balance_follows_novas_multipliers(plan, cpu, ram, moved):
    cloud = description(
        [host('a', 32), host('b', 32)],
        [server(f'{f}-{n}', f, 'a') for f in ('cpus', 'ram') for n in 'xy'],
        {'cpus': flavor(12), 'ram': flavor(1, ram_mb=24576)},
    )
    conf = f'{commands.ENABLED}cpu_weight_multiplier = {cpu}\n'
    conf += f'ram_weight_multiplier = {ram}\n'

    [row] = plan(cloud, 'balance', '--max-moves', 1, conf=conf).json()
    assert row['Server'].startswith(moved)


def test_balance_undoes_no_preference_and_no_packing_of_devices(plan):
    cloud = description(
        [
            host('gpu1', devices=GPUS),
            host('gpu2', devices=GPUS),
            host('fast', traits=['CUSTOM_FAST']),
            host('slow'),
        ],
        [
            server('card', 'card', 'gpu1', count=2),
            server('fond', 'fond', 'fast', count=2),
        ],
        {
            'card': flavor(4, {'resources:VGPU': 1}),
            'fond': flavor(4, {'trait:CUSTOM_FAST': 'preferred'}),
        },
    )
    assert plan(cloud, 'balance').json() == []

    cloud['flavors']['fond'] = flavor(4)
    assert [row['To'] for row in plan(cloud, 'balance').json()] == ['slow']


def test_relieve_mends_a_broken_group_with_one_move(plan):
    cloud = description(
        [host('a'), host('b'), host('c')],
        [server('gate', 'c1', 'a', count=2, group='pair')],
        server_groups={'pair': 'anti-affinity'},
    )
    [row] = plan(cloud, 'relieve').json()
    assert row['Why'] == 'restores what anti-affinity group pair requires'

    cloud['hosts'] = cloud['hosts'][:1]
    assert 'break a hard rule of their group: 2' in plan(cloud, 'relieve').err


def test_no_server_makes_way_that_need_not(plan):
    fast = {'traits': ['CUSTOM_FAST']}
    cloud = description(
        [host('old', **fast), host('fast', 10, **fast), host('slow', 16)],
        [
            server('api', 'api', 'old', count=2),
            server('small', 'c2', 'fast'),
            server('large', 'c6', 'fast'),
        ],
        {'api': flavor(4, {'trait:CUSTOM_FAST': 'required'})},
    )
    rows = plan(cloud, 'empty', 'old').json()
    assert [row['From'] for row in rows] == ['fast', 'old', 'old']


def test_a_reason_names_the_host_that_the_move_empties(plan):
    cloud = evenly(4, 2, vcpus=32)
    for number, each in enumerate(cloud['hosts']):
        each['aggregates'] = ['ew'[number // 2]]
    cloud['aggregates'] = {z: {'availability_zone': z} for z in 'ew'}

    rows = plan(cloud, 'consolidate').json()
    assert [row['Why'] for row in rows] == [
        f'empties {r["From"]}' for r in rows
    ]
    assert len(rows) == 6


def test_consolidate_exchanges_servers_where_none_fits_directly(plan):
    """Two hosts are out of CPUs, and two out of memory."""
    cloud = description(
        [host(name, 32) for name in 'abcd'],
        [server(name, 'cpus', name, count=8) for name in 'ab']
        + [server(name, 'ram', name, count=8) for name in 'cd']
        + [server('lone', 'c1', 'e')],
        {'cpus': flavor(4), 'ram': flavor(1, ram_mb=8192)},
    )
    cloud['hosts'].append(host('e', 8))

    done = plan(cloud, 'consolidate', '--goal', 'hosts')
    assert 'Empty hosts: 0 before, 2 after.' in done.err


def test_a_saved_plan_has_the_rows_and_what_each_waits_for(plan, tmp_path):
    path = tmp_path / 'plan.json'
    cloud = description(
        [host('a'), host('b'), host('c')],
        [
            server('wide', 'c5', 'a'),
            server('small', 'c4', 'b'),
            server('other', 'c4', 'c'),
        ],
    )
    rows = plan(cloud, 'empty', 'a', '--save', path).json()

    kept = saved.load(str(path))
    assert [step.uuid for step in kept.steps] == [row['ID'] for row in rows]
    assert [step.after for step in kept.steps] == [[], [1]]
    assert (kept.goal.name, list(kept.hosts.values())) == ('empty', ['a'])


def test_version_1_opens_whole():
    kept = saved.load(str(SAMPLE))
    written = json.loads(saved.dumps(kept))
    assert written | {'version': 1} == json.loads(SAMPLE.read_text())
    assert {step.kind for step in kept.steps} == {'live', 'cold', 'service'}


@pytest.mark.parametrize(
    ('old', 'new', 'said'),
    [
        ('"version": 1', '"version": 99', 'upgrade rp-weigher'),
        ('rp-weigher-plan', 'rp-weigher-snapshot', 'is not a saved plan'),
        ('"id": "', '"id": "../', 'id: found'),
        ('"kind": "live"', '"kind": "evacuate"', 'makes no step of the kind'),
        ('"uuid": "', '"uuid": "x/', 'write a UUID'),
        ('"wave": 1', '"wave": 7', 'out of order'),
        ('"steps": [', '"steps": ', 'is not JSON'),
    ],
)
def test_a_damaged_plan_is_refused(tmp_path, old, new, said):
    text = SAMPLE.read_text().replace(old, new, 1)
    path = commands.write(tmp_path / 'plan.json', text)
    with pytest.raises(exceptions.Error, match=said):
        saved.load(str(path))
    assert said in commands.run('apply', path, '--yes').refusal()

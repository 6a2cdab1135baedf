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
    done = plan(cloud, 'maintain')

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

    assert sorted(waves(plan(cloud, 'maintain', '--by', 'rack'))) == [
        *(['h0', 'h2'], ['h1', 'h3'], ['h4'], ['h5'])
    ]
    assert sorted(waves(plan(cloud, 'maintain', 'r1'))) == [['h1', 'h3']]


def test_a_stuck_server_is_listed_with_its_wave_project_and_ways_out(plan):
    cloud = evenly(3, 1)
    cloud['servers'][0] |= {'state': 'stopped', 'project_id': 'team-a'}

    done = plan(cloud, 'maintain')

    assert sorted(itertools.chain(*waves(done, status=1))) == ['h1', 'h2']
    [line] = [line for line in done.err.splitlines() if 'is stuck' in line]
    assert line.startswith('Wave ')
    assert 'Project: team-a. Ways out: plan with --allow-cold' in line
    assert sum(map(len, waves(plan(cloud, 'maintain', '--allow-cold')))) == 3


def test_a_full_cloud_still_lists_every_server(plan):
    done = plan(evenly(2, 8), 'maintain')

    assert waves(done, status=1) == []
    assert done.err.count('add or free a host') == 16


def test_no_wave_stops_two_members_of_an_anti_affinity_group(plan):
    cloud = description(
        [host(name) for name in 'abcdef'],
        [server(name, 'gpu', name, group='pair') for name in 'ab'],
        {'gpu': flavor(1, {'pci_passthrough:alias': 'gpu:1'})},
        server_groups={'pair': 'anti-affinity'},
    )
    for each in cloud['hosts']:
        each['devices'] = [{'pci': described.GPU}]

    rows = plan(cloud, 'maintain', 'a', 'b', '--allow-cold').json()
    assert [row['Wave'] for row in rows if row['Kind'] == 'cold'] == [1, 2]
    stuck = plan(cloud, 'maintain', 'a', 'b').err
    assert (stuck.count('Wave 1: '), stuck.count('Wave 2: ')) == (1, 1)


def test_a_budget_ends_the_plan_after_a_whole_host(plan):
    done = plan(evenly(4, 3), 'maintain', '--max-moves', 4)

    assert list(map(len, waves(done, status=1))) == [1]
    assert len(done.json()) == 4
    assert '--max-moves 4' in done.err


@pytest.mark.parametrize('goal', ['maintain', 'evacuate'])
def test_what_a_script_cannot_do_is_refused(plan, tmp_path, goal):
    done = plan(evenly(2, 1), goal, 'h0', '--script', tmp_path / 'plan.sh')
    assert '--save' in done.refusal()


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

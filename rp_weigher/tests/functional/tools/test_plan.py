import pytest

from rp_weigher.cloud.data import Flavor, uuid_for
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server

GPUS = [{'count': 2, 'resources': {'VGPU': 1}}]
ON_GPUS = {
    'one': flavor(1, {'resources:VGPU': 1}),
    'two': flavor(
        1,
        {'resources1:VGPU': 1, 'resources2:VGPU': 1, 'group_policy': 'none'},
    ),
}


def moves(done, status=0):
    assert done.status == status, done.err
    return [(row['Server'], row['From'], row['To']) for row in done.json()]


def saved(*servers, **hosts):
    """For a snapshot. Each server is a Flavor and a host."""
    cloud = lab.cloud_of(**hosts)
    for number, (its_flavor, name) in enumerate(servers):
        held = {'VCPU': its_flavor.vcpus, 'MEMORY_MB': its_flavor.ram_mb}
        one = cloud.add_server(f's{number}', its_flavor, name)
        one.allocations = {one.host: held}
        for each, amount in held.items():
            cloud.providers[one.host].inventories[each].used += amount
    return cloud


def test_empty_prints_the_moves_and_a_before_and_after(plan):
    cloud = description([host('a'), host('b')], [server('web', 'c2', 'a')])

    [row] = plan(cloud, 'empty', 'a').json()
    table = plan(cloud, 'empty', 'a', form='table').out

    assert [row[key] for key in ('Step', 'Server', 'From', 'To', 'Kind')] == [
        *(1, 'web', 'a', 'b', 'live')
    ]
    assert row['Why'] == 'empties a'
    assert 'Servers on those hosts: 1 before, 0 after.' in table
    assert moves(plan(cloud, 'empty', 'b')) == []


def test_the_smallest_server_that_will_do_makes_way(plan):
    cloud = description(
        [host('a'), host('b'), host('c')],
        [
            server('wide', 'c5', 'a'),
            server('small', 'c1', 'b'),
            server('middling', 'c3', 'b'),
            server('other', 'c5', 'c'),
        ],
    )
    assert moves(plan(cloud, 'empty', 'a')) == [
        ('small', 'b', 'c'),
        ('wide', 'a', 'b'),
    ]


def test_an_aggregates_servers_leave_it(plan):
    hosts = [host(n, aggregates=['old']) for n in 'ab'] + [host('c', 2)]
    cloud = description(hosts, [server(n, 'c1', n) for n in 'ab'])
    assert {to for *_, to in moves(plan(cloud, 'empty', 'old'))} == {'c'}


@pytest.mark.parametrize(
    ('details', 'arguments', 'why'),
    [
        ({'state': 'error'}, [], 'its state is error'),
        ({'state': 'stopped'}, [], 'needs --allow-stopped or --allow-cold'),
        ({}, ['--exclude', 'db'], 'it is excluded'),
        ({'flavor': 'c7'}, [], 'VCPU'),
        ({'flavor': 'gpu'}, [], 'gpu is not live_migratable'),
        ({'flavor': 'vtpm'}, [], 'vTPM'),
        ({'flavor': 'cyborg'}, ['--allow-cold'], 'Cyborg'),
        ({'group': 'apart'}, [], 'anti-affinity'),
        ({'zone': 'east'}, [], 'no host takes it'),
        ({}, ['--max-moves', '1'], '--max-moves 1'),
    ],
)
def test_a_stuck_server_is_named_and_the_others_go(
    plan, details, arguments, why
):
    extras = {
        'devices': [{'pci': described.GPU}],
        'traits': ['COMPUTE_SECURITY_TPM_2_0', 'COMPUTE_SECURITY_TPM_TIS'],
    }
    cloud = description(
        [host('a', aggregates=['east'], **extras), host('b', 6, **extras)],
        [
            server('web', 'c1', 'a'),
            server('peer', 'c1', 'b', group='apart'),
            server('db', 'c2', 'a') | details,
        ],
        {
            'gpu': flavor(1, {'pci_passthrough:alias': 'gpu:1'}),
            'vtpm': flavor(1, {'hw:tpm_version': '2.0'}),
            'cyborg': flavor(1, {'accel:device_profile': 'fpga'}),
        },
        aggregates={'east': {'availability_zone': 'east'}},
        server_groups={'apart': 'anti-affinity'},
    )

    done = plan(cloud, 'empty', 'a', *arguments)

    assert moves(done, status=1) == [('web', 'a', 'b')]
    [line] = [each for each in done.err.splitlines() if 'is stuck' in each]
    assert line.startswith('db ')
    assert why in line


def test_cold_moves_are_marked(plan):
    cloud = description(
        [host('a'), host('b')],
        [server('off', 'c1', 'a', state='stopped'), server('on', 'c2', 'a')],
    )
    rows = plan(cloud, 'empty', 'a', '--allow-cold').json()
    assert {r['Server']: r['Kind'] for r in rows} == {
        'off': 'cold',
        'on': 'live',
    }


@pytest.mark.parametrize(
    ('field', 'values', 'why'),
    [
        ('cell', [uuid_for('one'), uuid_for('two')], 'in another cell'),
        ('hypervisor_version', [9_000_000, 8_000_000], 'an older hypervisor'),
        ('is_enabled', [True, False], 'disabled'),
        ('is_up', [False, True], 'can only be evacuated'),
    ],
)
def test_what_novas_conductor_would_refuse(plan, field, values, why):
    cloud = saved((Flavor('f'), 'a'), a=lab.size(), b=lab.size())
    assert len(moves(plan(cloud, 'empty', 'a'))) == 1
    for each, value in zip(cloud.hosts, values, strict=True):
        setattr(each, field, value)

    done = plan(cloud, 'empty', 'a')

    assert moves(done, status=1) == []
    assert why in done.err


def test_a_move_that_the_file_cannot_check_says_so(plan):
    numa = Flavor('numa', extra_specs={'hw:numa_nodes': '1'})
    cloud = saved((numa, 'a'), (Flavor('f'), 'a'), a=lab.size(), b=lab.size())
    for each in cloud.servers.values():
        each.image_properties, each.ports = {}, []

    done = plan(cloud, 'empty', 'a')

    unchecked = {row['Server']: row['Unchecked'] for row in done.json()}
    assert unchecked == {'s0': 'NUMA, hints', 's1': 'hints'}
    assert '--from-database does. Left out: NUMATopologyFilter' in done.err


def test_room_takes_the_fewest_moves_then_the_least_memory(plan):
    cloud = description(
        [host(name) for name in 'abcd'],
        [
            server('many', 'c1', 'a', count=2),
            server('three', 'c3', 'b'),
            server('two', 'c2', 'c'),
            server('four', 'c4', 'd'),
        ],
    )
    [(name, *_)] = moves(plan(cloud, 'room-for', 'c8'))
    assert name == 'two'
    both = moves(plan(cloud, 'room-for', 'c8', '--count', 2))
    assert {name for name, *_ in both} == {'two', 'three'}
    assert moves(plan(cloud, 'room-for', 'c6')) == []

    done = plan(cloud, 'room-for', 'c8', '--count', 3)
    assert len(moves(done, status=1)) == 2
    assert 'room for 2 of c8, and not 3' in done.err


@pytest.mark.parametrize(
    ('sizes', 'order'),
    [
        # Two leave one host for it.
        (
            {'b': (4, ['c2', 'c2']), 'c': (2, []), 'd': (2, [])},
            ['b0', 'b1', 'big'],
        ),
        # Each goes to the host of one that is smaller.
        (
            {'b': (4, ['c3']), 'c': (3, ['c2']), 'd': (2, [])},
            ['c0', 'b0', 'big'],
        ),
        (
            {'b': (4, ['c3']), 'c': (3, ['c2']), 'd': (2, ['c1'])}
            | {'e': (1, [])},
            ['d0', 'c0', 'b0', 'big'],
        ),
    ],
)
def test_room_is_made_the_long_way_and_an_empty_host_is_spared(
    plan, sizes, order
):
    cloud = description(
        [host('a'), host('empty')]
        + [host(name, size) for name, (size, _) in sizes.items()],
        [server('big', 'c4', 'a')]
        + [
            server(f'{name}{number}', each, name)
            for name, (_, flavors) in sizes.items()
            for number, each in enumerate(flavors)
        ],
    )
    done = plan(cloud, 'room-for', 'c8', '--count', 2)
    assert [name for name, *_ in moves(done)] == order


def test_room_for_what_no_host_could_hold(plan):
    cloud = description([host('a', 4), host('b', 4)], [server('s', 'c1', 'a')])
    done = plan(cloud, 'room-for', 'c8')
    assert moves(done, status=1) == []
    assert 'even if empty' in done.err


def test_consolidate_empties_the_cheapest_hosts_first(plan):
    counts = {'a': 1, 'b': 2, 'c': 4}
    cloud = description(
        [host(name) for name in counts],
        [server(n, 'c1', n, count=count) for n, count in counts.items()],
    )
    assert moves(plan(cloud, 'consolidate', '--max-moves', 2)) == [
        ('a-1', 'a', 'c')
    ]
    assert [to for *_, to in moves(plan(cloud, 'consolidate'))] == ['c'] * 3


def test_consolidate_makes_devices_usable(plan):
    cloud = description(
        [host(name, devices=GPUS) for name in 'ab'],
        [server(f'gpu-{n}', 'one', n) for n in 'ab']
        + [server(f'cpu-{n}', 'c5', n) for n in 'ab'],
        ON_GPUS,
    )
    done = plan(cloud, 'consolidate')
    [(name, *_)] = moves(done)
    assert name.startswith('gpu')
    assert 'Room for two: 0 before, 1 after.' in done.err


def test_relieve_moves_only_to_a_better_place(plan):
    hot = {'traits': ['CUSTOM_PRESSURE_CPU']}
    cloud = description(
        [host('a', **hot), host('b', **hot), host('c', 2)],
        [server('small', 'c2', 'a'), server('large', 'c4', 'a')],
    )
    done = plan(cloud, 'relieve')
    assert moves(done) == [('small', 'a', 'c')]
    assert 'CUSTOM_PRESSURE_CPU' in done.json()[0]['Why']
    assert 'still on an avoided host: 1' in done.err


@pytest.mark.parametrize(
    ('policy', 'specs', 'hosts', 'count'),
    [
        ('soft-anti-affinity', {}, 'aaa', 2),
        ('soft-anti-affinity', {}, 'abc', 0),
        ('soft-affinity', {}, 'aab', 1),
        ('anti-affinity', {'rp_weigher:prefer': 'apart(rack)'}, 'ab', 1),
        ('anti-affinity', {'rp_weigher:prefer': 'together(rack)'}, 'ab', 0),
        (None, {'trait:CUSTOM_NEW': 'preferred'}, 'ac', 1),
    ],
)
def test_relieve_restores_what_was_preferred(
    plan, policy, specs, hosts, count
):
    group = {'group': 'g'} if policy else {}
    cloud = description(
        [host(name, aggregates=['one']) for name in 'ab']
        + [host('c', aggregates=['two'], traits=['CUSTOM_NEW'])],
        [server(f's{n}', 'f', on, **group) for n, on in enumerate(hosts)],
        {'f': flavor(1, specs)},
        aggregates={'one': {'rack': 'r1'}, 'two': {'rack': 'r2'}},
        server_groups={'g': policy or 'affinity'},
    )
    assert len(moves(plan(cloud, 'relieve'))) == count


def test_a_file_without_servers_is_refused(plan):
    cloud = lab.cloud_of(a=lab.size(used=0.5), b=lab.size())
    cloud.hosts[0].instances = ['00000000-0000-4000-8000-000000000001']
    assert 'take a new snapshot' in plan(cloud, 'empty', 'a').refusal()

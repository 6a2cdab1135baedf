"""What the tools tell people to do next, and what they keep quiet about."""

import functools
import re

import pytest

from rp_weigher.cloud.data import Cloud, Flavor, Migration, uuid_for
from rp_weigher.planner import saved
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools import test_tickets
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server
from rp_weigher.tests.functional.tools.test_tickets import failed

ZONES = {name: {'availability_zone': name} for name in ('east', 'west')}
ORPHAN = uuid_for('orphan')


@pytest.fixture
def run(tmp_path):
    return functools.partial(described.run, tmp_path)


def with_gpus(vcpus, *servers):
    gpus = [{'count': 2, 'resources': {'VGPU': 1}}]
    return description(
        [host('plain', 64), host('gpu', 16, devices=gpus)],
        [*servers, failed('mine', 'wanted')],
        {
            'wanted': flavor(vcpus, {'resources:VGPU': 1}),
            'g.small': flavor(2, {'resources:VGPU': 1}),
            'm.same': flavor(vcpus),
        },
    )


def test_a_boot_that_could_never_fit_is_not_to_be_tried_again(run):
    asked = 'explain', '--server=mine'
    assert run(with_gpus(24), *asked, '--for-tenant').out == (
        'Your server could not be created. The cause is that no host can run '
        'a server of its size and kind, so trying again will not help. The '
        'flavor g.small would fit now.\n'
    )
    notes = run(with_gpus(24), *asked).err
    assert 'No host could take it, even when empty' in notes
    assert 'room-for' not in notes


@pytest.mark.parametrize('is_disabled', [False, True])
def test_a_boot_that_could_fit_later_is_not_called_hopeless(run, is_disabled):
    cloud = with_gpus(12, server('old', 'c8', 'gpu'))
    if is_disabled:
        cloud = with_gpus(12)
        cloud['hosts'][1]['status'] = 'disabled'
    said = run(cloud, 'explain', '--server=mine', '--for-tenant').out
    assert 'no host can' not in said
    assert 'm.same' not in said


def two_zones(**details):
    """Each host has two of its four GPUs in use. The west needs one move."""
    gpus = [{'count': 4, 'pci': described.GPU}]
    return description(
        [host(n, count=2, devices=gpus, aggregates=[n]) for n in ZONES]
        + [host('plain', aggregates=['east'])],
        [
            server('e', 'g1', 'east', count=4, zone='east'),
            server('w', 'g2', 'west', count=2, zone='west'),
            failed('ticket', 'g4', **details),
        ],
        {
            f'g{n}': flavor(n, {'pci_passthrough:alias': f'gpu:{n}'})
            for n in (1, 2, 4)
        },
        aggregates=ZONES,
    )


def test_explain_points_to_a_plan_that_frees_a_host_in_the_zone(run, tmp_path):
    cloud = two_zones(zone='east')
    first = run(cloud, 'explain', '--server=ticket').json()[0]
    assert ['ask for 2 of the PCI alias gpu, not 4'] in [
        change['steps'] for change in first['Changes']
    ]
    assert 'ask for 0' not in str(first)
    [command] = re.findall(r'"rp-weigher (.*?)"', ' '.join(first['Notes']))

    path = tmp_path / 'plan.json'
    done = run(cloud, *command.split(), '--allow-cold', '--save', path)

    assert [row['From'][:4] for row in done.json()] == ['east'] * 2
    assert done.status == 0
    assert saved.load(str(path)).goal.server.zone == 'east'
    [anywhere] = run(cloud, 'plan', 'room-for', 'g4', '--allow-cold').json()
    assert anywhere['From'].startswith('west')


def test_a_smaller_request_keeps_a_device_if_it_can(run):
    cloud = two_zones(zone='east')
    cloud['flavors']['g4']['vcpus'] = 8
    changes = run(cloud, 'explain', '--server=ticket').json()[0]['Changes']
    assert changes[0]['steps'] == [
        'ask for 6 vCPUs, not 8',
        'ask for 2 of the PCI alias gpu, not 4',
    ]


@pytest.mark.parametrize(
    ('policy', 'moves'), [('anti-affinity', 2), ('affinity', 1)]
)
def test_room_is_made_where_the_group_allows_it(run, policy, moves):
    cloud = description(
        [host('a'), host('b'), host('spare', 4)],
        [
            server('member', 'c1', 'a', group='g'),
            server('x', 'c4', 'a'),
            server('y', 'c2', 'b', count=3),
            failed('ticket', 'c6', group='g'),
        ],
        server_groups={'g': policy},
    )
    rows = run(cloud, 'plan', 'room-for', '--server=ticket').json()
    source = 'a' if policy == 'affinity' else 'b'
    assert [row['From'] for row in rows] == [source] * moves


def test_room_for_a_batch_counts_one_member_a_host(run):
    cloud = test_tickets.batch(4, 1, 'anti-affinity')
    done = run(cloud, 'plan', 'room-for', '--server=web-0')
    assert done.status == 1
    assert 'room for 3 of m, and not 4' in done.err


def test_room_for_a_batch_frees_a_host_for_each_member(run):
    cloud = description(
        [host('h', count=4)],
        [server('x', 'c3', 'h', count=4), failed('t', 'c6', group='g')],
        server_groups={'g': 'anti-affinity'},
    )
    done = run(cloud, 'plan', 'room-for', '--server=t', '--count=2')
    assert (done.status, len({row['From'] for row in done.json()})) == (0, 2)


def test_room_is_made_only_for_a_failed_boot(run):
    said = run(two_zones(), 'plan', 'room-for', '--server=e-1').refusal()
    assert 'is not a boot that found no host' in said


def with_leftovers(consumers, **details):
    """The server web is on a. Each consumer has two CPUs of b."""
    cloud = Cloud(is_snapshot=True, is_from_database=True)
    a = cloud.add_host('a', {'VCPU': 8})
    b = cloud.add_host('b', {'VCPU': (8, 2 * len(consumers))})
    web = cloud.add_server('web', Flavor('f', 2, 0), 'a', **details)
    a.instances = [web.uuid]
    web.allocations = {b.uuid: {'VCPU': 2}} if 'web' in consumers else {}
    if ORPHAN in consumers:
        cloud.other_allocations[ORPHAN] = {b.uuid: {'VCPU': 2}}
    return cloud


def deletions(run, cloud):
    """The advice that frees an allocation; check and plan give the same."""
    pattern = r'--delete|allocation (?:delete|unset) [^"]*'
    problems = ' '.join(row['Problem'] for row in run(cloud, 'check').json())
    assert 'belong to no server' in problems or 'web has' in problems
    found = re.findall(pattern, problems)
    assert found == re.findall(pattern, run(cloud, 'plan', 'empty', 'b').err)
    return found


def test_only_the_orphan_is_deleted_beside_a_move(run):
    cloud = with_leftovers(['web', ORPHAN], task='migrating')
    hosts = [each.uuid for each in cloud.hosts]
    cloud.migrations = [
        Migration(uuid_for('move'), *cloud.servers, *hosts, 'running')
    ]
    assert deletions(run, cloud) == [f'allocation delete {ORPHAN}']


def test_nothing_is_deleted_while_a_cell_is_down(run):
    cloud = with_leftovers([ORPHAN])
    cloud.down_cells = ['cell2']
    assert deletions(run, cloud) == []


@pytest.mark.parametrize(
    'details', [{}, {'state': 'building'}, {'task': 'unshelving'}]
)
def test_a_servers_only_allocation_is_never_deleted(run, details):
    assert deletions(run, with_leftovers(['web'], **details)) == []


@pytest.mark.parametrize(
    'command', ['capacity', 'check', 'plan empty a', 'explain --flavor=f']
)
def test_nova_does_not_warn_of_what_is_allowed(run, command):
    cards = [{'pci': described.GPU, 'resources': {'CUSTOM_PCI_10DE_2330': 1}}]
    specs = {
        'trait:CUSTOM_FAST': 'preferred',
        'pci_passthrough:alias': 'gpu:2',
    }
    cloud = description(
        [host(n, devices=cards * 2, traits=['CUSTOM_FAST']) for n in 'ab'],
        [server('s', 'f', 'a')],
        {'f': flavor(1, specs)},
    )
    conf = described.CONF.replace('[pci]', 'pci_in_placement = true\n[pci]')
    done = run(cloud, *command.split(), conf=conf)
    assert done.out
    assert not re.search('are supported|numbered request', done.out + done.err)


def test_nova_warns_once_of_a_real_mistake(run):
    slip = flavor(1, {'trait:CUSTOM_FAST': 'prefered'})
    cloud = description([host('a')], flavors={'f': slip, 'g': slip})
    assert run(cloud, 'capacity').err.count("Received 'prefered'") == 1


def test_a_table_has_the_verdict_in_standard_output(run):
    cloud = description([host('a', 4)])
    table = run(cloud, 'explain', '--flavor=c8', form='table')
    assert table.out.startswith('No valid host.\n')
    assert table.err == ''
    rows = run(cloud, 'explain', '--flavor=c8', form='csv')
    assert rows.out.startswith('"Host"')
    assert 'No valid host.' in rows.err

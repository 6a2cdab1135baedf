"""``explain`` for a ticket: multi-creates, tenants, and a log's summary."""

import functools
import json
import random
import re

import pytest

from rp_weigher.cloud.data import Cloud, Flavor, Server, uuid_for
from rp_weigher.explain import operations
from rp_weigher.tests import commands
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server


@pytest.fixture
def explain(tmp_path):
    def explain(cloud, *arguments, **options):
        return run(cloud, 'explain', *arguments, **options)

    run = functools.partial(described.run, tmp_path)
    return explain


def failed(name, its_flavor, **details):
    return {'name': name, 'flavor': its_flavor, 'state': 'error', **details}


def batch(count, vcpus, group=None):
    """A snapshot of three hosts of six CPUs, and one refused request."""
    cloud = Cloud(is_snapshot=True, flavor_access={})
    for name in 'abc':
        cloud.add_host(name, {'VCPU': 6, 'MEMORY_MB': 65536})
    group = group and cloud.add_server_group('g', group).uuid
    for number in range(count):
        made = Server(
            uuid_for(f'{number}'),
            f'web-{number}',
            Flavor('m', vcpus),
            allocations={},
            state='error',
            group=group,
            image_properties={},
            reservation_id='r-1',
            launch_index=number,
        )
        cloud.servers[made.uuid] = made
    return cloud


@pytest.mark.parametrize(
    ('count', 'group', 'fit', 'cause'),
    [
        (20, None, 18, 'short of VCPU'),
        (4, 'anti-affinity', 3, 'removed by ServerGroupAntiAffinityFilter'),
        (18, None, 18, None),
    ],
)
def test_a_multi_create_says_how_many_fit(explain, count, group, fit, cause):
    done = explain(batch(count, 1, group), '--server=web-0')

    assert f'for {count} servers, all or none, and {fit} fit now' in done.err
    assert done.json()[0]['Cause'] == cause


def test_the_nearest_miss_has_the_device_that_is_asked_for(explain):
    gpus = [{'count': 1, 'resources': {'VGPU': 1}}]
    cloud = description(
        [host('plain', 64), host('gpu', 2, devices=gpus)],
        [failed('big', 'big')],
        {'big': flavor(8, {'resources:VGPU': 4})},
    )
    assert explain(cloud, '--server=big').json()[0]['Host'] == 'gpu'


def test_a_tenant_hears_the_cause_and_what_would_fit(explain):
    cloud = description(
        [host('a', aggregates=['e']), host('b', aggregates=['w'])],
        [server('old', 'c4', 'a'), failed('web', 'c6', zone='east')],
        aggregates={
            'e': {'availability_zone': 'east'},
            'w': {'availability_zone': 'west'},
        },
    )
    assert explain(cloud, '--server=web', '--for-tenant').out == (
        'Your server could not be created. The cause is that in zone east, '
        'there is no room at the moment for its CPUs. The flavor c4, c3 or c2 '
        'would fit now. The same request would fit now in zone west.\n'
    )


def test_only_flavors_that_the_project_may_use_are_offered(explain):
    cloud = batch(1, 8)
    cloud.servers[uuid_for('0')].project_id = 'mine'
    cloud.flavors = {n: Flavor(n) for n in ('public', 'shared', 'theirs')}
    cloud.flavor_access = {'shared': ['mine'], 'theirs': ['other']}
    asked = '--server=web-0', '--for-tenant'

    assert 'The flavor public or shared ' in explain(cloud, *asked).out
    cloud.flavor_access = None
    assert 'flavor' not in explain(cloud, *asked).out


@pytest.mark.parametrize('seed', range(10))
def test_a_tenant_learns_nothing_of_the_cloud(explain, seed):
    """Every name that it must not learn has "secret" in it."""
    chance = random.Random(seed)
    specs = [
        {},
        {'trait:CUSTOM_SECRET': 'required'},
        {'resources:CUSTOM_SECRET': 3},
        {'hw:numa_nodes': 1},
        {'pci_passthrough:alias': 'gpu:2'},
        {'rp_weigher:require': 'spread(rack)'},
    ]
    flavors = {
        name: flavor(chance.choice([2, 6, 30]), chance.choice(specs))
        for name in ('alpha', 'beta', 'gamma', 'delta')
    }
    extras = [
        {},
        {'status': 'disabled'},
        {'traits': ['CUSTOM_SECRET']},
        {'devices': [{'resources': {'CUSTOM_SECRET': 2}}]},
        {'devices': [{'pci': described.GPU}]},
    ]
    hosts = [
        host(f'secret{n}', numa_nodes=2, aggregates=[f'secret{n}'])
        | chance.choice(extras)
        for n in range(3)
    ]
    group = {'group': 'secret'} if chance.random() < 0.5 else {}
    cloud = {
        'version': 3,
        'hosts': hosts,
        'flavors': flavors | {'plain': flavor(3)},
        'aggregates': {
            'secret0': {'filter_tenant_id': 'secret', 'rack': 'secret'},
            'secret1': {'availability_zone': 'east'},
        },
        'server_groups': {'secret': 'anti-affinity'},
        'servers': [
            server('secret', 'plain', 'secret1', project_id='secret', **group),
            failed('web', 'alpha', project_id='mine', **group)
            | chance.choice([{}, {'zone': 'east'}]),
        ],
    }
    conf = described.CONF.replace(
        'ComputeFilter,', 'ComputeFilter,AggregateMultiTenancyIsolation,'
    )
    done = explain(cloud, '--server=web', '--for-tenant', conf=conf)

    said = done.out + done.err
    assert said.startswith('Your server could not be created.'), said
    assert not re.search('secret|filter|[0-9]', said, re.IGNORECASE), said


def action(name, minute, message=None):
    return {
        'action': name,
        'message': message,
        'request_id': f'req-{minute}',
        'start_time': f'2026-01-01T00:{minute:02}:00.000000',
    }


def test_a_failure_is_over_once_one_of_its_kind_has_succeeded():
    running = Server('u', 'web', Flavor('m'), host='a')
    failures = [action('migrate', 1, 'Error'), action('resize', 2, 'Error')]

    def last(*later):
        found = operations.last_failed(running, [*failures, *later], [])
        return found and found.kind

    assert last(action('reboot', 3, 'Error')) == 'resize'
    assert last(action('resize', 3)) == 'cold migration'
    assert last(action('resize', 3), action('migrate', 4)) is None


def line(minute, request, instance='s1', is_refused=False, **more):
    place = {
        'host': 'a',
        'weight': 1,
        'terms': {},
        'reasons': {},
        'devices': {},
    }
    record = {
        'version': 1,
        'request_id': request,
        'instance': instance,
        'decided_by': 'devices',
        'hosts': [place] * (not is_refused),
        'hosts_ranked': int(not is_refused),
        'removed': {},
        'hosts_removed': 0,
        **more,
    }
    if is_refused:
        record['refusal'] = {
            'stages': [{'cause': 'filter', 'name': 'DiskFilter', 'hosts': 2}],
            'servers_asked': 1,
            'servers_placed': 0,
            'hard_rules': {},
        }
    if 'shadow' in more:
        record['shadow'] |= {
            'hosts': [place, place | {'host': 'b'}],
            'reasons': [],
        }
    start = f'2026-01-01 00:{minute:02}:00.123 7 INFO rp_weigher.decisions'
    return f'{start} rp-weigher-decision {json.dumps(record)}\n'


def test_each_request_of_a_server_has_a_block(tmp_path):
    lines = line(1, 'req-a'), line(2, 'req-b', is_refused=True)
    lines += (
        line(3, 'req-c', operation='resize', time='2026-01-02T00:00:00Z'),
    )
    log = commands.write(tmp_path / 'log', ''.join(lines))

    done = commands.run('explain', '--request-id=s1', '--records', log)

    assert re.findall('Request: (.*)', done.out) == [
        '2026-01-01T00:01:00, req-a, boot or move',
        '2026-01-01T00:02:00, req-b, move',
        '2026-01-02T00:00:00Z, req-c, resize',
    ]


@pytest.mark.parametrize('end', ['\n', '\r\n', '\r'])
def test_a_log_is_summed_up_by_flavor_cause_and_rule(tmp_path, end):
    boot = {'flavor': 'gpu', 'operation': 'boot'}
    lines = [
        line(
            1,
            'req-a',
            shadow={'differs': 'host', 'decided_by': 'traits'},
            **boot,
        ),
        line(
            2, 'req-b', shadow={'differs': None, 'decided_by': 'a tie'}, **boot
        ),
        line(3, 'req-c', disagrees=True, **boot),
        *[line(4, 'req-d', is_refused=True, **boot)] * 2,
        line(5, 'req-e')[:-20] + '\n',
        line(6, 'req-f').replace('"instance"', '"other"'),
        'some other line\n',
    ]
    log = commands.write(tmp_path / 'log', ''.join(lines).replace('\n', end))

    done = commands.run('explain', '--records', log, '-fjson')

    assert [tuple(row.values()) for row in done.json()] == [
        ('placed', 'gpu', 'boot', '', 3, ['req-a', 'req-b', 'req-c']),
        ('refused', 'gpu', 'boot', 'DiskFilter', 1, ['req-d']),
        ('disagreed', 'gpu', 'boot', 'devices', 1, ['req-c']),
        ('disagreed', 'gpu', 'boot', 'traits', 1, ['req-a']),
    ]
    assert 'disagreed on 2 of those servers (66.7%)' in done.err
    assert 'in req-a, rp-weigher would have picked a and not b' in done.err
    assert 'damaged, and not counted: 2.' in done.err

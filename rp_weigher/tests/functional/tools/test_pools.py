"""Counts and plans on clouds with shared storage, zones and wide flavors."""

import io
import sys
import threading
import types

import pytest
import yaml

from rp_weigher.cloud import description as describing
from rp_weigher.cloud.data import uuid_for
from rp_weigher.sandbox import progress
from rp_weigher.tests import commands
from rp_weigher.tests import migrations
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server

DISK = {'s': flavor(4) | {'disk_gb': 100}}
RBD = f'{described.CONF}[libvirt]\nimages_type = rbd\n'


def pool(*hosts, disk_gb=1000):
    return [{'name': 'ceph', 'disk_gb': disk_gb, 'hosts': list(hosts)}]


def two_zones(servers=(), east=(), users=('e', 'w'), **details):
    return description(
        [
            host('e', 8, count=2, aggregates=['east']),
            host('w', 4, count=2, aggregates=['west']),
            *east,
        ],
        servers,
        DISK,
        aggregates={z: {'availability_zone': z} for z in ('east', 'west')},
        shared_storage=pool(*users, **details),
    )


def as_snapshot(document, zones):
    """Its pool is in the aggregates of these zones."""
    cloud = describing.build_part(document)
    cloud.providers[uuid_for('ceph')].aggregates.update(
        uuid_for(f'aggregate {zone}') for zone in zones
    )
    return cloud


def by_zone(capacity, cloud, *arguments):
    rows = capacity(cloud, '--flavor=s', '--by=zone', *arguments).json()
    return {row['Scope']: row['Fits'] for row in rows}


def explain(tmp_path, cloud, zone):
    arguments = 'explain', '--flavor=s', '--availability-zone', zone
    return described.run(tmp_path, cloud, *arguments).json()


def test_no_server_gets_more_than_its_host_has(capacity):
    ratios = {'VCPU': 4, 'MEMORY_MB': 2}
    cloud = description(
        [host('h', 32, count=5, allocation_ratios=ratios)],
        flavors={
            'wide': flavor(40),
            'deep': flavor(1, ram_mb=65537),
            'whole': flavor(32),
        },
    )
    rows = capacity(cloud, '--flavor=wide', '--flavor=deep', '--flavor=whole')
    assert [(r['Fits'], r['Limited by']) for r in rows.json()] == [
        (0, 'has too little VCPU (max_unit) for one'),
        (0, 'has too little MEMORY_MB (max_unit) for one'),
        (20, 'VCPU'),
    ]


def test_a_described_pool_is_in_its_hosts_zones(capacity, tmp_path):
    """But the zone's other hosts do not get it."""
    cloud = two_zones(east=[host('diskless', aggregates=['east'])])
    assert by_zone(capacity, cloud) == {'cloud': 6, 'east': 4, 'west': 2}
    rows = explain(tmp_path, cloud, 'east')
    assert {row['Host'] for row in rows if row['Rank']} == {'e-1', 'e-2'}


def test_a_described_pool_serves_a_project_with_hosts_of_its_own(capacity):
    cloud = two_zones()
    cloud['aggregates']['west']['filter_tenant_id'] = 'acme'
    conf = f'{described.CONF}[scheduler]\n'
    conf += 'limit_tenants_to_placement_aggregate = true\n'
    [row] = capacity(
        cloud, '--flavor=s', '--project-id=acme', conf=conf
    ).json()
    assert row['Fits'] == 2


def test_a_pool_outside_a_zones_aggregate_does_not_count(capacity, tmp_path):
    cloud = as_snapshot(two_zones(), ['west'])
    rows = capacity(cloud, '--flavor=s', '--mix=s=1', '--by=zone').json()
    assert [row['Fits'] for row in rows] == [6, 0, 2] * 2
    assert rows[1]['Limited by'] == 'has its shared pool outside zone east'
    rows = explain(tmp_path, cloud, 'east')
    assert not any(row['Rank'] for row in rows)
    assert any('add the pool to the aggregate east' in r['Why'] for r in rows)


@pytest.mark.parametrize(
    ('disk_gb', 'unknown'), [(600, 'the choice of disks'), (800, '')]
)
def test_a_host_with_a_disk_may_use_up_the_pool(capacity, disk_gb, unknown):
    both = host('both')
    both['resources']['DISK_GB'] = 200
    cloud = two_zones([], [both], ['e', 'w', 'both'], disk_gb=disk_gb)
    [row] = capacity(cloud, '--flavor=s').json()
    assert (row['Fits'], row['Unknown']) == (8, unknown)


def test_servers_on_a_pool_leave_a_host_under_pressure(plan):
    hot = host('hot', aggregates=['east'], traits=['CUSTOM_PRESSURE_CPU'])
    servers = [server('a', 's', 'hot', zone='east')]
    steps = plan(
        two_zones(servers, [hot], ['e', 'w', 'hot']), 'relieve'
    ).json()
    assert [(step['From'], step['To'][0]) for step in steps] == [('hot', 'e')]


def test_moves_within_a_pool_do_not_use_it_up(plan):
    """It has room for one more disk, which each move holds for a while."""
    servers = [server('a', 's', 'e-1', count=2, zone='east')]
    result = plan(two_zones(servers, disk_gb=300), 'empty', 'e-1')
    assert [step['To'] for step in result.json()] == ['e-2'] * 2


def test_a_loss_gives_its_share_of_a_pool_to_the_others(capacity):
    cloud = two_zones([server('a', 's', 'w-1')], disk_gb=500)
    rows = capacity(cloud, '--flavor=s', '--without-each=host').json()
    fits = {row['Without']: row['Fits'] for row in rows}
    assert fits == {'e-1': 3, 'e-2': 3, 'w-1': 4, 'w-2': 4}


@pytest.mark.parametrize('stock', [False, True])
def test_only_the_plugin_lets_a_named_target_use_a_pool(plan, tmp_path, stock):
    cloud = two_zones([server('a', 's', 'e-1', zone='east')])
    conf = '' if stock else commands.ENABLED
    [step] = plan(cloud, 'empty', 'e-1', conf=conf).json()
    assert step['Unchecked'] == 'a named target' * stock
    move = types.SimpleNamespace(
        uuid=uuid_for('server a'), source='e-1', target=step['To']
    )
    with lab.scheduler(describing.build_cloud(cloud), stock) as nova:
        assert migrations.migrate(nova, move) != stock


@pytest.mark.parametrize('is_snapshot', [False, True])
def test_added_hosts_join_a_pool(capacity, tmp_path, is_snapshot):
    cloud = two_zones()
    if is_snapshot:
        cloud = as_snapshot(cloud, ['east', 'west'])

    def added(**details):
        more = {
            'hosts': [
                host('new', 16, count=2, aggregates=['east']),
                host('far', 4, aggregates=['north']),
            ],
            'aggregates': {'north': {'availability_zone': 'north'}},
            'shared_storage': pool('new', 'far', **details),
        }
        path = commands.write(tmp_path / 'more.yaml', yaml.safe_dump(more))
        return '--add', path

    assert by_zone(capacity, cloud, *added()) == {
        'cloud': 10,
        'east': 10,
        'north': 1,
        'west': 2,
    }
    assert 'has 1000 GB' in capacity(cloud, *added(disk_gb=999)).refusal()


def reporting(disk_gb, flavor_gb):
    """Three hosts, each of which reports about that much disk."""
    hosts = [host(name) for name in 'abc']
    for drift, each in enumerate(hosts):
        each['resources']['DISK_GB'] = disk_gb + drift
    flavors = {'s': flavor(1) | {'disk_gb': flavor_gb}}
    return description(hosts, [server('old', 's', 'a')], flavors)


def test_a_ceph_pool_that_every_host_reports_counts_once(capacity):
    arguments = reporting(1000, 100), '--flavor=s', '--mix=s=2'
    result = capacity(*arguments, conf=RBD)
    assert [
        (row['Fits'], row['Exact'], 'DISK_GB' in row['Unusable'])
        for row in result.json()
    ] == [(9, True, False), (4, True, False)]
    assert 'counts once' in result.err
    assert [row['Fits'] for row in capacity(*arguments).json()] == [23, 11]


@pytest.mark.parametrize(
    ('flavor_gb', 'unknown'), [(100, ''), (200_000, 'the disk')]
)
def test_a_disk_that_may_be_one_pool_is_unknown(capacity, flavor_gb, unknown):
    """The count is exact as long as one such pool would hold it."""
    result = capacity(reporting(2_000_000, flavor_gb), '--flavor=s', '--mix=s')
    for row in result.json():
        assert (row['Fits'], row['Unknown']) == (23, unknown)
        assert 'DISK_GB' not in row['Unusable']
    assert 'The disk is unknown' in result.err


@pytest.mark.parametrize(
    ('images_type', 'fits', 'unknown'),
    [(None, 23, 'the disk'), ('rbd', 9, ''), ('qcow2', 23, '')],
)
def test_a_live_clouds_like_disks_may_be_one_pool_of_any_size(
    capacity, images_type, fits, unknown
):
    with lab.scheduler(describing.build_part(reporting(1000, 100))) as nova:
        cloud = nova.cloud
    conf = commands.ENABLED
    conf += f'[libvirt]\nimages_type = {images_type}\n' * bool(images_type)
    result = capacity(cloud, '--flavor=s', '--mix=s', conf=conf)
    for row in result.json():
        assert (row['Fits'], row['Unknown']) == (fits, unknown)
    assert ('The disk is unknown' in result.err) == bool(unknown)


@pytest.mark.parametrize('mix', ['l=1,s=4', 's=4,l=1'])
def test_a_mix_counts_what_boots_if_the_largest_go_first(capacity, mix):
    sizes = 4, 4, 4, 4, 12, 12, 16
    cloud = description(
        [host(f'h{n}', size) for n, size in enumerate(sizes)],
        flavors={'l': flavor(12), 's': flavor(4)},
    )
    result = capacity(cloud, '--mix', mix)
    assert [(r['Fits'], r['Exact']) for r in result.json()] == [(2, True)]
    assert 'all of l, then s' in result.err


def test_a_mix_is_inexact_if_another_order_may_fit_more(capacity):
    """Each host could hold a 4 and two 3s, but they are stacked otherwise."""
    conf = f'{commands.ENABLED}ram_weight_multiplier = -9\n'
    cloud = description([host('h', 10, count=3)])
    [row] = capacity(cloud, '--mix=c3=6,c4=3', conf=conf).json()
    assert (row['Fits'], row['Unknown']) == (0, 'the order of boots')


@pytest.mark.parametrize(
    ('specs', 'metadata', 'named'),
    [
        ({'aggregate_instance_extra_specs:ssd': 'true'}, {}, 'ExtraSpecs'),
        ({'ssd': 'true'}, {'ssd': 'true'}, 'ExtraSpecs'),
        ({}, {'filter_tenant_id': 'acme'}, 'MultiTenancy'),
        ({}, {'max_io_ops_per_host': '2'}, 'AggregateIoOpsFilter'),
        ({}, {'max_instances_per_host': '2'}, 'AggregateNumInstancesFilter'),
        ({}, {'instance_type': 'f'}, 'AggregateTypeAffinityFilter'),
        ({}, {'trait:CUSTOM_X': 'required'}, 'isolated_aggregate_filtering'),
        ({}, {'instance_type_notes': 'f'}, None),
        ({}, {'os_distro': 'windows'}, None),
        ({}, {'ssd': 'true'}, None),
    ],
)
def test_with_no_config_file_the_filters_are_a_guess(
    tmp_path, specs, metadata, named
):
    cloud = description(
        [host('a', aggregates=['fast']), host('b')],
        flavors={'f': flavor(1, specs)},
        aggregates={'fast': metadata},
    )
    path = commands.write(tmp_path / 'cloud.yaml', yaml.safe_dump(cloud))
    result = commands.run('capacity', '--flavor=f', '-fjson', '--cloud', path)
    [row] = result.json()
    assert row['Unknown'] == ('the filters' if named else '')
    assert not named or named in result.err


def test_a_terminal_is_shown_what_is_under_way(monkeypatch):
    is_shown = threading.Event()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if 'Working: loss 2 of 3' in text:
                is_shown.set()

    monkeypatch.setattr(sys, 'stderr', Terminal())
    monkeypatch.setattr(progress, 'DELAY', 0.01)
    monkeypatch.setattr(progress, 'is_quiet', False)
    with progress.shown('Working'):
        for name in progress.over('abc', 'loss'):
            assert name != 'b' or is_shown.wait(120)

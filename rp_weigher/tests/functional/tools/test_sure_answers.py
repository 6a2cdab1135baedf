"""``capacity`` and ``plan`` are sure only of what is so."""

import pathlib

import os_traits
import pytest
import yaml

from rp_weigher.cloud.data import Flavor, Port, uuid_for
from rp_weigher.conf import aggregates
from rp_weigher.sandbox import blind_spots
from rp_weigher.tests import commands
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server

SAMPLE = pathlib.Path(commands.__file__).parent / 'unit/cloud/version-3.yaml'
VF = '{"name": "vf", "vendor_id": "15b3", "product_id": "101e", '
CONF = f'{described.CONF}alias = {VF}"device_type": "type-VF"}}\n'
BY_LOAD = (
    '[filter_scheduler]\nweight_classes = rp_weigher.all_weighers,'
    'nova.scheduler.weights.metrics.MetricsWeigher\n'
    '[metrics]\nweight_setting = cpu.percent=-1.0\n'
)
NO_LEVELS = '[filter_scheduler]\nresource_provider_topology_levels ='
PINNED = {'hw:cpu_policy': 'dedicated'}
NFV = {
    'name': 'nfv',
    'resources': {'PCPU': 16, 'MEMORY_MB': 16384},
    'numa_nodes': 2,
}


@pytest.fixture
def run(tmp_path):
    def run(cloud, *arguments, conf=CONF):
        return described.run(tmp_path, cloud, *arguments, conf=conf)

    return run


def count(run, cloud, name, *arguments, **options):
    [row] = run(
        cloud, 'capacity', '--flavor', name, *arguments, **options
    ).json()
    return row


def test_the_sample_of_version_3(run):
    cloud = yaml.safe_load(SAMPLE.read_text())
    cloud['flavors'] |= {
        'plain': flavor(64),
        'disk': {**flavor(1), 'disk_gb': 5000},
    }
    rows = run(cloud, 'capacity', '--by', 'rack').json()
    fits = {(row['Flavor'], row['Scope']): row['Fits'] for row in rows}
    # The huge pages of each NUMA node hold three.
    assert fits['router', 'cloud'] == 160 * 2 * 3
    assert fits['router', 'nfv-rack-10'] == 16 * 2 * 3
    # The spare host and the broken one take none.
    assert fits['plain', 'cloud'] == 38 * 2
    assert fits['plain', 'gpu-rack-10'] == 2 * 2
    assert all(row['Exact'] for row in rows)


@pytest.mark.parametrize(
    ('specs', 'key', 'described_as', 'fits'),
    [
        (
            {'hw:mem_page_size': '1GB'},
            'huge_pages',
            {'huge_pages': {'1 GiB': 2}},
            4,
        ),
        (
            {'hw:mem_page_size': 'large'},
            'huge_pages',
            {'huge_pages': {'2mb': 512}},
            2,
        ),
        ({'hw:cpu_thread_policy': 'require'}, 'threads', {'threads': 2}, 8),
        (
            {'pci_passthrough:alias': 'vf:1'},
            'type',
            {'devices': [{'count': 6, 'pci': '15b3:101e', 'type': 'TYPE-VF'}]},
            6,
        ),
    ],
)
def test_hardware_that_a_description_does_not_mention(
    run, specs, key, described_as, fits
):
    bare = {**NFV, 'devices': [{'pci': '15b3:101e'}]}
    flavors = {'f': flavor(2, PINNED | specs)}
    row = count(run, description([bare], flavors=flavors), 'f')
    assert (row['Fits'], row['Exact']) == (0, False)
    assert key in row['Limited by']
    whole = description([bare | described_as], flavors=flavors, version=3)
    row = count(run, whole, 'f')
    assert (row['Fits'], row['Exact']) == (fits, True)


def test_reserved_amounts_and_shared_storage(run):
    hosts = [host('a', count=2, reserved={'vcpu': 2}), host('b')]
    storage = [{'name': 'ceph', 'disk_gb': 1000, 'hosts': ['a']}]
    flavors = {f'd{n}': {**flavor(1), 'disk_gb': n} for n in (1, 300)}
    cloud = description(hosts, (), flavors, version=3, shared_storage=storage)
    assert [count(run, cloud, name)['Fits'] for name in flavors] == [12, 3]


@pytest.mark.parametrize(
    ('details', 'words'),
    [
        ({'threads': 3}, 'must divide by 3 threads'),
        ({'huge_pages': {'1GB': 9}}, 'the number of pages on one node'),
        ({'huge_pages': {'big': 1}}, 'write 2MB or 1GB'),
        ({'huge_pages': {'2MB': 1, '2048': 1}}, 'twice'),
        ({'reserved': {'PCPU': 17}}, 'reserves more PCPU'),
        ({'status': 'disbled'}, 'disabled'),
        ({'metrics': {'cpu.percent': 35}}, 'from 0 to 1'),
        ({'metrics': {'cpu.percnt': 0.1}}, 'cpu.percent'),
        ({'devices': [{'pci': '15b3:101e', 'type': 'VF'}]}, 'type-VF'),
        (
            {'devices': [{'resources': {'VGPU': 1}, 'type': 'vdpa'}]},
            'need pci',
        ),
    ],
)
def test_a_bad_host_is_named_with_the_fix(run, details, words):
    done = run(description([NFV | details], version=3), 'capacity')
    assert done.status == 1
    assert "host 'nfv'" in done.err
    assert words in done.err


def test_a_newer_key_needs_its_version(run):
    done = run(description([NFV | {'threads': 2}], version=2), 'capacity')
    assert '"threads:" needs "version: 3"' in done.err


def test_metrics_rank_hosts_or_are_named_as_unknown(run):
    hosts = [host('hot', 64), host('idle')]
    done = run(description(hosts), 'explain', '--flavor', 'c2', conf=BY_LOAD)
    assert done.status == 0
    assert 'metrics. Left out: MetricsWeigher' in done.err
    for each, load in zip(hosts, (0.95, 0.05), strict=True):
        each['metrics'] = {'cpu.percent': load}
    cloud = description(hosts, version=3)
    done = run(cloud, 'explain', '--flavor', 'c2', conf=BY_LOAD)
    assert done.json()[0]['Host'] == 'idle'


def test_a_workloads_requests_keep_to_their_zone(run, tmp_path):
    cloud = description(
        [host('east', aggregates=['east']), host('other', 64)],
        aggregates={'east': {'availability_zone': 'east'}},
        version=3,
        workload={'requests': 9, 'mix': {'c2': {'zone': 'east'}}},
    )
    arguments = 'simulate', '--workload', tmp_path / 'cloud.yaml'
    rows = {row.pop('Measure'): row for row in run(cloud, *arguments).json()}
    assert set(rows['Requests placed'].values()) == {4}
    cloud['workload']['mix']['c2']['zone'] = 'eats'
    assert "did you mean 'east'" in run(cloud, *arguments).err


def test_a_server_that_is_dealt_to_a_full_host_takes_the_next(run):
    servers = [server('x', 'c8', 'h'), server('y', 'c7', 'h')]
    assert (
        count(run, description([host('h', count=4)], servers), 'c8')['Fits']
        == 2
    )


def test_a_filter_that_is_not_here_makes_nothing_sure(run):
    conf = f'{commands.ENABLED}\nenabled_filters = ComputeFilter,LeaseFilter'
    cloud = description([host('a'), host('b')], [server('s', 'c1', 'a')])
    assert not count(run, cloud, 'c1', conf=conf)['Exact']
    [step] = run(cloud, 'plan', 'empty', 'a', conf=conf).json()
    assert step['Unchecked'] == 'a missing filter'


def test_servers_that_nova_does_not_evacuate(run):
    traits = [
        f'COMPUTE_SECURITY_TPM_{t}'
        for t in ('2_0', 'TIS', 'SECRET_SECURITY_USER')
    ]
    # Older releases have no trait for the secret.
    traits = sorted(set(traits) & set(os_traits.get_traits()))
    servers = [server('win', 'tpm', 'h-1')] + [
        server(state, 'c1', 'h-1', state=state)
        for state in ('paused', 'suspended', 'stopped', 'active')
    ]
    flavors = {'tpm': flavor(1, {'hw:tpm_version': '2.0'})}
    cloud = description([host('h', count=2, traits=traits)], servers, flavors)
    row = count(run, cloud, 'c1', '--without', 'h-1')
    assert (row['Displaced'], row['Stuck']) == (5, 3)


def test_booting_from_a_volume(run):
    small = host('h')
    small['resources']['DISK_GB'] = 100
    servers = [server('web', 'f', 'h', boot_from_volume=True)]
    cloud = description([small], servers, {'f': {**flavor(1), 'disk_gb': 60}})
    done = run(cloud, 'capacity', '--flavor', 'f')
    assert done.json()[0]['Fits'] == 1
    assert '--boot-from-volume' in done.err
    assert count(run, cloud, 'f', '--boot-from-volume')['Fits'] == 7


def test_unusable_leaves_out_hosts_with_no_such_device(run):
    hosts = [
        host('plain', 1000),
        host('gpu', devices=[{'pci': described.GPU}]),
    ]
    flavors = {'g': flavor(2, {'pci_passthrough:alias': 'gpu:1'})}
    row = count(run, description(hosts, flavors=flavors), 'g')
    assert row['Unusable']['VCPU'] == 6


def test_runs_that_leave_out_hosts_have_series_of_their_own(run, tmp_path):
    cloud, series = description([host('a'), host('b')]), []
    for more in ([], ['--without', 'a'], ['--without', 'b']):
        count(run, cloud, 'c1', '--prometheus', tmp_path / 'c.prom', *more)
        lines = (tmp_path / 'c.prom').read_text().splitlines()
        series += [line.split()[0] for line in lines if line[0] != '#']
    assert len(series) == len(set(series))


def test_a_server_stays_in_the_default_zone(run):
    hosts = [host('h', count=2), host('far', 64, aggregates=['far'])]
    servers = [
        server('held', 'c2', 'h-1', zone='nova'),
        server('s', 'c8', 'h-2'),
    ]
    zones = {'far': {'availability_zone': 'far'}}
    cloud = description(hosts, servers, aggregates=zones)
    steps = run(cloud, 'plan', 'empty', 'h-1').json()
    assert {s['Server']: s['To'] for s in steps} == {'s': 'far', 'held': 'h-2'}


@pytest.mark.parametrize(
    ('state', 'held_on', 'words'),
    [
        ('active', None, 'placement audit --verbose'),
        ('resized', None, 'may revert to it: web'),
        ('active', 'a', 'web has allocations there'),
    ],
)
def test_a_host_with_allocations_is_not_empty(run, state, held_on, words):
    cloud = lab.cloud_of(a={'VCPU': (8, 2)}, b={'VCPU': (8, 2)})
    uuids = {each.name: each.uuid for each in cloud.hosts}
    held = {uuids[n]: {'VCPU': 2} for n in filter(None, ['b', held_on])}
    web = cloud.add_server(
        'web', Flavor('f', 2, 0), 'b', allocations=held, state=state
    )
    cloud.hosts[1].instances.append(web.uuid)
    done = run(cloud, 'plan', 'empty', 'a')
    assert done.status == 1
    assert words in done.err
    assert 'Empty hosts: 0 before, 0 after' in done.err
    [found] = (
        r for r in run(cloud, 'check').json() if r['Subject'] == 'host a'
    )
    assert words in found['Problem']


def with_a_server(**details):
    cloud = lab.cloud_of(a={'VCPU': (8, 2)}, b={'VCPU': 8})
    known = {'image_properties': {}, 'hints': {}, 'ports': []} | details
    held = {cloud.hosts[0].uuid: {'VCPU': 2}}
    web = cloud.add_server(
        'web', Flavor('f', 2, 0), 'a', allocations=held, **known
    )
    cloud.hosts[0].instances.append(web.uuid)
    return cloud


@pytest.mark.parametrize(
    ('details', 'more', 'unchecked'),
    [
        ({}, '', ''),
        ({'hints': None}, '', 'hints'),
        ({'hints': None}, NO_LEVELS, ''),
        ({'image_id': uuid_for('image')}, '', 'image traits'),
        (
            {},
            f'[scheduler]\n{aggregates.BY_SEGMENT} = true',
            'routed networks',
        ),
    ],
)
def test_a_move_is_unchecked_for_what_is_not_shown(
    run, details, more, unchecked
):
    cloud = with_a_server(**details)
    [step] = run(cloud, 'plan', 'empty', 'a', conf=CONF + more).json()
    assert step['Unchecked'] == unchecked


@pytest.mark.parametrize('kind', ['direct', 'macvtap'])
def test_a_live_move_that_unplugs_a_nic_says_so(run, kind):
    cloud = with_a_server(ports=[Port(uuid_for('port'), kind)])
    done = run(cloud, 'plan', 'empty', 'a')
    assert done.json()[0]['Kind'] == 'live'
    assert ('unplugs' in done.err) == (kind == 'direct')


@pytest.mark.skipif(
    'image_props_weight_multiplier'
    not in blind_spots.local_scheduler.CONF.filter_scheduler,
    reason='this Nova has no such weigher',
)
def test_the_image_weigher_is_named_as_left_out(run):
    conf = f'{commands.ENABLED}\nimage_props_weight_multiplier = 1'
    cloud = description([host('a'), host('b')], [server('s', 'c1', 'a')])
    done = run(cloud, 'explain', '--flavor', 'c2', conf=conf)
    assert 'Left out: ImagePropertiesWeigher' in done.err


def test_a_second_cloud_file_is_not_dropped_in_silence(run):
    done = run(description([host('a')]), 'capacity', '--cloud', 'first.yaml')
    assert "'first.yaml' is not read" in done.err


TRACKED = (
    f'{described.CONF}[filter_scheduler]\npci_in_placement = true\n'
    '[pci]\nreport_in_placement = true\n'
)


def with_a_gpu(specs, *devices, servers=()):
    """A pinned guest on a, and b with these devices."""
    gpu = {'pci': described.GPU, 'resources': {'CUSTOM_PCI_10DE_2330': 1}}
    specs = PINNED | {'pci_passthrough:alias': 'gpu:1'} | specs
    return description(
        [
            NFV | {'name': 'a', 'devices': [gpu]},
            NFV | {'name': 'b', 'devices': [gpu | each for each in devices]},
        ],
        [server('web', 'gpu', 'a'), *servers],
        {'gpu': flavor(2, specs), 'node': flavor(8, PINNED)},
        version=3,
    )


def test_a_move_of_a_tracked_device_is_sure_only_with_the_plugin(run):
    cloud = with_a_gpu({}, {'count': 4})
    stock = TRACKED.replace(',rp_weigher.all_weighers', '')
    found = [
        run(cloud, 'plan', 'empty', 'a', '--allow-cold', conf=conf).json()
        for conf in (TRACKED, stock)
    ]
    assert [(step['To'], step['Unchecked']) for [step] in found] == [
        ('b', ''),
        ('b', 'the choice of devices'),
    ]


@pytest.mark.parametrize('conf', [TRACKED, described.CONF])
def test_a_target_goes_by_the_numa_policy_of_the_alias(run, conf):
    """The flavor's lets the guest boot far from its GPU, but not move."""
    cloud = with_a_gpu(
        {'hw:pci_numa_affinity_policy': 'preferred'},
        {'numa_node': 1},
        servers=[server('other', 'node', 'b')],
    )
    cloud['hosts'][1]['devices'].append(
        {'pci': '8086:0b25', 'count': 2, 'numa_node': 0}
    )
    assert count(run, cloud, 'gpu', conf=conf)['Fits'] == 1
    done = run(cloud, 'plan', 'empty', 'a', '--allow-cold', conf=conf)
    assert done.status == 1 and 'web' in done.err

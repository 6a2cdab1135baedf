import pytest
import yaml

from rp_weigher.cloud.data import Flavor
from rp_weigher.tests import commands
from rp_weigher.tests import http_servers
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_domains

SMALL = ('--vcpus', 2, '--ram', 2048)


def properties(*specs):
    return [f'--property={spec}' for spec in specs]


PAIR = properties('resources1:VGPU=1', 'resources2:VGPU=1')


def by_host(done):
    return {row['Host']: row for row in done.json()}


@pytest.fixture
def cloud():
    """near has two GPUs on one node, far on two; idle is under pressure."""
    cloud = lab.cloud_of(
        idle=(lab.size(), ['CUSTOM_PRESSURE_CPU']),
        busy=lab.size(used=0.5),
        near=lab.size(),
        far=lab.size(used=0.25),
        full=lab.size(used=1),
    )
    for host, nodes in (('near', '00'), ('far', '01')):
        for number, node in enumerate(nodes):
            cloud.add_provider(
                f'{host}_gpu{number}',
                {'VGPU': 1},
                [f'CUSTOM_NUMA_NODE_{node}'],
                parent=host,
            )
    cloud.flavors['m1.small'] = Flavor('m1.small', 2, 2048)
    return cloud


def test_terms_runner_up_and_deciding_rule(explain, cloud):
    rows = by_host(explain(cloud, '--flavor', 'm1.small'))

    assert [(host, row['Result']) for host, row in rows.items()] == [
        ('busy', 'chosen'),
        ('near', 'runner-up'),
        ('far', 'ranked'),
        ('idle', 'ranked'),
        ('full', 'removed'),
    ]
    assert rows['busy']['Decided by'] == 'devices'
    assert 'idle VGPU' in rows['busy']['Why']
    assert rows['idle']['Decided by'] == 'traits'
    # Half of the most free memory, and three quarters.
    assert rows['busy']['Terms']['RAMWeigher'] == pytest.approx(0.5)
    assert rows['far']['Terms']['RAMWeigher'] == pytest.approx(0.75)


def test_hosts_whose_reasons_read_the_same_are_told_apart(explain):
    """Both have idle GPUs, but one has more."""
    cloud = lab.cloud_of(few=lab.size(), many=lab.size())
    cloud.add_provider('card', {'VGPU': (8, 6)}, parent='few')
    cloud.add_provider('other card', {'VGPU': 8}, parent='many')
    first, second = explain(cloud, *SMALL).json()
    here, there = first['Reasons']['devices'], second['Reasons']['devices']
    assert here != there
    assert first['Why'].endswith(f'devices (here: {here}; there: {there})')


def test_stock_nova_is_explained_too(explain, cloud):
    del cloud.hosts[2]
    done = explain(cloud, *SMALL, conf='')
    assert done.json()[0]['Host'] == 'idle'
    assert done.json()[0]['Weight'] == 3
    assert "stock Nova's choice" in done.err


def test_table_and_yaml(explain, cloud):
    table = explain(cloud, *SMALL, '--limit', 2, form='table')
    first = next(line for line in table.out.splitlines() if line[0] == '|')
    header = [cell.strip() for cell in first.split('|')]
    assert header[1:4] == ['Host', 'Result', 'Weight']
    assert {'capacity', 'RAMWeigher', 'Why'} < set(header)
    assert 'CrossCellWeigher' not in header
    assert '| far' not in table.out
    assert 'Showing 2 of 4 ranked hosts' in table.out
    done = explain(cloud, *SMALL, form='yaml')
    assert yaml.safe_load(done.out) == explain(cloud, *SMALL).json()


@pytest.mark.parametrize(
    ('rule', 'removed'),
    [
        ('same_numa(1:2)', {'far'}),
        # Placement enforces this one.
        ('group_resources=1:2', {'far', 'near'}),
    ],
)
def test_hosts_that_a_hard_rule_removed(explain, cloud, rule, removed):
    required = properties(f'rp_weigher:require={rule}')
    rows = by_host(explain(cloud, *SMALL, *PAIR, *required))
    assert {host for host in rows if rule in rows[host]['Why']} == removed


def test_a_hard_rule_that_names_no_group(explain, cloud):
    done = explain(cloud, *SMALL, '--property=rp_weigher:require=same_numa(7)')
    assert {row['Result'] for row in done.json()} == {'removed'}
    assert "there is no request group '7'" in done.err


@pytest.mark.parametrize(
    ('host', 'more', 'why'),
    [
        ('idle', [], 'trails busy by 1000 on traits'),
        ('FULL', [], 'MEMORY_MB:2048 does not fit (0 free); VCPU:2 does not'),
        ('busy', properties('resources:VGPU=1'), ': it has no VGPU'),
        ('far', properties('resources:VGPU=2'), '2 free, on 2 of 2 providers'),
        (
            'idle',
            properties('trait:CUSTOM_PRESSURE_CPU=forbidden'),
            'it has the forbidden trait CUSTOM_PRESSURE_CPU',
        ),
        (
            'busy',
            properties('trait:CUSTOM_NEW=required'),
            'it lacks the trait CUSTOM_NEW',
        ),
        ('busy', ['--availability-zone=east'], 'its aggregates do not meet'),
    ],
)
def test_why_not_this_host(explain, cloud, host, more, why):
    cloud.add_aggregate('zone', ['far'], {'availability_zone': 'east'})
    rows = explain(cloud, *SMALL, *more, '--host', host).json()
    assert len(rows) <= 2
    assert rows[-1]['Host'] == host.lower()
    assert why in rows[-1]['Why']


def test_a_filter_and_the_result_limit(explain, cloud):
    cloud.hosts[1].is_up = False
    rows = by_host(explain(cloud, *SMALL))
    assert rows['busy']['Why'] == 'ComputeFilter removed it'

    conf = commands.ENABLED + '[scheduler]\nmax_placement_results = 1'
    hosts = [f'--host={host}' for host in ('idle', 'near', 'far')]
    done = explain(cloud, *SMALL, *hosts, conf=conf)
    cut = [r for r in done.json() if 'max_placement_results' in r['Why']]
    assert len(cut) >= 2


def test_what_the_apis_hide_is_left_out_and_said(explain, cloud):
    conf = commands.ENABLED + (
        'enabled_filters = NUMATopologyFilter,PciPassthroughFilter,'
        'MetricsFilter,SiteFilter\nhost_subset_size = 3\n'
        '[scheduler]\nquery_placement_for_image_type_support = true\n'
        '[metrics]\nweight_setting = cpu.percent=-1\n'
        '[pci]\nalias = {"name":"a","vendor_id":"10de","product_id":"2330"}'
    )
    specs = properties(
        'hw:numa_nodes=1',
        'pci_passthrough:alias=a:1',
        'rp_weigher:require=guest_node(1)=0; same_numa(1:2)',
    )
    done = explain(cloud, *SMALL, *PAIR, *specs, conf=conf)

    chosen = done.json()[0]
    assert (chosen['Host'], chosen['Result']) == ('near', 'cannot tell')
    assert not {'locality', 'PCIWeigher'} & chosen['Terms'].keys()
    assert chosen['Notes'] == done.err.splitlines()
    for words in (
        'Left out: NUMATopologyFilter, the rule guest_node(1)=0.',
        'Left out: devices that are not in Placement.',
        "not installed here. Left out: 'SiteFilter'",
        'one of the first 3 hosts',
    ):
        assert words in done.err


def test_a_device_profile(explain, cloud):
    cloud.providers[cloud.hosts[3].uuid].traits.add('COMPUTE_ACCELERATORS')
    profile = properties('accel:device_profile=gpu')
    group = '--device-group=resources:VGPU=1,trait:CUSTOM_NUMA_NODE_1=required'
    chosen = explain(cloud, *SMALL, *profile, group).json()[0]
    assert chosen['Devices'] == {'far_gpu1': {'VGPU': 1}}
    assert 'No --device-group' in explain(cloud, *SMALL, *profile).err


def test_a_remote_config_source_is_not_fetched(explain, cloud):
    with http_servers.Proxy('unused') as source:
        source.intercept = lambda request: 404
        conf = (
            '[DEFAULT]\nconfig_source = far\n'
            f'[far]\ndriver = remote_file\nuri = {source.url}/nova.conf\n'
        )
        done = explain(cloud, *SMALL, conf=conf + commands.ENABLED)
    assert done.json()[0]['Host'] == 'busy'
    assert source.requests == []


@pytest.mark.parametrize(
    ('arguments', 'conf', 'message'),
    [
        (['--flavor=m1.smal'], '', "did you mean 'm1.small'?"),
        ([*SMALL, '--host=nera'], '', "no host 'nera': did you mean 'near'"),
        ([*SMALL, '--availability-zone=x'], '', "availability zone 'x'"),
        (['--vcpus=2'], '', 'give --flavor, or --vcpus and --ram'),
        ([*SMALL, '--property=x'], '', 'write KEY=VALUE'),
        ([*SMALL, '--device-group=FPGA'], '', 'write resources:CLASS=N'),
        ([*SMALL, '--property=hw:numa_nodes=x'], '', "'numa_nodes' cannot"),
        ([*SMALL, '--property=pci_passthrough:alias=a:1'], '', 'alias a'),
        (SMALL, 'resource_provider_strategy = pak', "'pak' is not a strategy"),
        (SMALL, 'ram_weight_multiplier = x', 'ram_weight_multiplier'),
        ([*SMALL, '--query=x'], '', 'does not go with --query'),
    ],
)
def test_bad_input(explain, cloud, arguments, conf, message):
    done = explain(cloud, *arguments, conf=commands.ENABLED + conf)
    assert message in done.refusal()


def test_names_stay_text(explain):
    cloud = lab.cloud_of(**{'=1+1\x1b[2J': lab.size()})
    assert '"\'=1+1' in explain(cloud, *SMALL, form='csv').out
    assert '\x1b' not in explain(cloud, *SMALL, form='table').out


def test_the_default_zone_needs_no_aggregate(explain, cloud):
    rows = explain(cloud, *SMALL, '--availability-zone=nova').json()
    assert rows[0]['Host'] == 'busy'
    conf = '[DEFAULT]\ndefault_availability_zone = main\n' + commands.ENABLED
    assert explain(cloud, *SMALL, '--availability-zone=main', conf=conf).json()


def test_a_group_its_domains_and_a_hint(explain):
    cloud = test_domains.racks(a=[9, 9], b=[4], c=[2])
    conf = commands.ENABLED + 'resource_provider_topology_levels = pod,rack'
    group = ['--group-policy=soft-anti-affinity', '--member=a0', '--member=b0']
    chosen = explain(cloud, *SMALL, *group, conf=conf).json()[0]
    assert (chosen['Host'], chosen['Decided by']) == ('c0', 'server_group')
    assert 'in rack 1/c' in chosen['Why']
    hint = '--hint=rp_weigher:require=apart(rack)'
    rows = by_host(explain(cloud, *SMALL, *group, hint, conf=conf))
    assert rows['a1']['Why'] == 'rp-weigher removed it: apart(rack)'

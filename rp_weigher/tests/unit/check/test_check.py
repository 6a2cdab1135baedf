import pathlib
import shutil

from nova.scheduler import filters
from nova.scheduler import weights
import pytest

from rp_weigher.check import loading
from rp_weigher.check import weighers
from rp_weigher.cloud.data import Cloud, Flavor, Inventory
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import setup
from rp_weigher.scoring import policy
from rp_weigher.tests import commands
from rp_weigher.tests.unit.pcie import fake_sysfs

PUBLIC = pathlib.Path(__file__).parents[2] / 'functional' / 'public'
NEWEST = 'nova.scheduler.weights.image_props.ImagePropertiesWeigher'
FILTERS = 'enabled_filters = NUMATopologyFilter,PciPassthroughFilter\n'
OURS = 'resource_provider_'
PAIR = {'resources1:VCPU': '1', 'resources2:VCPU': '1'}


@pytest.fixture
def check(tmp_path):
    """Gives each finding as one string."""

    def check(more='', cloud=None, *arguments, start=commands.ENABLED):
        conf = commands.write(tmp_path / 'nova.conf', start + more)
        source = ['--offline']
        if cloud:
            source = ['--snapshot', commands.save(cloud, tmp_path / 's.json')]
        done = commands.run(
            'check', '--config-file', conf, '-f', 'json', *source, *arguments
        )
        found = [': '.join(row.values()) for row in done.json()]
        assert done.status == any(f.startswith('error') for f in found)
        return found

    return check


@pytest.fixture
def cloud():
    cloud = Cloud()
    cloud.add_host('host', {'VCPU': 8, 'MEMORY_MB': 8192}, ['CUSTOM_FAST'])
    return cloud


def test_the_defaults_are_clean(check, cloud):
    novas_own = '[compute]\nresource_provider_association_refresh = 0'
    assert check(novas_own, cloud) == []


@pytest.mark.parametrize(
    ('line', 'expected'),
    [
        ('', ['rp-weigher is not enabled']),
        ('weight_classes = rp_weigher.all_weigher', ['write rp_', 'not enab']),
        ('weight_classes = rp_weigher.all_weighers', ['weighers are off']),
        ('weight_classes = rp_weigher.all_weighers,a.b c.d', ['one comma']),
        ('[scheduler]\nweight_classes = x', ['not enabled', 'move it to']),
    ],
)
def test_enabling(check, line, expected):
    found = check(line, start='[filter_scheduler]\n')
    for words, finding in zip(expected, found, strict=True):
        assert words in finding


@pytest.mark.parametrize(
    ('line', 'words'),
    [
        (f'{OURS}strategy = pak', f'error: [filter_scheduler] {OURS}strategy'),
        (f'{OURS}weight_multiplier = 1,5', "'1,5' is not a number"),
        (f'{OURS}stratgy = pack', f'did you mean {OURS}strategy?'),
        ('resource_providers_strategy = pack', f'mean {OURS}strategy?'),
        ('Resource-Provider-Traits = *', f'did you mean {OURS}traits?'),
        (f'[DEFAULT]\n{OURS}strategy = pack', 'move it to [filter_scheduler]'),
        ('ram_weight_multiplier = x', 'error: [filter_scheduler] ram_weight'),
        (
            f'cpu_weight_multiplier = -1\n{OURS}strategy = spread',
            'CPUWeigher prefers the fullest',
        ),
        (f'{OURS}weight_multiplier = 0', 'nothing is scored'),
        (
            f'{OURS}traits = A,\n  B\n{OURS}traits = C',
            "line 3 ('A,') is lost, because line 5 sets it again",
        ),
        ('enabled_filters = JsonFilter\nenabled_filters =', 'line 3'),
        ('isolated_hosts = a # old', 'line 3, the comment after its value'),
        ('[filter_schedular]\nhost_subset_size = 2', '[filter_scheduler]?'),
    ],
)
def test_one_mistake(check, line, words):
    [found] = check(line)
    assert words in found


@pytest.mark.parametrize(
    ('line', 'words'),
    [
        (
            'weight_classes = nova.scheduler.weights.all_weigher',
            'all_weighers',
        ),
        ('weight_classes = noav.scheduler.weights.all_weighers', "mean 'nova"),
        ('weight_classes = nova.scheduler.weights.ram.RamWeigher', 'RAMWei'),
        ('weight_classes = RAMWeigher', 'weights.ram.RAMWeigher'),
        ('available_filters = nova.scheduler.filters.all', 'all_filters'),
        (f'available_filters = {loading.ALL_FILTERS},a.B', 'line of its own'),
        (f'available_filters = {loading.FILTERS[0]}', 'is not available'),
        ('enabled_filters = NumaTopologyFilter', "mean 'NUMATopologyFilter'"),
        ('enabled_filters = AvailabilityZoneFilter', 'there is no filter'),
        ('enabled_filters = ComputeFilter JsonFilter', 'one comma'),
    ],
)
def test_what_stops_the_scheduler_is_an_error(check, tmp_path, line, words):
    found = [f for f in check(line) if 'scheduler will not start' in f]
    assert found[0].startswith('error')
    assert words in found[0]
    with (
        pytest.raises((*setup.REFUSALS, ValueError)),
        local_scheduler.LocalScheduler(
            Cloud(), config_files=[str(tmp_path / 'nova.conf')]
        ),
    ):
        pass


def test_novas_classes_are_all_known():
    for listed, real in (
        (loading.WEIGHERS, weights.all_weighers()),
        (loading.FILTERS, filters.all_filters()),
    ):
        paths = {f'{each.__module__}.{each.__name__}' for each in real}
        # Older releases lack one weigher.
        assert paths - {NEWEST} == set(listed) - {NEWEST}
    with local_scheduler.LocalScheduler(Cloud()):
        enabled = local_scheduler.CONF.filter_scheduler.enabled_filters
    assert enabled == loading.DEFAULT_FILTERS


def test_a_sites_filter_that_is_not_here_is_a_warning(check):
    [found] = check(
        f'available_filters = {loading.ALL_FILTERS}\n'
        f'available_filters = acme.RackFilter\n'
        f'enabled_filters = ComputeFilter,RackFilter'
    )
    assert found.startswith('warning')
    assert "'acme.RackFilter' is not installed here" in found


def test_a_profile_under_the_state_path(check, tmp_path):
    shutil.copy(PUBLIC / 'mix-1.json', tmp_path)
    lines = f'{OURS}profile = $state_path/mix-1.json\n[DEFAULT]\nstate_path = '
    assert check(f'{lines}{tmp_path}') == []
    [found] = check(f'{lines}/absent')
    assert 'cannot read /absent/mix-1.json' in found


def test_every_bad_value_is_listed(check):
    assert len(check(f'{OURS}strategy = x\n{OURS}resources = VCPUS')) == 2


@pytest.mark.parametrize(
    ('line', 'fighting'),
    [
        ('strategy = pack', []),
        ('weight_multiplier = -1', []),
        ('strategy = spread\ncpu_weight_multiplier = -1', ['cpu']),
        ('strategy = defragment\npci_weight_multiplier = 0', ['cpu', 'disk']),
        (f'strategy = pack\n{OURS}weight_multiplier = -1', []),
    ],
)
def test_weighers_that_fight(check, line, fighting):
    found = check(f'ram_weight_multiplier = 0\n{OURS}{line}')
    assert [f.split()[2].partition('_')[0] for f in found] == fighting


def test_the_pci_weigher_fights_defragment():
    found = weighers.fights(
        policy.Policy(
            strategy='defragment',
            nova_multipliers={'ram': 1, 'cpu': 0, 'pci': 1},
        )
    )
    assert [each.subject.split()[1] for each in found] == [
        'ram_weight_multiplier',
        'pci_weight_multiplier',
    ]


def test_soft_affinity(check, cloud):
    heavy = f'{OURS}devices_multiplier = 50\n'
    [found] = check(heavy + 'soft_affinity_weight_multiplier = 600')
    assert 'soft_anti_affinity_weight_multiplier: at 1 it is outw' in found
    assert 'devices (500)' in found
    cloud.add_provider('gpu', {'VGPU': 1}, parent='host')
    assert check('', cloud) == []


@pytest.mark.parametrize(
    ('line', 'named'),
    [
        ('io_ops_weight_multiplier = -5', 'io_ops_weight_multiplier: at -5'),
        ('num_instances_weight_multiplier = 1', 'num_instances_weight'),
        ('ram_weight_multiplier = 5', 'locality (100) and devices (10)'),
        ('build_failure_weight_multiplier = 50', 'for locality (100), where'),
        ('[metrics]\nweight_setting = cpu.percent=-1', '[metrics] weight_m'),
        ('io_ops_weight_multiplier = -3', 'for locality (8), where'),
        ('io_ops_weight_multiplier = -500', None),
        ('io_ops_weight_multiplier = 0', None),
        ('ram_weight_multiplier = -1', None),
    ],
)
def test_a_tuned_weigher_that_we_outweigh_is_named(check, line, named):
    assert [named in found for found in check(line)] == [True] * bool(named)


def test_each_class_is_listed_with_its_verdict(tmp_path, cloud):
    cloud.providers[cloud.hosts[0].uuid].inventories['CUSTOM_GOLD'] = (
        Inventory(4)
    )
    for name in ('CUSTOM_NVIDIA_558', 'CUSTOM_FAST_LINK', 'CUSTOM_DONGLE'):
        cloud.add_provider(name, {name: 1}, parent='host')
    conf = commands.ENABLED + (
        f'{OURS}device_classes = +CUSTOM_GOLD, -CUSTOM_DONGLE\n[pci]\nalias = '
        '{"name": "a", "resource_class": "fast_link", "vendor_id": "15b3", '
        '"product_id": "101e"}'
    )
    command = [
        *('check', '--config-file', commands.write(tmp_path / 'n.conf', conf)),
        *('--cloud', commands.save(cloud, tmp_path / 's.json'), '-f', 'json'),
    ]
    rows = commands.run(*command, '--classes').json()
    assert {row['Class']: row['Scarce'] for row in rows} == {
        'CUSTOM_DONGLE': False,
        'CUSTOM_FAST_LINK': False,
        'CUSTOM_GOLD': True,
        'CUSTOM_NVIDIA_558': True,
        'MEMORY_MB': False,
        'VCPU': False,
    }
    notes = commands.run(*command).err
    assert 'CUSTOM_FAST_LINK is not scarce: it is a network device.' in notes


@pytest.mark.parametrize(
    ('specs', 'words'),
    [
        ({'rp_weigher:require': 'same_numa(1'}, 'cannot boot: '),
        ({**PAIR, 'rp_weigher:require': 'same_numa(1:3)'}, "group '3'"),
        ({'rp_weigher:prefer': 'same_numa(pci.a)'}, 'pci_in_placement'),
        ({**PAIR, 'rp_weigher:group_policy1': 'isolate'}, "group '1_1'"),
        ({**PAIR, 'rp_weigher:require': 'guest_node(1)=1'}, 'with an image'),
        (
            {
                **PAIR,
                'hw:numa_nodes': '1',
                'rp_weigher:require': 'guest_node(1)=1',
            },
            'cannot boot: guest_node(1)=1',
        ),
        (
            PAIR
            | {f'rp_weigher:prefer.{n}': 'same_numa(1:2)' for n in range(65)},
            'at most 64',
        ),
        ({'resources1.1:VGPU': '1'}, "Nova ignores 'resources1.1:VGPU'"),
        ({'trait:CUSTOM_FAST': 'prefered'}, "'prefered' is ignored"),
        ({'trait:CUSTOM_FSAT': 'preferred'}, 'no host has the preferred'),
        ({'resources:CUSTOM_CPU_TIME_MICROSECONDS': '5'}, 'book 1000000'),
    ],
)
def test_a_bad_flavor(check, cloud, specs, words):
    cloud.flavors['f'] = Flavor('f', extra_specs=specs)
    [found] = check(FILTERS, cloud)
    assert ': flavor f: ' in found
    assert words in found


def test_groups_that_come_at_boot_are_not_errors(check, cloud):
    specs = {
        'accel:device_profile': 'fpga',
        'pci_passthrough:alias': 'a:1',
        'trait:PRESSURE_CPU': 'avoided',
        'rp_weigher:require': 'same_numa(accel.1:ports:pci.a)',
    }
    cloud.flavors['f'] = Flavor('f', extra_specs=specs)
    conf = 'pci_in_placement = true\n[pci]\nalias = '
    conf += '{"name": "a", "resource_class": "a"}'
    assert check(FILTERS + conf, cloud) == []


def test_a_configured_trait_that_no_host_has(check, cloud):
    [found] = check(f'{OURS}preferred_traits = CUSTOM_FAST,CUSTOM_FSAT', cloud)
    assert 'no host has CUSTOM_FSAT' in found


def test_a_wide_tree(check, cloud):
    for number in range(8):
        gpu = {'CUSTOM_PCI_10DE_2330': 1}
        cloud.add_provider(f'gpu{number}', gpu, parent='host')
    for count in (3, 4):
        specs = {'pci_passthrough:alias': f'h100:{count}'}
        cloud.flavors[f'x{count}'] = Flavor(f'x{count}', extra_specs=specs)
    conf = (
        f'{FILTERS}pci_in_placement = true\n'
        f'{OURS}devices_multiplier = 0\n[pci]\n'
        'alias = {"name": "h100", "vendor_id": "10de", "product_id": "2330"}\n'
    )
    assert check(conf, cloud) == []
    conf = f'{OURS}accelerate = false\n{conf}'
    [found] = check(conf, cloud)
    # 8 * 7 * 6 * 5
    assert 'x4: with its devices free, host alone has up to 1,680' in found
    assert check(conf + '[scheduler]\nmax_placement_results=1680', cloud) == []


@pytest.mark.parametrize('option', ['reuse_seconds', 'shortlist'])
def test_a_removed_option_is_named(check, cloud, option):
    [found] = check(f'{OURS}{option} = 5', cloud)
    assert 'has been removed' in found


def test_aggregates(check, cloud):
    stacks = {f'{OURS}strategy': 'spread', 'disk_weight_multiplier': '-1'}
    cloud.add_aggregate('a', ['host'], stacks)
    cloud.add_aggregate('b', ['host'], {f'{OURS}strategy': 'balance'})
    cloud.add_aggregate('c', [], {f'{OURS}traits': '*'})
    only_multipliers, two_strategies, fight = check('', cloud)
    assert only_multipliers.startswith('error: aggregate c: ')
    assert 'one host has balance and spread' in two_strategies
    assert fight.startswith('warning: aggregate a: disk_weight_multiplier')


@pytest.mark.parametrize('with_sysfs', [False, True])
def test_a_device_with_two_owners(check, tmp_path, with_sysfs):
    cyborg = commands.write(
        tmp_path / 'cyborg.conf',
        '[pcie_groups]\nenabled = pair\n'
        '[pcie_group_pair]\nmembers = 10de:2330, 15b3:1021\n',
    )
    arguments = ['--cyborg-config-file', cyborg]
    if with_sysfs:
        arguments += ['--sysfs', fake_sysfs.pairs(tmp_path / 'sys', [0]).root]
    spec = '[pci]\ndevice_spec = {"vendor_id": "10de", "product_id": "2330"}'
    assert check('', None, *arguments) == []
    [found] = check(spec, None, *arguments)
    assert 'is claimed by both [pcie_group_pair]' in found


def test_hosts_with_no_domain_or_two_and_a_rule_with_no_level(check, cloud):
    cloud.add_host('lost', {'VCPU': 8})
    for rack in 'ab':
        cloud.add_aggregate(rack, ['host'], {'rack': rack})
    cloud.flavors['f'] = Flavor(
        'f', extra_specs={'rp_weigher:require': 'apart(row)'}
    )
    two, rule, none = check(
        f'{OURS}topology_levels = availability_zone,rack', cloud
    )
    assert two.startswith('error: host host: its rack is both a and b')
    assert "apart(row): there is no topology level 'row'" in rule
    assert '1 host(s) have no rack, so they meet no rule on it: lost.' in none

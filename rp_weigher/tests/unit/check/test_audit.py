"""What ``check`` finds in Nova's own options, and among running servers."""

import nova.conf
import pytest

from rp_weigher.check import settings
from rp_weigher.cloud import data
from rp_weigher.tests import commands
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server

HOSTS = [host('h', count=4, hosts_per={'rack': 2}, aggregates=['east'])]


@pytest.fixture
def check(tmp_path):
    def check(servers=(), flavors=(), conf=described.CONF, **rest):
        zones = {'east': {'availability_zone': 'east'}}
        cloud = description(
            HOSTS, servers, flavors, version=3, aggregates=zones, **rest
        )
        rows = described.run(tmp_path, cloud, 'check', conf=conf).json()
        return [': '.join(row.values()) for row in rows]

    return check


@pytest.mark.parametrize('section', settings.NOVA_OPTIONS)
def test_novas_scheduling_options_are_all_known(section):
    novas = {
        n for n in nova.conf.CONF[section] if 'resource_provider' not in n
    }
    assert novas <= set(settings.NOVA_OPTIONS[section])


@pytest.mark.parametrize(
    ('lines', 'home'),
    [
        ('[scheduler]\nhost_subset_size = 3', 'filter_scheduler'),
        ('[DEFAULT]\nram_weight_multiplier = -1', 'filter_scheduler'),
        ('[pci]\npci_in_placement = true', 'filter_scheduler'),
        ('[filter_scheduler]\nworkers = 4', 'scheduler'),
        ('[filter_scheduler]\nweight_setting = cpu.percent=1', 'metrics'),
        ('[conductor]\nworkers = 4\n[scheduler]\nmax_attempts = 5', None),
    ],
)
def test_an_option_in_the_wrong_section(check, lines, home):
    found = check(conf=f'{described.CONF}\n{lines}')
    assert [f.partition('move it to ')[2] for f in found] == [
        f'[{home}]'
    ] * bool(home)


@pytest.mark.parametrize(
    ('details', 'name'),
    [
        (
            {'flavors': {'f': flavor(1, {'pci_passthrough:alias': 'gpu:1'})}},
            'PciPassthroughFilter',
        ),
        (
            {'flavors': {'f': flavor(1, {'hw:mem_page_size': 'large'})}},
            'NUMATopologyFilter',
        ),
        ({'server_groups': {'g': 'affinity'}}, 'ServerGroupAffinityFilter'),
        (
            {'server_groups': {'g': 'soft-affinity'}},
            'ServerGroupSoftAffinityWeigher',
        ),
    ],
)
def test_a_filter_or_weigher_that_is_needed_is_off(check, details, name):
    assert check(**details) == []
    conf = (
        f'{commands.ENABLED}\nenabled_filters = ComputeFilter\n'
        f'weight_classes = rp_weigher.all_weighers'
    )
    [found] = (
        each
        for each in check(conf=conf, **details)
        if each.startswith('error')
    )
    assert f'{name} is off' in found


@pytest.mark.parametrize(
    ('policy', 'rule', 'good', 'bad', 'words'),
    [
        ('anti-affinity', None, 'h-2', 'h-1', 'x, y share the host h-1'),
        ('affinity', None, 'h-1', 'h-2', 'are on h-1, h-2'),
        (
            'soft-affinity',
            'apart(rack)',
            'h-3',
            'h-2',
            'share the rack h-rack-1',
        ),
        (
            'soft-affinity',
            'together(rack)',
            'h-2',
            'h-3',
            'h-rack-1, h-rack-2',
        ),
    ],
)
def test_a_group_that_breaks_a_hard_rule(
    check, policy, rule, good, bad, words
):
    def found(place):
        hints = {'rp_weigher:require': rule} if rule else {}
        servers = [
            server('x', 'c1', 'h-1', group='g'),
            server('y', 'c1', place, group='g', hints=hints),
        ]
        return check(servers, server_groups={'g': policy})

    assert found(good) == []
    [problem] = found(bad)
    assert words in problem
    assert 'openstack server migrate' in problem


@pytest.mark.parametrize(
    ('details', 'words'),
    [
        ({'hints': {'rp_weigher:require': 'apart(row)'}}, 'apart(row)'),
        ({'zone': 'west'}, 'the zone west, which no longer exists'),
        ({'zone': 'nova'}, 'its host is in east'),
        (
            {'image_properties': {'trait:CUSTOM_X': 'required'}},
            'CUSTOM_X=required',
        ),
    ],
)
def test_what_is_stored_with_a_server(check, details, words):
    fine = server('fine', 'c1', 'h-1', zone='east')
    [found] = check([fine, server('web', 'c1', 'h-1', **details)])
    assert 'server web' in found
    assert words in found


@pytest.mark.parametrize(
    ('specs', 'against'),
    [
        ({'rp_weigher:require': 'same_numa(1:2)'}, 'same_numa(1:2)'),
        ({'rp_weigher:require': '!same_numa(1:2)'}, None),
        ({'rp_weigher:require': 'guest_node(1)=0'}, None),
        (
            {'rp_weigher:require': 'guest_node(1)=0; guest_node(2)=0'},
            'guest_node(1)=0',
        ),
        ({'trait2:CUSTOM_FAST': 'required'}, None),
        (
            {
                'trait1:CUSTOM_FAST': 'required',
                'trait2:CUSTOM_FAST': 'required',
            },
            'CUSTOM_FAST being required of 2',
        ),
        ({'trait:CUSTOM_PRESSURE_CPU': 'forbidden'}, None),
    ],
)
def test_a_running_servers_devices_are_judged(tmp_path, specs, against):
    cloud = data.Cloud()
    host = cloud.add_host('h', {'VCPU': (8, 1)}, ['CUSTOM_PRESSURE_CPU'])
    held = {host.uuid: {'VCPU': 1}}
    for node, more in enumerate([['CUSTOM_FAST'], []]):
        traits = [f'CUSTOM_NUMA_NODE_{node}', *more]
        card = cloud.add_provider(f'gpu{node}', {'VGPU': (1, 1)}, traits, 'h')
        held[card.uuid] = {'VGPU': 1}
    two = {'resources1:VGPU': '1', 'resources2:VGPU': '1', **specs}
    cloud.add_server(
        's',
        data.Flavor('f', extra_specs=two),
        'h',
        allocations=held,
        cells=[data.GuestCell(1, 1024)],
    )
    rows = described.run(tmp_path, cloud, 'check').json()
    found = [r['Problem'] for r in rows if r['Subject'] == 'server s']
    assert [problem.partition(': run')[0] for problem in found] == [
        f'its devices are against {against}'
    ] * bool(against)


@pytest.mark.parametrize(
    ('state', 'is_found'), [('active', True), ('resized', False)]
)
def test_an_allocation_for_a_device_that_is_not_used(
    tmp_path, state, is_found
):
    cloud, gpu = data.Cloud(is_snapshot=True), {'CUSTOM_PCI_10DE_2330': 1}
    cloud.add_host('a', {'VCPU': 8})
    used, idle = (
        cloud.add_provider(name, gpu, ['COMPUTE_MANAGED_PCI_DEVICE'], 'a')
        for name in ('used', 'idle')
    )
    web = cloud.add_server(
        'web',
        data.Flavor('f', 1, 0),
        'a',
        allocations={used.uuid: gpu, idle.uuid: gpu},
        devices=[data.PciPool('10de', '2330', tags={'rp_uuid': used.uuid})],
        state=state,
    )
    rows = described.run(tmp_path, cloud, 'check').json()
    found = [text for row in rows for text in row.values() if 'unset' in text]
    assert [text.partition('--provider ')[2] for text in found] == [
        f'{idle.uuid} {web.uuid}"'
    ] * is_found

"""What ``check`` finds that can never work: flavors, keys and aliases."""

import json
import re

from nova import exception as nova_exception
import pytest

from rp_weigher.cloud import data
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.tests import commands
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host

CARD = {'vendor_id': '10de', 'product_id': '20b5'}
IN_PLACEMENT = 'pci_in_placement = true\n'


@pytest.fixture
def check(tmp_path):
    def check(cloud, more='', filters=''):
        enabled = f'NUMATopologyFilter,PciPassthroughFilter,{filters}'
        conf = f'{commands.ENABLED}enabled_filters = {enabled.strip(",")}\n'
        done = described.run(tmp_path, cloud, 'check', conf=conf + more)
        check.notes = done.err
        found = [': '.join(row.values()) for row in done.json()]
        assert done.status == any(f.startswith('error') for f in found)
        return found

    return check


def cloud_of(*hosts, **rest):
    return {'hosts': list(hosts), **rest}


def aliases(*each):
    return '[pci]\n' + ''.join(f'alias = {json.dumps(a)}\n' for a in each)


def snapshot(vcpus, **flavors):
    cloud = data.Cloud(is_snapshot=True, is_from_database=True)
    cloud.add_host('h', {'VCPU': vcpus, 'MEMORY_MB': 65536})
    cloud.flavors = {n: data.Flavor(n, size) for n, size in flavors.items()}
    return cloud


def test_a_flavor_that_is_wider_than_any_host(check):
    vcpus = data.Inventory(16, allocation_ratio=4, max_unit=16)
    assert check(snapshot(vcpus, wide=17, whole=16)) == [
        'warning: flavor wide: no host could boot it, even when empty: '
        'VCPU:17 does not fit (64 free, max_unit 16) (1 host)'
    ]


@pytest.mark.parametrize(
    ('wanted', 'why'),
    [
        (flavor(2, ram_mb=70000), 'MEMORY_MB:70000 does not fit'),
        (flavor(1, {'resources:FPGA': 1}), 'has no FPGA (2 hosts)'),
        (flavor(6, {'hw:numa_nodes': 1}), 'NUMATopologyFilter (2 hosts)'),
        (flavor(1, {'aggregate_instance_extra_specs:a': 'b'}), 'ExtraSpecs'),
        (flavor(8, {'hw:numa_nodes': 2}), None),
        ({**flavor(1), 'disk_gb': 500}, None),  # it can boot from a volume
    ],
)
def test_a_flavor_that_no_host_could_boot(check, wanted, why):
    cloud = cloud_of(host('h', count=2, numa_nodes=2), flavors={'f': wanted})
    found = check(cloud, filters='AggregateInstanceExtraSpecsFilter')
    assert [why in each for each in found] == [True] * bool(why)


def test_hosts_that_are_full_disabled_or_kept_for_a_project_count(check):
    cloud = snapshot((8, 8))
    [its] = cloud.hosts
    its.is_enabled = False
    its.numa_nodes = [data.NumaNode(65536, 0, 8, 65536, 0, 8)]
    cloud.providers[its.uuid].traits.add('COMPUTE_STATUS_DISABLED')
    cloud.add_aggregate('kept', 'h', {'filter_tenant_id': 'p'})
    held = {its.uuid: {'VCPU': 8}}
    card = data.PciPool(**CARD, numa_node=0)
    cloud.add_server(
        's', data.Flavor('f'), 'h', allocations=held, devices=[card]
    )
    for count in (1, 2):
        specs = {'hw:numa_nodes': '1', 'pci_passthrough:alias': f'a:{count}'}
        cloud.flavors[f'x{count}'] = data.Flavor(f'x{count}', 8, 1, 0, specs)
    [found] = check(
        cloud,
        aliases({'name': 'a', **CARD}),
        'ComputeFilter,AggregateMultiTenancyIsolation',
    )
    assert 'flavor x2: no host could boot it' in found


def test_a_flavor_that_cannot_be_tried_is_named(check):
    wanted = flavor(1, {'pci_passthrough:alias': 'elsewhere:1'})
    assert check(cloud_of(host('h'), flavors={'f': wanted})) == []
    assert "Not tried on the hosts: flavor 'f'" in check.notes


@pytest.mark.parametrize(
    ('key', 'level', 'reader'),
    [
        ('filter_tenant_id2', 'error', 'AggregateMultiTenancyIsolation'),
        ('trait:CUSTOM_A', 'error', 'enable_isolated_aggregate_filtering'),
        ('instance_type', 'error', 'AggregateTypeAffinityFilter'),
        ('os_distro', 'error', 'AggregateImagePropertiesIsolation'),
        ('ssd', 'error', 'AggregateInstanceExtraSpecsFilter'),
        ('max_instances_per_host', 'warning', 'AggregateNumInstancesFilter'),
        ('max_io_ops_per_host', 'warning', 'AggregateIoOpsFilter'),
    ],
)
def test_a_key_whose_reader_is_off(check, key, level, reader):
    specs = {'aggregate_instance_extra_specs:ssd': 1} if key == 'ssd' else {}
    cloud = cloud_of(
        host('h', aggregates=['a']),
        aggregates={'a': {key: 1, 'availability_zone': 'z'}},
        flavors={'f': flavor(1, specs)} if specs else {},
    )
    [found] = check(cloud)
    assert found.startswith(f'{level}: aggregate a: ')
    assert key in found and reader in found
    if reader.islower():
        assert check(cloud, f'[scheduler]\n{reader} = true') == []
    else:
        assert check(cloud, filters=reader) == []


def test_a_key_that_nothing_could_read_is_named_once(check):
    cloud = cloud_of(
        host('h', count=4, hosts_per={'rack': 2}, aggregates=['a']),
        aggregates={
            'a': {'cpu_allocation_ratio': 2, 'ram_weight_multiplier': 1}
        },
    )
    ratio, racks = check(cloud)
    assert 'set the ratio on each compute node' in ratio
    assert racks.startswith('warning: aggregate h-rack-1, h-rack-2: ')
    assert check(cloud, 'resource_provider_topology_levels = rack') == [ratio]


@pytest.mark.parametrize(
    ('used', 'reserved', 'is_over'),
    [(9, 0, True), (8, 0, False), (8, 8, False)],
)
def test_use_above_capacity(check, used, reserved, is_over):
    cloud = snapshot(data.Inventory(8, used, reserved=reserved))
    cloud.hosts[0].instances = [data.uuid_for('only counted')]
    assert [f.partition(' (')[0] for f in check(cloud)] == [
        'warning: host h: 9 VCPU are in use, of a capacity of 8'
    ] * is_over


def cards(name, **details):
    return host(name, devices=[{'pci': '10de:20b5', 'count': 2, **details}])


@pytest.mark.parametrize(
    ('asked', 'kinds', 'said'),
    [
        ({}, ['type-PF'], 'error: .* no device_type: .*"type-PF"'),
        ({'device_type': 'type-VF'}, ['type-PCI'], 'error: .* is for type-VF'),
        ({}, ['type-PCI', 'type-PF'], 'warning: .* devices of type-PF,'),
        ({'device_type': 'type-PF'}, ['type-PF'], None),
    ],
)
def test_an_alias_that_misses_its_devices(check, asked, kinds, said):
    cloud = cloud_of(*(cards(kind, type=kind) for kind in kinds))
    found = check(cloud, aliases({'name': 'a', **CARD, **asked}))
    assert [bool(re.match(said, each)) for each in found] == [True] * bool(
        said
    )


@pytest.mark.parametrize(
    'lines',
    [
        [CARD],
        [{**CARD, 'device_type': 'type-GPU'}],
        [{**CARD, 'vendor': 'nvidia'}],
        [{**CARD, 'product_id': '20b'}],
        [{'device_type': 'type-PCI'}],
        [{**CARD, 'device_type': 'type-PCI'}] * 2,
        [{**CARD, 'numa_policy': policy} for policy in ('required', 'legacy')],
    ],
)
def test_an_alias_is_an_error_if_this_nova_refuses_it(tmp_path, lines):
    bad = [{'name': name, **line} for name in 'ab' for line in lines]
    conf = commands.write(
        tmp_path / 'nova.conf',
        commands.ENABLED + IN_PLACEMENT + aliases({'name': 'c', **CARD}, *bad),
    )
    done = commands.run('check', '--offline', '--config-file', conf, '-fjson')

    wanted = data.Flavor('f', extra_specs={'pci_passthrough:alias': 'c:1'})
    refused = []
    with local_scheduler.LocalScheduler(data.Cloud(), {}, [str(conf)]) as nova:
        try:
            nova.spec(wanted)
        except nova_exception.PciInvalidAlias:
            refused = ['[pci] alias a', '[pci] alias b']
    assert [row['Subject'] for row in done.json()] == refused
    assert done.status == bool(refused)


def test_an_alias_that_is_not_json_hides_no_other_finding(check):
    more = f'{IN_PLACEMENT}host_subset_size = 1 # one\n[pci]\nalias = gpu:1'
    comment, alias = check(cloud_of(host('h')), more)
    assert 'the comment' in comment
    assert alias.startswith('error: [pci] alias number 1: ')


def test_devices_that_are_not_in_placement(check):
    functions = {
        'pci': '15b3:101e',
        'physical_network': 'p',
        'type': 'type-VF',
    }
    cloud = cloud_of(
        cards('updated', resources={'CUSTOM_PCI_10DE_20B5': 1}),
        cards('missed'),
        host('sriov', devices=[functions]),
    )
    alias = aliases({'name': 'a', **CARD})
    [found] = check(cloud, IN_PLACEMENT + alias)
    assert found.startswith('error: host missed: its 2 devices 10de:20b5 are')
    assert check(cloud, alias) == []

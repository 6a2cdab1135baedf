"""Hard and soft affinity rules, through the real scheduler."""

import logging

import pytest

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.tests.functional.scheduler import lab

VF = 'SRIOV_NET_VF'
PORT = uuid_for('port')
FPGA = lab.group('device_profile_0', FPGA=1)
NESTED = {
    'rp_weigher:group_policy': 'isolate',
    'rp_weigher:group_policy1': 'isolate',
    'rp_weigher:group_policy2': 'isolate',
    **{f'resources{cell}:VCPU': '1' for cell in '12'},
    **{f'resources{cell}_{n}:{VF}': '1' for cell in '12' for n in '12'},
}


def add_cells(cloud, host, pfs_by_cell):
    """host -- host-n0 (VCPU) -- host-n0-pf0, host-n0-pf1, ..."""
    cloud.add_host(host, {'MEMORY_MB': 128 * lab.GIB})
    for number, pfs in enumerate(pfs_by_cell):
        cell = f'{host}-n{number}'
        cloud.add_provider(cell, {'VCPU': 8}, ['HW_NUMA_ROOT'], host)
        for pf in range(pfs):
            cloud.add_provider(f'{cell}-pf{pf}', {VF: 8}, parent=cell)
    return cloud


def is_nested(booted):
    where = {group: names[0] for group, names in booted.mappings.items()}
    return len(set(where.values())) == len(where) and all(
        where[f'{cell}_{n}'].startswith(where[cell])
        for cell in '12'
        for n in '12'
    )


def test_two_cells_each_get_two_pfs_of_their_own():
    cloud = add_cells(Cloud(), 'a', [3, 1])
    flavor = lab.flavor(NESTED)
    [stock] = lab.boot(
        cloud, lab.flavor({**NESTED, 'group_policy': 'none'}), stock=True
    )
    assert not is_nested(stock)
    assert lab.boot(cloud, flavor) == []
    [booted] = lab.boot(add_cells(cloud, 'b', [2, 2]), flavor)
    assert booted.host == 'b'
    assert is_nested(booted)


def test_groups_nest_to_any_depth():
    cloud = add_cells(Cloud(), 'a', [2, 2])
    cloud.add_provider('leaf', {'FPGA': 1}, parent='a-n1-pf0')
    specs = {
        'resources_A:VCPU': '1',
        f'resources_A_1:{VF}': '1',
        'resources_A_1_1:FPGA': '1',
        'rp_weigher:group_policy_A': 'none',
        'rp_weigher:group_policy_A_1': 'none',
    }
    [booted] = lab.boot(cloud, lab.flavor(specs))
    assert booted.mappings['_A'] == ['a-n1']
    assert booted.mappings['_A_1'] == ['a-n1-pf0']


@pytest.mark.parametrize(
    'hard',
    [
        {'rp_weigher:require': 'group_resources=1:1_1'},
        {'rp_weigher:require': 'group_distance(1:1_1)=1'},
        {'rp_weigher:group_policy1': 'none'},
    ],
)
def test_the_result_limit_cannot_cut_off_the_valid_candidate(hard):
    cloud = add_cells(Cloud(), 'a', [0] * 12)
    for number in range(12):
        parent = 'a-n7' if number == 7 else 'a'
        cloud.add_provider(f'pf{number}', {VF: 8}, parent=parent)
    specs = {'resources1:VCPU': '1', f'resources1_1:{VF}': '1', **hard}
    limit = {'scheduler': {'max_placement_results': 1}}
    [booted] = lab.boot(cloud, lab.flavor(specs), nova=limit)
    assert lab.devices(booted) == ['a-n7', 'pf7']


def test_a_negated_group_stays_out_of_the_subtree():
    specs = {
        'resources1:VCPU': '1',
        f'resources2:{VF}': '1',
        f'resources3:{VF}': '1',
        'rp_weigher:require': 'group_resources=2:1:!3',
    }
    cloud = add_cells(Cloud(), 'a', [4, 0])
    assert lab.boot(cloud, lab.flavor(specs)) == []
    [booted] = lab.boot(add_cells(cloud, 'b', [1, 1]), lab.flavor(specs))
    [cell], [near], [far] = (booted.mappings[group] for group in '123')
    assert near.startswith(cell)
    assert not far.startswith(cell)


def mixed_host(free=(16, 16)):
    """Node n has gpu<n>, fpga<n> and nic<n>; only node 1's share a switch."""
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', free)
    cloud.providers[cloud.hosts[0].uuid].inventories['VCPU'] = Inventory(32)
    for node in (0, 1):
        switches = ['ONE'] * 3 if node else ['X', 'Y', 'Z']
        gpu, fpga, nic = (
            [f'CUSTOM_NUMA_NODE_{node}', f'CUSTOM_PCIE_SWITCH_{switch}']
            for switch in switches
        )
        lab.add_pci(cloud, 'a', f'gpu{node}', node, traits=gpu[1:])
        cloud.add_provider(f'fpga{node}', {'FPGA': 1}, fpga, 'a')
        cloud.add_provider(f'nic{node}', {VF: 8}, nic, 'a')
    return cloud


@pytest.mark.parametrize('kind', ['require', 'prefer'])
@pytest.mark.parametrize(
    ('rules', 'expected'),
    [
        ('same_switch(pci.gpu:accel.0:ports)', ['fpga1', 'gpu1', 'nic1']),
        (
            'same_numa(pci.gpu:accel.0:ports); !same_switch(pci.gpu:ports)',
            ['fpga0', 'gpu0', 'nic0'],
        ),
        (
            'same_switch(pci.gpu:ports); !same_numa(pci.gpu:accel.0)',
            ['fpga0', 'gpu1', 'nic1'],
        ),
    ],
)
def test_rules_span_aliases_profiles_and_ports(kind, rules, expected):
    specs = {'pci_passthrough:alias': 'gpu:1', f'rp_weigher:{kind}': rules}
    spec = {'groups': [FPGA, lab.group(PORT, SRIOV_NET_VF=1)]}
    [booted] = lab.boot(mixed_host(), lab.flavor(specs), spec=spec)
    assert lab.devices(booted) == expected


@pytest.mark.parametrize('cell', [0, 1])
def test_guest_node_ties_a_cyborg_device_to_a_cell(cell):
    specs = {
        **lab.PINNED,
        'hw:numa_nodes': '2',
        'rp_weigher:require': f'guest_node(accel.0)={cell}',
    }
    [booted] = lab.boot(
        mixed_host(), lab.flavor(specs), spec={'groups': [FPGA]}
    )
    assert lab.devices(booted) == [f'fpga{booted.server.numa_nodes[cell]}']


def test_guest_node_is_judged_anew_for_each_server():
    specs = {**lab.PINNED, 'rp_weigher:require': 'guest_node(accel.0)=0'}
    booted = lab.boot(
        mixed_host(), lab.flavor(specs, vcpus=12), 2, {'groups': [FPGA]}
    )
    found = [(lab.devices(each), each.server.numa_nodes) for each in booted]
    assert sorted(found) == [(['fpga0'], [0]), (['fpga1'], [1])]


@pytest.mark.parametrize(
    'options', [{}, {'weight_multiplier': 0}, {'spec': {'force_hosts': ['a']}}]
)
@pytest.mark.parametrize(
    ('key', 'value', 'logged'),
    [
        ('require', 'same_numa(1:', 'at position 13: expected a request gr'),
        ('require', 'same_numa(1:9)', "there is no request group '9'"),
        ('require', 'guest_node(1)=0', 'hw:numa_nodes'),
        ('require.x', 'same_switch(1:2)', 'removed: same_switch(1:2)'),
        ('require', 'group_resources=1:2', 'group_resources=1:2'),
        ('requires', 'group_resources=1', 'rename the unknown key'),
        ('requre', 'group_resources=1', "to 'rp_weigher:require'"),
        ('group_policy1', 'isolate', "no request group '1_1'"),
        ('group_policy', 'apart', 'use none or isolate'),
    ],
)
def test_a_hard_rule_that_fails_is_named(key, value, logged, options, caplog):
    cloud = lab.cloud_of(a=lab.size())
    cloud.add_provider('gpu', {'VGPU': 1}, parent='a')
    cloud.add_provider('fpga', {'FPGA': 1}, parent='a')
    specs = {'resources1:VGPU': '1', 'resources2:FPGA': '1'}
    flavor = lab.flavor({**specs, f'rp_weigher:{key}': value})
    assert lab.boot(cloud, flavor, **options) == []
    assert any(
        logged in record.getMessage() and record.levelno >= logging.WARNING
        for record in caplog.records
        if record.name.startswith('rp_weigher')
    )


def test_our_group_policy_needs_no_key_that_aggregate_filters_reject():
    filters = {
        'weight_classes': ['rp_weigher.all_weighers'],
        'enabled_filters': ['AggregateInstanceExtraSpecsFilter'],
    }
    cloud = add_cells(Cloud(), 'a', [2, 2])
    nova = {'filter_scheduler': filters}
    assert is_nested(lab.boot(cloud, lab.flavor(NESTED), nova=nova)[0])

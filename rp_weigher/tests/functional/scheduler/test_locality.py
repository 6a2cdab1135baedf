"""NUMA and PCI locality, through the real scheduler."""

import copy
import uuid

from nova import objects
import pytest

from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.explain import unknowns
from rp_weigher.tests.functional.scheduler import lab

BANDWIDTH = 'NET_BW_EGR_KILOBIT_PER_SEC'
PORT = uuid_for('port')


def with_gpus(count, policy='preferred', **specs):
    return lab.flavor(
        {
            **lab.PINNED,
            'pci_passthrough:alias': f'gpu:{count}',
            'hw:pci_numa_affinity_policy': policy,
            **specs,
        },
        vcpus=4,
    )


def gpu_nodes(booted):
    return sorted(
        pool['numa_node']
        for pool in booted.server.devices
        for _ in range(pool['count'])
    )


@pytest.mark.parametrize('tracked', [True, False])
@pytest.mark.parametrize(
    ('policy', 'node_of_a'),
    [('preferred', 0), ('socket', 0), ('legacy', None)],
)
def test_a_local_gpu_beats_more_ram(tracked, policy, node_of_a):
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [0, 16], ram_gib=512, sockets=[0, 0])
    lab.add_numa_host(cloud, 'b', [16, 0], sockets=[0, 0])
    lab.add_pci(cloud, 'a', 'a-gpu', node_of_a, tracked=tracked)
    lab.add_pci(cloud, 'b', 'b-gpu', 0, tracked=tracked)
    flavor, options = with_gpus(1, policy), {'pci_in_placement': tracked}
    assert lab.winner(cloud, flavor, stock=True, **options) == 'a'
    assert lab.winner(cloud, flavor, **options) == 'b'


def test_a_gpu_on_the_guests_socket_beats_one_across_sockets():
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [0, 16], ram_gib=512, sockets=[0, 1])
    lab.add_numa_host(cloud, 'b', [0, 16], sockets=[0, 0])
    for host in 'ab':
        lab.add_pci(cloud, host, f'{host}-gpu', 0)
    assert lab.winner(cloud, with_gpus(1), stock=True) == 'a'
    assert lab.winner(cloud, with_gpus(1)) == 'b'


@pytest.mark.parametrize('nodes', [(0, 1, 1), (1, 0, 1), (1, 1, 0)])
def test_two_gpus_come_from_the_node_that_has_two(nodes):
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [16, 16])
    for number, node in enumerate(nodes):
        lab.add_pci(cloud, 'a', f'gpu{number}', node)
    flavor = with_gpus(2, group_policy='none')
    [booted] = lab.boot(cloud, flavor)
    assert gpu_nodes(booted) == [1, 1]
    assert booted.server.numa_nodes == [1]


def test_a_guest_without_devices_stays_off_their_node():
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [16, 0], ram_gib=512)
    lab.add_numa_host(cloud, 'b', [0, 16])
    for host in 'ab':
        lab.add_pci(cloud, host, f'{host}-gpu', 0)
    flavor = lab.flavor(lab.PINNED, vcpus=4)
    assert lab.winner(cloud, flavor, stock=True) == 'a'
    assert lab.winner(cloud, flavor) == 'b'


def uneven_and_even():
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [16, 0])
    lab.add_numa_host(cloud, 'b', [8, 8], ram_gib=132)
    return cloud


def test_a_small_guest_leaves_room_for_a_two_node_one():
    flavors = [
        lab.flavor(lab.PINNED, vcpus=4),
        lab.flavor({**lab.PINNED, 'hw:numa_nodes': '2'}, vcpus=16),
    ]
    assert lab.in_turn(uneven_and_even(), flavors, stock=True) == ['b', None]
    assert lab.in_turn(uneven_and_even(), flavors) == ['a', 'b']


def test_pack_fills_the_fullest_node():
    flavor = lab.flavor(lab.PINNED, vcpus=4)
    options = {'alone': True, 'strategy': 'pack'}
    assert lab.winner(uneven_and_even(), flavor, **options) == 'b'


def test_huge_pages_are_kept_even():
    cloud = Cloud()
    for name, used in (('a', (0, 16)), ('b', (8, 8))):
        host = lab.add_numa_host(cloud, name, [16, 16])
        for node, pages in zip(host.numa_nodes, used, strict=True):
            node.huge_pages = {2**20: (16, pages)}
    flavor = lab.flavor({**lab.PINNED, 'hw:mem_page_size': '1GB'})
    found = lab.standings(cloud, flavor)
    assert found['a'].terms()['locality'] > found['b'].terms()['locality']


def test_a_guest_of_eight_nodes_on_hosts_of_sixteen():
    cloud = Cloud()
    for name in 'ab':
        lab.add_numa_host(cloud, name, [0, 16] * 8)
    flavor = lab.flavor({**lab.PINNED, 'hw:numa_nodes': '8'}, 16, 8)
    with lab.scheduler(cloud) as nova:
        decisions = nova.record().decisions
        [booted] = nova.boot(nova.spec(flavor))
    nodes = '+'.join(map(str, booted.server.numa_nodes))
    assert decisions[0].winner.score.reasons()['locality'] == (
        f'guest on node {nodes}'
    )


@pytest.mark.parametrize('free', [[16, 0], [0, 16]])
@pytest.mark.parametrize(
    ('resource_class', 'specs', 'groups'),
    [
        ('VGPU', {'resources:VGPU': '1'}, []),
        ('FPGA', {}, [lab.group('device_profile_0', FPGA=1)]),
    ],
)
def test_vgpus_and_cyborg_devices_follow_the_guest(
    free, resource_class, specs, groups
):
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', free)
    for node in (0, 1):
        traits = [f'CUSTOM_NUMA_NODE_{node}']
        cloud.add_provider(f'on{node}', {resource_class: 1}, traits, 'a')
    flavor = lab.flavor({**lab.PINNED, **specs})
    [booted] = lab.boot(cloud, flavor, spec={'groups': groups})
    assert lab.devices(booted) == [f'on{free.index(16)}']


def sriov_port():
    objects.register_all()
    request = objects.InstancePCIRequest(
        count=1,
        spec=[{'physical_network': 'physnet1'}],
        alias_name=None,
        request_id=uuid_for('request'),
        requester_id=PORT,
        numa_policy='preferred',
    )
    return objects.InstancePCIRequests(requests=[request])


def add_pf(cloud, host, name, node):
    tags = {'physical_network': 'physnet1', 'parent_ifname': name}
    lab.add_pci(cloud, host, name, node, lab.VF, 8, tracked=False, tags=tags)


def test_an_sriov_port_draws_the_guest_to_a_host_with_a_local_vf():
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [0, 16], ram_gib=512)
    lab.add_numa_host(cloud, 'b', [16, 0])
    for host in 'ab':
        add_pf(cloud, host, 'eth0', 0)
    options = {'spec': {'pci_requests': sriov_port()}}
    flavor = lab.flavor(lab.PINNED)
    assert lab.winner(cloud, flavor, stock=True, **options) == 'a'
    assert lab.winner(cloud, flavor, **options) == 'b'


@pytest.mark.parametrize('free', [[16, 0], [0, 16]])
@pytest.mark.parametrize('suffix', [PORT, uuid_for('group')])
def test_a_qos_port_takes_its_bandwidth_from_the_local_pf(free, suffix):
    neutron = uuid.UUID('87f1895c-73bb-11e8-9008-c4d987b2a692')
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', free)
    for node in (0, 1):
        add_pf(cloud, 'a', f'eth{node}', node)
        pf = cloud.add_provider(f'eth{node}', {BANDWIDTH: 1000}, parent='a')
        del cloud.providers[pf.uuid]
        pf.uuid = str(uuid.uuid5(neutron, f'a:eth{node}'))
        cloud.providers[pf.uuid] = pf
    spec = {
        'pci_requests': sriov_port(),
        'groups': [lab.group(suffix, **{BANDWIDTH: 100})],
    }
    [booted] = lab.boot(cloud, lab.flavor(lab.PINNED), spec=spec)
    assert lab.devices(booted) == [f'eth{free.index(16)}']


@pytest.mark.parametrize(
    ('present', 'expected'),
    [('abcd', ['c', 'd']), ('abc', ['b', 'c'])],
)
def test_without_a_topology_devices_share_a_switch_or_else_a_node(
    present, expected
):
    places = {'a': (0, 'W'), 'b': (1, 'X'), 'c': (1, 'Y'), 'd': (1, 'Y')}
    cloud = lab.cloud_of(host=lab.size())
    for name in present:
        node, switch = places[name]
        traits = [f'CUSTOM_PCIE_SWITCH_{switch}']
        lab.add_pci(cloud, 'host', name, node, traits=traits)
    [booted] = lab.boot(cloud, lab.flavor({'pci_passthrough:alias': 'gpu:2'}))
    assert lab.devices(booted) == expected


SSD = 'STORAGE_DISK_SSD'


def near_and_far(device, traits=(), ratio=1):
    """Only the smaller host has its two devices on one node."""
    cloud = lab.cloud_of(near=(lab.size(), traits), far=lab.size(64, 256))
    for host, nodes in ('near', '00'), ('far', '01'):
        cpus = cloud.providers[uuid_for(host)].inventories['VCPU']
        cpus.allocation_ratio = ratio
        for name, node in zip((device, 'SRIOV_NET_VF'), nodes, strict=True):
            on = [f'CUSTOM_NUMA_NODE_{node}']
            cloud.add_provider(f'{host}-{name}', {name: 64}, on, host)
    specs = {f'resources1:{device}': '1', 'resources2:SRIOV_NET_VF': '1'}
    return cloud, lab.flavor({**specs, 'group_policy': 'none'}, 4, 4)


@pytest.mark.parametrize('device', ['VGPU', 'CUSTOM_NIC'])
@pytest.mark.parametrize('stock', [True, False])
def test_locality_leaves_room_for_those_that_need_its_host(stock, device):
    cloud, paired = near_and_far(device, [SSD])
    needs_ssd = lab.flavor({f'trait:{SSD}': 'required'}, 4, 4)
    flavors = [paired, needs_ssd, *[paired] * 8, *[needs_ssd] * 2]
    found = lab.in_turn(cloud, flavors, stock=stock)
    assert found[-2:] == ['near'] * 2
    assert found[0] == ('far' if stock else 'near')


@pytest.mark.parametrize('device', ['VGPU', 'CUSTOM_NIC'])
def test_locality_overcommits_its_host_only_a_little(device):
    cloud, paired = near_and_far(device, ratio=4)
    found = lab.in_turn(cloud, [paired] * 20)
    # Eight servers take one vCPU for each of its CPUs.
    assert found[:8] == ['near'] * 8
    assert found.count('near') <= 11


def test_explain_takes_a_recorded_mix_for_no_sign_of_scarce_devices():
    cloud, paired = near_and_far('CUSTOM_NIC', [SSD])
    cloud.providers[uuid_for('near')].inventories['VCPU'].used = 24

    def decision(nova):
        decisions = nova.record().decisions
        nova.select(nova.spec(paired), [uuid_for('server')])
        nova.placement.load(nova.cloud)
        return decisions[0]

    with lab.scheduler(copy.deepcopy(cloud)) as nova:
        decision(nova)
        recorded = decision(nova)
    with lab.scheduler(cloud) as nova:
        unknowns.LearntMix(nova, recorded.mix)
        replayed = decision(nova)
    assert recorded.mix
    assert replayed.winner.score.by_rule() == recorded.winner.score.by_rule()

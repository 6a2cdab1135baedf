"""The right device on the right host."""

import collections
import json

from nova import objects
import pytest

from rp_weigher.cloud.data import Cloud, Inventory, PciPool, uuid_for
from rp_weigher.tests.functional.scheduler import lab

VGPU = {'resources:VGPU': '1'}
AUDIO = {'vendor_id': '10de', 'product_id': '22ba'}


def gpus(count):
    return lab.flavor({'pci_passthrough:alias': f'gpu:{count}'})


def two_gpu_hosts(total, taken_on_b):
    cloud = lab.cloud_of(a=lab.size(64, 256), b=lab.size(64, 256, used=0.5))
    for host in 'ab':
        for slot in range(total):
            used = int(host == 'b' and slot < taken_on_b)
            lab.add_pci(cloud, host, f'{host}{slot}', used=used)
    return cloud


def test_one_time_use_gpus_count_as_used():
    cloud = two_gpu_hosts(4, 2)
    for name in ('b0', 'b1'):
        held = cloud.providers[uuid_for(name)].inventories
        held[lab.GPU_CLASS] = Inventory(1, used=1, reserved=1)
    assert lab.in_turn(cloud, [gpus(1), gpus(4)], stock=True) == ['a', None]
    assert lab.in_turn(cloud, [gpus(1), gpus(4)]) == ['b', 'a']


def test_computes_report_to_placement_before_the_scheduler_asks():
    cloud = two_gpu_hosts(8, 6)
    options = {'pci_in_placement': False}
    assert lab.winner(cloud, gpus(1), stock=True, **options) == 'a'
    assert lab.winner(cloud, gpus(1), **options) == 'b'


def test_a_preferred_trait_picks_the_card_that_has_it():
    flavor = lab.flavor(VGPU | {'trait:CUSTOM_T11': 'preferred'})
    cloud = lab.cloud_of(a=lab.size(64, 256), b=lab.size())
    for host, used in (('a', 4), ('b', 0)):
        cloud.add_provider(
            f'{host}11', {'VGPU': (4, used)}, ['CUSTOM_T11'], host
        )
        cloud.add_provider(f'{host}12', {'VGPU': (4, 2)}, ['CUSTOM_T12'], host)
    assert lab.devices(lab.boot(cloud, flavor, stock=True)[0]) == ['a12']
    assert lab.devices(lab.boot(cloud, flavor)[0]) == ['b11']


def cards_of_vfs(nested):
    """As Nova names them, or under a provider for the card."""
    cloud = lab.cloud_of(a=lab.size())
    for bus in ('41', 'c1'):
        parent = cloud.add_provider(bus, {}, (), 'a').name if nested else 'a'
        for vf in ('00_6', '00_7', '01_0', '01_1'):
            name = f'{bus}{vf}' if nested else f'a_pci_0000_{bus}_{vf}'
            cloud.add_provider(name, {'VGPU': 1}, parent=parent)
    return cloud


@pytest.mark.parametrize('nested', [False, True])
@pytest.mark.parametrize('how', ['in turn', 'multi-create', 'one server'])
@pytest.mark.parametrize(
    ('options', 'expected'),
    [({}, [4]), ({'resources': '*,VGPU:1:spread'}, [2, 2])],
)
def test_the_vfs_of_one_card(nested, how, options, expected):
    four = {f'resources{n}:VGPU': '1' for n in '1234'} | {
        'group_policy': 'none'
    }
    requests = {
        'in turn': [(VGPU, 1)] * 4,
        'multi-create': [(VGPU, 4)],
        'one server': [(four, 1)],
    }[how]
    nova = {'scheduler': {'max_placement_results': 2000}}
    with lab.scheduler(cards_of_vfs(nested), nova=nova, **options) as local:
        taken = [
            device
            for specs, count in requests
            for booted in local.boot(local.spec(lab.flavor(specs)), count)
            for device in lab.devices(booted)
        ]
    cards = collections.Counter(
        n.removeprefix('a_pci_0000_')[:2] for n in taken
    )
    assert sorted(cards.values()) == expected


def test_cyborgs_vfs_fill_the_card_that_is_in_use():
    cloud = lab.cloud_of(a=lab.size())
    for bus in ('31', 'b1'):
        for vf in ('00.4', '00.5', '00.6', '00.7', '01.0', '01.1'):
            held = {'PGPU': (1, int((bus, vf) == ('b1', '00.4')))}
            cloud.add_provider(f'a_0001:{bus}:{vf}', held, parent='a')
    booted = lab.boot(cloud, lab.flavor({'resources:PGPU': '1'}), 5)
    assert [lab.devices(each)[0][7:9] for each in booted] == ['b1'] * 5


def test_stock_nova_cannot_place_those_four_together():
    assert not lab.boot(cards_of_vfs(False), lab.flavor(VGPU), 4, stock=True)


def test_a_gpu_and_its_audio_function_come_from_one_card():
    cloud = lab.cloud_of(a=lab.size())
    for bus in ('01', '21', '41', '61'):
        for function, ids in enumerate((lab.GPU, AUDIO)):
            address = f'0000:{bus}:00.{function}'
            name = 'CUSTOM_PCI_{vendor_id}_{product_id}'.format(**ids).upper()
            uuid = cloud.add_provider(address, {name: 1}, parent='a').uuid
            tags = {'rp_uuid': uuid, 'address': address}
            cloud.hosts[0].pci_pools.append(
                PciPool(**ids, numa_node=0, tags=tags)
            )
    aliases = [{'name': 'gpu', **lab.GPU}, {'name': 'audio', **AUDIO}]
    nova = {'pci': {'alias': list(map(json.dumps, aliases))}}
    flavor = lab.flavor({'pci_passthrough:alias': 'gpu:1,audio:1'})

    def cards(**options):
        with lab.scheduler(cloud, nova=nova, **options) as local:
            booted = [local.boot(local.spec(flavor))[0] for _ in range(4)]
        return [len({name[:7] for name in lab.devices(b)}) for b in booted]

    assert len(cards(stock=True)) == 4  # in Placement's arbitrary order
    assert cards() == [1] * 4


BESIDE_THE_GUEST = lab.PINNED | {
    'resources1:VGPU': '1',
    'rp_weigher:require': 'guest_node(1)=0',
}


def a_vgpu_on_each_node():
    """Node 0 has the most free CPUs."""
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [16, 8])
    for node in '01':
        cloud.add_provider(
            node, {'VGPU': 1}, [f'CUSTOM_NUMA_NODE_{node}'], 'a'
        )
    return cloud


@pytest.mark.parametrize('version', [None, 72, 67])
def test_the_guests_node_is_the_one_that_its_compute_node_picks(version):
    """Only from Nova 34 does a compute node spare the node with the VFs."""
    if version and version > objects.service.SERVICE_VERSION:
        pytest.skip('a compute node is never newer than its scheduler')
    cloud = a_vgpu_on_each_node()
    cloud.hosts[0].service_version = version
    lab.add_pci(cloud, 'a', 'vfs', 0, lab.VF, 8, tracked=False)
    flavor = lab.flavor(BESIDE_THE_GUEST)
    [stock] = lab.boot(cloud, flavor, stock=True)
    [ours] = lab.boot(cloud, flavor)
    node = int((version or objects.service.SERVICE_VERSION) > 72)
    assert stock.server.numa_nodes == ours.server.numa_nodes == [node]
    assert lab.devices(ours) == [str(node)]


@pytest.mark.parametrize(('forced', 'node'), [(None, 1), (['a'], 0)])
@pytest.mark.parametrize('stock', [True, False])
def test_a_forced_host_ignores_the_physnet(forced, node, stock):
    with lab.scheduler(a_vgpu_on_each_node(), stock=stock) as nova:
        compute = nova.computes[uuid_for('a')].node
        numa = objects.NUMATopology.obj_from_db_obj(compute.numa_topology)
        for cell, physnets in zip(numa.cells, (set(), {'x'}), strict=True):
            cell.network_metadata = objects.NetworkMetadata(
                physnets=physnets, tunneled=False
            )
        compute.numa_topology = numa._to_json()
        spec = nova.spec(
            lab.flavor(BESIDE_THE_GUEST),
            force_hosts=forced,
            network_metadata=objects.NetworkMetadata(
                physnets={'x'}, tunneled=False
            ),
        )
        [booted] = nova.boot(spec)
    assert booted.server.numa_nodes == [node]
    assert stock or lab.devices(booted) == [str(node)]


def test_moving_one_server_of_a_batch_is_learnt_as_one():
    with lab.scheduler(
        lab.cloud_of(a=lab.size()), strategy='defragment'
    ) as nova:
        nova.manager.select_destinations(
            nova.context(),
            spec_obj=nova.spec(lab.flavor(), num_instances=30),
            instance_uuids=[uuid_for('server')],
            return_objects=True,
        )
        assert [weight for _, weight in nova.weigher.learner.mix.weights] == [
            1
        ]

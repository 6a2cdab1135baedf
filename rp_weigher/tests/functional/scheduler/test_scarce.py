"""Scarce devices are found by what they are, whatever their class's name."""

import json

import pytest

from rp_weigher.cloud.data import Cloud, Inventory, PciPool, uuid_for
from rp_weigher.tests.functional.scheduler import lab

X710_VF = {'vendor_id': '8086', 'product_id': '154c'}
GPU_VF = {'vendor_id': '10de', 'product_id': '26b9'}
UNKNOWN = {'vendor_id': 'abcd', 'product_id': '0001'}


def a_with(name=None, total=4, traits=(), ids=None, **tags):
    """a is large and empty; b is small and half used."""
    cloud = lab.cloud_of(a=lab.size(64, 256), b=lab.size(used=0.5))
    if name:
        provider = cloud.add_provider('device', {name: total}, traits, 'a')
        tags['rp_uuid'] = provider.uuid
    if ids:
        cloud.hosts[0].pci_pools.append(PciPool(**ids, count=total, tags=tags))
    return cloud


def with_tier():
    cloud = a_with()
    cloud.providers[uuid_for('a')].inventories['CUSTOM_GOLD'] = Inventory(8)
    return cloud


SCARCE = {
    'mdev': a_with('CUSTOM_NVIDIA_558'),
    'alias class': a_with('CUSTOM_CARD_48G', 1, ids=lab.GPU),
    'cyborg': a_with('CUSTOM_PCI'),
    'gpu vfs': a_with('CUSTOM_PCI_10DE_26B9', ids=GPU_VF, dev_type='type-VF'),
    'gpu vfs outside': a_with(ids=GPU_VF, dev_type='type-VF'),
}
NOT_SCARCE = {
    'nic vfs': a_with('CUSTOM_PCI_8086_154C', 16, ids=X710_VF),
    'nic vfs, no pool': a_with('CUSTOM_PCI_8086_154C', 16),
    'nic vfs outside': a_with(ids=X710_VF),
    'null physnet': a_with(ids=UNKNOWN, physical_network=None),
    'with a netdev': a_with('CUSTOM_FAST', ids=UNKNOWN, parent_ifname='eth0'),
    'by its traits': a_with('CUSTOM_FAST', traits=['CUSTOM_PHYSNET_X']),
    'sev': a_with('MEM_ENCRYPTION_CONTEXT'),
    'tier': with_tier(),
    'tier below': a_with('CUSTOM_GOLD_VCPU'),
}


@pytest.mark.parametrize('name', SCARCE | NOT_SCARCE)
def test_a_plain_server_stays_off_only_what_is_scarce(name):
    cloud = (SCARCE | NOT_SCARCE)[name]
    assert lab.winner(cloud, stock=True) == 'a'
    assert lab.winner(cloud) == ('b' if name in SCARCE else 'a')


@pytest.mark.parametrize(
    ('classes', 'expected'),
    [
        ('auto', 'ba'),
        ('-CUSTOM_NVIDIA_*', 'aa'),
        ('+CUSTOM_PCI_8086_154C', 'bb'),
        ('AUTO, CUSTOM_PCI_*', 'bb'),
        ('CUSTOM_PCI_*', 'ab'),
        ('CUSTOM_*, -CUSTOM_PCI_*', 'ba'),
        ('', 'aa'),
    ],
)
def test_the_operator_has_the_last_word(classes, expected):
    clouds = SCARCE['mdev'], NOT_SCARCE['nic vfs']
    found = [lab.winner(cloud, device_classes=classes) for cloud in clouds]
    assert ''.join(found) == expected


@pytest.mark.parametrize('strategy', [None, 'defragment'])
def test_gpus_under_an_aliass_own_class_are_packed(strategy):
    cloud = lab.cloud_of(a=lab.size(64, 256), b=lab.size(64, 256, used=0.5))
    for host, slot in (
        (host, slot) for host in cloud.hosts for slot in range(4)
    ):
        used = host.name == 'b' and slot < 2
        card = {'CUSTOM_CARD_48G': (1, int(used))}
        uuid = cloud.add_provider(
            f'{host.name}{slot}', card, (), host.name
        ).uuid
        host.pci_pools += [PciPool(**lab.GPU, tags={'rp_uuid': uuid})] * (
            not used
        )
    alias = json.dumps({'name': 'gpu', 'resource_class': 'CUSTOM_CARD_48G'})
    flavors = [lab.flavor({'pci_passthrough:alias': f'gpu:{n}'}) for n in '14']
    options = {'nova': {'pci': {'alias': [alias]}}}
    assert lab.in_turn(cloud, flavors, stock=True, **options) == ['a', None]
    if strategy:
        spreading = (f'{w}_weight_multiplier' for w in ('ram', 'cpu', 'disk'))
        options |= {'strategy': strategy, 'novas': dict.fromkeys(spreading, 0)}
    assert lab.in_turn(cloud, flavors, **options) == ['b', 'a']


def numa_hosts(b_nodes):
    """b is 88% full."""
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [50, 50], pcpus=50)
    lab.add_numa_host(
        cloud, 'b', [12 // b_nodes] * b_nodes, pcpus=100 // b_nodes
    )
    ram = cloud.providers[uuid_for('b')].inventories['MEMORY_MB']
    ram.used = int(ram.total * 0.88)
    return cloud


@pytest.mark.parametrize('stock', [True, False])
def test_a_pinned_guest_does_not_shun_network_vfs(stock):
    cloud = numa_hosts(2)
    for node in (0, 1):
        tags = {'physical_network': 'x'}
        lab.add_pci(
            cloud, 'a', str(node), node, lab.VF, 8, 0, False, tags=tags
        )
    assert lab.winner(cloud, lab.flavor(lab.PINNED), stock=stock) == 'a'


@pytest.mark.parametrize('stock', [True, False])
def test_an_sev_context_is_not_a_device_to_be_near(stock):
    cloud = numa_hosts(1)
    for host in 'ab':
        contexts = {'MEM_ENCRYPTION_CONTEXT': 16}
        cloud.add_provider(
            f'{host}-sev', contexts, ['HW_CPU_X86_AMD_SEV'], host
        )
    specs = lab.PINNED | {'resources:MEM_ENCRYPTION_CONTEXT': '1'}
    assert lab.winner(cloud, lab.flavor(specs), stock=stock) == 'a'

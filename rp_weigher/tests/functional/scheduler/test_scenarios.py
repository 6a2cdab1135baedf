"""Boots with a known right answer, through the real scheduler."""

import collections

from nova import objects
import pytest

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.tests.functional.scheduler import lab

SSD = 'STORAGE_DISK_SSD'
PRESSURE = 'CUSTOM_PRESSURE_CPU'
VGPU = {'resources:VGPU': '1'}


def test_a_preferred_trait_beats_a_larger_empty_host():
    cloud = lab.cloud_of(a=lab.size(64, 256), b=(lab.size(used=0.6), [SSD]))
    flavor = lab.flavor({f'trait:{SSD}': 'preferred'})
    assert lab.winner(cloud, flavor, stock=True) == 'a'
    assert lab.winner(cloud, flavor) == 'b'


@pytest.mark.parametrize(
    ('specs', 'expected'),
    [
        ({}, 'b'),
        ({'rp_weigher:tolerate': 'PRESSURE_CPU'}, 'a'),
        ({'rp_weigher:tolerate': PRESSURE}, 'a'),
        ({'rp_weigher:tolerate': 'PRESSURE_DISK'}, 'b'),
        ({'trait:PRESSURE_CPU': 'preferred'}, 'a'),
    ],
)
def test_pressure_is_avoided_unless_the_flavor_says_so(specs, expected):
    cloud = lab.cloud_of(a=(lab.size(), [PRESSURE]), b=lab.size(used=0.6))
    assert lab.winner(cloud, lab.flavor(specs)) == expected


def test_stock_nova_ignores_pressure():
    cloud = lab.cloud_of(a=(lab.size(), [PRESSURE]), b=lab.size(used=0.6))
    assert lab.winner(cloud, stock=True) == 'a'


def test_capacity_decides_when_both_are_under_pressure():
    cloud = lab.cloud_of(
        a=(lab.size(), [PRESSURE]), b=(lab.size(used=0.6), [PRESSURE])
    )
    assert lab.winner(cloud, alone=True) == 'a'


def test_a_heavy_drain_trait_beats_every_preference():
    cloud = lab.cloud_of(
        a=(lab.size(), [SSD, 'CUSTOM_FAST', 'CUSTOM_DRAIN']),
        b=lab.size(used=0.9),
    )
    flavor = lab.flavor(
        {f'trait:{SSD}': 'preferred', 'trait:CUSTOM_FAST': 'preferred'}
    )
    assert lab.winner(cloud, flavor, avoided_traits='CUSTOM_DRAIN:1') == 'a'
    assert lab.winner(cloud, flavor, avoided_traits='CUSTOM_DRAIN:10') == 'b'


@pytest.mark.parametrize('kind', ['vgpu', 'pci', 'pci outside placement'])
def test_plain_servers_stay_off_idle_gpus_while_others_have_room(kind):
    cloud = lab.cloud_of(a=lab.size(256, 1024), b=lab.size(16, 64))
    for number in range(8):
        if kind == 'vgpu':
            cloud.add_provider(f'gpu{number}', {'VGPU': 4}, parent='a')
        else:
            lab.add_pci(cloud, 'a', f'gpu{number}', tracked=kind == 'pci')
    assert lab.winner(cloud, stock=True) == 'a'
    assert lab.in_turn(cloud, [lab.flavor(vcpus=4)] * 3) == ['b', 'b', 'a']


def test_idle_gpus_are_spared_where_every_host_has_idle_vfs():
    cloud = lab.cloud_of(a=lab.size(256, 1024), b=lab.size(used=0.4))
    lab.add_pci(cloud, 'a', 'gpu')
    for host in 'ab':
        lab.add_pci(cloud, host, f'{host}-nic', kind=lab.VF, total=128)
    assert lab.winner(cloud, stock=True) == 'a'
    assert lab.winner(cloud) == 'b'


@pytest.mark.parametrize('tracked', [True, False])
def test_one_gpu_fills_the_used_host_so_that_eight_still_fit(tracked):
    cloud = lab.cloud_of(a=lab.size(), b=lab.size(used=0.8))
    for host, used in (('a', 0), ('b', 7)):
        lab.add_pci(cloud, host, f'{host}-gpus', 0, lab.GPU, 8, used, tracked)
        lab.add_pci(cloud, host, f'{host}-nic', 0, lab.VF, 128, 0, tracked)
    flavors = [
        lab.flavor({'pci_passthrough:alias': f'gpu:{n}'}) for n in (1, 8)
    ]
    options = {'pci_in_placement': tracked}
    assert lab.in_turn(cloud, flavors, stock=True, **options) == ['a', None]
    assert lab.in_turn(cloud, flavors, **options) == ['b', 'a']


@pytest.mark.parametrize(
    ('busy', 'idle'), [('gpu0', 'gpu1'), ('gpu1', 'gpu0')]
)
def test_a_part_used_gpu_is_filled_unless_it_is_to_be_spread(busy, idle):
    cloud = lab.cloud_of(a=lab.size())
    for name in ('gpu0', 'gpu1'):
        cloud.add_provider(name, {'VGPU': (4, 3 * (name == busy))}, parent='a')
    [packed] = lab.boot(cloud, lab.flavor(VGPU))
    [spread] = lab.boot(cloud, lab.flavor(VGPU), resources='VGPU:1:spread')
    assert lab.devices(packed) == [busy]
    assert lab.devices(spread) == [idle]


def test_a_part_used_gpu_beats_a_fresh_one_on_a_much_emptier_host():
    cloud = lab.cloud_of(a=lab.size(256, 1024), b=lab.size(used=0.4))
    for name, used in (('a0', 4), ('a1', 0), ('b0', 1), ('b1', 0)):
        cloud.add_provider(name, {'VGPU': (4, used)}, parent=name[0])
    assert lab.winner(cloud, lab.flavor(VGPU), stock=True) == 'a'
    assert lab.devices(lab.boot(cloud, lab.flavor(VGPU))[0]) == ['b0']


def test_a_whole_gpu_host_is_kept_whole_though_its_cpus_are_busy():
    cloud = lab.cloud_of(a=lab.size(256, 1024, 0.5), b=lab.size(used=0.7))
    for host, used in (('a', 0), ('b', 7)):
        lab.add_pci(cloud, host, f'{host}-gpus', 0, lab.GPU, 8, used)
    flavor = lab.flavor({'pci_passthrough:alias': 'gpu:1'})
    assert lab.winner(cloud, flavor, stock=True) == 'a'
    assert lab.winner(cloud, flavor) == 'b'


def test_two_servers_of_a_whole_gpu_get_one_each():
    cloud = lab.cloud_of(a=lab.size())
    for name in ('gpu0', 'gpu1'):
        cloud.add_provider(name, {'VGPU': 4}, parent='a')
    flavor = lab.flavor({'resources:VGPU': '4'})
    assert lab.boot(cloud, flavor, 2, stock=True) == []
    booted = lab.boot(cloud, flavor, 2)
    assert sorted(map(lab.devices, booted)) == [['gpu0'], ['gpu1']]


def test_a_multi_create_spreads():
    cloud = lab.cloud_of(**{name: lab.size() for name in 'abcd'})
    hosts = [server.host for server in lab.boot(cloud, count=8, alone=True)]
    assert collections.Counter(hosts) == dict.fromkeys('abcd', 2)


def test_dedicated_cpus_count():
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [4], pcpus=64)
    lab.add_numa_host(cloud, 'b', [60], pcpus=64)
    flavor = lab.flavor(lab.PINNED, vcpus=4)
    assert lab.winner(cloud, flavor, alone=True) == 'b'
    assert lab.winner(cloud, flavor) == 'b'


def test_overcommitted_hosts_do_not_tie():
    def host(share):
        ram = Inventory(100_000, int(share * 100_000), 1.5)
        return {'VCPU': 32, 'MEMORY_MB': ram}

    weights = lab.standings(lab.cloud_of(a=host(1.05), b=host(1.45)))
    assert weights['a'].terms()['nova'] == pytest.approx(
        weights['b'].terms()['nova']
    )
    assert weights['a'].weight > weights['b'].weight + 0.1


def test_balance_looks_at_shares_not_amounts():
    cloud = lab.cloud_of(
        a={'VCPU': 64, 'MEMORY_MB': (2048 * lab.GIB, 1024 * lab.GIB)},
        b={'VCPU': 64, 'MEMORY_MB': 512 * lab.GIB},
    )
    flavor = lab.flavor(ram_gib=16)
    assert lab.winner(cloud, flavor, alone=True) == 'a'
    assert lab.winner(cloud, flavor, alone=True, strategy='balance') == 'b'


@pytest.mark.parametrize(
    'options', [{'strategy': 'pack'}, {'weight_multiplier': -1}]
)
def test_pack_leaves_room_for_a_large_server(options):
    cloud = lab.cloud_of(a=lab.size(16), b=lab.size(16))
    flavors = [lab.flavor(vcpus=vcpus) for vcpus in (6, 6, 12)]
    assert lab.in_turn(cloud, flavors, stock=True)[2] is None
    assert None not in lab.in_turn(cloud, flavors, alone=True, **options)


def test_a_negative_multiplier_still_avoids_pressure():
    cloud = lab.cloud_of(a=(lab.size(used=0.8), [PRESSURE]), b=lab.size())
    assert lab.winner(cloud, alone=True, weight_multiplier=-1) == 'b'


@pytest.mark.parametrize(
    'packing',
    [
        {'resource_provider_strategy': 'pack'},
        {'resource_provider_weight_multiplier': '-1'},
    ],
)
@pytest.mark.parametrize(('used', 'expected'), [(0.9, 'g'), (0.1, 'h')])
def test_the_direction_alone_favours_no_aggregate(packing, used, expected):
    """Of two equal hosts, the one that suits its own strategy wins."""
    cloud = lab.cloud_of(g=lab.size(used=used), h=lab.size(used=used))
    cloud.add_aggregate('G', ['g'], packing)
    cloud.add_aggregate('H', ['h'], {'resource_provider_strategy': 'spread'})
    assert lab.winner(cloud) == expected


def test_disk_counts_for_nothing_when_booting_from_a_volume():
    def host(ram_used, **more):
        return {'VCPU': 32, 'MEMORY_MB': (100_000, ram_used), **more}

    cloud = lab.cloud_of(a=host(80_000), b=host(20_000, DISK_GB=2000))
    pool = cloud.add_provider(
        'pool', {'DISK_GB': 500_000}, ['MISC_SHARES_VIA_AGGREGATE']
    )
    pool.aggregates.add(cloud.add_aggregate('shared', ['a'], {}).uuid)
    flavor = lab.flavor(disk_gb=1900)
    assert lab.winner(cloud, flavor, alone=True) == 'a'
    assert lab.winner(cloud, flavor, alone=True, spec={'is_bfv': True}) == 'b'


def test_identical_bare_metal_nodes_tie_exactly():
    cloud = lab.cloud_of(**{f'n{i}': {'CUSTOM_METAL': 1} for i in range(50)})
    for host in cloud.hosts:
        host.name = 'ironic'
    specs = {f'resources:{c}': '0' for c in ('VCPU', 'MEMORY_MB', 'DISK_GB')}
    found = lab.standings(
        cloud, lab.flavor({**specs, 'resources:CUSTOM_METAL': '1'})
    )
    assert len(found) == 50
    assert len({standing.weight for standing in found.values()}) == 1


@pytest.mark.parametrize('stock', [True, False])
@pytest.mark.parametrize(
    ('policy', 'expected'),
    [('soft-affinity', 'a'), ('soft-anti-affinity', 'b')],
)
def test_soft_affinity_holds_as_on_stock_nova(stock, policy, expected):
    member = uuid_for('member')
    cloud = lab.cloud_of(a=lab.size(used=0.04), b=lab.size())
    cloud.hosts[0].instances.append(member)
    objects.register_all()
    group = objects.InstanceGroup(
        uuid=member, name='g', policy=policy, members=[member], hosts=['a']
    )
    spec = {'instance_group': group}
    assert lab.winner(cloud, stock=stock, spec=spec) == expected


def test_an_extreme_request_leaves_no_trace():
    cloud = lab.cloud_of(
        a=lab.size(),
        b=lab.size(used=0.5),
        huge=({'VCPU': 4096, 'MEMORY_MB': 2**24}, [SSD]),
    )
    extreme = lab.flavor(
        {f'trait:{SSD}': 'preferred', f'rp_weigher:trait_weight.{SSD}': '100'},
        vcpus=4096,
    )
    ordinary = lab.flavor({f'trait:{SSD}': 'forbidden'})
    with lab.scheduler(cloud) as nova:
        decisions = nova.record().decisions
        assert nova.boot(nova.spec(extreme))
        nova.boot(nova.spec(ordinary))
    fresh = lab.standings(cloud, ordinary)
    assert {s.host: s.terms() for s in decisions[1].standings} == {
        host: standing.terms() for host, standing in fresh.items()
    }

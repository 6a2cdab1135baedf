"""What an operator or a tenant asked of Nova stays in force."""

import collections

import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.tests.functional.scheduler import lab

BOTH = pytest.mark.parametrize('stock', [True, False])
VGPU = lab.flavor({'resources:VGPU': '1'})
STACKING = {f'{w}_weight_multiplier': -1.0 for w in ('ram', 'cpu', 'disk')}
OFF = {'soft_anti_affinity_weight_multiplier': 0.0}


def with_gpus(hosts, **sizes):
    cloud = lab.cloud_of(**{name: lab.size() for name in 'abc'} | sizes)
    for host in hosts:
        cloud.add_provider(f'{host}0', {'VGPU': 8}, parent=host)
    return cloud


def members_on(cloud, flavor, policy, servers, batch=1, **options):
    group = lab.server_group(policy)
    with lab.scheduler(cloud, **options) as nova:
        return collections.Counter(
            booted.host
            for _ in range(servers // batch)
            for booted in lab.boot_members(nova, flavor, group, batch)
        )


@BOTH
@pytest.mark.parametrize('batch', [1, 3])
@pytest.mark.parametrize(
    ('gpus', 'flavor'), [('abc', VGPU), ('ab', lab.flavor())]
)
def test_soft_anti_affinity_outranks_devices(stock, batch, gpus, flavor):
    found = members_on(
        with_gpus(gpus), flavor, 'soft-anti-affinity', 6, batch, stock=stock
    )
    assert found == dict.fromkeys('abc', 2)


@BOTH
def test_soft_affinity_outranks_devices(stock):
    cloud = with_gpus('ab')
    cloud.hosts[0].instances.append(member := uuid_for('earlier'))
    group = lab.server_group('soft-affinity', [member])
    with lab.scheduler(cloud, stock=stock) as nova:
        assert lab.boot_members(nova, lab.flavor(), group)[0].host == 'a'


def test_a_trait_outranks_it_and_it_holds_among_those_hosts():
    fast = (lab.size(64, 512), ['CUSTOM_FAST'])
    flavor = lab.flavor({'trait:CUSTOM_FAST': 'preferred'})
    cloud = with_gpus('a', a=fast, b=fast)
    found = members_on(cloud, flavor, 'soft-anti-affinity', 8, 8)
    assert found == {'a': 4, 'b': 4}


@pytest.mark.parametrize('how', ['option', 'aggregate', 'not loaded'])
def test_not_if_the_operator_turned_that_weigher_off(how):
    cloud = with_gpus('ab')
    if how == 'aggregate':
        cloud.add_aggregate('all', 'abc', dict.fromkeys(OFF, '0'))
    options = {'novas': OFF if how == 'option' else {}}
    options['alone'] = how == 'not loaded'
    found = members_on(cloud, lab.flavor(), 'soft-anti-affinity', 3, **options)
    assert found == {'c': 3}


def test_a_subset_never_loses_the_preferred_trait():
    cloud = lab.cloud_of(**{str(n): lab.size() for n in range(9)})
    cloud.add_host('ssd', lab.size(), ['STORAGE_DISK_SSD'])
    flavor = lab.flavor({'trait:STORAGE_DISK_SSD': 'preferred'})
    given = (cloud, 12, flavor)
    subset = {'host_subset_size': 3}
    assert len(lab.first_choices(*given, novas=subset, stock=True)) == 3
    assert lab.first_choices(*given, novas=subset) == {'ssd'}


def test_a_subset_scatters_over_the_hosts_that_are_as_good():
    cloud = with_gpus('a', c=lab.size(used=0.5), d=lab.size(64))
    cloud.add_host('e', lab.size(), ['CUSTOM_PRESSURE_CPU'])
    subset = {'host_subset_size': 10}
    assert lab.first_choices(cloud, 24, novas=subset, stock=True) == {*'abcde'}
    assert lab.first_choices(cloud, 24, novas=subset) == {*'bcd'}


@BOTH
def test_shuffling_is_not_undone_by_a_cpu_flag(stock):
    flagged = (lab.size(), ['HW_CPU_X86_AVX2'])
    cloud = lab.cloud_of(a=lab.size(), **dict.fromkeys('bcdefgh', flagged))
    cloud.add_host('smaller', lab.size(16))
    shuffle = {'shuffle_best_same_weighed_hosts': True}
    found = lab.first_choices(cloud, 24, novas=shuffle, stock=stock)
    assert len(found) >= 6
    assert 'smaller' not in found


def fullness():
    return lab.cloud_of(
        **{f'{used}%': lab.size(100, 100, used / 100) for used in (0, 80, 90)}
    )


@BOTH
@pytest.mark.parametrize('how', ['option', 'aggregate'])
def test_capacity_follows_novas_negative_multipliers(stock, how):
    cloud = fullness()
    if how == 'aggregate':
        hosts = [host.name for host in cloud.hosts]
        cloud.add_aggregate('all', hosts, dict.fromkeys(STACKING, '-1'))
    novas = STACKING if how == 'option' else {}
    flavor = lab.flavor(vcpus=8, ram_gib=8, disk_gb=400)
    assert lab.winner(cloud, flavor, stock=stock, novas=novas) == '90%'


@pytest.mark.parametrize(
    ('options', 'expected'),
    [({'strategy': 'spread'}, '80%'), ({'weight_multiplier': -1}, '90%')],
)
def test_our_own_direction_is_not_turned_round_by_novas(options, expected):
    flavor = lab.flavor(vcpus=8, ram_gib=8, disk_gb=400)
    assert (
        lab.winner(fullness(), flavor, novas=STACKING, **options) == expected
    )


@BOTH
@pytest.mark.parametrize('policy', ['affinity', 'soft-affinity'])
@pytest.mark.parametrize('batch', [1, 3])
def test_packing_does_not_split_a_group_that_wants_one_host(
    stock, policy, batch
):
    cloud = with_gpus('ab', b=lab.size(used=0.5))
    cloud.providers[uuid_for('b0')].inventories['VGPU'].used = 6
    assert lab.winner(cloud, VGPU) == 'b'
    assert members_on(cloud, VGPU, policy, 3, batch, stock=stock) == {'a': 3}

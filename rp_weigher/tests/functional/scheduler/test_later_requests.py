"""What one placement must not cost the requests that follow."""

import collections
import random

from nova import objects
from nova.scheduler import weights
import pytest

from rp_weigher.cloud.data import Cloud, Flavor, Inventory, PciPool, uuid_for
from rp_weigher.conf import mix_profile
from rp_weigher.tests.functional.scheduler import lab


def gpu_flavor(vcpus, gib, gpus):
    return lab.flavor({'resources:VGPU': str(gpus)}, vcpus, gib)


def last_hosts(refused=None, count=1):
    """Of 44 boots, after another tenant has been refused at the 20th."""
    cloud = lab.cloud_of(**{f'h{n}': lab.size(128, 1024) for n in range(12)})
    for host in cloud.hosts:
        cloud.add_provider(f'{host.name}-gpu', {'VGPU': 8}, parent=host.name)
    sizes = [(8, 64, 1), (40, 64, 1), (24, 128, 2), (48, 256, 4)]
    drawn = random.Random(1).choices(sizes, [6, 2, 2, 1], k=44)
    hosts = []
    with lab.scheduler(cloud) as nova:
        for number, size in enumerate(drawn):
            if refused and number == 20:
                spec = nova.spec(gpu_flavor(*refused), project_id='other')
                assert not nova.boot(spec, count)
            [booted] = nova.boot(nova.spec(gpu_flavor(*size)))
            hosts.append(booted.host)
    return hosts[20:]


def test_a_refused_request_moves_no_other_server():
    undisturbed = last_hosts()
    assert last_hosts((120, 16, 1), 32) == undisturbed
    assert last_hosts((8, 64, 256)) == undisturbed


@pytest.mark.parametrize('has_zones', [False, True])
@pytest.mark.parametrize('used', [4, 7])
def test_a_new_worker_keeps_whole_hosts_whole(used, has_zones):
    cloud = Cloud()
    for name, cpus, gib, gpus in [
        ('empty', 0, 0, 0),
        ('full', 120, 512, 8),
        ('half', 64, 256, used),
        ('other', 0, 0, 0),
    ]:
        ram = 1024 * lab.GIB, gib * lab.GIB
        cloud.add_host(name, {'VCPU': (128, cpus), 'MEMORY_MB': ram})
        for slot in range(8):
            held = {'PGPU': (1, int(slot < gpus))}
            cloud.add_provider(f'{name}{slot}', held, parent=name)
    for zone, hosts in {'a': ['empty', 'half'], 'b': ['other']}.items():
        metadata = {'availability_zone': zone} if has_zones else {}
        cloud.add_aggregate(zone, hosts, metadata)
    flavor = lab.flavor({'resources:PGPU': '1'}, 32, 64)
    assert lab.winner(cloud, flavor, stock=True) in ('empty', 'other')
    assert lab.winner(cloud, flavor) == 'half'


@pytest.mark.parametrize('strategy', ['pack', 'defragment'])
@pytest.mark.parametrize('on_aggregate', [False, True])
def test_a_strategy_packs_with_no_other_option(strategy, on_aggregate):
    cloud = lab.cloud_of(**{name: lab.size() for name in 'abcdef'})
    flavors, options = [lab.flavor(None, 4, 16, 20)] * 12, {}
    if on_aggregate:
        metadata = {'resource_provider_strategy': strategy}
        cloud.add_aggregate('all', 'abcdef', metadata)
    else:
        options['strategy'] = strategy
    assert len(set(lab.in_turn(cloud, flavors, stock=True))) == 6
    assert len(set(lab.in_turn(cloud, flavors, **options))) == 2


def test_a_cloud_with_no_devices_pays_no_price_for_room():
    cloud = lab.cloud_of(a=lab.size(256, 1024, 0.8), b=lab.size(16, 64))
    assert lab.winner(cloud, stock=True) == lab.winner(cloud) == 'a'
    cloud.add_host('gpu', lab.size(4, 8))
    cloud.add_provider('card', {'VGPU': 8}, parent='gpu')
    assert lab.winner(cloud) == 'b'


class BusyWeigher(weights.BaseHostWeigher):
    def weight_multiplier(self, host_state):
        return 3.0

    def _weigh_object(self, host_state, spec):
        return -host_state.metrics[0].value


@pytest.mark.parametrize('own_class', [False, True])
@pytest.mark.parametrize(
    ('gpu_boots', 'vcpus'), [(0, 2), (0, 16), (20, 2), (20, 16)]
)
def test_the_operators_own_weigher_is_not_drowned(own_class, gpu_boots, vcpus):
    cloud = lab.cloud_of(busy=lab.size(64, 256), idle=lab.size(64, 256))
    cloud.add_provider('card', {'VGPU': 8}, parent='idle')
    metrics = {'weight_setting': ['cpu.percent=-1.0'], 'weight_multiplier': 3}
    classes = [*lab.local_scheduler.WITH_PLUGIN, f'{__name__}.BusyWeigher']
    options = {'nova': {'metrics': metrics}}
    if own_class:
        options = {'novas': {'weight_classes': classes}}
    with lab.scheduler(cloud, **options) as nova:
        manager = nova.manager.host_manager
        load = manager.get_host_states_by_uuids

        def measured(*args):
            for state in load(*args):
                percent = 98 if state.host == 'busy' else 5
                state.metrics = [
                    objects.MonitorMetric(name='cpu.percent', value=percent)
                ]
                yield state

        manager.get_host_states_by_uuids = measured
        for _ in range(gpu_boots):
            assert nova.boot(nova.spec(gpu_flavor(8, 32, 1)))
            nova.load(cloud)
        plain = lab.flavor(vcpus=vcpus)
        assert nova.boot(nova.spec(plain))[0].host == 'idle'


def with_pools(**models):
    cloud = lab.cloud_of(**{name: lab.size(64, 256) for name in models})
    for host in cloud.hosts:
        for model, count in models[host.name].items():
            host.pci_pools.append(PciPool(*model.split(':'), count=count))
    return cloud


def test_a_card_with_four_functions_is_one_card():
    functions = ['10de:1e30', '10de:10f7', '10de:1ad6', '10de:1ad7']
    cloud = with_pools(eight={'10de:2330': 8}, one=dict.fromkeys(functions, 1))
    assert lab.winner(cloud, pci_in_placement=False) == 'one'


@pytest.mark.parametrize(
    ('model', 'is_spared'),
    [
        ('1077:2532', True),  # Fibre Channel
        ('10df:f400', True),
        ('1137:0045', True),  # FCoE
        ('1425:5501', True),  # iSCSI
        ('1dd8:1005', True),  # NVMe
        ('1077:8070', False),
        ('10df:0720', False),
        ('1137:0043', False),
        ('1425:5401', False),
    ],
)
def test_a_storage_adapter_of_a_maker_of_nics_is_no_nic(model, is_spared):
    cloud = with_pools(adapter={model: 2}, general={})
    cloud.providers[uuid_for('general')].inventories['VCPU'].used = 32
    novas = {'pci_weight_multiplier': 0}
    found = lab.winner(cloud, novas=novas, pci_in_placement=False)
    assert found == ('general' if is_spared else 'adapter')


def test_soft_anti_affinity_counts_all_of_an_ironic_services_nodes():
    cloud = Cloud()
    for service, gib in (('a', 512), ('b', 256), ('c', 128)):
        for number in range(4):
            node = cloud.add_host(
                f'{service}{number}', lab.size(32, gib) | {'CUSTOM_METAL': 1}
            )
            node.name = service
    specs = {f'resources:{c}': '0' for c in ('VCPU', 'MEMORY_MB', 'DISK_GB')}
    flavor = Flavor('metal', 1, 1, 0, specs | {'resources:CUSTOM_METAL': '1'})
    with lab.scheduler(cloud) as nova:
        group = lab.server_group('soft-anti-affinity')
        booted = lab.boot_members(nova, flavor, group, 6)
    services = collections.Counter(each.host[0] for each in booted)
    assert services == dict.fromkeys('abc', 2)


GPU_AND_NIC = {
    'resources1:VGPU': '1',
    'resources2:CUSTOM_NIC': '1',
    'group_policy': 'none',
}


def near_and_far(near, far):
    """The numbers are each host's vCPUs for each CPU."""
    cloud = Cloud()
    for name, per_cpu in {'near': near, 'far': far}.items():
        cpus = Inventory(64, int(64 * per_cpu), 16)
        cloud.add_host(name, lab.size(64, 256) | {'VCPU': cpus})
        cloud.add_aggregate(name, [name], {'rack': name})
        for kind, node in {'VGPU': 0, 'CUSTOM_NIC': name == 'far'}.items():
            traits = [f'CUSTOM_NUMA_NODE_{node:d}']
            cloud.add_provider(f'{name}-{kind}', {kind: 8}, traits, name)
    return cloud


@pytest.mark.parametrize(
    ('rule', 'near', 'far', 'expected'),
    [
        ('same_numa(1:2)', 15, 0, 'near'),
        ('!same_numa(1:2)', 0, 15, 'far'),
        # Both hosts meet this one.
        ('group_distance(1:2)=2', 2.2, 2, 'near'),
        ('group_distance(1:2)=2', 4, 2, 'far'),
    ],
)
def test_a_device_rule_comes_before_room_and_room_before_locality(
    rule, near, far, expected
):
    flavor = lab.flavor(GPU_AND_NIC | {'rp_weigher:prefer': rule})
    [booted] = lab.boot(near_and_far(near, far), flavor)
    assert booted.host == expected


@pytest.mark.parametrize(
    ('rule', 'multiplier', 'expected'),
    [
        ('same_numa(1:2)', 1, 20),
        ('same_numa(1:2)', 0, 50),
        ('same_numa(1:missing)', 1, 50),
    ],
)
def test_locality_shrinks_only_for_a_device_rule_that_counts(
    rule, multiplier, expected
):
    flavor = lab.flavor(GPU_AND_NIC | {'rp_weigher:prefer': rule})
    found = lab.standings(
        near_and_far(0, 0), flavor, affinity_multiplier=multiplier
    )
    assert found['near'].terms()['locality'] == expected


class FarWeigher(BusyWeigher):
    def _weigh_object(self, host_state, spec):
        return host_state.host == 'far'


@pytest.mark.parametrize(
    ('rule', 'near', 'far', 'expected'),
    [
        ('same_numa(1:2)', 15, 0, 'near'),
        ('group_distance(1:2)=2', 2.2, 2, 'far'),
    ],
)
def test_an_own_weigher_is_heard_among_the_hosts_that_meet_a_device_rule(
    rule, near, far, expected
):
    flavor = lab.flavor(GPU_AND_NIC | {'rp_weigher:prefer': rule})
    classes = [*lab.local_scheduler.WITH_PLUGIN, f'{__name__}.FarWeigher']
    cloud, novas = near_and_far(near, far), {'weight_classes': classes}
    assert lab.winner(cloud, flavor, novas=novas) == expected


@pytest.mark.parametrize(
    ('near', 'far', 'expected'),
    [
        (0, 15, ['near', 'far']),
        (2.2, 2, ['near', 'far']),
        (4, 2, ['far', 'near']),
    ],
)
@pytest.mark.parametrize('by', ['soft-anti-affinity', 'racks'])
def test_a_group_comes_before_room_and_room_before_locality(
    by, near, far, expected
):
    cloud, specs = near_and_far(near, far), dict(GPU_AND_NIC)
    if by == 'racks':
        specs['rp_weigher:prefer'] = 'apart(rack)'
        booted = lab.boot(
            cloud, lab.flavor(specs), 2, topology_levels=['rack']
        )
    else:
        with lab.scheduler(cloud) as nova:
            group = lab.server_group(by)
            booted = lab.boot_members(nova, lab.flavor(specs), group, 2)
    assert [each.host for each in booted] == expected


SSD = 'aggregate_instance_extra_specs:disk'


@pytest.mark.parametrize(
    ('specs', 'is_filtered', 'expected'),
    [
        ({SSD: 'ssd'}, True, [('disk=ssd',)]),
        ({'disk': '<or> tape <or> ssd'}, True, [('disk=ssd',)]),
        ({}, True, []),
        ({SSD: 'ssd'}, False, []),
    ],
)
def test_it_learns_which_aggregate_a_flavor_needs(
    specs, is_filtered, expected
):
    cloud = lab.cloud_of(**dict.fromkeys('abcd', lab.size()))
    cloud.add_provider('gpu', {'VGPU': 1}, parent='d')
    cloud.add_aggregate('fast', 'a', {'disk': 'nvme, ssd'})
    filters = ['AggregateInstanceExtraSpecsFilter'] * is_filtered
    with lab.scheduler(cloud, novas={'enabled_filters': filters}) as nova:
        for flavor in lab.flavor(), lab.flavor(specs):
            assert nova.boot(nova.spec(flavor))
        mix = nova.weigher.learner.mix
    assert [need.metadata for need in mix.needs] == expected
    assert mix_profile.from_json(mix.to_json()) == mix

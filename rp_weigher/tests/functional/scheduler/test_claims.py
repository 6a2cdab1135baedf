"""The best candidate is the one claimed, on every path through Nova."""

import concurrent.futures
import json

from nova import objects
from nova.scheduler import manager
import pytest

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.tests.functional.scheduler import lab

VGPU = lab.flavor({'resources:VGPU': '1'})
SERVER = uuid_for('server')
SHARES = 'MISC_SHARES_VIA_AGGREGATE'


def gpu_cloud(hosts='abc'):
    """On each host, GPU 5 of 8 is the part-used one."""
    cloud = lab.cloud_of(**{name: lab.size() for name in hosts})
    for host in hosts:
        for number in range(8):
            gpu = {'VGPU': (4, int(number == 5))}
            cloud.add_provider(f'{host}{number}', gpu, parent=host)
    return cloud


def device_of(cloud, selection):
    claim = json.loads(selection.allocation_request)
    names = {cloud.providers[uuid].name for uuid in claim['allocations']}
    return (names - {selection.nodename}).pop()


def test_alternates_get_their_best_device_too():
    cloud = gpu_cloud()
    with lab.scheduler(cloud) as nova:
        [choices] = nova.select(nova.spec(VGPU), [SERVER])
    assert sorted(device_of(cloud, c) for c in choices) == ['a5', 'b5', 'c5']


def test_a_forced_host_gets_its_best_device():
    [booted] = lab.boot(gpu_cloud(), VGPU, spec={'force_hosts': ['b']})
    assert lab.devices(booted) == ['b5']


def test_a_requested_destination_gets_its_best_device():
    objects.register_all()
    spec = {'requested_destination': objects.Destination(host='c', node='c')}
    assert lab.devices(lab.boot(gpu_cloud(), VGPU, spec=spec)[0]) == ['c5']


def test_the_last_host_left_gets_its_best_device():
    [booted] = lab.boot(gpu_cloud(), VGPU, spec={'ignore_hosts': ['a', 'b']})
    assert lab.devices(booted) == ['c5']


def test_a_multi_create_fills_one_device_before_the_next():
    booted = lab.boot(gpu_cloud('a'), VGPU, 7)
    used = [lab.devices(server)[0] for server in booted]
    assert used[:3] == ['a5'] * 3
    assert len(set(used[3:])) == 1


def test_a_multi_create_that_cannot_fit_leaves_no_allocation():
    cloud = gpu_cloud('a')
    whole = lab.flavor({'resources:VGPU': '4'})
    with lab.scheduler(cloud) as nova:
        assert nova.boot(nova.spec(whole), 8) == []
        assert len(nova.boot(nova.spec(whole), 7)) == 7


@pytest.mark.parametrize(
    ('hosts', 'free'), [('a', {'a2'}), ('ab', {'a2'}), ('ab', {'a2', 'b2'})]
)
def test_losing_the_race_for_a_device_moves_on_to_the_next(
    hosts, free, monkeypatch
):
    """Placement's answer is stale: others have since filled all but these."""
    stale, now = gpu_cloud(hosts), gpu_cloud(hosts)
    for provider in now.providers.values():
        if provider.parent and provider.name not in free:
            provider.inventories['VGPU'].used = 4
    with lab.scheduler(stale) as nova:
        client = nova.manager.placement_client
        ask = client.get_allocation_candidates

        def ask_then_lose(*args):
            answer = ask(*args)
            nova.placement.load(now)
            return answer

        monkeypatch.setattr(client, 'get_allocation_candidates', ask_then_lose)
        [choices] = nova.select(nova.spec(VGPU), [SERVER])
    assert device_of(stale, choices[0]) in free
    # The order after a lost claim is drawn, so a full host may go untried.
    assert len(free) <= len(choices) <= len(hosts)


def shared_disk_cloud():
    cpu_and_ram = {'VCPU': 32, 'MEMORY_MB': 128 * lab.GIB}
    cloud = lab.cloud_of(a=cpu_and_ram, b=cpu_and_ram)
    shared = cloud.add_aggregate('shared', ['a', 'b'], {})
    for name, traits in (('fast', ['STORAGE_DISK_SSD']), ('slow', [])):
        pool = cloud.add_provider(name, {'DISK_GB': 100}, [SHARES, *traits])
        pool.aggregates.add(shared.uuid)
    return cloud


def test_a_claim_on_a_shared_pool_counts_on_every_host():
    flavor = lab.flavor({'trait:STORAGE_DISK_SSD': 'preferred'}, disk_gb=60)
    booted = lab.boot(shared_disk_cloud(), flavor, 2)
    assert [lab.devices(server) for server in booted] == [['fast'], ['slow']]


def spy_on_summaries(nova):
    seen = {}
    weigh = nova.manager.host_manager.get_weighed_hosts

    def spy(hosts, spec):
        for host in hosts:
            summaries = getattr(host, 'provider_summaries', ())
            seen[host.host] = {nova.cloud.providers[u].name for u in summaries}
        return weigh(hosts, spec)

    nova.manager.host_manager.get_weighed_hosts = spy
    return seen


def test_each_host_gets_its_tree_and_the_pools_it_uses():
    cloud = shared_disk_cloud()
    cloud.add_provider('a-gpu', {'VGPU': 1}, parent='a')
    with lab.scheduler(cloud) as nova:
        seen = spy_on_summaries(nova)
        nova.boot(nova.spec(lab.flavor(disk_gb=1)))
        assert seen['b'] == {'b', 'fast', 'slow'}
        nova.boot(nova.spec(lab.flavor()))
        assert seen == {'a': {'a', 'a-gpu'}, 'b': {'b'}}


def test_installing_twice_wraps_once_and_stock_stays_stock():
    with lab.scheduler(gpu_cloud()):
        wrapped = manager.SchedulerManager._get_all_host_states
    with lab.scheduler(gpu_cloud()):
        assert manager.SchedulerManager._get_all_host_states is wrapped
    with lab.scheduler(gpu_cloud(), stock=True) as nova:
        seen = spy_on_summaries(nova)
        assert nova.boot(nova.spec(lab.flavor({'rp_weigher:require': '?'})))
    assert seen == {'a': set(), 'b': set(), 'c': set()}


def test_the_class_path_works_and_listing_us_twice_counts_once():
    def weights(*classes):
        nova = {'filter_scheduler': {'weight_classes': list(classes)}}
        cloud = lab.cloud_of(a=lab.size(), b=lab.size(used=0.5))
        found = lab.standings(cloud, nova=nova)
        return {host: standing.weight for host, standing in found.items()}

    once = weights('rp_weigher.ResourceProviderWeigher')
    assert once['a'] > once['b'] > 0
    assert once == weights(
        'rp_weigher.all_weighers', 'rp_weigher.ResourceProviderWeigher'
    )


def test_a_rebuild_passes_through():
    spec = {
        'scheduler_hints': {'_nova_check_type': ['rebuild']},
        'force_hosts': ['b'],
    }
    with lab.scheduler(gpu_cloud()) as nova:
        [[selection]] = nova.select(nova.spec(VGPU, **spec), [SERVER])
    assert selection.service_host == 'b'


def test_amounts_come_from_the_candidate_not_the_flavor():
    def host(vcpus_used, gold_used):
        return {
            'VCPU': (64, vcpus_used),
            'CUSTOM_GOLD': (16, gold_used),
            'MEMORY_MB': 128 * lab.GIB,
        }

    cloud = lab.cloud_of(a=host(0, 8), b=host(62, 0))
    specs = {'resources:VCPU': '0', 'resources:CUSTOM_GOLD': '2'}
    assert lab.winner(cloud, lab.flavor(specs), alone=True) == 'b'


def test_the_fallback_to_vcpu_is_never_taken_on_a_host_with_pcpu():
    cloud = Cloud()
    host = lab.add_numa_host(cloud, 'a', [4])
    roomy = Inventory(1000)
    cloud.providers[host.uuid].inventories['VCPU'] = roomy
    [booted] = lab.boot(cloud, lab.flavor(lab.PINNED, vcpus=4))
    assert booted.allocations['a'] == {'PCPU': 4, 'MEMORY_MB': 4096}


def test_the_fallback_to_vcpu_works_on_a_host_without_pcpu():
    cloud = Cloud()
    inventories = cloud.providers[
        lab.add_numa_host(cloud, 'a', [16]).uuid
    ].inventories
    inventories['VCPU'] = inventories.pop('PCPU')
    [booted] = lab.boot(cloud, lab.flavor(lab.PINNED, vcpus=4))
    assert booted.allocations['a'] == {'VCPU': 4, 'MEMORY_MB': 4096}


@pytest.mark.parametrize(('amount', 'boots'), [(1, False), (2, True)])
def test_part_of_a_pcie_group_is_never_claimed(amount, boots):
    cloud = lab.cloud_of(a=lab.size())
    cloud.add_provider('pair', {'CUSTOM_PCIE_GROUP_PAIR': 2}, parent='a')
    profile = lab.group('device_profile_0', CUSTOM_PCIE_GROUP_PAIR=amount)
    spec = {'groups': [profile]}
    assert lab.boot(cloud, spec=spec, stock=True)
    assert bool(lab.boot(cloud, spec=spec)) is boots


def test_a_trait_can_be_preferred_for_one_group():
    cloud = lab.cloud_of(a=lab.size())
    for name in ('NEW', 'OLD', 'PLAIN'):
        cloud.add_provider(name, {'VGPU': 1}, [f'CUSTOM_{name}'], 'a')
    specs = {
        'resources1:VGPU': '1',
        'resources2:VGPU': '1',
        'group_policy': 'none',
        'trait2:CUSTOM_NEW': 'preferred',
        'trait1:CUSTOM_OLD': 'avoided',
    }
    [booted] = lab.boot(cloud, lab.flavor(specs))
    assert booted.mappings == {'': ['a'], '1': ['PLAIN'], '2': ['NEW']}


def test_concurrent_requests_do_not_see_each_other():
    names = [f'H{number}' for number in range(6)]
    cloud = lab.cloud_of(
        **{name: (lab.size(), [f'CUSTOM_{name}']) for name in names}
    )
    with lab.scheduler(cloud) as nova:

        def boot(name):
            flavor = lab.flavor({f'trait:CUSTOM_{name}': 'preferred'})
            return [server.host for server in nova.boot(nova.spec(flavor), 2)]

        with concurrent.futures.ThreadPoolExecutor(6) as pool:
            results = list(pool.map(boot, names * 3))
    assert results == [[name, name] for name in names * 3]


@pytest.mark.parametrize('policy', ['soft-affinity', 'anti-affinity'])
def test_a_multi_create_that_fails_our_way_is_tried_in_novas(policy, caplog):
    """Group 1 prefers the pool that group 2 needs for the second server."""
    cloud = lab.cloud_of(a=lab.size(), b=lab.size())
    shared = cloud.add_aggregate('shared', 'ab', {})
    for name, traits in (('plain', []), ('fast', ['CUSTOM_FAST'])):
        pool = cloud.add_provider(name, {'CUSTOM_LUN': 2}, [SHARES, *traits])
        pool.aggregates.add(shared.uuid)
    specs = {f'resources{n}:CUSTOM_LUN': '1' for n in '12'} | {
        'trait1:CUSTOM_FAST': 'preferred',
        'trait2:CUSTOM_FAST': 'required',
        'group_policy': 'none',
    }
    for stock in (True, False):
        novas = {'enabled_filters': ['ServerGroupAntiAffinityFilter']}
        with lab.scheduler(cloud, stock=stock, novas=novas) as nova:
            client = nova.manager.placement_client
            ask = client.get_allocation_candidates

            def plain_first(*args, ask=ask):
                """Placement's order is arbitrary; this one lets stock fit."""
                claims, *rest = ask(*args)
                return sorted(
                    claims, key=lambda c: -len(c['allocations'])
                ), *rest

            client.get_allocation_candidates = plain_first
            # As with track_instance_changes, the lists outlive a request.
            lists = {uuid: {} for uuid in nova.computes}
            nova.computes.instances = lambda node, lists=lists: lists[
                node.uuid
            ]
            group = lab.server_group(policy)
            booted = lab.boot_members(nova, lab.flavor(specs), group, 2)
        assert [lab.devices(b) for b in booted] == [['fast', 'plain']] * 2
        assert sum(map(len, lists.values())) == 2
    assert 'skipping our rules' in caplog.text

"""Requests for several devices, of which Placement lists every permutation."""

import collections

from nova.scheduler import filters
import pytest

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.nova_plugin.hosts import narrowing
from rp_weigher.scoring.search import builder
from rp_weigher.scoring.search import search
from rp_weigher.scoring.search import walk
from rp_weigher.tests.functional.scheduler import lab


def gpu_hosts(names, nics=0, free_pcpus=(16, 16), per_switch=2):
    """Each has 8 GPUs, half of them on each node."""
    cloud = Cloud()
    for host in names:
        lab.add_numa_host(cloud, host, free_pcpus)
        cloud.providers[uuid_for(host)].inventories['VCPU'] = Inventory(64)
        for name, kind, count in (('gpu', lab.GPU, 8), ('nic', lab.VF, nics)):
            for slot in range(count):
                switch = [f'CUSTOM_PCIE_SWITCH_{slot // per_switch}']
                device = f'{host}-{name}{slot}'
                lab.add_pci(
                    cloud, host, device, slot // 4, kind, traits=switch
                )
    return cloud


def asking(aliases, **specs):
    specs = {key.replace('__', ':'): value for key, value in specs.items()}
    return lab.flavor(
        {'pci_passthrough:alias': aliases, 'group_policy': 'none', **specs}
    )


def slots(booted):
    return sorted(int(name[-1]) for name in lab.devices(booted))


def take(nova, *devices):
    """As a rival's claim would."""
    allocations = {
        uuid_for(name): {'resources': {lab.GPU_CLASS: 1}} for name in devices
    }
    assert nova.manager.placement_client.claim_resources(
        nova.context(),
        uuid_for(f'rival on {devices}'),
        {'allocations': allocations},
        'project',
        'user',
        '1.36',
    )


def test_eight_gpus_and_eight_nics_need_no_permutations():
    with lab.scheduler(gpu_hosts('abcd', nics=8)) as nova:
        asked = lab.spy_on_placement(nova)
        [booted] = nova.boot(nova.spec(asking('gpu:8,vf:8')))
    assert len(lab.devices(booted)) == 16
    assert booted.server
    assert [len(claims) for _, claims in asked] == [4 * 8]


def test_without_accelerate_the_query_is_novas():
    def queries(**options):
        with lab.scheduler(gpu_hosts('a'), **options) as nova:
            asked = lab.spy_on_placement(nova)
            assert nova.boot(nova.spec(asking('gpu:4')))
        return [(lab.suffixed_groups(url), len(c)) for url, c in asked]

    assert queries(accelerate=False) == queries(stock=True) == [(4, 1000)]
    assert queries() == [(1, 8)]


@pytest.mark.parametrize('aliases', ['gpu:1', 'gpu:2', 'gpu:4'])
def test_the_limit_is_on_hosts(aliases):
    limit = {'scheduler': {'max_placement_results': 3}}
    ranked = lab.standings(gpu_hosts('abcde'), asking(aliases), nova=limit)
    assert len(ranked) == 3


def test_a_hard_rule_is_met_wherever_the_list_would_be_cut():
    flavor = asking(
        'gpu:2,vf:2', rp_weigher__require='same_switch(pci.gpu:pci.vf)'
    )
    limit = {'scheduler': {'max_placement_results': 1}}
    booted = lab.boot(gpu_hosts('a', nics=8), flavor, count=4, nova=limit)
    assert sorted(map(slots, booted)) == [
        [n, n, n + 1, n + 1] for n in (0, 2, 4, 6)
    ]


def test_a_hard_rule_that_cannot_be_met_is_named():
    rule = 'same_switch(pci.gpu)'
    with lab.scheduler(gpu_hosts('a')) as nova:
        refusals = nova.record().refusals
        assert not nova.boot(
            nova.spec(asking('gpu:4', rp_weigher__require=rule))
        )
    assert refusals[0].removed == {'a': rule}


def test_among_thousands_of_ways_it_finds_pairs_on_one_switch():
    cloud = gpu_hosts('a', nics=8, per_switch=1)
    limit = {'scheduler': {'max_placement_results': 10}}
    [booted] = lab.boot(cloud, asking('gpu:4,vf:4'), nova=limit)
    assert slots(booted) in (
        [0, 0, 1, 1, 2, 2, 3, 3],
        [4, 4, 5, 5, 6, 6, 7, 7],
    )


def test_more_are_built_when_a_filter_refuses_the_first(monkeypatch):
    """The first way has the devices of one node, whichever that is."""
    monkeypatch.setattr(
        builder.Builder,
        'best_few',
        lambda self, *_: builder.Built([next(iter(self.walk()))], False),
    )
    flavor = asking(
        'gpu:4', **lab.PINNED, hw__pci_numa_affinity_policy='required'
    )
    for free, expected in (((16, 0), [0, 1, 2, 3]), ((0, 16), [4, 5, 6, 7])):
        with lab.scheduler(gpu_hosts('a', free_pcpus=free)) as nova:
            asked = lab.spy_on_placement(nova)
            [booted] = nova.boot(nova.spec(flavor))
        assert slots(booted) == expected
        assert all(lab.suffixed_groups(url) == 1 for url, _ in asked)


def test_a_search_that_gives_up_leaves_it_to_placement(monkeypatch):
    monkeypatch.setattr(walk, 'MAX_DEAD_ENDS', 0)
    monkeypatch.setattr(narrowing, 'NARROW_ABOVE', 0)
    cloud = gpu_hosts('a', per_switch=1)
    # The only two that share a switch come last.
    last = sorted(uuid_for(f'a-gpu{slot}') for slot in range(8))[-2:]
    for uuid in last:
        cloud.providers[uuid].traits.add('CUSTOM_PCIE_SWITCH_BOTH')
    flavor = asking('gpu:2', rp_weigher__require='same_switch(pci.gpu)')
    with lab.scheduler(cloud) as nova:
        asked = lab.spy_on_placement(nova)
        [booted] = nova.boot(nova.spec(flavor))
    assert sorted(map(uuid_for, lab.devices(booted))) == last
    assert [lab.suffixed_groups(url) for url, _ in asked] == [1, 2]


def test_a_multi_create_gets_fresh_devices_for_each_server():
    booted = lab.boot(gpu_hosts('ab'), asking('gpu:4'), count=4)
    used = [name for each in booted for name in lab.devices(each)]
    assert len(set(used)) == 16
    assert all(each.server for each in booted)


def test_a_group_that_wants_one_host_gets_the_one_with_room():
    """Packing would choose b, and each host has only one way to build."""
    cloud = gpu_hosts('ab', per_switch=8)
    for host in cloud.hosts:
        for pool in host.pci_pools:
            pool.numa_node = 0
    cloud.providers[uuid_for('b-gpu0')].inventories[lab.GPU_CLASS].used = 1
    group = lab.server_group('soft-affinity')
    with lab.scheduler(cloud) as nova:
        booted = lab.boot_members(nova, asking('gpu:4'), group, count=2)
    assert [each.host for each in booted] == ['a', 'a']


@pytest.mark.parametrize(
    ('aliases', 'servers'), [('gpu:8,vf:8', 2), ('gpu:4,vf:4', 4)]
)
def test_a_job_takes_the_smallest_rack_with_its_devices(aliases, servers):
    cloud = gpu_hosts('abcdefg', nics=8)
    for rack in ('ab', 'cd', 'efg'):
        cloud.add_aggregate(rack, list(rack), {'rack': rack})
    flavor = asking(aliases, rp_weigher__require='together(rack)')
    with lab.scheduler(cloud, topology_levels='rack') as nova:
        take(nova, 'a-gpu0')
        booted = nova.boot(nova.spec(flavor), servers)
    assert {server.host for server in booted} == {'c', 'd'}
    assert len({name for b in booted for name in lab.devices(b)}) == 32


def test_a_failed_multi_create_is_tried_on_placements_own_list(monkeypatch):
    build, built = search.Search.build, []

    def build_only_once(self, host):
        built.append(host)
        return build(self, host) if len(built) == 1 else []

    monkeypatch.setattr(search.Search, 'build', build_only_once)
    with lab.scheduler(gpu_hosts('a')) as nova:
        asked = lab.spy_on_placement(nova)
        nova.boot(nova.spec(asking('gpu:4')), 2)
    assert [lab.suffixed_groups(url) for url, _ in asked] == [1, 4]


@pytest.mark.parametrize('gone', [[0], [0, 5], [0, 2, 5, 7], [1, 2, 3, 4]])
def test_a_lost_claim_finds_other_devices(gone):
    """The GPUs of a node are twins, so only one way of each was built."""
    with lab.scheduler(gpu_hosts('a', per_switch=8)) as nova:
        hosts = nova.manager.host_manager
        get_filtered_hosts = hosts.get_filtered_hosts

        def filter_during_a_race(*args):
            take(nova, *(f'a-gpu{slot}' for slot in gone))
            return get_filtered_hosts(*args)

        hosts.get_filtered_hosts = filter_during_a_race
        [booted] = nova.boot(nova.spec(asking('gpu:4')))
    assert len(set(slots(booted)) - set(gone)) == 4


def test_twins_are_taken_from_one_card():
    cloud = lab.cloud_of(a=lab.size())
    for bus in range(4):
        for function in range(4):
            name = f'a_pci_0000_4{bus}_00_{function}'
            cloud.add_provider(name, {'VGPU': 1}, parent='a')
    specs = {f'resources{n}:VGPU': '1' for n in range(4)}
    [booted] = lab.boot(cloud, lab.flavor({**specs, 'group_policy': 'none'}))
    assert len({name[:-2] for name in lab.devices(booted)}) == 1


def test_max_unit_limits_what_several_groups_take_together():
    cloud = lab.cloud_of(a=lab.size())
    for number in range(4):
        held = Inventory(64, max_unit=2)
        cloud.add_provider(f'pf{number}', {'SRIOV_NET_VF': held}, parent='a')

    def amounts(count):
        specs = {f'resources{n}:SRIOV_NET_VF': '1' for n in range(count)}
        return [
            collections.Counter(p for s, [p] in each.mappings.items() if s)
            for each in lab.boot(
                cloud, lab.flavor({**specs, 'group_policy': 'none'})
            )
        ]

    assert amounts(8) == [{f'pf{number}': 2 for number in range(4)}]
    assert amounts(9) == []


def test_a_host_that_placement_cut_from_its_answer_is_found(monkeypatch):
    monkeypatch.setattr(narrowing, 'MAY_BE_CUT', 1)
    cloud = gpu_hosts('abcdef')
    for full in 'abcdef':
        for host in 'abcdef':
            gpu = cloud.providers[uuid_for(f'{host}-gpu0')]
            gpu.inventories[lab.GPU_CLASS].used = int(host != full)
        with lab.scheduler(cloud) as nova:
            conf, name = nova.placement.conf, 'max_allocation_candidates'
            if name not in conf.placement:
                pytest.skip('this Placement cuts nothing by itself')
            conf.set_override(name, 1, 'placement')
            # Every Placement of this process shares the group of options.
            nova.callback(conf.clear_override, name, 'placement')
            [booted] = nova.boot(nova.spec(asking('gpu:8')))
        assert booted.host == full


@pytest.mark.parametrize(
    'broken',
    [(narrowing.Narrowing, '_read'), (search.Search, 'build')],
    ids=['before loading', 'after'],
)
@pytest.mark.logs_error('ZeroDivisionError')
def test_a_fault_leaves_the_request_to_nova(monkeypatch, broken):
    """Only one of the 70 ways passes, and a list of 1,680 has it."""
    monkeypatch.setattr(*broken, lambda *_: 1 / 0)
    flavor = asking(
        'gpu:4', **lab.PINNED, hw__pci_numa_affinity_policy='required'
    )
    limit = {'scheduler': {'max_placement_results': 2000}}
    for free in ((16, 0), (0, 16)):
        with lab.scheduler(
            gpu_hosts('a', free_pcpus=free), nova=limit
        ) as nova:
            faults = nova.record().faults
            assert nova.boot(nova.spec(flavor))
        assert 'ZeroDivisionError' in faults[0].what


def test_a_filter_of_the_sites_own_can_choose_among_twins():
    class OnlyOddSlots(filters.BaseHostFilter):
        def host_passes(self, state, spec):
            odd = {uuid_for(f'a-gpu{slot}') for slot in (1, 3, 5, 7)}
            state.allocation_candidates = [
                claim
                for claim in state.allocation_candidates
                if odd.issubset(claim['allocations'])
            ]
            return bool(state.allocation_candidates)

    with lab.scheduler(gpu_hosts('a', per_switch=8)) as nova:
        nova.manager.host_manager.enabled_filters.append(OnlyOddSlots())
        [booted] = nova.boot(nova.spec(asking('gpu:4')))
    assert slots(booted) == [1, 3, 5, 7]

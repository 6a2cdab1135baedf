"""What one request may cost, and what it must see, in awkward cases."""

import logging
import types

import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.nova_plugin.compat import compatibility
from rp_weigher.nova_plugin.groups import member_reader
from rp_weigher.nova_plugin.groups.member_records import UNSCHEDULED
from rp_weigher.nova_plugin.groups.member_records import Record
from rp_weigher.nova_plugin.hosts import weight_cache
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.scoring.domains.members import Stage
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_domains as domains
from rp_weigher.tests.functional.scheduler import test_failure
from rp_weigher.tests.functional.scheduler import test_retries
from rp_weigher.tests.functional.scheduler import test_wide

BUILDING = Record(claim=Stage.SCHEDULED, is_being_built=True)
NEW = uuid_for('new member')


def to_placement(calls):
    return calls.total() - calls['load']


def test_a_change_to_placement_counts_at_once_under_an_old_conf(tmp_path):
    files = test_failure.write_conf(
        tmp_path / 'nova.conf',
        'resource_provider_reuse_seconds = 60',
        'resource_provider_shortlist = 1',
    )
    cloud = lab.cloud_of(**dict.fromkeys('ab', (lab.size(), ['CUSTOM_X'])))
    for card in ('a0', 'a1', 'b0', 'b1'):
        cloud.add_provider(card, {'VGPU': 4}, parent=card[0])
    wanted = lab.flavor({'trait:CUSTOM_X': 'required', 'resources:VGPU': '1'})
    with local_scheduler.LocalScheduler(cloud, config_files=files) as nova:
        [first] = nova.boot(nova.spec(wanted))
        cloud.providers[uuid_for(first.host)].traits.clear()
        nova.placement.load(cloud)
        [second] = nova.boot(nova.spec(wanted))
        assert second.host != first.host
        del cloud.providers[uuid_for(*lab.devices(second))]
        nova.placement.load(cloud)
        [third] = nova.boot(nova.spec(wanted))
    assert third.host == second.host
    assert lab.devices(third) != lab.devices(second)


def on_their_way(nova, hosts, record, ram_mb=1):
    """Members that have only a claim on each of these hosts."""
    members = [uuid_for(f'member {number}') for number in range(len(hosts))]
    for uuid, host in zip(members, hosts, strict=True):
        claim(nova, uuid, host, ram_mb)
    records = nova.weigher.open_records(
        nova.manager.host_manager, nova.context()
    )
    records.records = lambda uuids: dict.fromkeys(
        {*members} & {*uuids}, record
    )
    nova.weigher.open_records = lambda *_: records
    return members


def claim(nova, uuid, host, ram_mb=1):
    client, context = nova.manager.placement_client, nova.context()
    client.delete_allocation_for_instance(context, uuid, force=True)
    held = {
        'allocations': {uuid_for(host): {'resources': {'MEMORY_MB': ram_mb}}}
    }
    assert client.claim_resources(context, uuid, held, 'p', 'u', '1.28')


def join(nova, policy, members, wanted=None):
    """The new member's host, which it leaves again."""
    group = nova.server_group(policy, [*members, NEW])
    spec = nova.spec(wanted or lab.flavor(), instance_group=group)
    selected = nova.select(spec, [NEW])
    if selected:
        nova.manager.placement_client.delete_allocation_for_instance(
            nova.context(), NEW, force=True
        )
    return selected[0][0].nodename if selected else None


def test_members_being_built_on_one_host_are_found_together():
    cloud = lab.cloud_of(a=lab.size(64, 256), b=lab.size())
    with domains.scheduler(cloud, test_retries.AFFINITY) as nova:
        members = on_their_way(nova, 'b' * 12, BUILDING)
        calls = test_retries.watch(nova)
        assert join(nova, 'affinity', members) == 'b'
        assert to_placement(calls) <= 7
        # Their host refuses them, and they go to their alternate.
        for uuid in members:
            claim(nova, uuid, 'a')
        assert join(nova, 'affinity', members) == 'a'


def test_a_worker_asks_once_where_a_member_is_being_built():
    taken = [f'h{number}' for number in range(12)]
    cloud = lab.cloud_of(
        **dict.fromkeys(taken, lab.size()),
        big=lab.size(64, 256),
        small=lab.size(16, 64),
    )
    with domains.scheduler(cloud) as nova:
        members = on_their_way(nova, taken, BUILDING)
        assert join(nova, 'anti-affinity', members) == 'big'
        calls = test_retries.watch(nova)
        assert join(nova, 'anti-affinity', members) == 'big'
        # One reads the host's usage, as the group has few hosts to spare.
        assert to_placement(calls) <= 6
        claim(nova, members[0], 'big')
        assert join(nova, 'anti-affinity', members) in ('h0', 'small')


MANY = [f'h{number}' for number in range(soak.cases(24, 200))]
APART = {'enabled_filters': ['ServerGroupAntiAffinityFilter']}


def roomy_and_small():
    """Nova's weighers like best the hosts that the members have taken."""
    roomy = dict.fromkeys(MANY, lab.size(64, 256))
    return lab.cloud_of(**roomy, free=lab.size(), small=lab.size(16, 64))


def test_a_workers_first_request_beside_many_builds_makes_few_calls():
    with lab.scheduler(roomy_and_small(), novas=APART) as nova:
        members = on_their_way(nova, MANY, BUILDING, 4096)
        calls = test_retries.watch(nova)
        assert join(nova, 'anti-affinity', members) == 'free'
        assert to_placement(calls) <= 20


@pytest.mark.parametrize('ram_mb', [1, 4096])
def test_a_wrong_guess_at_where_members_are_is_put_right(ram_mb):
    """Their claims are too small to be noticed, or others' look the same."""
    with lab.scheduler(roomy_and_small(), novas=APART) as nova:
        members = on_their_way(nova, MANY, BUILDING, ram_mb)
        for host in ('free', 'small'):
            claim(nova, uuid_for(f'other on {host}'), host, ram_mb)
        # The second attempt draws its host, as after any lost race.
        assert join(nova, 'anti-affinity', members) in ('free', 'small')


def test_a_hard_rule_follows_many_builds_with_few_calls():
    cloud = roomy_and_small()
    for host in cloud.hosts:
        cloud.add_aggregate(
            host.name, [host.name], {'pod': '1', 'rack': host.name}
        )
    wanted = domains.flavor('apart(rack)')
    with domains.scheduler(cloud) as nova:
        members = on_their_way(nova, MANY, BUILDING)
        assert join(nova, 'soft-anti-affinity', members, wanted) == 'free'
        calls = test_retries.watch(nova)
        assert join(nova, 'soft-anti-affinity', members, wanted) == 'free'
        assert to_placement(calls) <= 8
        claim(nova, members[0], 'free')
        assert join(nova, 'soft-anti-affinity', members, wanted) == 'h0'


@pytest.fixture
def slept(monkeypatch):
    pauses = []
    clock = types.SimpleNamespace(sleep=pauses.append)
    monkeypatch.setattr(member_reader, 'time', clock)
    return pauses


@pytest.mark.parametrize(
    'specs',
    [{'capabilities:hypervisor_type': 'other'}, {'hw:numa_nodes': '1'}],
)
def test_a_refusal_for_another_reason_waits_for_no_claim(specs, slept):
    later = ['ComputeCapabilitiesFilter', 'NUMATopologyFilter']
    with domains.scheduler(domains.racks(a=[4, 4]), later) as nova:
        members = on_their_way(nova, ['a0'], UNSCHEDULED)
        calls = test_retries.watch(nova)
        assert not join(nova, 'anti-affinity', members, lab.flavor(specs))
    assert not slept
    assert to_placement(calls) <= 8


def test_a_worker_waits_once_for_a_claim_that_is_in_the_way(slept):
    with domains.scheduler(domains.racks(a=[4])) as nova:
        members = on_their_way(nova, ['a0'], UNSCHEDULED)
        assert not join(nova, 'anti-affinity', members)
        assert sum(slept) > 5
        slept.clear()
        assert not join(nova, 'anti-affinity', members)
    assert not slept


@pytest.mark.parametrize('policy', ['anti-affinity', 'soft-affinity'])
def test_a_request_that_filters_cap_makes_only_stocks_claims(policy):
    novas = {'max_instances_per_host': 1 if 'soft' in policy else 9}
    for stock in (True, False):
        with domains.scheduler(
            domains.racks(a=[9] * 6),
            ['NumInstancesFilter'],
            novas,
            stock=stock,
        ) as nova:
            calls, group = test_retries.watch(nova), lab.server_group(policy)
            assert not lab.boot_members(nova, lab.flavor(), group, 7)
        assert calls['PUT', 'allocations'] == 6


def test_a_low_limit_is_also_one_on_what_placement_sends():
    cloud = test_wide.gpu_hosts([f'h{number}' for number in range(18)])
    limit = {'scheduler': {'max_placement_results': 2}}
    with lab.scheduler(cloud, nova=limit) as nova:
        asked = lab.spy_on_placement(nova)
        assert nova.boot(nova.spec(test_wide.asking('gpu:2')))
    assert [len(claims) for _, claims in asked] == [2 * 8]


@pytest.mark.parametrize('mode', ['active', 'shadow'])
@pytest.mark.parametrize('devices', [0, 1, 2])
def test_the_one_host_that_meets_a_hard_rule_is_found(devices, mode):
    """Only a host in a rack can be apart in one."""
    names = 'abcde'
    specs = {f'resources{n + 1}:VGPU': '1' for n in range(devices)}
    wanted = lab.flavor(specs | {'rp_weigher:require': 'apart(rack)'})
    limit = {'scheduler': {'max_placement_results': 1}}
    with domains.scheduler(lab.cloud_of(), nova=limit, mode=mode) as nova:
        for only in 'ae':
            cloud = lab.cloud_of(**dict.fromkeys(names, lab.size()))
            for host in names:
                cloud.add_provider(f'{host}0', {'VGPU': 2}, parent=host)
            cloud.add_aggregate('rack', [only], {'pod': '1', 'rack': '1'})
            nova.load(cloud)
            assert [each.host for each in nova.boot(nova.spec(wanted))] == [
                only
            ]


@pytest.mark.parametrize('way', ['sharing', 'not accelerated', 'changed Nova'])
def test_a_hard_rule_is_met_beyond_the_limit_of_novas_query(way, monkeypatch):
    if way == 'changed Nova':
        monkeypatch.setattr(compatibility, 'check_loop', lambda _: 'changed')
    specs = {'resources1:VGPU': '1', 'resources2:CUSTOM_SEAT': '1'}
    wanted = lab.flavor(specs | {'rp_weigher:require': 'apart(rack)'})
    names = 'abcde'
    with domains.scheduler(
        lab.cloud_of(),
        nova={'scheduler': {'max_placement_results': 1}},
        accelerate=way != 'not accelerated',
    ) as nova:
        for only in 'ae':
            cloud = lab.cloud_of(**dict.fromkeys(names, lab.size()))
            for host in names:
                cloud.add_provider(f'{host}0', {'VGPU': 2}, parent=host)
            pool = cloud.add_provider(
                'pool', {'CUSTOM_SEAT': 9}, ['MISC_SHARES_VIA_AGGREGATE']
            )
            pool.aggregates.add(cloud.add_aggregate('all', [*names], {}).uuid)
            cloud.add_aggregate('rack', [only], {'pod': '1', 'rack': '1'})
            nova.load(cloud)
            assert [s.host for s in nova.boot(nova.spec(wanted))] == [only]


def test_debug_logging_runs_the_same_code_and_has_novas_lines(
    caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG, 'nova.weights')
    cloud, lines = lab.cloud_of(a=lab.size(64, 256), b=lab.size()), []
    weigh, weighed = weight_cache.WeightCache.weigh, []
    for stock in (True, False):
        with lab.scheduler(cloud, stock=stock) as nova:
            caplog.clear()
            monkeypatch.setattr(
                weight_cache.WeightCache,
                'weigh',
                lambda *a: weighed.append(1) or weigh(*a),
            )
            weighed.clear()
            assert nova.boot(nova.spec(lab.flavor()))
        lines.append(
            [(r.msg, r.args) for r in caplog.records if 'RAMWeigher' in r.args]
        )
    assert weighed
    assert len(lines[0]) == 3
    assert lines[0] == lines[1]

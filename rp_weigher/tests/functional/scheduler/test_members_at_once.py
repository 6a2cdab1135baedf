"""Members that are all scheduled before the first reaches its host."""

import random

import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.nova_plugin.groups import conflict_check
from rp_weigher.nova_plugin.groups.member_records import Record
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_domains as domains

AFFINITY = ['ServerGroupAffinityFilter']
SHUFFLING = {'shuffle_best_same_weighed_hosts': True}


def at_once(nova, policy, count, earlier=(), wanted=None):
    """The host of each. A request lists only the members created before it."""
    random.seed(1)
    members, hosts = list(earlier), []
    for number in range(count):
        members.append(uuid_for(f'member {number}'))
        group = nova.server_group(policy, members)
        spec = nova.spec(wanted or lab.flavor(), instance_group=group)
        selected = nova.select(spec, members[-1:])
        hosts.append(selected[0][0].nodename if selected else None)
    return hosts


def with_gpu_hosts(plain, gpu):
    cloud = domains.racks(a=plain, b=gpu)
    for number in range(len(gpu)):
        cloud.add_provider(f'card{number}', {'VGPU': 1}, parent=f'b{number}')
    return cloud


def test_affinity_members_follow_the_first():
    cloud = domains.racks(a=[8] * 6)
    with domains.scheduler(cloud, AFFINITY, topology_levels='') as nova:
        [host] = set(at_once(nova, 'affinity', 4))
    assert host


def test_an_affinity_group_takes_a_gpu_host_rather_than_lose_members():
    with domains.scheduler(with_gpu_hosts([2], [8]), AFFINITY) as nova:
        assert at_once(nova, 'affinity', 4) == ['b0'] * 4
    with domains.scheduler(with_gpu_hosts([10], [40]), AFFINITY) as nova:
        assert at_once(nova, 'affinity', 4) == ['a0'] * 4


def test_anti_affinity_members_leave_the_few_plain_hosts():
    cloud = with_gpu_hosts([8] * 3, [8] * 17)
    with domains.scheduler(cloud, novas=SHUFFLING, topology_levels='') as nova:
        hosts = at_once(nova, 'anti-affinity', 6)
    assert len(set(hosts) - {None}) == 6
    assert sorted(hosts[:3]) == ['a0', 'a1', 'a2']


def test_anti_affinity_members_leave_the_one_empty_rack():
    cloud = domains.racks(**dict.fromkeys('abcdef', (8, 8, 8)))
    earlier = domains.with_members(cloud, 'a0', 'b0', 'c0', 'd0', 'e0')
    with domains.scheduler(cloud, novas=SHUFFLING) as nova:
        hosts = at_once(nova, 'anti-affinity', 6, earlier)
    assert len(set(hosts) - {None}) == 6


@pytest.mark.parametrize('policy', ['anti-affinity', 'soft-anti-affinity'])
def test_shadow_mode_ignores_members_on_their_way_as_stock_does(policy):
    chosen = []
    for options in ({'stock': True}, {'mode': 'shadow'}, {}):
        with domains.scheduler(domains.racks(a=[9, 4]), **options) as nova:
            chosen.append(at_once(nova, policy, 2))
    assert chosen == [['a0', 'a0'], ['a0', 'a0'], ['a0', 'a1']]


@pytest.mark.parametrize(
    ('rule', 'boots'), [(None, True), ('apart(rack)', False)]
)
def test_a_request_that_loses_every_race_still_ends(rule, boots, monkeypatch):
    """A rival is always found on the host that it has just claimed."""
    monkeypatch.setattr(conflict_check, 'MAX_RACES', 3)
    ours, rival = uuid_for('ours'), uuid_for('rival')
    with domains.scheduler(domains.racks(a=[9], b=[9])) as nova:
        client, claims = nova.manager.placement_client, []
        records = nova.weigher.open_records(None, nova.context())
        records.host_manager = nova.manager.host_manager

        def read(uuids):
            held = client.get_allocations_for_consumer(nova.context(), ours)
            claims.extend(held)
            host = nova.computes[claims[-1]].host.name if claims else None
            return {rival: Record(host)}

        records.records = read
        nova.weigher.open_records = lambda *_: records
        group = nova.server_group('anti-affinity', [ours, rival])
        spec = nova.spec(domains.flavor(rule), instance_group=group)
        assert bool(nova.select(spec, [ours])) == boots
        assert bool(domains.allocations(nova)) == boots
    assert len(claims) == 3 + 1

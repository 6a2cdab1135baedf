"""What a request costs and leaves behind when an attempt or a call fails."""

import collections
import random

import keystoneauth1.exceptions
import pytest
import requests

from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.scoring.results.listeners import Where
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_domains as domains

AFFINITY = ['ServerGroupAffinityFilter']


def watch(nova, fails=lambda request, calls: None):
    """Counts calls to Placement by method and kind, and loads of the hosts.

    ``fails`` gives the status with which a call fails, or 0 to lose it.
    """
    calls, send = collections.Counter(), nova.placement.send
    hosts = nova.manager.host_manager
    load = hosts._get_computes_for_cells

    def sending(request, *args, **kwargs):
        kind = request.path_url.split('?')[0].split('/')[1]
        calls[request.method, kind] += 1
        if (status := fails(request, calls)) is None:
            return send(request)
        if not status:
            raise keystoneauth1.exceptions.ConnectFailure
        response = requests.Response()
        response.status_code, response._content = status, b'{}'
        return response

    def loading(*args, **kwargs):
        calls['load'] += 1
        return load(*args, **kwargs)

    nova.placement.send, hosts._get_computes_for_cells = sending, loading
    return calls


def limit_hosts(nova, most):
    """A filter that no plan can foresee. ``most`` is by host."""

    class Limit:
        def run_filter_for_index(self, index):
            return True

        def filter_all(self, states, spec):
            return [s for s in states if s.num_instances < most.get(s.host, 1)]

    nova.manager.host_manager.enabled_filters.append(Limit())


def many_racks(slots, **more):
    return domains.racks(**dict.fromkeys('abcdefghijklmnop', slots), **more)


@pytest.mark.parametrize('kind', ['require', 'prefer'])
def test_a_plan_for_racks_takes_affinity_into_account(kind):
    cloud = many_racks([2, 2], q=[3, 9])
    wanted = domains.flavor(**{kind: 'together(rack)'})
    with domains.scheduler(cloud, AFFINITY) as nova:
        calls = watch(nova)
        booted = lab.boot_members(
            nova, wanted, lab.server_group('affinity'), 4
        )
    assert [server.host for server in booted] == ['q1'] * 4
    assert calls['PUT', 'allocations'] == 4


def test_a_group_that_no_host_holds_costs_about_stocks_claims():
    cloud, counted = many_racks([19, 19]), []
    for stock in (True, False):
        with domains.scheduler(cloud, AFFINITY, stock=stock) as nova:
            calls, group = watch(nova), lab.server_group('affinity')
            wanted = domains.flavor(prefer='together(rack)')
            assert not lab.boot_members(nova, wanted, group, 20)
            assert not domains.allocations(nova)
        counted.append(calls)
    assert (
        counted[1]['PUT', 'allocations']
        <= 2 * counted[0]['PUT', 'allocations']
    )
    assert counted[1]['load'] <= 2


@pytest.mark.parametrize('kind', ['require', 'prefer'])
@pytest.mark.parametrize('fits', [True, False])
def test_plans_that_fail_are_not_claimed(kind, fits):
    cloud = domains.racks(**dict.fromkeys('abcdefgh', (4, 4)), i=[9])
    with domains.scheduler(cloud) as nova:
        limit_hosts(nova, {'i0': 4} if fits else {})
        calls = watch(nova)
        booted = nova.boot(
            nova.spec(domains.flavor(**{kind: 'together(rack)'})), 4
        )
    if fits:
        assert domains.by_rack(booted) == {'i': 4}
    assert len(booted) == (4 if fits or kind == 'prefer' else 0)
    assert calls['PUT', 'allocations'] <= 2 + 4
    assert calls['load'] == 1


def test_a_member_on_its_way_does_not_double_the_cost_of_a_refusal():
    cloud = domains.racks(a=[4, 4], b=[4, 4])
    with domains.scheduler(cloud) as nova:
        limit_hosts(nova, {})
        group = lab.server_group('soft-affinity', [uuid_for('on its way')])
        assert nova.select(nova.spec(lab.flavor()), group.members)
        calls, wanted = watch(nova), domains.flavor(prefer='together(rack)')
        assert not lab.boot_members(nova, wanted, group, 6)
    assert calls['GET', 'allocation_candidates'] == 2
    # Stock Nova would claim once on each of the four hosts.
    assert calls['PUT', 'allocations'] <= 3 * 4
    assert calls['load'] <= 2


def second_plan(fails):
    with domains.scheduler(domains.racks(a=[4, 4], b=[9])) as nova:
        limit_hosts(nova, {'b0': 4})
        watch(nova, fails)
        faults = nova.record().faults
        booted = nova.boot(nova.spec(domains.flavor('together(rack)')), 4)
        return booted, domains.allocations(nova), faults


@pytest.mark.parametrize('status', [0, 500])
def test_a_failed_release_is_made_good_before_the_next_claim(status):
    booted, used, _ = second_plan(
        lambda request, _: status if request.method == 'DELETE' else None
    )
    assert domains.by_rack(booted) == {'b': 4}
    assert used['VCPU'] == 4 * 2


@pytest.mark.logs_error('did not release')
def test_nothing_is_claimed_on_top_of_a_claim_that_cannot_be_released():
    def fails(request, calls):
        has_begun = calls['DELETE', 'allocations']
        return 0 if has_begun and request.method != 'GET' else None

    booted, used, faults = second_plan(fails)
    assert (booted, used['VCPU']) == ([], 2 * 2)
    assert [fault.where for fault in faults] == [Where.RELEASE]


def test_a_request_with_no_group_makes_only_stocks_calls():
    counted = []
    for stock in (True, False):
        with domains.scheduler(
            domains.racks(a=[4], b=[4]), stock=stock
        ) as nova:
            counted.append(watch(nova))
            assert nova.boot(nova.spec(domains.flavor('apart(rack)')), 2)
    assert counted[0] == counted[1]


def test_if_the_members_cannot_be_read_it_goes_by_what_nova_knows():
    cloud = domains.racks(a=[9, 9], b=[1])
    group = lab.server_group(
        'soft-affinity', domains.with_members(cloud, 'a0')
    )
    group.members.append(uuid_for('on its way'))
    with domains.scheduler(cloud) as nova:
        watch(nova, lambda r, _: 500 if group.members[1] in r.url else None)
        faults = nova.record().faults
        [server] = lab.boot_members(nova, domains.flavor('apart(rack)'), group)
    assert server.host == 'b0'
    assert [fault.where for fault in faults] == [Where.GROUP_MEMBERS]


def with_cards(cards=8, slots=1):
    cloud = Cloud()
    cloud.add_host('host', lab.size())
    for number in range(cards):
        cloud.add_provider(f'card{number}', {'VGPU': slots}, parent='host')
    return cloud


def vgpus(count, **more):
    groups = {f'resources{n + 1}:VGPU': '1' for n in range(count)}
    return lab.flavor({**groups, 'group_policy': 'isolate', **more})


@pytest.mark.parametrize('status', [0, 500])
@pytest.mark.parametrize('count', [1, 4])
def test_if_our_query_fails_novas_own_is_used(count, status):
    def fails(request, calls):
        is_ours = (
            'candidates' in request.url and 'limit=1000' not in request.url
        )
        return status if is_ours else None

    with lab.scheduler(with_cards()) as nova:
        calls = watch(nova, fails)
        [server] = nova.boot(nova.spec(vgpus(count)))
    assert len(lab.devices(server)) == count
    assert calls['GET', 'allocation_candidates'] == 2


def test_a_query_with_no_limit_is_sent_once():
    with lab.scheduler(with_cards()) as nova:
        calls, faults = watch(nova), nova.record().faults
        hints = {'group': [uuid_for('server group')]}
        assert nova.boot(nova.spec(vgpus(1), scheduler_hints=hints))
    assert (calls['GET', 'allocation_candidates'], faults) == (1, [])


@pytest.mark.parametrize('accelerate', [True, False])
@pytest.mark.parametrize(('cards', 'count'), [(2, 1), (4, 4), (6, 4)])
def test_a_class_in_two_kinds_of_group_is_claimed_once(
    cards, count, accelerate
):
    wanted = vgpus(count, **{'resources:VGPU': '1'})
    [server] = lab.boot(with_cards(cards, 64), wanted, accelerate=accelerate)
    claimed = sum(each.get('VGPU', 0) for each in server.allocations.values())
    assert claimed == count + 1


@pytest.mark.parametrize('servers', [1, 3])
def test_each_server_has_alternates_in_its_own_cell(servers):
    cloud = lab.cloud_of(**{f'h{n}': lab.size(used=n / 99) for n in range(18)})
    with lab.scheduler(cloud) as nova:

        def computes(context, cells, compute_uuids):
            nodes = nova.computes.nodes(compute_uuids)
            by_cell = collections.defaultdict(list)
            for node in nodes:
                by_cell[uuid_for(str(int(node.host[1:]) % 3))].append(node)
            return by_cell, {n.host: nova.computes.service(n) for n in nodes}

        nova.manager.host_manager._get_computes_for_cells = computes
        for number in range(2):
            uuids = [uuid_for(f'{number} {n}') for n in range(servers)]
            for choices in nova.select(nova.spec(lab.flavor()), uuids):
                assert len({each.nodename for each in choices}) == 3
                assert len({each.cell_uuid for each in choices}) == 1


@pytest.mark.parametrize(
    'novas',
    [
        {
            'weight_classes': [
                'nova.scheduler.weights.num_instances.NumInstancesWeigher',
                'rp_weigher.all_weighers',
            ]
        },
        {f'{name}_weight_multiplier': 0 for name in ('ram', 'cpu', 'disk')},
    ],
)
def test_capacity_only_breaks_ties_where_the_operator_ranks_otherwise(novas):
    cloud = lab.cloud_of(
        quiet=lab.size(16, used=0.25),
        as_quiet=lab.size(16, used=0.5),
        busier=lab.size(256),
        busiest=lab.size(16),
    )
    for host, count in zip(cloud.hosts, (1, 1, 2, 20), strict=True):
        host.instances += [
            uuid_for(str(random.random())) for _ in range(count)
        ]
    novas = {**novas, 'num_instances_weight_multiplier': -1}
    assert lab.winner(cloud, lab.flavor(vcpus=8), novas=novas) == 'quiet'
    asked = lab.winner(
        cloud, lab.flavor(vcpus=8), novas=novas, strategy='spread'
    )
    assert asked == 'busier'


@pytest.mark.parametrize('kind', ['require', 'prefer'])
def test_the_levels_below_a_rules_are_kept_tight(kind):
    cloud = domains.racks(a=[3], b=[3], c=[1] * 5)
    with domains.scheduler(cloud) as nova:
        booted = nova.boot(
            nova.spec(domains.flavor(**{kind: 'together(pod)'})), 5
        )
    assert domains.by_rack(booted) == {'c': 5}

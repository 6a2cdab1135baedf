"""Racks: groups of servers, through the real scheduler and Placement."""

import collections

from nova import objects
import pytest

from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.tests.functional.scheduler import lab

LEVELS = {'topology_levels': 'pod,rack'}
FILTERS = [
    'ComputeFilter',
    'ServerGroupAntiAffinityFilter',
    'PciPassthroughFilter',
]


def racks(**slots):
    """By rack: the room of each host. Racks a to c are in pod 1, then pod 2.

    The hosts are a0, a1 and so on. A server of ``flavor`` takes one slot.
    """
    cloud = Cloud()
    for rack, sizes in slots.items():
        names = [f'{rack}{number}' for number in range(len(sizes))]
        for name, size in zip(names, sizes, strict=True):
            cloud.add_host(
                name, {'VCPU': 2 * size + 1, 'MEMORY_MB': 4096 * size + 1}
            )
        pod = '1' if rack < 'd' else '2'
        cloud.add_aggregate(rack, names, {'pod': pod, 'rack': rack})
    return cloud


def flavor(require=None, prefer=None):
    specs = {'rp_weigher:require': require, 'rp_weigher:prefer': prefer}
    return lab.flavor({key: value for key, value in specs.items() if value})


def scheduler(cloud, filters=(), novas=None, **options):
    novas = {'enabled_filters': [*FILTERS, *filters], **(novas or {})}
    return lab.scheduler(cloud, novas=novas, **LEVELS | options)


def by_rack(booted):
    return collections.Counter(server.host[0] for server in booted)


def with_members(cloud, *hosts):
    members = [uuid_for(f'earlier {number}') for number in range(len(hosts))]
    for host in cloud.hosts:
        host.instances += [
            m for m, h in zip(members, hosts, strict=True) if h == host.name
        ]
    return members


def allocations(nova):
    return nova.placement.client.get(
        '/usages?project_id=project',
        headers={'OpenStack-API-Version': 'placement 1.36'},
    ).json()['usages']


@pytest.mark.parametrize('policy', ['soft-anti-affinity', 'anti-affinity'])
@pytest.mark.parametrize('batch', [1, 3])
def test_anti_affinity_spreads_over_racks_with_no_rule(policy, batch):
    found = {}
    for stock in (True, False):
        group = lab.server_group(policy)
        with scheduler(
            racks(a=[9] * 3, b=[4] * 3, c=[4] * 3), stock=stock
        ) as nova:
            found[stock] = by_rack(
                server
                for _ in range(3 // batch)
                for server in lab.boot_members(nova, flavor(), group, batch)
            )
    assert found == {True: {'a': 3}, False: dict.fromkeys('abc', 1)}


def test_the_widest_level_comes_first_but_never_two_on_a_host():
    group = lab.server_group('soft-anti-affinity')
    with scheduler(racks(a=[9, 9], b=[9, 9], d=[2])) as nova:
        booted = lab.boot_members(nova, flavor(), group, 5)
    assert 'd0' in [server.host for server in booted[:2]]
    assert len({server.host for server in booted}) == 5


@pytest.mark.parametrize(('spare', 'expected'), [(1, 'a1'), (0, 'b0')])
def test_soft_affinity_spills_into_the_nearest_domain(spare, expected):
    cloud = racks(a=[0, spare], b=[4], d=[9])
    members = with_members(cloud, 'a0')
    for stock, host in ((True, 'd0'), (False, expected)):
        group = lab.server_group('soft-affinity', members)
        with scheduler(cloud, stock=stock) as nova:
            assert lab.boot_members(nova, flavor(), group)[0].host == host


@pytest.mark.parametrize('tracked', [True, False])
def test_apart_holds_for_alternates_and_counts_a_disabled_host(tracked):
    cloud = racks(a=[9, 9, 9], b=[2, 2, 2])
    cloud.hosts[0].is_enabled = False
    members = [*with_members(cloud, 'a0'), uuid_for('second')]
    with scheduler(cloud) as nova:
        if not tracked:
            nova.manager.host_manager._instance_info = {}
        group = nova.server_group('soft-anti-affinity', members)
        spec = nova.spec(flavor('apart(rack)'), instance_group=group)
        [choices] = nova.select(spec.obj_clone(), members[1:])
        assert [choice.nodename[0] for choice in choices] == ['b'] * 3
        nova.start(spec, members[1], choices[0])
        group = lab.server_group('soft-anti-affinity', members)
        assert not lab.boot_members(nova, flavor('apart(rack)'), group)


def test_a_limit_for_each_rack():
    wanted = flavor('apart(rack)<=2')
    with scheduler(racks(a=[1] * 6, b=[1] * 2, c=[1] * 2)) as nova:
        client, claims = nova.manager.placement_client, []
        claim = client.claim_resources
        client.claim_resources = lambda *a, **k: (
            claims.append(1) or claim(*a, **k)
        )
        assert nova.boot(nova.spec(wanted), 7) == []
        assert not claims
        assert by_rack(nova.boot(nova.spec(wanted), 6)) == dict.fromkeys(
            'abc', 2
        )


def test_each_server_of_a_batch_has_alternates_in_its_own_rack():
    with scheduler(racks(a=[9] * 3, b=[5] * 3, c=[1] * 3)) as nova:
        uuids = [uuid_for(name) for name in 'xy']
        selected = nova.select(nova.spec(flavor('apart(rack)')), uuids)
    assert [[c.nodename[0] for c in its] for its in selected] == [
        ['a'] * 3,
        ['b'] * 3,
    ]


def test_together_takes_the_smallest_rack_that_holds_it_all():
    with scheduler(racks(a=[1, 2], b=[4, 4], c=[1, 3])) as nova:
        found = [
            by_rack(nova.boot(nova.spec(flavor('together(rack)')), count))
            for count in (4, 8, 4)
        ]
    assert found == [{'c': 4}, {'b': 8}, {}]


def test_preferred_it_takes_the_fewest_racks_in_the_fewest_pods():
    wanted = flavor(prefer='together(rack)')
    with scheduler(racks(a=[5], b=[1], c=[1], d=[4], e=[2], f=[3])) as nova:
        assert by_rack(nova.boot(nova.spec(wanted), 7)) == {'d': 4, 'f': 3}


def test_a_trait_outranks_the_smallest_rack():
    cloud = racks(a=[2], b=[4])
    cloud.providers[uuid_for('a0')].traits.add('CUSTOM_PRESSURE_CPU')
    with scheduler(cloud) as nova:
        assert by_rack(nova.boot(nova.spec(flavor('together(rack)')), 2)) == {
            'b': 2
        }


@pytest.mark.parametrize('rule', ['require', 'prefer'])
@pytest.mark.parametrize('short_of', ['gpus', 'io', 'a site filter', 'claims'])
def test_it_goes_by_what_really_fits(rule, short_of, monkeypatch):
    """Rack a looks the smallest, but takes only two of the three."""
    cloud, wanted = racks(a=[3], b=[2, 2]), flavor(**{rule: 'together(rack)'})
    if short_of == 'gpus':
        wanted.extra_specs['pci_passthrough:alias'] = 'gpu:1'
        for host in cloud.hosts:
            lab.add_pci(cloud, host.name, host.name, total=2, tracked=False)
    options = {'max_io_ops_per_host': 2 if short_of == 'io' else 8}
    with scheduler(
        cloud, ['IoOpsFilter'], options, pci_in_placement=False
    ) as nova:
        if short_of == 'a site filter':
            first = nova.manager.host_manager.enabled_filters[0]
            first.run_filter_once_per_request = False
            first.host_passes = lambda state, _: state.num_instances < 2
        if short_of == 'claims':
            client = nova.manager.placement_client
            ask = client.get_allocation_candidates

            def ask_then_lose(*args):
                answer = ask(*args)
                if not allocations(nova):
                    nova.placement.load(racks(a=[2], b=[2, 2]))
                return answer

            monkeypatch.setattr(
                client, 'get_allocation_candidates', ask_then_lose
            )
        assert by_rack(nova.boot(nova.spec(wanted), 3)) == {'b': 3}
        assert allocations(nova)['VCPU'] == 3 * 2


def test_two_pods_can_each_have_a_rack_of_one_name():
    cloud = racks(a=[1], d=[1])
    cloud.aggregates[1].metadata['rack'] = 'a'
    with scheduler(cloud) as nova:
        assert not nova.boot(nova.spec(flavor('together(rack)')), 2)
        assert nova.boot(nova.spec(flavor('apart(rack)')), 2)


def test_an_unknown_domain_satisfies_no_rule():
    cloud = racks(a=[1], b=[9])
    cloud.add_aggregate('second', ['b0'], {'rack': 'c'})
    cloud.add_host('nowhere', lab.size())
    for rule in ('apart(rack)', 'together(rack)'):
        with scheduler(cloud) as nova:
            assert nova.boot(nova.spec(flavor(rule)))[0].host == 'a0'
            assert not nova.boot(nova.spec(flavor(rule), force_hosts=['b0']))


def test_the_availability_zone_can_be_a_level():
    cloud = racks(a=[9, 9], b=[1])
    cloud.aggregates[1].metadata['availability_zone'] = 'west'
    wanted = flavor('apart(availability_zone)')
    with scheduler(cloud, topology_levels='availability_zone') as nova:
        assert by_rack(nova.boot(nova.spec(wanted), 2)) == {'a': 1, 'b': 1}


@pytest.mark.parametrize('tracked', [True, False])
@pytest.mark.parametrize(
    ('rule', 'others', 'expected'),
    [
        ('apart(rack)', ['b0'], {'a1'}),
        # A move to another rack has no alternates.
        ('together(rack)', [], {'b1'}),
        ('together(rack)', ['a0'], {'a1'}),
    ],
)
def test_a_server_that_moves_does_not_count_against_itself(
    tracked, rule, others, expected
):
    """As for a migration, a resize or an evacuation."""
    cloud = racks(a=[9, 1], b=[5, 9])
    members = with_members(cloud, 'a0', *others)
    with scheduler(cloud) as nova:
        if not tracked:
            nova.manager.host_manager._instance_info = {}
        group = nova.server_group('soft-anti-affinity', members)
        spec = nova.spec(
            flavor(rule), instance_group=group, ignore_hosts=['a0']
        )
        [choices] = nova.select(spec.obj_clone(), members[:1])
        assert {choice.nodename for choice in choices} == expected
        spec.requested_destination = objects.Destination(host='b1', node='b1')
        assert bool(nova.select(spec, members[:1])) == ('b1' in expected)


def test_the_log_names_the_domain(caplog):
    caplog.set_level('INFO', 'rp_weigher')
    with scheduler(racks(a=[9], b=[2])) as nova:
        nova.boot(nova.spec(flavor(prefer='apart(rack)')), 2)
    assert 'by server_group (b0: in rack 1/b; a0: in rack 1/a)' in caplog.text

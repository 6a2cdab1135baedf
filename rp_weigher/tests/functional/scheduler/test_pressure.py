"""Keeping off hosts under pressure must not cost later boots their place."""

import collections
import logging

import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring.defragment.mix_learner import Learner
from rp_weigher.simulator.engine import fast_engine
from rp_weigher.simulator.engine import real_engine
from rp_weigher.tests import commands
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_bursts
from rp_weigher.tests.functional.scheduler import test_failure
from rp_weigher.tests.functional.scheduler import test_retries

PRESSURE = 'CUSTOM_PRESSURE_CPU'
SSD = 'STORAGE_DISK_SSD'
PLAIN = lab.flavor(None, 2, 8)
NEEDS_SSD = lab.flavor({f'trait:{SSD}': 'required'}, 2, 8)
# Enough for any group, so that no room is kept elsewhere for one.
BUSY = 'abcdefghij'


def cloud(pressure=PRESSURE, others=()):
    """Only the calm host, with room for 16 servers, has an SSD."""
    busy = lab.size(64, 256), [pressure, *others]
    return lab.cloud_of(ssd=(lab.size(), [SSD]), **dict.fromkeys(BUSY, busy))


def hosts(made, flavor=PLAIN, learnt=NEEDS_SSD, **options):
    """Of 20 such servers, and then of 3 that need the SSD."""
    flavors = [PLAIN, learnt, *[flavor] * 20, *[NEEDS_SSD] * 3]
    found = lab.in_turn(made, flavors, **options)
    return collections.Counter(found[2:-3]), found[-3:]


@pytest.mark.parametrize('stock', [True, False])
def test_the_last_room_for_a_trait_comes_first(stock):
    plain, later = hosts(cloud(), stock=stock)
    assert later == ['ssd'] * 3
    # Until then, pressure is avoided.
    assert plain['ssd'] == (0 if stock else 10)


@pytest.mark.parametrize(
    'made, settings',
    [
        (cloud, {'avoided_traits': ['PRESSURE_CPU:2']}),
        (
            cloud,
            {'flavor': lab.flavor({f'trait:{PRESSURE}': 'avoided'}, 2, 8)},
        ),
        (lambda: cloud('CUSTOM_DRAIN'), {'avoided_traits': ['CUSTOM_DRAIN']}),
        (lambda: cloud(others=[SSD]), {}),
    ],
    ids=['raised', 'by the flavor', 'not pressure', 'room there'],
)
def test_otherwise_the_calm_host_is_filled(made, settings):
    plain, _ = hosts(made(), **settings)
    assert plain['ssd'] == 14


@pytest.mark.parametrize('earlier, on_ssd', [(0, 12), (512, 16)])
def test_a_worker_guesses_at_the_need_only_while_it_is_new(earlier, on_ssd):
    with lab.scheduler(cloud()) as nova:
        request = PreparedRequest(nova, PLAIN).request
        for _ in range(earlier):
            nova.weigher.learner.learn(request)
        found = [nova.boot(nova.spec(PLAIN))[0].host for _ in range(20)]
    assert found[:on_ssd] == ['ssd'] * on_ssd
    assert 'ssd' not in found[on_ssd:]


def test_a_guess_does_not_count_while_the_calm_host_has_room():
    made = lab.cloud_of(
        ssd=(lab.size(4, 16), [SSD]), busy=(lab.size(), [PRESSURE])
    )
    assert lab.winner(made, PLAIN) == 'ssd'


def test_a_calm_host_with_room_still_comes_first():
    made = lab.cloud_of(
        ssd=(lab.size(used=0.8), [SSD]),
        calm=lab.size(),
        **dict.fromkeys(BUSY, (lab.size(64, 256), [PRESSURE])),
    )
    found = lab.in_turn(made, [PLAIN, NEEDS_SSD, *[PLAIN] * 12])
    # Until it is three quarters full.
    assert found[2:-1] == ['calm'] * 11
    assert found[-1] in BUSY


@pytest.mark.parametrize('has_failed', [True, False])
def test_a_host_that_is_a_last_resort_is_no_room_to_spare(has_failed):
    made = cloud()
    empty = made.add_host('empty', lab.size(), ['CUSTOM_DRAIN'][has_failed:])
    empty.stats['failed_builds'] = str(int(has_failed))
    avoided = ['CUSTOM_DRAIN:10', 'PRESSURE_CPU']
    plain, later = hosts(made, avoided_traits=avoided)
    assert later == ['ssd'] * 3
    assert not plain['empty']


@pytest.mark.parametrize('calm, is_ignored', [(2, True), (20, False)])
def test_a_little_room_under_pressure_changes_nothing(calm, is_ignored):
    """The hosts with no pressure are nearly full, and a few have an SSD."""
    made = lab.cloud_of(
        ssd=(lab.size(used=0.76), [SSD]),
        busy=(lab.size(used=0.5), [PRESSURE]),
        **{f'calm{n}': lab.size(used=0.76) for n in range(calm)},
    )
    found = lab.in_turn(made, [PLAIN, NEEDS_SSD, PLAIN])
    assert (found[-1] == 'busy') == is_ignored


@pytest.mark.parametrize('empty, is_ignored', [(2, True), (6, False)])
def test_whole_hosts_are_a_last_room_only_if_few_are_left(empty, is_ignored):
    made = lab.cloud_of(
        **{f'busy{n}': (lab.size(used=0.1), [PRESSURE]) for n in range(3)},
        **{f'empty{n}': lab.size() for n in range(empty)},
    )
    for host in made.hosts:
        used = int(host.name.startswith('busy'))
        made.add_provider(f'{host.name}-0', {'VGPU': (8, used)}, (), host.name)
    for number in range(12):
        made.add_host(f'plain{number}', lab.size())
    one, whole = (lab.flavor({'resources:VGPU': n}) for n in '18')
    found = lab.in_turn(made, [PLAIN, whole, one])
    assert found[-1].startswith('busy') == is_ignored


def test_a_multi_create_counts_all_its_servers():
    with lab.scheduler(cloud()) as nova:
        for flavor, count in (PLAIN, 1), (NEEDS_SSD, 1), (PLAIN, 20):
            assert len(nova.boot(nova.spec(flavor), count)) == count
        assert nova.boot(nova.spec(NEEDS_SSD))


@pytest.mark.parametrize('is_learnt', [True, False])
@pytest.mark.parametrize('stock', [True, False])
def test_a_pair_under_anti_affinity_still_finds_two_hosts(stock, is_learnt):
    made = lab.cloud_of(
        big=(lab.size(128, 512), [PRESSURE]), a=lab.size(), b=lab.size()
    )
    novas = {'enabled_filters': ['ServerGroupAntiAffinityFilter']}
    with lab.scheduler(made, stock, novas=novas) as nova:

        def pair(name):
            uuids = [uuid_for(f'{name} {number}') for number in range(2)]
            group = nova.server_group('anti-affinity', uuids)
            return nova.select(nova.spec(PLAIN, instance_group=group), uuids)

        assert not is_learnt or pair('first')
        for _ in range(32):
            assert nova.boot(nova.spec(PLAIN))
        assert pair('second')


@pytest.mark.parametrize(
    'calm, busy', [(1, 1), (2, 9), *soak.cases([], [(2, 1), (9, 1)])]
)
@pytest.mark.parametrize('stock', [True, False])
def test_the_first_group_of_an_old_worker_finds_its_hosts(stock, calm, busy):
    made = lab.cloud_of(
        **{f'calm{n}': lab.size(16, 64) for n in range(calm)},
        **{f'busy{n}': (lab.size(64, 256), [PRESSURE]) for n in range(busy)},
    )
    novas = {'enabled_filters': ['ServerGroupAntiAffinityFilter']}
    with lab.scheduler(made, stock, novas=novas) as nova:
        request = PreparedRequest(nova, PLAIN).request
        for _ in range(0 if stock else 512):
            nova.weigher.learner.learn(request)
        found = [nova.boot(nova.spec(PLAIN))[0].host for _ in range(8 * calm)]
        uuids = [uuid_for(f'member {n}') for n in range(busy + 1)]
        group = nova.server_group('anti-affinity', uuids)
        assert nova.select(nova.spec(PLAIN, instance_group=group), uuids)
    # Pressure is avoided until the calm hosts are three quarters full.
    assert stock or all(h.startswith('calm') for h in found[: 6 * calm])


@pytest.mark.parametrize(
    'stock, learns', [(True, True), (False, True), (False, False)]
)
def test_pairs_that_keep_coming_find_two_hosts_to_the_end(stock, learns):
    """Three servers in eight can only go to the small hosts.

    In a burst, a new worker decides before it has learnt from any request.
    """
    small = lab.size(), [SSD]
    made = lab.cloud_of(big=(lab.size(64, 256), [PRESSURE]), a=small, b=small)
    novas = {'enabled_filters': ['ServerGroupAntiAffinityFilter']}
    with lab.scheduler(made, stock, novas=novas) as nova:

        def spec(flavor, **fields):
            if not learns:
                nova.weigher.learner = Learner()
            return nova.spec(flavor, **fields)

        plain = []
        for turn in range(7):
            for name in 'first', 'second':
                uuids = [uuid_for(f'{turn} {name} {n}') for n in range(2)]
                group = nova.server_group('anti-affinity', uuids)
                assert nova.select(spec(PLAIN, instance_group=group), uuids)
            assert nova.boot(spec(NEEDS_SSD))
            plain += [nova.boot(spec(PLAIN))[0].host for _ in range(3)]
    # While the calm hosts are not far ahead, pressure is avoided.
    assert stock or 'big' not in plain[:3]


def test_the_decision_says_why_and_has_the_mix():
    with lab.scheduler(cloud()) as nova:
        decisions = nova.record().decisions
        for flavor in PLAIN, NEEDS_SSD, *[PLAIN] * 11:
            nova.boot(nova.spec(flavor))
    assert decisions[-1].winner.score.reasons()['traits'] == (
        f"under pressure, but the other hosts' room is needed for {SSD}"
    )
    assert decisions[-1].mix


def test_a_flavor_that_tolerates_pressure_gets_no_such_reason():
    tolerant = lab.flavor({'rp_weigher:tolerate': 'PRESSURE_CPU'}, 2, 8)
    with lab.scheduler(cloud()) as nova:
        decisions = nova.record().decisions
        for flavor in PLAIN, *[NEEDS_SSD] * 13, tolerant:
            nova.boot(nova.spec(flavor))
    assert 'pressure' not in str(decisions[-1].winner.score.reasons())
    assert not decisions[-1].mix


def test_pressure_on_a_device_that_is_not_taken_is_no_reason():
    made = lab.cloud_of(a=lab.size(8, 128), b=lab.size(2, 128))
    for host in 'ab':
        made.add_provider(f'{host}-calm', {'VGPU': 4}, (), host)
    made.add_provider('a-busy', {'VGPU': (4, 4)}, [PRESSURE], 'a')
    gpu = lab.flavor({'resources:VGPU': '1'}, 2, 8)
    reasons = lab.standings(made, gpu)['a'].score.reasons()
    assert 'pressure' not in str(reasons)


def test_a_move_gives_way_too():
    made = cloud()
    made.add_host('source', lab.size(256, 1024))
    with lab.scheduler(made) as nova:
        for flavor in PLAIN, *[NEEDS_SSD] * 13:
            nova.boot(nova.spec(flavor))
        [moved] = nova.boot(nova.spec(PLAIN, ignore_hosts=['source']))
    assert moved.host in BUSY


def test_a_host_that_a_rule_on_racks_closes_is_no_room_to_spare():
    made = cloud()
    made.add_host('closed', lab.size(256, 1024))
    for host in made.hosts:
        made.add_aggregate(host.name, [host.name], {'rack': host.name})
    apart = lab.flavor({'rp_weigher:require': 'apart(rack)'}, 2, 8)
    group = lab.server_group('soft-anti-affinity')
    with lab.scheduler(made, topology_levels='rack') as nova:
        [first] = lab.boot_members(nova, apart, group)
        for _ in range(13):
            nova.boot(nova.spec(NEEDS_SSD))
        [second] = lab.boot_members(nova, apart, group)
    assert first.host == 'closed'
    assert second.host in BUSY


def with_a_calm_host_of_each_kind():
    """Nova would spread servers over both, had it to keep off the others."""
    busy = lab.size(128, 512), [PRESSURE]
    return lab.cloud_of(
        ssd=(lab.size(), [SSD]), calm=lab.size(34, 136), a=busy, b=busy
    )


@pytest.mark.parametrize('stock', [True, False])
def test_room_is_kept_on_a_cloud_with_no_devices_and_no_load(stock):
    flavors = [PLAIN, NEEDS_SSD, *[PLAIN] * 12, *[NEEDS_SSD] * 12]
    found = lab.in_turn(with_a_calm_host_of_each_kind(), flavors, stock=stock)
    assert found[-12:] == ['ssd'] * 12
    assert stock or not {'a', 'b'} & set(found)


@pytest.mark.parametrize(
    'trait, rules',
    [('CUSTOM_OTHER', {'room'}), ('CUSTOM_LOAD_CPU_10', {'load'})],
)
def test_one_rule_keeps_that_room(trait, rules):
    made = with_a_calm_host_of_each_kind()
    for provider in made.providers.values():
        provider.traits.add(trait)
    terms = lab.standings(made, PLAIN)['ssd'].score.terms
    assert {term.name for term in terms} & {'room', 'load'} == rules


def test_a_calm_host_with_no_overcommit_is_not_filled_for_looking_idle():
    made = lab.cloud_of(
        low=lab.size(used=0.5),
        high=lab.size(),
        busy=(lab.size(), [PRESSURE]),
    )
    made.providers[uuid_for('high')].inventories['VCPU'].allocation_ratio = 16

    def room_points(host):
        score = lab.standings(made, PLAIN)[host].score
        points = zip(score.terms, score.points, strict=True)
        return sum(each for term, each in points if term.name == 'room')

    with_overcommit_elsewhere = room_points('low')
    made.providers[uuid_for('high')].inventories['VCPU'].allocation_ratio = 1
    assert with_overcommit_elsewhere < room_points('low') - 10


def test_no_room_is_kept_where_no_host_is_under_pressure():
    terms = lab.standings(cloud('CUSTOM_OTHER'), PLAIN)['ssd'].score.terms
    assert 'room' not in {term.name for term in terms}


@pytest.mark.parametrize('require', ['apart(rack)', *soak.cases([], [None])])
def test_the_simulator_gives_way_where_the_scheduler_does(require):
    specs = {'rp_weigher:require': require} if require else {}
    flavor = lab.flavor(specs, 2, 8)
    requests = [(PLAIN, 1), (NEEDS_SSD, 1), *[(flavor, 2), (PLAIN, 1)] * 14]

    def hosts(engine):
        # Of different sizes, so that there are no ties.
        made = lab.cloud_of(
            ssd=(lab.size(), [SSD]),
            calm=lab.size(35, 141),
            a=(lab.size(128, 512), [PRESSURE]),
            b=(lab.size(121, 483), [PRESSURE]),
        )
        for host in made.hosts:
            made.add_aggregate(host.name, [host.name], {'rack': host.name})
        with lab.scheduler(made, topology_levels='rack') as nova:
            boot = engine(nova, Fleet(nova), 0).boot
            return [
                placed.node.root.name
                for n, (each, count) in enumerate(requests)
                for placed in boot(
                    PreparedRequest(nova, each),
                    [uuid_for(f'{n} {m}') for m in range(count)],
                )
            ]

    real = hosts(real_engine.RealEngine)
    assert hosts(fast_engine.FastEngine) == real
    assert real.count('ssd') < 16
    assert 'a' in real


def test_shadow_mode_would_do_the_same(caplog):
    caplog.set_level(logging.INFO, 'rp_weigher')
    made = cloud()
    flavors = [PLAIN, *[NEEDS_SSD] * 11, PLAIN, NEEDS_SSD, PLAIN]
    lab.in_turn(made, flavors, mode='shadow')
    said = test_failure.messages(caplog, logging.INFO)
    assert sum('picked ssd and not' in line for line in said) == 2


def explain(tmp_path, made, *arguments):
    made.flavors[PLAIN.name] = PLAIN
    for host in made.hosts:
        host.instances += [
            each.uuid
            for each in made.servers.values()
            if each.host == host.uuid
        ]
    return commands.run(
        *('explain', '--cloud', commands.save(made, tmp_path / 'cloud.json')),
        *('--flavor', PLAIN.name, *arguments, '--config-file'),
        commands.write(tmp_path / 'nova.conf', commands.ENABLED),
    )


@pytest.mark.parametrize('trait', [PRESSURE, 'CUSTOM_OTHER'])
def test_explain_says_that_it_had_to_estimate_the_needs(tmp_path, trait):
    made = cloud(trait)
    made.add_server('old', PLAIN, 'a', created_at=1)
    done = explain(tmp_path, made)
    assert ('No API shows the mix' in done.out) == (trait == PRESSURE)


@pytest.mark.parametrize(
    'policy, hosts',
    [('anti-affinity', {'big'}), ('soft-anti-affinity', {'a', 'b'})],
)
def test_explain_counts_the_groups_in_its_estimate(tmp_path, policy, hosts):
    small, big = lab.size(320, 1280, used=0.45), lab.size(512, 2048)
    made = lab.cloud_of(big=(big, [PRESSURE]), a=small, b=small)
    # So many that a worker has stopped guessing.
    for number in range(70):
        group = made.add_server_group(f'pair{number}', policy)
        for host in 'big', 'ab'[number % 2]:
            name = f'{host}{number}'
            made.add_server(name, PLAIN, host, created_at=1, group=group.uuid)
    first = explain(tmp_path, made, '-f', 'json').json()[0]
    assert first['Host'] in hosts
    assert first['Result'] == 'chosen'


@pytest.mark.parametrize('stock', [True, False])
def test_one_calm_host_with_room_is_too_few_for_a_pair(stock):
    made = lab.cloud_of(
        big=lab.size(128, 512),
        full=lab.size(used=0.8),
        busy=(lab.size(64, 256), [PRESSURE]),
    )
    novas = {'enabled_filters': ['ServerGroupAntiAffinityFilter']}
    uuids = [uuid_for(f'member {number}') for number in range(2)]
    with lab.scheduler(made, stock, novas=novas) as nova:
        group = nova.server_group('anti-affinity', uuids)
        found = nova.select(nova.spec(PLAIN, instance_group=group), uuids)
    assert {first.nodename for first, *_ in found} == {'big', 'busy'}


@pytest.mark.parametrize('stock', [True, False])
def test_a_burst_that_keeps_off_pressure_leaves_the_last_room(stock):
    with lab.scheduler(cloud(), stock) as nova:
        for flavor in PLAIN, NEEDS_SSD:
            nova.boot(nova.spec(flavor))
        found, _ = test_bursts.send(nova, PLAIN, 20, workers=20)
        assert len(found) == 20
        assert all(nova.boot(nova.spec(NEEDS_SSD)) for _ in range(3))
    # As many as if they had come one after another.
    assert found.count('ssd') == (0 if stock else 10)


def test_a_burst_starts_again_only_where_a_host_is_crowded():
    with lab.scheduler(cloud()) as nova:
        asked = lab.spy_on_placement(nova)
        found, _ = test_bursts.send(nova, PLAIN, 14, workers=14)
    assert (found.count('ssd'), len(asked)) == (12, 14 + 2)


@pytest.mark.parametrize('stock', [True, False])
def test_a_request_that_gave_up_its_claim_outlasts_a_short_outage(stock):
    """Stock Nova would have kept that claim, and met no outage."""
    lost = []

    def fails(request, calls):
        is_down = calls['DELETE', 'allocations'] and len(lost) <= len(BUSY)
        if is_down and request.method == 'PUT':
            lost.append(request)
            return 0

    with lab.scheduler(cloud(), stock) as nova:
        test_retries.watch(nova, fails)
        found, _ = test_bursts.send(nova, PLAIN, 13, workers=13)
    assert (len(found), len(lost)) == (13, 0 if stock else 1 + len(BUSY))

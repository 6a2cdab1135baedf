"""Keeping off hosts under pressure must not cost later boots their place."""

import collections
import logging

import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.tests import commands
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_failure

PRESSURE = 'CUSTOM_PRESSURE_CPU'
SSD = 'STORAGE_DISK_SSD'
PLAIN = lab.flavor(None, 2, 8)
NEEDS_SSD = lab.flavor({f'trait:{SSD}': 'required'}, 2, 8)


def cloud(pressure=PRESSURE, others=()):
    """Only the calm host, with room for 16 servers, has an SSD."""
    busy = lab.size(64, 256), [pressure, *others]
    return lab.cloud_of(ssd=(lab.size(), [SSD]), a=busy, b=busy, c=busy)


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
        (cloud, {'learnt': PLAIN}),
        (cloud, {'avoided_traits': ['PRESSURE_CPU:2']}),
        (
            cloud,
            {'flavor': lab.flavor({f'trait:{PRESSURE}': 'avoided'}, 2, 8)},
        ),
        (lambda: cloud('CUSTOM_DRAIN'), {'avoided_traits': ['CUSTOM_DRAIN']}),
        (lambda: cloud(others=[SSD]), {}),
    ],
    ids=['no need', 'raised', 'by the flavor', 'not pressure', 'room there'],
)
def test_otherwise_the_calm_host_is_filled(made, settings):
    plain, _ = hosts(made(), **settings)
    assert plain['ssd'] == 14


def test_a_calm_host_with_room_still_comes_first():
    made = lab.cloud_of(
        ssd=(lab.size(used=0.8), [SSD]),
        calm=lab.size(),
        busy=(lab.size(64, 256), [PRESSURE]),
    )
    found = lab.in_turn(made, [PLAIN, NEEDS_SSD, *[PLAIN] * 12])
    # Until it is three quarters full.
    assert found[2:] == ['calm'] * 11 + ['busy']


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


@pytest.mark.parametrize('stock', [True, False])
def test_a_pair_under_anti_affinity_still_finds_two_hosts(stock):
    made = lab.cloud_of(
        big=(lab.size(128, 512), [PRESSURE]), a=lab.size(), b=lab.size()
    )
    novas = {'enabled_filters': ['ServerGroupAntiAffinityFilter']}
    with lab.scheduler(made, stock, novas=novas) as nova:

        def pair(name):
            uuids = [uuid_for(f'{name} {number}') for number in range(2)]
            group = nova.server_group('anti-affinity', uuids)
            return nova.select(nova.spec(PLAIN, instance_group=group), uuids)

        assert pair('first')
        for _ in range(32):
            assert nova.boot(nova.spec(PLAIN))
        assert pair('second')


def test_the_decision_says_why_and_has_the_mix():
    with lab.scheduler(cloud()) as nova:
        decisions = nova.record().decisions
        for flavor in PLAIN, NEEDS_SSD, *[PLAIN] * 11:
            nova.boot(nova.spec(flavor))
    assert decisions[-1].winner.score.reasons()['traits'] == (
        f"under pressure, but the other hosts' last room is needed for {SSD}"
    )
    assert decisions[-1].mix
    assert not decisions[-2].mix


def test_shadow_mode_would_do_the_same(caplog):
    caplog.set_level(logging.INFO, 'rp_weigher')
    made = cloud()
    flavors = [PLAIN, *[NEEDS_SSD] * 11, PLAIN, NEEDS_SSD, PLAIN]
    lab.in_turn(made, flavors, mode='shadow')
    said = test_failure.messages(caplog, logging.INFO)
    assert sum('picked ssd and not' in line for line in said) == 2


@pytest.mark.parametrize('trait', [PRESSURE, 'CUSTOM_OTHER'])
def test_explain_says_that_it_had_to_estimate_the_needs(tmp_path, trait):
    made = cloud(trait)
    made.flavors[PLAIN.name] = PLAIN
    server = made.add_server('old', PLAIN, 'a', created_at=1)
    made.hosts[1].instances.append(server.uuid)
    done = commands.run(
        *('explain', '--cloud', commands.save(made, tmp_path / 'cloud.json')),
        *('--flavor', PLAIN.name, '--config-file'),
        commands.write(tmp_path / 'nova.conf', commands.ENABLED),
    )
    assert ('No API shows the mix' in done.out) == (trait == PRESSURE)

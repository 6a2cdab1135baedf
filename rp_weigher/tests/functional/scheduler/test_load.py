"""The load rule, in Nova's real scheduler."""

import collections
import copy
import dataclasses

import pytest

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.explain import unknowns
from rp_weigher.sandbox import demand
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import mixes
from rp_weigher.simulator.engine.fast_engine import FastEngine
from rp_weigher.simulator.engine.real_engine import RealEngine
from rp_weigher.tests.functional.scheduler import lab


def cloud_of(**hosts):
    """Each has 32 CPUs, and is its percentage busy and its vCPUs in use."""
    cloud = Cloud()
    for name, (percent, vcpus) in hosts.items():
        cloud.add_host(
            name,
            {'VCPU': Inventory(32, vcpus, 4), 'MEMORY_MB': 2**20},
            [] if percent is None else [f'CUSTOM_LOAD_CPU_{percent}'],
        )
    return cloud


def ranked(cloud, **options):
    return list(lab.standings(cloud, **options))


@pytest.mark.parametrize('vcpus', [(40, 40, 40), (30, 40, 50), (0, 0, 0)])
def test_a_host_with_no_measurement_is_typical(vcpus):
    hot, silent, cool = vcpus
    cloud = cloud_of(hot=(90, hot), silent=(None, silent), cool=(10, cool))
    assert ranked(cloud) == ['cool', 'silent', 'hot']


def test_a_new_host_is_used_before_it_is_measured():
    cloud = cloud_of(a=(40, 60), new=(None, 0), b=(60, 60))
    assert lab.winner(cloud) == 'new'


def test_cooler_wins_by_degree_and_most_above_the_target():
    cloud = cloud_of(**{f'h{n}': (n, 40) for n in range(0, 101, 10)})
    found = lab.standings(cloud)
    points = [each.score.by_rule()['load'] for each in found.values()]
    assert list(found) == [f'h{n}' for n in range(0, 101, 10)]
    assert (
        points[0] - points[1] < points[6] - points[7] < points[7] - points[8]
    )
    assert points[0] - points[-1] < 100  # what locality is worth
    assert 'above the target' in found['h80'].score.reasons()['load']


def test_few_busy_servers_count_for_more_than_many_idle_ones():
    cloud = cloud_of(busy=(80, 28), idle=(30, 80))
    assert lab.winner(cloud, stock=True) == 'busy'
    assert lab.winner(cloud) == 'idle'
    assert lab.winner(cloud, load_multiplier=0) == 'busy'


@pytest.mark.parametrize('at_once', [False, True])
def test_a_burst_avoids_the_hot_host_and_does_not_herd(at_once):
    cloud = cloud_of(hot=(90, 40), a=(20, 40), b=(40, 40), c=(40, 40))
    if at_once:
        hosts = [each.host for each in lab.boot(cloud, count=16)]
    else:
        hosts = lab.in_turn(cloud, [lab.flavor()] * 16)
    counts = collections.Counter(hosts)
    assert counts.keys() == {'a', 'b', 'c'}
    assert counts['b'] < counts['a'] <= 10


def test_servers_stop_counting_once_the_agent_has_seen_them():
    cloud = cloud_of(a=(60, 20), b=(70, 20))
    with lab.scheduler(cloud) as nova:
        wide = nova.spec(lab.flavor(vcpus=8))
        assert [nova.boot(wide)[0].host for _ in range(2)] == ['a', 'b']
        learner, heard = nova.weigher.learner, nova.record()
        nova.boot(nova.spec(lab.flavor(vcpus=1)))
        learner.load = dataclasses.replace(learner.load, expires=0)
        nova.boot(nova.spec(lab.flavor(vcpus=1)))
    assert [d.winner.score.reasons()['load'] for d in heard.decisions] == [
        'CPUs would be 93% busy, above the target',
        'CPUs would be 67% busy',
    ]


@pytest.mark.parametrize(('target', 'first'), [(80, 'warm'), (60, 'cool')])
def test_pack_fills_a_host_to_the_target_and_no_further(target, first):
    cloud = cloud_of(hot=(80, 100), warm=(60, 80), cool=(10, 20))
    options = {'strategy': 'pack', 'load_target': target}
    hosts = lab.in_turn(cloud, [lab.flavor(vcpus=8)] * 3, **options)
    assert (hosts[0], hosts[-1]) == (first, 'cool')


def test_an_aggregate_has_its_own_target():
    cloud = cloud_of(batch=(80, 80), other=(10, 20))
    cloud.add_aggregate(
        'b', ['batch'], {'resource_provider_load_target': '95'}
    )
    assert lab.winner(cloud, strategy='pack') == 'batch'


def test_a_subset_never_takes_in_a_host_above_the_target():
    cloud = cloud_of(hot=(90, 40), a=(20, 40), b=(30, 40))
    chosen = lab.first_choices(cloud, 12, novas={'host_subset_size': 3})
    assert 'hot' not in chosen


def test_a_hot_host_is_still_used_when_the_others_are_full():
    assert lab.winner(cloud_of(hot=(100, 40), cool=(0, 128))) == 'hot'


@pytest.mark.parametrize('strategy', ['spread', 'reference'])
def test_a_load_trait_is_not_a_trait_more(strategy):
    cloud = cloud_of(measured=(30, 40), other=(None, 40))
    for provider in cloud.providers.values():
        provider.traits.add('CUSTOM_A')
    wanted = lab.flavor({'trait:CUSTOM_A': 'required'})
    one, other = lab.standings(cloud, wanted, strategy=strategy).values()
    assert one.score.total == other.score.total


def test_it_scores_neither_pinned_guests_nor_a_cloud_with_no_load():
    cloud = Cloud()
    for name, percent in (('a', 90), ('b', 10)):
        lab.add_numa_host(cloud, name, (8, 8))
        root = cloud.providers[uuid_for(name)]
        root.inventories['VCPU'] = Inventory(8)
        root.traits.add(cpu_load.trait_for(percent / 100))
    for found in (
        lab.standings(cloud, lab.flavor(lab.PINNED)),
        lab.standings(cloud_of(a=(None, 0), b=(None, 90))),
    ):
        assert all('load' not in s.score.by_rule() for s in found.values())


def test_cool_gpu_hosts_are_still_spared():
    cloud = cloud_of(plain=(40, 24), gpu=(0, 0))
    cloud.add_provider('card', {'VGPU': 8}, parent='gpu')
    assert lab.winner(cloud) == 'plain'


def test_the_tools_tell_apart_hosts_that_were_measured_with_other_servers():
    """Once a has 48 vCPUs too, only its past differs from that of b."""
    found = []
    for engine in (RealEngine, FastEngine):
        cloud = cloud_of(a=(60, 40), b=(60, 48), c=(70, 41))
        with lab.scheduler(cloud) as nova:
            booting = engine(nova, Fleet(nova), 0)
            prepared = PreparedRequest(nova, lab.flavor(vcpus=8, ram_gib=0))
            found.append(
                [
                    booting.boot(prepared, [uuid_for(str(n))])[
                        0
                    ].node.root.name
                    for n in range(4)
                ]
            )
    assert found == [['a', 'b', 'c', 'a']] * 2


def weights_in(nova):
    decisions = nova.record().decisions
    nova.boot(nova.spec(lab.flavor()))
    made = decisions[-1]
    return made.mix, {each.host: each.weight for each in made.standings}


@pytest.mark.parametrize('has_devices', [False, True])
def test_a_recorded_mix_gives_the_weights_that_the_scheduler_had(has_devices):
    cloud = cloud_of(idle=(10, 96), busy=(60, 16))
    if has_devices:
        cloud.add_provider('card', {'VGPU': 8}, parent='busy')
    with lab.scheduler(copy.deepcopy(cloud)) as nova:
        nova.select(nova.spec(lab.flavor()), [uuid_for('earlier')])
        nova.placement.load(nova.cloud)
        mix, recorded = weights_in(nova)
    assert mix
    with lab.scheduler(cloud) as nova:
        unknowns.LearntMix(nova, mix)
        assert weights_in(nova)[1] == pytest.approx(recorded)


def test_the_tools_estimate_the_mix_of_a_measured_cloud_with_no_devices():
    cloud = cloud_of(idle=(10, 96), busy=(60, 16))
    for number in range(mixes.ENOUGH_REQUESTS):
        flavor = lab.flavor(vcpus=1, ram_gib=1)
        server = cloud.add_server(
            f's{number}', flavor, 'idle', created_at=1 + number
        )
        cloud.hosts[0].instances.append(server.uuid)
    with lab.scheduler(cloud) as nova:
        could_choose_other_devices = demand.estimate_for(nova)
        assert nova.weigher.learner.mix
        assert not nova.weigher.learner.has_seen_devices
    assert not could_choose_other_devices

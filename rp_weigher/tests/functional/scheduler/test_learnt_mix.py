"""The tools weigh hosts as a scheduler does that has run for a long time."""

import dataclasses

import pytest

from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.explain import unknowns
from rp_weigher.scoring import mixes
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.tests import builders
from rp_weigher.tests.functional.scheduler import lab

PLAIN = lab.flavor(vcpus=1, ram_gib=1)
FAST = dataclasses.replace(
    lab.flavor({'trait:CUSTOM_FAST': 'required'}, 1, 1), name='fast'
)
LARGE = lab.flavor({'trait:OWNER_NOVA': 'required'}, vcpus=48, ram_gib=1)


def mixed_cloud():
    cloud = lab.cloud_of(
        fast=(lab.size(16, 64), ['CUSTOM_FAST', 'OWNER_NOVA']),
        gpu=(lab.size(64, 256), ['OWNER_NOVA']),
        a=(lab.size(32, 256), ['OWNER_NOVA']),
        b=(lab.size(32, 256), ['OWNER_NOVA']),
    )
    cloud.add_provider('card', {'VGPU': 8}, ['OWNER_NOVA'], 'gpu')
    return cloud


def decide(nova, flavor=PLAIN):
    decisions = nova.record().decisions
    nova.select(nova.spec(flavor), [uuid_for('new')])
    nova.placement.load(nova.cloud)
    return decisions[-1]


def weights(made):
    return {each.host: each.weight for each in made.standings}


def test_a_recorded_mix_gives_an_old_workers_weights():
    with lab.scheduler(mixed_cloud()) as nova:
        for flavor in [PLAIN, FAST, LARGE] * 7:
            decide(nova, flavor)
        learner = nova.weigher.learner
        counts = {shape: 100 * n for shape, n in learner.mix.weights}
        mix = learner.mix = mixes.Mix.of(
            counts, learner.mix.bystanders, learner.mix.needs
        )
        real = decide(nova)
    assert mix.requests > 1000
    with lab.scheduler(mixed_cloud()) as nova:
        unknowns.LearntMix(nova, mix)
        assert weights(decide(nova)) == pytest.approx(weights(real))


def test_an_estimated_mix_leaves_small_hosts_until_last():
    cloud = mixed_cloud()
    for number in range(600):
        flavor = PLAIN if number % 4 else FAST
        server = cloud.add_server(
            f's{number}', flavor, 'fast', created_at=1 + number
        )
        cloud.deleted.append(cloud.servers.pop(server.uuid))
    with lab.scheduler(cloud) as nova:
        unknowns.LearntMix(nova, None)
        [fast] = [s for s in decide(nova).standings if s.host == 'fast']
    reason = fast.score.reasons()['devices']
    assert 'filled last, needed for CUSTOM_FAST' in reason


def measured_cloud():
    cloud = Cloud()
    for name in 'ab':
        cloud.add_host(name, lab.size(), ['CUSTOM_LOAD_CPU_10'])
    return cloud


@pytest.mark.parametrize('asked', ['VCPU', 'CUSTOM_PCI_10DE_20B5'])
def test_a_mix_shows_devices_that_a_snapshot_does_not(asked):
    mix = mixes.Mix.of({mixes.Shape((mixes.Piece(asked, 1),)): 20})
    with lab.scheduler(measured_cloud()) as nova:
        unknowns.LearntMix(nova, mix)
        assert nova.weigher.learner.has_seen_devices == (asked != 'VCPU')


def test_a_snapshot_that_only_counts_servers_says_that_it_has_no_mix():
    cloud = dataclasses.replace(measured_cloud(), is_snapshot=True)
    cloud.hosts[0].instances.append(uuid_for('counted'))
    with lab.scheduler(cloud) as nova:
        learnt = unknowns.LearntMix(nova, None)
        made = decide(nova)._replace(mix=None)
        assert 'No API shows the mix' in learnt.note(made, False)


def leaves_until_last(nova, host):
    [its] = [s for s in decide(nova).standings if s.host == host]
    return 'filled last, needed for' in its.score.reasons().get('devices', '')


def test_a_worker_with_a_long_profile_leaves_small_hosts_until_last():
    with lab.scheduler(mixed_cloud()) as nova:
        for flavor in [PLAIN, PLAIN, FAST] * 4:
            decide(nova, flavor)
        counts = {s: 100 * n for s, n in nova.weigher.learner.mix.weights}
        nova.weigher.learner = mix_learner.Learner(mixes.Mix.of(counts))
        for flavor in [PLAIN, PLAIN, FAST] * 4:
            decide(nova, flavor)
        assert leaves_until_last(nova, 'fast')


@pytest.mark.parametrize('replaced', [[], ['a']], ids=['added', 'swapped'])
def test_an_old_worker_leaves_a_new_small_host_until_last(replaced):
    before, after = mixed_cloud(), mixed_cloud()
    before.hosts = [h for h in before.hosts if h.name != 'fast']
    after.hosts = [h for h in after.hosts if h.name not in replaced]
    with lab.scheduler(before) as nova:
        decide(nova)
        learner = nova.weigher.learner
        asked = builders.plain_request(project_id=nova.spec(PLAIN).project_id)
    for _ in range(1500):
        learner.learn(asked)
    assert learner.mix.requests > 512
    with lab.scheduler(after) as nova:
        nova.weigher.learner = learner
        for flavor in [PLAIN, dataclasses.replace(FAST, vcpus=12)] * 20:
            decide(nova, flavor)
        assert leaves_until_last(nova, 'fast')

import dataclasses

import pytest

from rp_weigher.conf import mix_profile
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.scoring.rules.devices import small_last
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.tests import builders

FAST = ('CUSTOM_FAST',)


def host(cpus, traits=(), used=0, **devices):
    return builders.lone_host(
        traits, VCPU=(cpus, used), MEMORY_MB=(cpus * 1024, 0), **devices
    )


def survey(*hosts):
    return need_guesses.survey([(h, builders.policy()) for h in hosts], 4)


def asking(vcpus=1, traits=(), **details):
    amounts = {'VCPU': vcpus, 'MEMORY_MB': vcpus * 1024}
    groups = {'': model.Group('', amounts)}
    return model.Request(
        groups,
        extra_specs.parse({}),
        required_traits=frozenset(traits),
        **details,
    )


def score(request, on, **options):
    rule = small_last.SmallLast(request, builders.policy(**options))
    return rule.score(builders.taking(on)) if rule.applies() else 0


def taught(fast_cpus, fast_one_in):
    """On a cloud of four hosts, of which one has the trait."""
    learner = mix_learner.Learner()
    learner.survey = survey(host(fast_cpus, FAST), *[host(64)] * 3)
    for number in range(1, 257):
        is_fast = not (number - 1) % fast_one_in
        landing = mix_learner.Landing((), (), None, 1 if is_fast else 4)
        learner.learn(asking(traits=FAST * is_fast), landing)
    return learner


@pytest.mark.parametrize(
    ('cpus', 'one_in', 'expected'),
    [
        (8, 8, -3.75),
        (16, 8, -3.75),
        (32, 8, -1.875),
        (64, 8, 0),
        (128, 8, 0),
        # It would fill its host about a third as fast as the cloud fills.
        (16, 40, -1.875),
        (16, 256, 0),
    ],
)
def test_the_smaller_and_the_more_asked_for_the_dearer(cpus, one_in, expected):
    request = taught(cpus, one_in).prepare(asking(), 1)
    request = dataclasses.replace(request, cloud_has_devices=True)
    assert score(request, host(cpus, FAST)) == expected
    assert score(request, host(64)) == 0


def test_a_record_of_the_mix_is_enough():
    mix = mix_profile.from_json(taught(16, 8).mix.to_json())
    rule = small_last.SmallLast(asking(mix=mix), builders.policy())
    candidate = builders.taking(host(16, FAST))
    assert rule.score(candidate) == -3.75
    assert rule.reason(candidate) == 'filled last, needed for CUSTOM_FAST'
    assert score(asking(mix=mix), candidate.host, strategy='defragment') == 0
    assert score(builders.request(groups='1', mix=mix), candidate.host) == 0


@pytest.mark.parametrize(
    ('used', 'expected'), [(0, 0), (2, -1.875), (8, -3.75)]
)
def test_a_guess_leaves_an_empty_host_to_anyone(used, expected):
    request = asking(survey=survey(host(10, FAST), *[host(64)] * 3))
    assert score(request, host(10, FAST, used)) == expected


def test_a_new_worker_leaves_small_hosts_with_free_devices_until_last():
    gpus = host(16, VGPU=(8, 0))
    request = asking(survey=survey(gpus, host(64)))
    assert score(request, gpus) == -3.75
    assert score(request, host(16, VGPU=(8, 8))) == 0


def test_a_smaller_zone_makes_no_difference_among_its_own_hosts():
    small, large = (host(cpus)._replace(zone='b') for cpus in (8, 24))
    learner = mix_learner.Learner()
    learner.survey = survey(small, large, host(64), host(64))
    learner.learn(asking(), mix_learner.Landing((), (), None, 4))
    learner.learn(asking(zone='b'), mix_learner.Landing((), (), 'b', 2))
    request = asking(mix=learner.mix, zone='b')
    assert score(request, small) == score(request, large) == -3.75


@pytest.mark.parametrize(
    ('asked', 'requests', 'expected'),
    [
        ('VCPU', 40, -3.75),
        ('VCPU', 64, 0),
        ('VGPU', 4, -3.75),
        ('VGPU', 16, 0),
        ('CUSTOM_NVME', 4, 0),
    ],
)
def test_a_guess_for_a_device_lasts_until_the_demand_is_known(
    asked, requests, expected
):
    gpus, mix = host(16, VGPU=(8, 0)), builders.mix_of({asked: 1}, requests)
    request = asking(survey=survey(gpus, host(64)), mix=mix)
    assert score(request, gpus) == expected


def test_most_hosts_stand_out_if_they_have_little_of_the_room():
    request = asking(survey=survey(*[host(16, FAST)] * 2, host(64)))
    assert score(request, host(16, FAST, used=8)) == -3.75


@pytest.mark.parametrize(
    ('cpus', 'priority'), [(32, 1.0), (64, 0.875), (256, 0)]
)
@pytest.mark.parametrize('traits', [(), FAST])
def test_sriov_hosts_count_as_smaller_than_they_are(cpus, priority, traits):
    pool = topology.PciPool(8, None, None, 'SRIOV_NET_VF', None, {})
    sriov = host(cpus, traits)._replace(pci_pools=[pool])
    request = asking(survey=survey(sriov, *[host(64)] * 3))
    [guess] = need_guesses.unasked(request)
    assert guess.priority == priority


@pytest.mark.parametrize(
    ('own_gb', 'asked_gb', 'expected'),
    [
        (160, 10, -3.75),
        (320, 10, -1.875),
        (160, 1, 0),
        (160, 0, 0),
        (0, 10, 0),
    ],
)
@pytest.mark.parametrize('is_asked_for', [True, False])
def test_hosts_whose_disks_fill_first_are_smaller(
    own_gb, asked_gb, expected, is_asked_for
):
    disk = {'DISK_GB': (own_gb, 0)} if own_gb else {}
    fast = host(64, FAST, used=32, **disk)
    learner = mix_learner.Learner()
    learner.survey = survey(fast, *[host(64, DISK_GB=(9000, 0))] * 3)
    for is_fast in [False, is_asked_for] * 8:
        request = asking(traits=FAST * is_fast)
        if asked_gb:
            request.groups[''].resources['DISK_GB'] = asked_gb
        hosts = 1 if is_fast else 4
        learner.learn(request, mix_learner.Landing((), (), None, hosts))
    request = asking(mix=learner.mix, survey=learner.survey)
    assert score(request, fast) == expected

import pytest

from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules.devices import spare
from rp_weigher.tests import builders


def rule(groups=(), mix=None, novas=None):
    policy = Policy(nova_multipliers=novas or {})
    return spare.Spare(builders.request(groups=groups, mix=mix), policy)


@pytest.mark.parametrize(
    ('used', 'expected'),
    [
        ((4, 0), -0.5 * (1 - 0.2 / 2)),
        ((4, 3), -0.5 * 0.8),
        ((4, 4), 0),
        ((), 0),
    ],
)
def test_an_idle_class_costs_most_of_a_step(used, expected):
    candidate = builders.taking(builders.gpu_host(*used), VCPU=1)
    assert rule().score(candidate) == pytest.approx(expected)
    assert rule().reason(candidate) == ('idle VGPU' if expected else '')


def test_a_requested_class_is_not_idle():
    candidate = builders.on_gpu(builders.gpu_host(0, 0), 'gpu0')
    assert rule(['1']).score(candidate) == 0


@pytest.mark.parametrize(
    ('mix', 'share'),
    [
        (builders.mix_of({'VCPU': 1}, 15), 1),
        (builders.mix_of({'VCPU': 1}, 16), 0.2),
        (builders.mix_of({'VGPU': 1}, 16), 1),
    ],
)
def test_a_device_that_nobody_asks_for_is_worth_little(mix, share):
    candidate = builders.taking(builders.gpu_host(3), VCPU=1)
    assert rule(mix=mix).score(candidate) == pytest.approx(-0.4 * share)


@pytest.mark.parametrize(
    ('novas', 'step'),
    [
        ({'metrics': 1, 'ram': 5}, 0.5),
        ({'metrics': -2}, 0.6 * 0.3),
        ({'OwnWeigher': 5}, 0.6 * 0.5),
        ({'io_ops': -20}, 0.5),
    ],
)
def test_it_stays_below_the_operators_own_weigher(novas, step):
    candidate = builders.taking(builders.gpu_host(3), VCPU=1)
    assert rule(novas=novas).score(candidate) == pytest.approx(-0.8 * step)


def test_several_classes_count_as_one():
    classes = {f'CUSTOM_GPU_{number}': (1, 0) for number in range(6)}
    host = builders.host(
        builders.provider('host'), builders.provider('x', 'host', **classes)
    )
    assert rule().score(builders.taking(host)) == pytest.approx(-0.4)


def test_defragment_keeps_only_the_step():
    flat = spare.Spare(builders.request(), Policy(strategy='defragment'))
    assert flat.score(builders.taking(builders.gpu_host(0), VCPU=1)) == -0.5

import pytest

from rp_weigher.scoring.rules.devices import spare
from rp_weigher.tests import builders


def rule(groups=(), **options):
    return spare.Spare(
        builders.request(groups=groups), builders.policy(**options)
    )


@pytest.mark.parametrize(
    ('used', 'expected'),
    [((0, 0), -0.5 - 0.2), ((4, 2), -0.5 - 0.2 * 2 / 8), ((4, 4), 0), ((), 0)],
)
def test_an_idle_class_costs_a_step_and_its_free_share(used, expected):
    candidate = builders.taking(builders.gpu_host(*used), VCPU=1)
    assert rule().score(candidate) == pytest.approx(expected)
    assert rule().reason(candidate) == ('idle VGPU' if expected else '')


def test_a_requested_class_is_not_idle():
    candidate = builders.on_gpu(builders.gpu_host(0, 0), 'gpu0')
    assert rule(['1']).score(candidate) == 0


def test_defragment_keeps_only_the_step():
    candidate = builders.taking(builders.gpu_host(0), VCPU=1)
    assert rule(strategy='defragment').score(candidate) == -0.5


def test_at_most_four_classes_count():
    classes = {f'CUSTOM_GPU_{number}': (1, 0) for number in range(6)}
    host = builders.host(
        builders.provider('host'), builders.provider('x', 'host', **classes)
    )
    assert rule().score(builders.taking(host)) == pytest.approx(4 * -0.7)

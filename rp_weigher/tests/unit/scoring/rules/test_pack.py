import pytest

from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.rules.devices import pack
from rp_weigher.tests import builders


def rule(groups='1', **options):
    return pack.Pack(
        builders.request(groups=groups), builders.policy(**options)
    )


@pytest.mark.parametrize(
    ('used', 'expected', 'reason'),
    [
        ((0, 0), 0.2 * 1 / 8, 'the first VGPU of this host'),
        ((0, 2), 0.5 + 0.2 * 3 / 8, 'a part-used VGPU host'),
        ((2, 0), 0.5 + 0.5 + 0.2 * 3 / 8, 'a part-used VGPU device'),
    ],
)
def test_a_step_for_the_host_and_one_for_the_device(used, expected, reason):
    candidate = builders.on_gpu(builders.gpu_host(*used), 'gpu0')
    assert rule().score(candidate) == pytest.approx(expected)
    assert rule().reason(candidate) == reason


@pytest.mark.parametrize(
    ('free', 'expected'), [(1, 1), (3, 1 / 2), (7, 1 / 4)]
)
def test_outside_placement_the_fewest_left_win(free, expected):
    assert pack.packing(scarce.Stock(None, free), [(1, None)])[0] == expected


def test_a_class_with_its_own_strategy_is_not_packed():
    candidate = builders.on_gpu(builders.gpu_host(2), 'gpu0')
    assert rule(resources=['VGPU:1:spread']).score(candidate) == 0


def test_it_needs_a_device_and_gives_way_to_defragment():
    assert rule().applies()
    assert not rule(groups=()).applies()
    assert not rule(strategy='defragment').applies()

import math

import pytest

from rp_weigher.scoring.rules.devices import stranded
from rp_weigher.tests import builders


def rule(mix=None, **options):
    request = builders.request(groups='1', mix=mix)
    return stranded.Stranded(request, builders.policy(**options))


def on_first_of(*used):
    return builders.on_gpu(builders.gpu_host(*used), 'gpu0')


@pytest.mark.parametrize(
    ('used', 'cost'),
    [
        ((2, 0), 0.03 * 5 / 8),
        ((0, 2), 0.03 * 5 / 8 + 0.5),
        ((0, 0), 0.03 * 7 / 8 + 0.05 + 0.5 + 0.5),
    ],
)
def test_a_new_worker_keeps_hosts_and_devices_whole(used, cost):
    expected = -0.3 * math.asinh(cost / 0.02)
    assert rule().score(on_first_of(*used)) == pytest.approx(expected)


def test_that_fades_if_only_single_devices_are_asked_for():
    singles = rule(builders.mix_of({'VGPU': 1}, 1000))
    assert singles.score(on_first_of(0, 2)) == pytest.approx(0, abs=1e-3)
    assert singles.score(on_first_of(0, 0)) == pytest.approx(
        -0.3 * math.asinh(0.05 / 0.02), abs=1e-3
    )


def test_a_host_is_not_kept_whole_once_its_cpus_are_being_taken():
    singles = rule(builders.mix_of({'VGPU': 1}, 1000))
    host = builders.gpu_host(0, 0, cpus_used=20)
    score = singles.score(builders.on_gpu(host, 'gpu0'))
    assert score == pytest.approx(0, abs=1e-3)


def test_hosts_are_filled_once_wide_requests_have_come():
    wide = rule(builders.mix_of({'VGPU': 1}, 1000, times=2))
    assert wide.score(on_first_of(2, 3)) > wide.score(on_first_of(2, 1))


def test_a_class_with_its_own_strategy_is_not_packed():
    assert rule(resources=['VGPU:1:spread']).score(on_first_of(0)) == 0


def test_it_gives_way_to_defragment():
    assert rule().applies()
    assert not rule(strategy='defragment').applies()

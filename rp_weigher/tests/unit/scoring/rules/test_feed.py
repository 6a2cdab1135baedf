import pytest

from rp_weigher.scoring.rules.devices import feed
from rp_weigher.tests import builders


@pytest.mark.parametrize(
    ('used', 'cpus_used', 'cpus', 'expected'),
    [
        ((0, 0), 0, 8, 0),
        # 7/8 of the vGPUs are left, and 1.2 * 44/64 can be served.
        ((0, 0), 0, 20, -8 * (7 / 8 - 1.2 * 44 / 64)),
        ((0, 0), 0, 60, -1),
        # Starved before and after, but by less.
        ((1, 0), 48, 1, 8 * (1 / 8 - 1.2 * 1 / 64)),
        # The same on a whole host gains nothing.
        ((0, 0), 48, 1, 0),
    ],
)
def test_the_change_in_the_starved_share(used, cpus_used, cpus, expected):
    host = builders.gpu_host(*used, cpus_used=cpus_used)
    candidate = builders.on_gpu(host, 'gpu0', cpus=cpus)
    rule = feed.Feed(builders.request(groups='1'), builders.policy())
    assert rule.score(candidate) == pytest.approx(expected)
    assert ('more VGPU' in rule.reason(candidate)) == (expected < 0)

import pytest

from rp_weigher.tests import builders


@pytest.mark.parametrize(
    ('resources', 'expected'),
    [
        (['*'], (0.75 + 0.5) / 2),
        (['VCPU'], 0.75),
        (['*', 'VCPU:3'], (3 * 0.75 + 0.5) / 4),
        (['CUSTOM_*:1', 'VCPU:1:pack'], (0.25 + 0.5) / 2),
        (['DISK_GB'], 0),
    ],
)
def test_class_weights_and_globs(resources, expected):
    host = builders.lone_host(VCPU=(8, 0), CUSTOM_GOLD=(4, 0))
    candidate = builders.taking(host, VCPU=2, CUSTOM_GOLD=2)
    assert builders.capacity_score(
        candidate, resources=resources
    ) == pytest.approx(expected)

import pytest

from rp_weigher.tests import builders


@pytest.mark.parametrize(
    ('strategy', 'expected'),
    [('spread', 1 - 2 / 6), ('balance', 1 - 4 / 8), ('pack', 4 / 8)],
)
def test_capacity_8_used_2_requested_2(strategy, expected):
    candidate = builders.taking(builders.lone_host(VCPU=(8, 2)), VCPU=2)
    assert builders.capacity_score(
        candidate, strategy=strategy
    ) == pytest.approx(expected)

import pytest

from rp_weigher.conf import policies
from rp_weigher.scoring.rules import capacity
from rp_weigher.tests import builders


def score(candidate, request=None, **options):
    policy = policies.to_policy(options)
    rule = capacity.CapacityRule(request or builders.request(), policy)
    return rule.score(candidate)


def on_host(traits=(), **inventories):
    return builders.host(
        builders.provider('host', None, traits, **inventories)
    )


@pytest.mark.parametrize(
    ('strategy', 'expected'),
    [('spread', 1 - 2 / 6), ('balance', 1 - 4 / 8), ('pack', 4 / 8)],
)
def test_capacity_8_used_2_requested_2(strategy, expected):
    candidate = builders.taking(on_host(VCPU=(8, 2)), VCPU=2)
    assert score(candidate, strategy=strategy) == pytest.approx(expected)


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
    host = on_host(VCPU=(8, 0), CUSTOM_GOLD=(4, 0))
    candidate = builders.taking(host, VCPU=2, CUSTOM_GOLD=2)
    assert score(candidate, resources=resources) == pytest.approx(expected)


def test_the_plainest_host_wins_only_a_tie():
    def with_traits(present, used=0, **options):
        host = on_host(present, VCPU=(1000, used))
        return score(builders.taking(host, VCPU=1), **options)

    assert with_traits([]) > with_traits(['CUSTOM_A']) > with_traits([], 1)
    assert with_traits([]) == with_traits(['CUSTOM_A'], traits=['HW_*'])


@pytest.mark.parametrize(
    ('more', 'resource_score'),
    [({}, 0.5), ({'VGPU': (4, 0)}, 0.75), ({'VGPU': (4, 4)}, 0.25)],
)
def test_the_reference_formula(more, resource_score):
    host = on_host(['CUSTOM_A', 'CUSTOM_B'], VCPU=(4, 0), **more)
    request = builders.request(required_traits=frozenset({'CUSTOM_A'}))
    found = score(builders.taking(host, VCPU=2), request, strategy='reference')
    assert found == (resource_score + 1 / 2) / 2

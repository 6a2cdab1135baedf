import pytest

from rp_weigher.tests import builders


@pytest.mark.parametrize(
    ('more', 'resource_score'),
    [({}, 0.5), ({'VGPU': (4, 0)}, 0.75), ({'VGPU': (4, 4)}, 0.25)],
)
def test_the_reference_formula(more, resource_score):
    host = builders.lone_host(['CUSTOM_A', 'CUSTOM_B'], VCPU=(4, 0), **more)
    request = builders.request(required_traits=frozenset({'CUSTOM_A'}))
    found = builders.capacity_score(
        builders.taking(host, VCPU=2), request, strategy='reference'
    )
    assert found == (resource_score + 1 / 2) / 2

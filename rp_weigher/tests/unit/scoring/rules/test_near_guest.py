import pytest

from rp_weigher.scoring.rules.locality import near_guest
from rp_weigher.tests import builders


@pytest.mark.parametrize(
    ('node', 'expected'), [(0, 1), (1, 0.5), (None, 0.25), (2, 0)]
)
def test_by_how_near_the_device_is(node, expected):
    """The guest fits only node 0, which shares its socket with node 1."""
    traits = [] if node is None else [f'CUSTOM_NUMA_NODE_{node}']
    host = builders.host(
        builders.provider('host'),
        builders.provider('gpu', 'host', traits, VGPU=(1, 0)),
        numa_nodes=[
            builders.node(0),
            builders.node(1, 0, socket=0),
            builders.node(2, 0),
        ],
    )
    request = builders.request(groups='1', guest=builders.pinned())
    rule = near_guest.NearGuest(request, builders.policy())
    candidate = builders.mapped(host, '1', ['gpu'])
    assert rule.score(candidate) == pytest.approx(0.9 * expected)
    assert rule.reason(candidate).startswith('guest on node 0, devices on')

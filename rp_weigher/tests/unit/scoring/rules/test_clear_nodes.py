import pytest

from rp_weigher.scoring.rules.devices import clear_nodes
from rp_weigher.tests import builders


@pytest.mark.parametrize(
    ('gpu_node', 'used', 'cells', 'expected'),
    [(0, 0, 1, -0.5), (1, 0, 1, 0), (0, 4, 1, 0), (1, 0, 2, -0.25)],
)
def test_landing_beside_a_free_device(gpu_node, used, cells, expected):
    traits = [f'CUSTOM_NUMA_NODE_{gpu_node}']
    host = builders.host(
        builders.provider('host'),
        builders.provider('gpu', 'host', traits, VGPU=(4, used)),
        numa_nodes=[builders.node(0), builders.node(1, pcpus_free=4)],
    )
    request = builders.request(guest=builders.pinned(cells=cells))
    rule = clear_nodes.ClearNodes(request, builders.policy())
    assert rule.score(builders.taking(host)) == expected

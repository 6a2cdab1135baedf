import pytest

from rp_weigher.scoring.rules.locality import even_nodes
from rp_weigher.tests import builders


@pytest.mark.parametrize(
    ('free', 'strategy', 'expected'),
    [
        # The mean for CPUs and memory. Memory starts even, and ends less so.
        ((8, 4), 'spread', (1 - 1) / 2),
        ((8, 8), 'spread', (-1 - 1) / 2),
        # The node ends with all its CPUs in use, and an eighth of its memory.
        ((4, 0), 'pack', 2 * (1 + 1 / 8) / 2 - 1),
    ],
)
def test_four_cpus_on_one_of_two_nodes(free, strategy, expected):
    nodes = [builders.node(*pair) for pair in enumerate(free)]
    host = builders.host(builders.provider('host'), numa_nodes=nodes)
    rule = even_nodes.EvenNodes(
        builders.request(guest=builders.pinned(4)),
        builders.policy(strategy=strategy),
    )
    assert rule.score(builders.taking(host)) == pytest.approx(0.004 * expected)

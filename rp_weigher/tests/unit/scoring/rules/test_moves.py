import pytest

from rp_weigher.scoring import topology
from rp_weigher.scoring.rules import moves
from rp_weigher.tests import builders

NODES = {'a': 0, 'b': 0, 'c': 1}


def scores(used_of_c):
    """Node 0 reports three free VFs, on the NICs a and b. Node 1 has four."""
    free = {'a': 2, 'b': 1, 'c': 4}
    host = builders.host(
        builders.provider('host'),
        builders.provider('a', 'host', VF=(2, 0)),
        builders.provider('b', 'host', VF=(2, 1)),
        builders.provider('c', 'host', VF=(4, used_of_c)),
        numa_nodes=[builders.node(0), builders.node(1)],
        pci_pools=[
            topology.PciPool(free[nic], node, nic, 'VF', None, {})
            for nic, node in NODES.items()
        ],
    )
    request = builders.request(
        groups='1',
        guest=builders.pinned(),
        pci_requests=[topology.PciRequest(1, ({},), 'legacy', ('1',), None)],
        target_picks_devices=True,
    )
    rule = moves.MovesRule(request, builders.policy())
    return [rule.score(builders.mapped(host, '1', [nic])) for nic in NODES]


@pytest.mark.parametrize(
    ('used_of_c', 'expected'), [(0, [-3, -3, 0]), (2, [0, -2, -3])]
)
def test_the_target_takes_the_first_nic_of_the_node_with_most_devices(
    used_of_c, expected
):
    """What Placement has as used is gone, though the node has not said so."""
    assert scores(used_of_c) == expected


def test_a_boot_gets_the_devices_that_it_claims():
    assert not moves.MovesRule(builders.request(), builders.policy()).applies()

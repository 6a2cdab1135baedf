import pytest

from rp_weigher.scoring import topology
from rp_weigher.scoring.devices import scarce
from rp_weigher.tests import builders


@pytest.mark.parametrize(
    ('port', 'listed', 'expected'),
    [
        (None, [], True),
        ('a port', [], False),
        ('a port', ['+SRIOV_NET_VF'], True),
    ],
)
def test_an_alias_may_be_scarce_but_a_port_only_if_listed(
    port, listed, expected
):
    pci = topology.PciRequest(1, (), 'legacy', (), port)
    request = builders.plain_request(pci_requests=(pci,))
    policy = builders.policy(device_classes=listed)
    assert scarce.may_take(request, policy) == expected

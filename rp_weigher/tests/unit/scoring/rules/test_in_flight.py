import pytest

from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.rules.devices import in_flight
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.tests import builders


@pytest.mark.parametrize(
    ('free_gpus', 'unreported_mb', 'expected'),
    [(1, 0, 0), (1, 512, -3.5), (2, 1024, 0), (2, 2048, -3.5)],
)
def test_builds_that_the_node_has_not_reported(
    free_gpus, unreported_mb, expected
):
    host = builders.host(
        builders.provider('host', MEMORY_MB=(8192, 1024 + unreported_mb)),
        pci_pools=[topology.PciPool(free_gpus, None, None, 'GPU', None, {})],
        reported_ram=(8192, 8192 - 1024),
    )
    request = model.Request(
        {'': model.Group('', {'MEMORY_MB': 1024})},
        extra_specs.parse({}),
        pci_requests=[topology.PciRequest(1, ({},), 'legacy', (), None)],
    )
    rule = in_flight.InFlight(request, builders.policy())
    assert rule.score(builders.taking(host)) == expected

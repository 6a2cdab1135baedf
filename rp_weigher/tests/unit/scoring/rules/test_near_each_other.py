import pytest

from rp_weigher.scoring.rules.locality import near_each_other
from rp_weigher.tests import builders

PLACES = {
    'a': ['CUSTOM_NUMA_NODE_0', 'CUSTOM_PCIE_SWITCH_X'],
    'b': ['CUSTOM_NUMA_NODE_0', 'CUSTOM_PCIE_SWITCH_X'],
    'c': ['CUSTOM_NUMA_NODE_0'],
    'd': ['CUSTOM_NUMA_NODE_1'],
}


@pytest.mark.parametrize(
    ('devices', 'guest', 'expected'),
    [
        ('ab', None, 1),
        ('ac', None, 0.5),
        ('ad', None, 0),
        ('abc', None, (1 + 0.5 + 0.5) / 3),
        ('ab', builders.pinned(), 0.1),
    ],
)
def test_the_mean_over_pairs(devices, guest, expected):
    host = builders.host(
        builders.provider('host'),
        *(
            builders.provider(n, 'host', t, VGPU=(1, 0))
            for n, t in PLACES.items()
        ),
    )
    groups = '123'[: len(devices)]
    request = builders.request(groups=groups, guest=guest)
    rule = near_each_other.NearEachOther(request, builders.policy())
    candidate = builders.mapped(host, groups, devices)
    assert rule.score(candidate) == pytest.approx(expected)


def test_one_device_has_no_pair():
    request = builders.request(groups='1')
    rule = near_each_other.NearEachOther(request, builders.policy())
    assert not rule.applies()

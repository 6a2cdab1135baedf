import pytest

from rp_weigher.scoring import mixes
from rp_weigher.scoring.defragment import stranded_capacity
from rp_weigher.scoring.defragment import stranded_devices

NONE = frozenset()


def is_gpu(name):
    return name == 'VGPU'


def only(*pieces, **details):
    shape = mixes.Shape(
        tuple(mixes.Piece(*piece) for piece in pieces), **details
    )
    return mixes.Mix.of({shape: 5})


@pytest.mark.parametrize(
    ('gpus', 'cpus', 'expected'),
    [
        ([4, 4], 100, 0),
        ([1, 4, 4], 100, 1 / 4),  # a sliver
        ([3, 4], 100, 7 / 4),  # no pair is left
        ([4, 4, 4], 100, 0.3),  # a run of pairs leaves one
        ([4, 4], 0, 2 + 2 * 2),  # unusable, and starved
        ([4] * 8, 18, 2 * 0.5 * 4),  # at 0.9 * 10 a pair, half are starved
    ],
)
def test_devices(gpus, cpus, expected):
    gauge = stranded_devices.DeviceMeasure(
        only(('VCPU', 10), ('VGPU', 4, 2)), is_gpu
    )
    around = gauge.surroundings({'VCPU': cpus}, NONE)
    devices = tuple((free, 'VGPU', NONE) for free in gpus)
    assert gauge.stranded(devices, around) == pytest.approx(expected)


@pytest.mark.parametrize(
    ('free', 'nodes', 'left_over'),
    [
        (16, (), 0),
        (19, (), 3),
        (16, (8, 8), 0),
        (16, (16, 0), 16),
        (16, (12, 4), 8),
        (24, (16, 4, 4), 8),
    ],
)
def test_cpus_for_guests_of_two_nodes(free, nodes, left_over):
    gauge = stranded_capacity.CapacityMeasure(
        only(('PCPU', 8), numa_nodes=2), is_gpu, lambda name: True
    )
    cells = tuple((0, cpus, 0) for cpus in nodes)
    stranded = gauge.stranded((('PCPU', free),), cells, NONE)
    assert stranded == pytest.approx(left_over / 8 / 2)

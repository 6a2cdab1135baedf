import pytest

from rp_weigher.check import cpu_time

TIME = 'resources:CUSTOM_CPU_TIME_MICROSECONDS'


def specs(booked=None, period=None, quota=None):
    values = {
        TIME: booked,
        'quota:cpu_period': period,
        'quota:cpu_quota': quota,
    }
    return {k: str(v) for k, v in values.items() if v is not None}


@pytest.mark.parametrize(
    ('vcpus', 'extra_specs'),
    [
        (2, specs()),
        # A cap alone is ordinary Nova.
        (2, specs(period=100_000, quota=10_000)),
        (2, specs(0, 100_000, 10_000)),
        # Half of each of two vCPUs is one thread, whatever the period.
        (2, specs(1_000_000, 100_000, 50_000)),
        (2, specs(1_000_000, 1_000_000, 500_000)),
        (2, specs(1_000_000, quota=50_000)),
        (2, specs(1_000_000, 0, 50_000)),
        # Whole threads need no cap.
        (2, specs(2_000_000)),
        (2, specs(2_000_000, 100_000, -1)),
        (2, specs(2_000_000, 100_000, 200_000)),
        # Thirds, rounded down and up.
        (4, specs(4 * 333_333, 30_000, 10_000)),
        (4, specs(4 * 333_334, 30_000, 10_000)),
    ],
)
def test_agreement(vcpus, extra_specs):
    assert cpu_time.find_mismatch(vcpus, extra_specs) is None


@pytest.mark.parametrize(
    ('extra_specs', 'ending'),
    [
        # The quota was taken to be for the whole server.
        (
            specs(500_000, 100_000, 50_000),
            'book 2000000, or set quota:cpu_quota=12500',
        ),
        (
            specs(1_000_000),
            'no quota:cpu_quota can use 4000000: '
            'book 4000000, or set quota:cpu_quota=25000',
        ),
        # No quota could make four vCPUs use five threads.
        (specs(5_000_000, 100_000, 50_000), 'can use 2000000: book 2000000'),
        (specs('lots'), 'use a whole number of microseconds'),
        (specs(1, 100_000, '0.5'), 'use a whole number of microseconds'),
        (specs(1, 100, 50_000), 'use 1000 to 1000000'),
        (specs(1, 100_000, 50), 'use 1000 or more'),
    ],
)
def test_disagreement_gives_the_fix(extra_specs, ending):
    assert cpu_time.find_mismatch(4, extra_specs).endswith(ending)


def test_request_groups_add_up():
    extra_specs = specs(500_000, 100_000, 50_000)
    assert cpu_time.find_mismatch(2, extra_specs)
    extra_specs['resources_cpu:CUSTOM_CPU_TIME_MICROSECONDS'] = '500000'
    assert cpu_time.find_mismatch(2, extra_specs) is None

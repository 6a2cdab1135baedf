"""The burst benchmark's cases, through the real scheduler and Placement."""

import pytest

from benchmarks import burst_cases


@pytest.mark.parametrize('name', burst_cases.CASES)
def test_we_lose_no_more_than_stock(name):
    case = burst_cases.CASES[name]
    stock, ours = (burst_cases.run(case, side, 0) for side in (True, False))
    assert ours.lost == 0
    assert ours.failed_claims <= 1.5 * stock.failed_claims + case.boots

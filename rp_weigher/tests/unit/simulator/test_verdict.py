import collections

import pytest

from rp_weigher.simulator import outcome
from rp_weigher.simulator import verdict


def runs(*seeds):
    """Each seed has its refusals of ten requests, and its whole hosts."""
    return [
        outcome.Outcome(
            collections.Counter(f=10 - refused),
            collections.Counter(f=refused),
            whole_hosts=whole,
        )
        for refused, whole in seeds
    ]


@pytest.mark.parametrize(
    ('stock', 'a', 'b', 'words'),
    [
        ([(3, 0)], [(2, 9)], [(1, 0)], 'is b: it refuses 1 of 10 requests wh'),
        ([(0, 1)], [(0, 2)], [(0, 2)], 'a (level with b): it places all 10'),
        ([(1, 0)], [(2, 5)], [(3, 0)], 'Nothing does better than stock Nova'),
        ([(1, 0)], [(1, 0)], [(1, 0)], 'Nothing does better than stock Nova'),
        (
            [(5, 0), (1, 0)],
            [(0, 0), (2, 0)],
            [(9, 0), (9, 0)],
            'wins with only 1 of 2 seeds',
        ),
    ],
)
def test_it_claims_no_more_than_the_runs_show(stock, a, b, words):
    results = {'stock': runs(*stock), 'a': runs(*a), 'b': runs(*b)}
    assert words in verdict.sentence(results)

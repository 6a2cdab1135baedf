import collections

import pytest

from rp_weigher.simulator import outcome
from rp_weigher.simulator import verdict


def run(small=0, gpu=0, ratio=2, **more):
    """So many are refused, of ten requests for each flavor."""
    return outcome.Outcome(
        collections.Counter({'small': 10 - small, '{gpu}': 10 - gpu}),
        collections.Counter({'small': small, '{gpu}': gpu}),
        overcommit={'VCPU': ratio},
        **more,
    )


@pytest.mark.parametrize(
    ('a', 'b', 'words'),
    [
        (run(gpu=2), run(gpu=1), 'b gives 1 refused in all (stock 3), and no'),
        (run(gpu=2), run(ratio=4), 'Turn it on: a '),
        (run(gpu=2), run(crowded_hosts=9), 'Turn it on: a '),
        (run(gpu=3, whole_hosts=1), run(gpu=3), 'Turn it on: a '),
        (run(gpu=3), run(gpu=4), 'No reason to change'),
        (run(gpu=3, scheduling_ms=1), run(gpu=3), 'No reason to change'),
        (
            run(gpu=3),
            run(small=1),
            'b gives 1 refused in all (stock 3), but 1 of small refused',
        ),
        (
            run(scheduling_ms=30),
            run(gpu=3),
            'at the cost of 30 ms to schedule (stock 10).',
        ),
    ],
)
def test_it_recommends_nothing_worse_in_silence(a, b, words):
    results = {'stock': [run(gpu=3, scheduling_ms=10)], 'a': [a], 'b': [b]}
    assert words in verdict.lines(results)[0]


def test_each_setting_has_its_gains_and_its_risks():
    results = {'stock': [run(gpu=3)], 'pack': [run(gpu=1, ratio=4)]}
    assert verdict.lines(results)[1:] == [
        'Stock Nova: 3 of 20 requests refused; a CPU overcommit of 2 on the '
        'busiest host.',
        'pack. Better: 1 refused in all (stock 3); 1 of {gpu} refused '
        '(stock 3). Worse: a CPU overcommit of 4 on the busiest host '
        '(stock 2).',
    ]


def test_a_gain_with_few_of_the_seeds_is_no_reason():
    results = {'stock': [run(5), run(1)], 'a': [run(0), run(2)]}
    answer, _, of_a = verdict.lines(results)
    assert answer.startswith('No reason')
    assert '(stock 3, with 1 of 2 seeds)' in of_a

"""Each row is one host, and each column is the free amount of one thing."""

import functools
import itertools

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest

from rp_weigher.sandbox.counting import needs
from rp_weigher.sandbox.counting.needs import Bundle
from rp_weigher.sandbox.counting.needs import Need
from rp_weigher.sandbox.counting.sizing import NUMA
from rp_weigher.sandbox.counting.sizing import Certainty
from rp_weigher.sandbox.counting.sizing import NodeNeeds
from rp_weigher.sandbox.counting.sizing import Sizing

CARDS = ((0,), (1,), (2,))
FIRST = np.array([0])


def rows(*free):
    return np.array(free, np.int64)


def one(name, column, amount):
    return Need(name, ((column,),), (amount,))


@pytest.mark.parametrize(
    ('need', 'free', 'expected'),
    [
        (Need('VGPU', CARDS, (2,)), [3, 3, 1], 1 + 1 + 0),
        (Need('VGPU', CARDS, (1,), copies=2), [5, 1, 0], 6 // 2),
        # Every pair needs the second card.
        (Need('VGPU', CARDS, (1,), 2, is_isolated=True), [5, 1, 0], 1),
        (Need('VGPU', CARDS, (1,), 4, is_isolated=True), [9, 9, 9], 0),
        # An overfull card takes nothing from the others.
        (Need('VGPU', CARDS, (1,)), [-4, 2, 0], 2),
        # Both amounts come from one provider.
        (Need('port', ((0, 1), (2, 3)), (1, 10)), [4, 10, 1, 90], 1 + 1),
    ],
)
def test_count(need, free, expected):
    assert need.count(rows(free)).tolist() == [expected]


@functools.cache
def by_trying(slots, size):
    best = 0
    for chosen in itertools.combinations(np.flatnonzero(slots), size):
        left = tuple(n - (at in chosen) for at, n in enumerate(slots))
        best = max(best, 1 + by_trying(left, size))
    return best


@hypothesis.given(
    st.lists(st.integers(0, 4), min_size=1, max_size=4), st.integers(1, 5)
)
def test_most_sets_is_the_best_of_every_order(slots, size):
    assert needs.most_sets(rows(slots), size) == by_trying(tuple(slots), size)


@pytest.mark.parametrize(
    ('options', 'left'),
    [
        ({}, [8, 1, 1]),
        ({'is_ordered': True}, [6, 1, 3]),
        ({'copies': 2}, [6, 1, 1]),
        ({'copies': 2, 'is_ordered': True}, [4, 1, 3]),
        ({'copies': 2, 'is_ordered': True, 'is_isolated': True}, [6, 1, 1]),
    ],
)
def test_take_changes_only_the_given_row(options, left):
    free = rows([8, 1, 3], [8, 1, 3])
    Need('VGPU', CARDS, (2,), **options).take(free, FIRST)
    assert free.tolist() == [left, [8, 1, 3]]


def test_a_bundle_is_counted_and_taken_within_one_place():
    bundle = Bundle(
        'same node',
        tuple((one('gpu', n, 1), one('nic', n + 1, 1)) for n in (0, 2)),
    )
    free = rows([3, 2, 1, 1], [3, 0, 0, 3])
    assert bundle.count(free).tolist() == [2 + 1, 0]
    bundle.take(free, FIRST)
    assert free[0].tolist() == [3, 2, 0, 0]


def test_the_scarcest_need_that_binds_is_the_limit():
    unchecked = Need(NUMA, ((2,),), (100,), binds=False)
    sizing = Sizing(
        (one('VCPU', 0, 2), one('MEMORY_MB', 1, 4), unchecked),
        (),
        0,
        Certainty.EXACT,
    )
    free = rows([6, 40, 0], [60, 9, 0])
    assert sizing.count(free).tolist() == [3, 2]
    assert sizing.limits(free) == ['VCPU', 'MEMORY_MB']
    assert sizing.take(free).tolist() == [[4, 36, -100], [58, 5, -100]]


@pytest.mark.parametrize(('sign', 'expected'), [(1, 2), (-1, 3)])
def test_the_order_of_numa_nodes_can_cost_a_server(sign, expected):
    """Filling the fullest nodes first leaves the rest on one node."""
    nodes = tuple(
        NodeNeeds((one('PCPU', n, 1),), (((n, sign),),)) for n in range(3)
    )
    sizing, free = Sizing((), nodes, 2, Certainty.STEPS), rows([2, 2, 2])
    assert sizing.count(free) == 3
    assert sizing.count_by_steps(free) == expected


def test_isolated_groups_on_shared_cards_are_in_doubt():
    need = Need('VGPU', CARDS, (1,), 2, is_isolated=True)
    sizing = Sizing((need,), (), 0, Certainty.EXACT)
    free = rows([2, 2, 2], [1, 1, 1], [2, 2, 0])
    assert sizing.is_in_doubt(free).tolist() == [True, False, False]

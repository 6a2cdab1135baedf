"""Holds our rules to a real Placement's ``same_subtree`` on random trees."""

import hypothesis
from hypothesis import strategies as st
import pytest

from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox.placement import local_placement
from rp_weigher.scoring.candidates import constraints
from rp_weigher.tests import builders


@pytest.fixture(scope='module')
def placement():
    with local_placement.LocalPlacement() as placement:
        yield placement


def ask(placement, subtrees):
    query = '&'.join(
        ['group_policy=none']
        + [f'resources{group}=VCPU:1' for group in '123']
        + [f'same_subtree={",".join(groups)}' for groups in subtrees]
    )
    reply = placement.client.get(
        f'/allocation_candidates?{query}', microversion='1.36'
    ).json()
    return {
        tuple(each['mappings'][group][0] for group in '123')
        for each in reply['allocation_requests']
    }


def ours_and_placements(placement, parents, rule):
    cloud = Cloud()
    for name, parent in parents.items():
        cloud.add_provider(name, {'VCPU': 8}, parent=parent)
    placement.load(cloud)
    host = builders.host(
        *(builders.provider(u, p.parent) for u, p in cloud.providers.items())
    )
    request = builders.request({'rp_weigher:require': rule}, '123')
    [constraint] = constraints.hard(request)
    ours = {
        chosen
        for chosen in ask(placement, [])
        if constraint.holds(request, builders.mapped(host, '123', chosen))
    }
    return ours, ask(placement, constraint.same_subtrees())


@hypothesis.settings(max_examples=40)
@hypothesis.given(builders.trees(), st.permutations('123'), st.integers(2, 3))
def test_group_resources_is_same_subtree(placement, parents, groups, count):
    rule = 'group_resources=' + ':'.join(groups[:count])
    ours, theirs = ours_and_placements(placement, parents, rule)
    assert ours == theirs


@hypothesis.settings(max_examples=40)
@hypothesis.given(
    builders.trees(),
    st.sampled_from(['=', '!=', '<', '<=', '>', '>=']),
    st.integers(0, 3),
)
def test_pushing_down_loses_nothing(placement, parents, comparison, edges):
    rule = f'group_distance(1:2){comparison}{edges}'
    ours, theirs = ours_and_placements(placement, parents, rule)
    assert ours <= theirs

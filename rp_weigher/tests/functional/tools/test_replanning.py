"""What ``apply`` checks before a step, and how far a new plan may go."""

import collections

import pytest

from rp_weigher.apply import progress
from rp_weigher.apply.replanning import Replanner
from rp_weigher.cloud import description as descriptions
from rp_weigher.conf import nova_conf
from rp_weigher.tests.functional.tools import test_safe_moves
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server


@pytest.fixture
def approve(plan, tmp_path):
    """Plans on one cloud, and gives a Replanner that finds another."""

    def approve(before, now, *goal):
        path = tmp_path / 'plan.json'
        plan(before, *goal, '--save', path, conf=test_safe_moves.CONF)
        return Replanner(
            lambda: descriptions.build_cloud(descriptions.checked(now)),
            nova_conf.NovaConf([str(tmp_path / 'nova.conf')]),
            progress.read(str(path)),
        )

    return approve


def test_a_cold_move_is_checked_against_the_server_as_it_is_now(approve):
    now = {
        'pmem': {'flavor': 'pmem'},
        'nvme': {'flavor': 'nvme'},
        'vtpm': {'flavor': 'vtpm'},
        'luks': {'encrypted_volume': True},
        'plain': {},
    }
    before = [server(name, 'c1', 'a', state='stopped') for name in now]
    replanner = approve(
        test_safe_moves.pair(*before),
        test_safe_moves.pair(*(each | now[each['name']] for each in before)),
        *('empty', 'a', '--allow-cold'),
    )
    steps = replanner.progress.approved.steps

    found = replanner.hazards(steps)

    assert dict(zip((s.server for s in steps), found, strict=True)) == {
        'pmem': 'persistent memory',
        'nvme': 'a passed-through disk (nvme)',
        'vtpm': 'the secret of its vTPM',
        'luks': 'the secret of its encrypted volume',
        'plain': None,
    }


@pytest.mark.parametrize(
    ('goal', 'first', 'later'),
    [
        (['empty', '--allow-cold', '--not-a-disk=card'], 'gpu', 'card'),
        (['evacuate', '--allow-rebuild'], 'disk', 'disk'),
    ],
)
def test_consent_for_one_server_is_none_for_another(
    approve, goal, first, later
):
    approved = server('approved', first, 'a')
    replanner = approve(
        test_safe_moves.pair(approved),
        test_safe_moves.pair(approved, server('new', later, 'a')),
        *(goal[0], 'a', *goal[1:]),
    )

    rest = replanner.plan([], [], {})

    assert [step.server for step in rest.steps] == ['approved']
    assert [each.server for each in rest.stuck] == ['new']


def test_waves_get_no_wider_and_take_no_other_host(approve):
    hosts = [host(name) for name in 'abcde']
    full = [server(f'on-{name}', 'c8', name) for name in 'abc']
    locked = server('locked', 'c8', 'e', locked=True)
    replanner = approve(
        description(hosts, [*full, locked]),
        description(hosts),
        *('maintain', '--max-hosts', '5'),
    )

    rest = replanner.plan([], [], {'d': 'it is down'})

    assert sorted(step.source for step in rest.steps) == ['a', 'b', 'c']
    assert {*collections.Counter(s.wave for s in rest.steps).values()} == {1}
    assert 'd was left out' in rest.shortfall
    assert 'no step for e' in rest.shortfall
    # With none left, the goal must not come to mean every host.
    assert not replanner.plan(
        [], [], dict.fromkeys('abcd', 'it is down')
    ).steps


def test_an_open_ended_goal_makes_no_more_moves_than_were_approved(approve):
    hosts = [host(name) for name in 'abcd']
    servers = [server(f'vm{n}', 'c1', 'a') for n in range(8)]
    replanner = approve(
        description(hosts, servers[:2]), description(hosts, servers), 'balance'
    )
    assert len(replanner.plan([], [], {}).steps) == 1

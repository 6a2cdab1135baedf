import pytest

from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules import server_group
from rp_weigher.tests import builders

ON = {'soft_affinity': 1, 'soft_anti_affinity': 1, 'build_failure': 1e6}


def scores(policy, counts, failed=()):
    group = model.ServerGroup(policy, frozenset(map(str, range(99))))
    rule = server_group.ServerGroupRule(
        builders.request(server_group=group), Policy(nova_multipliers=ON)
    )
    candidates = [
        builders.taking(
            builders.host(
                builders.provider(f'host{number}'),
                servers=['other', *map(str, range(count))],
                failed_builds=int(number in failed),
            )
        )
        for number, count in enumerate(counts)
    ]
    rule.survey([[candidate] for candidate in candidates])
    return [rule.score(candidate) for candidate in candidates]


@pytest.mark.parametrize(
    ('policy', 'expected'),
    [
        ('soft-anti-affinity', [0, -1, -1, -2, -2]),
        ('soft-affinity', [-2, -2, -2, -1, 0]),
    ],
)
def test_a_step_for_each_better_count_up_to_two(policy, expected):
    assert scores(policy, [0, 5, 5, 6, 40]) == expected


def test_hosts_with_failed_builds_set_no_standard_for_the_others():
    found = scores('soft-anti-affinity', [0, 1, 2, 3], failed=[0, 1])
    assert found == [0, -1, 0, -1]

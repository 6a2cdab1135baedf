import pytest

from rp_weigher.scoring.rules import affinity
from rp_weigher.tests import builders

SAME, APART = 'group_distance(1:2)=0', 'group_distance(1:2)>0'


@pytest.mark.parametrize(
    ('rules', 'expected', 'reason'),
    [
        ([APART], 1, 'meets every rule'),
        ([APART, SAME], 1, f'misses {SAME}'),
        ([APART] * 8, 5, 'meets every rule'),
    ],
)
def test_one_for_each_rule_that_holds(rules, expected, reason):
    request = builders.request({'rp_weigher:prefer': ';'.join(rules)}, '12')
    rule = affinity.AffinityRule(request, builders.policy())
    host = builders.gpu_host(0, 0)
    candidate = builders.mapped(host, '12', ['gpu0', 'gpu1'])
    assert (rule.score(candidate), rule.reason(candidate)) == (
        expected,
        reason,
    )

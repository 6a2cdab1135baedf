import pytest

from rp_weigher.conf import policies
from rp_weigher.scoring.rules import traits
from rp_weigher.tests import builders

A = 'CUSTOM_A'


@pytest.mark.parametrize(
    ('present', 'specs', 'options', 'expected'),
    [
        ([A], {f'trait:{A}': 'preferred'}, {}, 1000),
        ([], {f'trait:{A}': 'preferred'}, {}, 0),
        (
            [A],
            {f'trait:{A}': 'avoided', f'rp_weigher:trait_weight.{A}': '2.5'},
            {'avoided_trait_multiplier': 10},
            -25,
        ),
        (['PRESSURE_CPU', 'CUSTOM_PRESSURE_CPU'], {}, {}, -1000),
        (['PRESSURE_CPU', 'CUSTOM_PRESSURE_DISK'], {}, {}, -2000),
        ([A], {}, {'preferred_traits': [f'{A}:3']}, 3000),
        ([A], {f'trait:{A}': 'avoided'}, {'preferred_traits': [A]}, -1000),
        ([A], {'rp_weigher:tolerate': A}, {'avoided_traits': [A]}, 0),
        ([A], {'rp_weigher:tolerate': A, f'trait:{A}': 'avoided'}, {}, -1000),
    ],
)
def test_points(present, specs, options, expected):
    host = builders.host(
        builders.provider('root'), builders.provider('child', 'root', present)
    )
    rule = traits.TraitsRule(
        builders.request(specs), policies.to_policy(options)
    )
    assert rule.score(builders.taking(host)) == expected

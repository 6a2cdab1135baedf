import re

import hypothesis
from hypothesis import strategies as st
import pytest

from rp_weigher import exceptions
from rp_weigher.scoring.specs import affinity_grammar as grammar
from rp_weigher.scoring.specs import extra_specs

TOKENS = [
    *['group_resources', 'group_distance', 'same_numa', 'same_switch'],
    *['guest_node', 'pci.gpu', 'accel.0', 'ports', '1', '_A', '99999'],
    *'()=!<>:; \n',
]


@pytest.mark.parametrize(
    ('text', 'position', 'expected'),
    [
        ('', 1, 'one of group_resources'),
        ('near(1:2)', 1, 'one of group_resources'),
        ('!group_resources=1:2', 2, 'one of same_numa, same_switch'),
        ('group_resources=!1', 19, "':' and a group that has no '!'"),
        ('group_resources=1:!1', 20, 'a group that this rule has not named'),
        ('same_numa(1,2)', 12, "':' or ')'"),
        ('same_numa(1:2); same_numa(1:2) x', 32, "';' or the end"),
        ('group_distance(1:2)~1', 20, 'one of =, !='),
        ('group_distance(1:2)=-1', 21, 'a whole number'),
        ('guest_node(1:2)=0', 13, "')'"),
    ],
)
def test_an_error_gives_the_position(text, position, expected):
    message = re.escape(f'at position {position}: expected {expected}')
    with pytest.raises(exceptions.SpecError, match=message):
        extra_specs.validate('rp_weigher:require', text)


def test_spaces_case_and_empty_rules_change_nothing():
    def meaning(value):
        specs = extra_specs.parse({'rp_weigher:prefer': value})
        assert not specs.soft_problems
        return [clause._replace(text='') for clause in specs.preferred]

    assert meaning(
        ' ! Same_NUMA ( 1 : 2 );;\r\nGROUP_DISTANCE(1:2) <= 2;'
    ) == [
        grammar.Clause('', 'same_numa', ('1', '2'), negated=True),
        grammar.Clause('', 'group_distance', ('1', '2'), (), False, '<=', 2),
    ]


@hypothesis.settings(max_examples=1000)
@hypothesis.given(st.lists(st.sampled_from(TOKENS)).map(''.join) | st.text())
def test_any_text_parses_or_points_into_itself(text):
    try:
        clause = grammar.parse(text)
    except ValueError as error:
        position = int(re.match(r'at position (\d+): expected', str(error))[1])
        assert 1 <= position <= len(text) + 1
    else:
        assert grammar.parse(clause.text) == clause


@hypothesis.given(
    st.lists(
        st.from_regex(r'[\w.-]{1,8}', fullmatch=True).filter(str.isascii),
        min_size=1,
        max_size=8,
        unique=True,
    ),
    st.integers(1, 8),
)
def test_any_group_names_come_back(names, cut):
    written = [*names[:cut], *(f'!{name}' for name in names[cut:])]
    clause = grammar.parse('group_resources=' + ':'.join(written))
    assert clause.groups == tuple(names[:cut])
    assert clause.excluded == tuple(names[cut:])


def test_limits():
    wide = ':'.join(map(str, range(grammar.MAX_GROUPS_IN_RULE + 1)))
    with pytest.raises(exceptions.SpecError, match='at most 32 groups'):
        extra_specs.validate('rp_weigher:require', f'same_numa({wide})')
    with pytest.raises(exceptions.SpecError, match='at most 1024 characters'):
        extra_specs.validate('rp_weigher:prefer', ';' * 10**6)
    many = {f'rp_weigher:require.{n}': 'same_numa(1)' for n in range(65)}
    [problem] = extra_specs.parse(many).hard_problems
    assert 'at most 64' in problem


def test_a_bad_preferred_rule_leaves_its_neighbours():
    specs = extra_specs.parse({'rp_weigher:prefer': 'oops; same_numa(1:2)'})
    assert [clause.text for clause in specs.preferred] == ['same_numa(1:2)']
    assert len(specs.soft_problems) == 1
    assert not specs.hard_problems


@pytest.mark.parametrize(
    ('key', 'meant'),
    [
        ('rp_weigher:required', 'rp_weigher:require'),
        ('rp_weigher:requre.gpus', 'rp_weigher:require.gpus'),
        ('RP-Weigher:Require', 'rp_weigher:require'),
        ('rp_weigher:grup_policy', 'rp_weigher:group_policy'),
    ],
)
def test_a_near_miss_of_a_hard_key_is_hard(key, meant):
    given = {key: 'x', 'rp_weigher:prefr': 'x', 'rp_weigher:prefer': ''}
    assert extra_specs.parse(given).hard_problems == [
        f'rename the unknown key {key!r} to {meant!r}'
    ]
    assert extra_specs.hard_specs(given) == {key: 'x'}


def test_a_value_cannot_forge_a_log_line():
    [problem] = extra_specs.parse({'rp_weigher:a\nb': 'c\nd'}).soft_problems
    assert '\n' not in problem

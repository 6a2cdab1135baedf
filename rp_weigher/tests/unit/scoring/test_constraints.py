"""Every affinity rule against a brute-force oracle."""

import itertools
import operator

import hypothesis
from hypothesis import strategies as st
import pytest

from rp_weigher import exceptions
from rp_weigher.scoring import topology
from rp_weigher.scoring.candidates import constraints
from rp_weigher.tests import builders

COMPARISONS = {
    '=': operator.eq,
    '!=': operator.ne,
    '<': operator.lt,
    '<=': operator.le,
    '>': operator.gt,
    '>=': operator.ge,
}


def subtree(parents, top):
    children = [name for name, parent in parents.items() if parent == top]
    return {top}.union(*(subtree(parents, child) for child in children))


def edges(parents, start, goal):
    reached, steps = {start}, 0
    while goal not in reached:
        reached |= {n for n, p in parents.items() if p in reached} | {
            parents[name] or name for name in reached
        }
        steps += 1
    return steps


def agree(parents, specs, oracle, groups='123', traits=None, **details):
    host = builders.host(
        *(
            builders.provider(name, parent, (traits or {}).get(name, ()))
            for name, parent in parents.items()
        ),
        numa_nodes=details.pop('numa_nodes', ()),
    )
    if isinstance(specs, str):
        specs = {'rp_weigher:require': specs}
    request = builders.request(specs, groups, **details)
    rules = constraints.hard(request)
    for chosen in itertools.product(parents, repeat=len(groups)):
        candidate = builders.mapped(host, groups, chosen)
        ours = all(rule.holds(request, candidate) for rule in rules)
        assert ours == bool(oracle(*chosen)), chosen


@hypothesis.given(builders.trees())
def test_group_resources(parents):
    def linked(*names):
        return any(subtree(parents, top) >= set(names) for top in names)

    agree(parents, 'group_resources=3:1:2', linked)
    agree(
        parents,
        'group_resources=1:!3:2',
        lambda a, b, c: (
            linked(a, b) and c not in subtree(parents, a) | subtree(parents, b)
        ),
    )


@hypothesis.given(
    builders.trees(), st.sampled_from(sorted(COMPARISONS)), st.integers(0, 4)
)
def test_group_distance(parents, symbol, number):
    agree(
        parents,
        f'group_distance(1:2){symbol}{number}',
        lambda a, b: COMPARISONS[symbol](edges(parents, a, b), number),
        '12',
    )


@hypothesis.given(builders.trees(), st.booleans())
def test_nesting(parents, isolate):
    agree(
        parents,
        {'rp_weigher:group_policy1': 'isolate' if isolate else 'none'},
        lambda top, a, b: (
            {a, b} <= subtree(parents, top) and not (isolate and a == b)
        ),
        ['1', '1_1', '1_2'],
    )


@hypothesis.given(builders.trees())
def test_the_top_level_policy_leaves_children_alone(parents):
    agree(
        parents,
        {
            'rp_weigher:group_policy': 'isolate',
            'rp_weigher:group_policy1': 'none',
        },
        lambda one, two, child: one != two and child in subtree(parents, one),
        ['1', '2', '1_1'],
    )


def flat(prefix, labels):
    parents = {'root': None} | {f'd{n}': 'root' for n in range(len(labels))}
    label = {f'd{n}': value for n, value in enumerate(labels)}
    traits = {d: [f'{prefix}{v}'] for d, v in label.items() if v is not None}
    return parents, label, traits


LABELS = st.lists(st.sampled_from([None, 0, 1]), min_size=1, max_size=4)


@pytest.mark.parametrize(
    ('kind', 'prefix'),
    [
        ('same_numa', 'CUSTOM_NUMA_NODE_'),
        ('same_switch', 'CUSTOM_PCIE_SWITCH_'),
    ],
)
@hypothesis.given(labels=LABELS, negated=st.booleans())
def test_same_place(kind, prefix, labels, negated):
    parents, label, traits = flat(prefix, labels)

    def oracle(*names):
        found = {label.get(name) for name in names}
        return None not in found and (len(found) == 1) != negated

    agree(parents, f'{"!" * negated}{kind}(1:2:3)', oracle, traits=traits)


@hypothesis.given(builders.trees(), st.booleans())
def test_same_numa_under_numa_roots(parents, negated):
    cells = [name for name, parent in parents.items() if parent == 'p0'][:2]

    def oracle(*names):
        found = [c for n in names for c in cells if n in subtree(parents, c)]
        return len(found) == 2 and (found[0] == found[1]) != negated

    traits = {cell: ['HW_NUMA_ROOT'] for cell in cells}
    agree(parents, f'{"!" * negated}same_numa(1:2)', oracle, '12', traits)


@hypothesis.given(LABELS, st.permutations([0, 1]), st.integers(0, 1))
def test_guest_node(labels, backing, cell):
    """Guest cell 1 is large, so it fits on only one node."""
    parents, label, traits = flat('CUSTOM_NUMA_NODE_', labels)
    nodes = [
        topology.NumaNode(
            n, n, 8, 0, 0, 0, 1 + backing.index(n), 0, (), 1, (), False, set()
        )
        for n in (0, 1)
    ]
    cells = tuple(
        topology.GuestCell(1, 0, mb, 'shared', None, None) for mb in (1, 2)
    )
    agree(
        parents,
        f'guest_node(1)={cell}',
        lambda name: label.get(name) == backing[cell],
        '1',
        traits,
        numa_nodes=nodes,
        guest=topology.Guest(cells, False, frozenset(), False),
    )


def test_too_many_groups_are_refused():
    groups = [str(number) for number in range(constraints.MAX_GROUPS + 1)]
    request = builders.request({'rp_weigher:require': 'same_numa(1)'}, groups)
    with pytest.raises(exceptions.SpecError, match='at most 256'):
        constraints.hard(request)

import pytest

from rp_weigher.cloud.data import Cloud
from rp_weigher.tests import commands

VF = 'SRIOV_NET_VF:1'
NESTED = f'resources1=VCPU:2&resources1.1={VF}&resources1.2={VF}'
FLAT = f'resources1=VCPU:2&resources2={VF}'


@pytest.fixture
def ask(tmp_path):
    #        host
    #     n0      n1
    #   a    b     c
    cloud = Cloud()
    cloud.add_host('host', {'MEMORY_MB': 1024})
    for node, functions in (('n0', 'ab'), ('n1', 'c')):
        cloud.add_provider(node, {'VCPU': 4}, ['HW_NUMA_ROOT'], parent='host')
        for name in functions:
            cloud.add_provider(name, {'SRIOV_NET_VF': 2}, parent=node)
    path = commands.save(cloud, tmp_path / 'cloud.json')
    return lambda query, form='json': commands.run(
        'explain', '--snapshot', path, '--query', query, '-f', form
    )


@pytest.mark.parametrize(
    ('query', 'expected'),
    [
        (f'{NESTED}&group_policy1=isolate', 'n0ab n0ba'),
        (NESTED, 'n0aa n0ab n0ba n0bb n1cc'),
        (f'{NESTED}&group_policy=isolate', 'n0aa n0ab n0ba n0bb n1cc'),
        (f'{NESTED}&group_distance(1.1:1.2)=2&limit=1', 'n0ab'),
        (f'GET /allocation_candidates?{FLAT}', 'n0a n0b n0c n1a n1b n1c'),
        (f'{FLAT}&group_resources=1:2', 'n0a n0b n1c'),
        (f'{FLAT}&group_resources=1%3A%212', 'n0c n1a n1b'),
        (f'{FLAT}&group_distance(1:2)>=3', 'n0c n1a n1b'),
        (f'{FLAT}&!same_numa(1:2)', 'n0c n1a n1b'),
        (f'required1=HW_NUMA_ROOT&resources1.1={VF}', 'n0a n0b n1c'),
        (f'{FLAT}&required2=CUSTOM_ABSENT', ''),
    ],
)
def test_candidates(ask, query, expected):
    assert expected.split() == [
        ''.join(name for names in row['Groups'].values() for name in names)
        for row in ask(query).json()
    ]


def test_groups_keep_their_dots(ask):
    assert '1.2: b' in ask(f'{NESTED}&group_policy1=isolate', 'table').out


@pytest.mark.parametrize(
    ('query', 'message'),
    [
        (f'{FLAT}&group_resources=1:9', "there is no request group '9'"),
        (f'{FLAT}&group_distance(1:2', "expected ')'"),
        (f'resources1.1={VF}', "there is no request group '1'"),
        (f'{NESTED}&resources1_1={VF}', 'would be one group'),
        (f'{FLAT}&group_policy=apart', 'use none or isolate'),
        (f'{FLAT}&guest_node(1)=0', 'a query has no guest'),
        ('resources=VCPUS:1', 'Placement refuses it'),
        ('resources', 'write NAME=VALUE'),
        ('&' * 20_000, 'at most 16384 characters'),
    ],
    ids=lambda value: value[-24:],
)
def test_bad_query(ask, query, message):
    assert message in ask(query).refusal()

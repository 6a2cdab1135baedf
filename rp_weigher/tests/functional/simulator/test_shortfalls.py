"""The reasons that Placement has for not offering a host."""

import random

import hypothesis
from hypothesis import strategies as st
import pytest

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.sandbox.placement import memory_placement
from rp_weigher.sandbox.placement import shortfalls
from rp_weigher.tests.functional.simulator import test_memory_placement

RACK = uuid_for('aggregate rack')


def found(cloud, text):
    [providers] = shortfalls.providers_by_host(cloud).values()
    return shortfalls.of(memory_placement.Query(text), providers[0], providers)


@hypothesis.settings(max_examples=300)
@hypothesis.given(seed=st.integers(0, 2**32))
def test_a_host_has_a_shortfall_just_if_it_has_no_candidate(seed):
    rng = random.Random(seed)
    cloud = test_memory_placement.random_cloud(rng)
    for _ in range(5):
        text, _ = test_memory_placement.random_query(rng)
        query = memory_placement.Query(text)
        for providers in shortfalls.providers_by_host(cloud).values():
            root = providers[0]
            is_offered = any(query.candidates(root, providers))
            assert is_offered != bool(shortfalls.of(query, root, providers))


@pytest.mark.parametrize(
    ('text', 'causes'),
    [
        ('resources=VCPU:2,VGPU:2', []),
        ('resources=VCPU:3', [('short of VCPU', 3, 2)]),
        # 3 are free, but a class comes from one provider.
        ('resources=VGPU:3', [('short of VGPU', 3, 2)]),
        ('resources1=VGPU:2&resources2=VGPU:2', [('short of VGPU', 4, 3)]),
        ('resources1=VGPU:2&required1=CUSTOM_A', [('short of VGPU', 2, 1)]),
        ('resources=VGPU:2&required=CUSTOM_A', [('short of VGPU', 2, 1)]),
        (
            'resources=DISK_GB:11',
            [('hands out DISK_GB in other amounts', 11, 99)],
        ),
        (
            'resources=FPGA:1,VCPU:3&required=CUSTOM_B',
            [
                ('has no FPGA', 1, 0),
                ('lacks trait CUSTOM_B', 0, 0),
                ('short of VCPU', 3, 2),
            ],
        ),
        # A child has it, but gives this request nothing.
        (
            'resources=VCPU:1&required=CUSTOM_A',
            [('lacks trait CUSTOM_A', 0, 0)],
        ),
        (
            'resources=VCPU:1&root_required=!CUSTOM_OLD',
            [('has forbidden trait CUSTOM_OLD', 0, 0)],
        ),
        (
            'resources=VCPU:1&member_of=in:y,x',
            [('outside aggregate x,y', 0, 0)],
        ),
        (
            f'resources=VGPU:1&member_of=!{RACK}',
            [(f'in forbidden aggregate {RACK}', 0, 0)],
        ),
        (
            'resources1=VGPU:1&resources2=VGPU:1&resources3=VGPU:1'
            '&group_policy=isolate',
            [('has no providers that meet group_policy=isolate', 0, 0)],
        ),
        (
            'resources1=VGPU:1&resources2=VGPU:2&same_subtree=1,2',
            [('has no providers that meet same_subtree', 0, 0)],
        ),
    ],
)
def test_causes(text, causes):
    cloud = Cloud()
    stock = {'VCPU': (8, 6), 'DISK_GB': Inventory(99, max_unit=10)}
    cloud.add_host('host', stock, ['CUSTOM_OLD'])
    cloud.add_aggregate('rack', ['host'], {})
    cloud.add_provider('a', {'VGPU': (2, 1)}, ['CUSTOM_A'], 'host')
    cloud.add_provider('b', {'VGPU': 2}, parent='host')
    assert [(s.cause, s.wanted, s.free) for s in found(cloud, text)] == causes


@pytest.mark.parametrize(('cards', 'causes'), [(8, 0), (7, 1)])
def test_eight_pairs_are_judged_without_their_permutations(cards, causes):
    cloud = Cloud()
    cloud.add_host('host', {'VCPU': 8})
    text = 'resources=VCPU:1&group_policy=none'
    for n in range(8):
        cloud.add_provider(f'gpu{n}', {'PGPU': 1}, parent='host')
        parent = f'gpu{n}' if n < cards else 'host'
        cloud.add_provider(f'nic{n}', {'SRIOV_NET_VF': 1}, parent=parent)
        text += f'&resources_g{n}=PGPU:1&resources_n{n}=SRIOV_NET_VF:1'
        text += f'&same_subtree=_g{n},_n{n}'
    assert [s.name for s in found(cloud, text)] == ['same_subtree'] * causes

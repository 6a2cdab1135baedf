"""The in-memory candidates are those of the real Placement."""

import random
from urllib import parse

import hypothesis
from hypothesis import strategies as st
import pytest

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.sandbox.placement import local_placement
from rp_weigher.sandbox.placement import memory_placement

SHARES = 'MISC_SHARES_VIA_AGGREGATE'
TRAITS = ['HW_CPU_X86_AVX', 'STORAGE_DISK_SSD']
AGGREGATES = [uuid_for(name) for name in 'ab']


@pytest.fixture(scope='module')
def placement():
    with local_placement.LocalPlacement() as service:
        yield service


def some(rng, items, chance):
    return [item for item in items if rng.random() < chance]


def random_cloud(rng):
    def inventory():
        return Inventory(
            rng.randint(3, 8),
            used=rng.randint(0, 2),
            allocation_ratio=rng.choice([1.0, 1.0, 1.5]),
            reserved=rng.choice([0, 0, 1]),
            min_unit=rng.choice([1] * 7 + [2]),
            max_unit=rng.choice([100, 100, 2, 3]),
            step_size=rng.choice([1] * 7 + [2]),
        )

    cloud = Cloud()
    for host in 'xyz':
        classes = ['VCPU', *some(rng, ['DISK_GB'], 0.6)]
        cloud.add_host(host, {name: inventory() for name in classes})
        family = [host]
        for number in range(rng.randint(0, 4)):
            classes = some(rng, ['VGPU', 'VGPU', 'FPGA'], 0.6)
            cloud.add_provider(
                f'{host}{number}',
                {name: inventory() for name in classes},
                parent=rng.choice(family),
            )
            family.append(f'{host}{number}')
    if rng.random() < 0.5:
        cloud.add_provider('pool', {'DISK_GB': inventory()}, [SHARES])
    for provider in cloud.providers.values():
        provider.traits.update(some(rng, TRAITS, 0.5))
        chance = 0.1 if provider.parent else 0.6
        provider.aggregates.update(some(rng, AGGREGATES, chance))
    return cloud


def random_query(rng):
    """Also the sets of groups that are alike."""

    def traits():
        return rng.choice(['', '!']) + rng.choice(TRAITS)

    plain = ['VCPU', *some(rng, ['DISK_GB', 'VGPU'], 0.4)]
    query = {'resources': ','.join(f'{c}:{rng.randint(1, 2)}' for c in plain)}
    for key in some(rng, ['required', 'root_required'], 0.2):
        query[key] = traits()
    if rng.random() < 0.3:
        either = ','.join(rng.sample(AGGREGATES, rng.randint(1, 2)))
        query['member_of'] = f'{rng.choice(["", "!"])}in:{either}'
    alike = []
    policies = ['none', 'isolate']
    for letter in some(rng, 'AB', 0.5):
        name = rng.choice(['VGPU', 'VGPU', 'FPGA', 'DISK_GB'])
        # With isolate, Placement miscounts a class that the unsuffixed group
        # takes from the same provider, and loses valid candidates.
        if name in plain:
            policies = ['none']
        resources = f'{name}:{rng.randint(1, 2)}'
        required = traits() if rng.random() < 0.3 else None
        alike.append([f'_{letter}{n}' for n in range(rng.randint(1, 2))])
        for suffix in alike[-1]:
            query[f'resources{suffix}'] = resources
            if required:
                query[f'required{suffix}'] = required
    query['group_policy'] = rng.choice(policies)
    if len(alike) == 2 and rng.random() < 0.5:
        query['same_subtree'] = ','.join(alike[0] + alike[1])
    return parse.urlencode(query), alike


def in_memory(cloud, query):
    for root, tree in cloud.trees().items():
        if SHARES not in tree[0].traits:
            aggregates = {uuid for p in tree for uuid in p.aggregates}
            shared = [
                provider
                for provider in cloud.providers.values()
                if SHARES in provider.traits
                and provider.aggregates & aggregates
            ]
            yield from query.candidates(cloud.providers[root], tree + shared)


def comparable(requests, sets):
    return {
        (
            frozenset(
                (uuid, *item)
                for uuid, allocation in request['allocations'].items()
                for item in allocation['resources'].items()
            ),
            tuple(
                tuple(sorted(u for s in group for u in request['mappings'][s]))
                for group in [[''], *sets]
            ),
        )
        for request in requests
    }


@hypothesis.settings(max_examples=40)
@hypothesis.given(seed=st.integers(0, 2**32))
def test_same_candidates_as_placement(placement, seed):
    rng = random.Random(seed)
    cloud = random_cloud(rng)
    placement.load(cloud)
    for _ in range(5):
        text, alike = random_query(rng)
        real = placement.client.get(
            f'/allocation_candidates?{text}',
            headers={'OpenStack-API-Version': 'placement 1.36'},
        ).json()['allocation_requests']
        apart = [[suffix] for group in alike for suffix in group]
        for sets in (apart, alike):
            ours = in_memory(cloud, memory_placement.Query(text, sets))
            assert comparable(ours, sets) == comparable(real, sets), text


def test_permutations_of_alike_groups_are_listed_once():
    cloud = Cloud()
    cloud.add_host('host', {'VCPU': 8})
    for number in range(8):
        cloud.add_provider(f'gpu{number}', {'PGPU': 1}, parent='host')
    text = 'resources=VCPU:1&group_policy=none'
    text += ''.join(f'&resources{n}=PGPU:1' for n in '1234')

    def count(alike):
        return len(list(in_memory(cloud, memory_placement.Query(text, alike))))

    assert (count([]), count([list('1234')])) == (1680, 70)

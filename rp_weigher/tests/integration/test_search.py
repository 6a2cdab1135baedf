"""The search against the real Placement's full answer, on random clouds."""

import collections
import random

from nova import objects
import pytest

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.nova_plugin.hosts import narrowing
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.scoring.search import builder
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab

SHARES = 'MISC_SHARES_VIA_AGGREGATE'
TRAITS = ['HW_CPU_X86_AVX', 'STORAGE_DISK_SSD']
AGGREGATES = [uuid_for(name) for name in 'ab']
RULES = [
    'same_numa({a})',
    'same_numa({a}:{b})',
    '!same_numa({a}:{b})',
    'same_switch({a}:{b})',
    'same_switch({b})',
    '!same_switch({a}:{b})',
    'group_resources={a}:{b}',
    'group_distance({a1}:{b1})<=2',
    'group_distance({a1}:{b1})>=2',
    'group_distance({b1}:{b1})!=4',
]


def some(rng, items, chance):
    return [item for item in items if rng.random() < chance]


def random_inventory(rng):
    return Inventory(
        rng.choice([1, 1, 2, 4, 6]),
        used=rng.choice([0, 0, 0, 1]),
        allocation_ratio=rng.choice([1.0, 1.0, 1.5]),
        min_unit=rng.choice([1] * 9 + [2]),
        max_unit=rng.choice([100, 100, 1, 2, 3]),
        step_size=rng.choice([1] * 9 + [2]),
    )


def random_cloud(rng):
    """Devices often copy the one before, wholly or but for one thing."""
    cloud = Cloud()
    for host in 'wxyz':
        lab.add_numa_host(cloud, host, [rng.choice([0, 4, 8]), 8])
        root = cloud.providers[uuid_for(host)]
        root.inventories['VCPU'] = Inventory(16, rng.choice([0, 4, 8, 16]))
        if rng.random() < 0.6:
            root.inventories['DISK_GB'] = Inventory(100)
        root.traits.update(some(rng, TRAITS, 0.7))
        root.aggregates.update(some(rng, AGGREGATES, 0.7))
        parents, last = [host], {}
        for number in range(rng.randint(3, 7)):
            new = {
                'class': rng.choice(['VGPU', 'FPGA']),
                'inventory': random_inventory(rng),
                'parent': rng.choice([host, *parents]),
                'node': rng.choice([0, 0, 1, 1, None]),
                'switch': rng.choice('AAB'),
                'traits': some(rng, TRAITS, 0.6),
                'aggregates': some(rng, AGGREGATES, 0.7),
            }
            changed = some(rng, new, rng.choice([0.1, 0.2, 1]))
            last = new | last | {key: new[key] for key in changed}
            traits = [*last['traits'], f'CUSTOM_PCIE_SWITCH_{last["switch"]}']
            if last['node'] is not None:
                traits.append(f'CUSTOM_NUMA_NODE_{last["node"]}')
            device = cloud.add_provider(
                f'{host}{number}',
                {last['class']: last['inventory']},
                traits,
                last['parent'],
            )
            device.aggregates.update(last['aggregates'])
            if rng.random() < 0.2:
                device.inventories[last['class']].max_unit = 1
            parents += some(rng, [device.name], 0.2)
        for number in range(rng.randint(2, 4)):
            node = rng.choice([0, 1, None])
            total = rng.choice([1, 1, 2])
            lab.add_pci(cloud, host, f'{host}-gpu{number}', node, total=total)
    classes = ['DISK_GB', *some(rng, ['FPGA'], 0.1)]
    pool = cloud.add_provider('pool', dict.fromkeys(classes, 100), [SHARES])
    pool.aggregates.update(AGGREGATES[:1])
    return cloud


def random_spec(rng, nova):
    specs = {'group_policy': rng.choice(['none', 'none', 'isolate'])}
    own = [f'_a{n}' for n in range(rng.randint(1, 2))]
    trait, amount = rng.choice(TRAITS), rng.choice('1112')
    how = rng.choice([None, None, 'required', 'forbidden', 'preferred'])
    for suffix in own:
        specs[f'resources{suffix}:VGPU'] = amount
        if how:
            specs[f'trait{suffix}:{trait}'] = how

    count, groups = rng.randint(1, 2), []
    if rng.random() < 0.4:
        specs['pci_passthrough:alias'] = f'gpu:{count}'
        others = ['pci.gpu']
        if rng.random() < 0.7:
            policy = rng.choice(['required', 'preferred', 'legacy'])
            specs |= {**lab.PINNED, 'hw:pci_numa_affinity_policy': policy}
    else:
        name = rng.choice(['VGPU', 'FPGA', 'FPGA'])
        member_of = [[each] for each in some(rng, AGGREGATES, 0.2)]
        for number in range(count):
            groups.append(lab.group(f'device_profile_{number}', **{name: 1}))
            groups[-1].aggregates = member_of
        others = [f'accel.{number}' for number in range(count)]
    # With isolate, Placement miscounts a class that the unsuffixed group
    # takes from the same provider, so its answer is no oracle.
    if specs['group_policy'] == 'none' and rng.random() < 0.2:
        specs['resources:VGPU'] = '1'
    if rng.random() < 0.2:
        specs[f'trait:{rng.choice(TRAITS)}'] = 'required'
    rules = RULES + ['guest_node({a})=0'] * ('hw:cpu_policy' in specs)
    for key in some(rng, ['require', 'prefer'], 0.5):
        specs[f'rp_weigher:{key}'] = rng.choice(rules).format(
            a=':'.join(own), b=':'.join(others), a1=own[0], b1=others[0]
        )
    flavor = lab.flavor(specs, vcpus=4, disk_gb=rng.choice([0, 10]))
    spec = nova.spec(flavor, groups=groups)
    if rng.random() < 0.3:
        aggregates = [rng.choice(AGGREGATES)]
        spec.requested_destination = objects.Destination(aggregates=aggregates)
    if groups and rng.random() < 0.15:
        spec.same_subtree.append([own[0], 'device_profile_0'])
    return spec


def outcome(nova, cloud, spec, accelerate):
    """Each feasible host's best score."""
    local_scheduler.CONF.set_override(
        'resource_provider_accelerate', accelerate, 'filter_scheduler'
    )
    nova.load(cloud)
    heard = nova.record()
    chosen = nova.select(spec.obj_clone(), [uuid_for('server')])
    nova.weigher.listeners.remove(heard)
    assert not heard.faults
    if not chosen:
        return {}
    [made] = heard.decisions
    return {each.host: each.score.total for each in made.standings}


@pytest.fixture
def nova(monkeypatch):
    monkeypatch.setattr(narrowing, 'NARROW_ABOVE', 0)
    limit = {'scheduler': {'max_placement_results': 10**6}}
    with lab.scheduler(Cloud(), nova=limit) as scheduler:
        yield scheduler


def compare(nova, seeds):
    """Yields both outcomes, and checks each claim that we build."""
    asked, seen = lab.spy_on_placement(nova), lab.spy_on_candidates(nova)
    counts = collections.Counter()
    for seed in seeds:
        rng = random.Random(seed)
        cloud, spec = random_cloud(rng), random_spec(rng, nova)
        asked.clear()
        learnt = nova.weigher.learner.copy()
        full = outcome(nova, cloud, spec, False)
        nova.weigher.learner = learnt
        listed = [lab.essence(c) for _, claims in asked for c in claims]
        asked.clear()
        seen.clear()
        ours = outcome(nova, cloud, spec, True)
        assert {*map(lab.essence, seen)} <= {*listed}, seed
        is_narrowed = all(lab.suffixed_groups(url) < 2 for url, _ in asked)
        counts['placed by search'] += bool(ours) and is_narrowed
        counts['refused'] += not ours
        yield seed, full, ours
    assert counts['placed by search'] > 0.3 * len(seeds), counts
    assert counts['refused'], counts


def test_same_hosts_and_best_scores_as_the_full_answer(nova):
    for seed, full, ours in compare(nova, range(soak.cases(40, 150))):
        assert ours == pytest.approx(full, abs=1e-9), seed


def test_same_hosts_where_there_are_too_many_ways_to_score(nova, monkeypatch):
    """Then the best score is not promised, but it is seldom missed."""
    best_few = builder.Builder.best_few
    monkeypatch.setattr(
        builder.Builder,
        'best_few',
        lambda self, score, preferred, _: best_few(self, score, preferred, 1),
    )
    hosts = equal = 0
    for seed, full, ours in compare(nova, range(1000, soak.cases(1025, 1100))):
        assert ours.keys() == full.keys(), seed
        hosts += len(full)
        equal += sum(ours[host] > full[host] - 1e-9 for host in full)
    assert equal > 0.9 * hosts, (equal, hosts)

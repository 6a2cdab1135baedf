"""Stock Nova and the plugin, on the same cloud, settings and request."""

import collections
import contextlib
import copy
import itertools
import random

import hypothesis
from hypothesis import strategies as st
import nova.conf
from nova.scheduler import manager
import pytest

from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.scoring import policy
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab

FAST, PRESSED = 'CUSTOM_FAST', 'CUSTOM_PRESSURE_CPU'
MULTIPLIERS = {
    'ram': [1, -1, 0, 5],
    'cpu': [1, -1, 0],
    'disk': [1, -1],
    'io_ops': [-1, 2],
    'soft_affinity': [1, 0.1, 10],
    'soft_anti_affinity': [1, 0.1, 10],
}
GROUP_POLICIES = [
    'soft-anti-affinity',
    'soft-affinity',
    'anti-affinity',
    'affinity',
]
Case = collections.namedtuple(
    'Case', 'cloud settings flavor servers group seed'
)


@pytest.fixture(scope='module')
def local():
    filters = ['NUMATopologyFilter', 'PciPassthroughFilter']
    filters += ['ServerGroupAffinityFilter', 'ServerGroupAntiAffinityFilter']
    novas = {'enabled_filters': filters}
    with lab.scheduler(Cloud(), pci_in_placement=False, novas=novas) as local:
        yield local


def multipliers(chance):
    names = chance.sample(sorted(MULTIPLIERS), chance.randint(0, 3))
    return {
        f'{name}_weight_multiplier': chance.choice(MULTIPLIERS[name])
        for name in names
    }


def draw_cloud(chance):
    """Small and tight, so that the order of choices matters."""
    cloud, members = Cloud(), []
    names = 'abcd'[: chance.randint(2, 4)]
    for name in names:
        traits = [each for each in (FAST, PRESSED) if chance.random() < 0.2]
        size = lab.size(chance.choice([8, 16]), used=chance.choice([0, 0.5]))
        host = cloud.add_host(name, size, traits)
        host.instances = [
            uuid_for(f'{name}{n}') for n in range(chance.choice([0, 0, 1, 2]))
        ]
        members += host.instances
        for number in range(chance.choice([0, 2, 3, 3])):
            cloud.add_provider(
                f'{name}{number}',
                {'VGPU': (4, chance.choice([0, 0, 1, 2, 3]))},
                [f'CUSTOM_NUMA_NODE_{number % 2}'],
                name,
            )
        if chance.random() < 0.5:
            gpus = chance.randint(1, 3)
            lab.add_pci(cloud, name, name + 'p', total=gpus, tracked=False)
    metadata = {key: str(value) for key, value in multipliers(chance).items()}
    cloud.add_aggregate('some', chance.sample(names, 2), metadata)
    return cloud, members


def draw_flavor(chance):
    specs = {'group_policy': chance.choice(['none', 'isolate'])}
    for suffix in '123'[: chance.choice([0, 1, 2, 2, 3])]:
        specs[f'resources{suffix}:VGPU'] = chance.choice('1123')
    if chance.random() < 0.2:
        specs['pci_passthrough:alias'] = 'gpu:1'
    if chance.random() < 0.2:
        specs[f'trait:{FAST}'] = 'preferred'
    if 'resources2:VGPU' in specs and chance.random() < 0.3:
        specs['rp_weigher:prefer'] = 'same_numa(1:2)'
    if 'resources2:VGPU' in specs and chance.random() < 0.4:
        # The groups then compete for the same cards.
        specs['trait1:CUSTOM_NUMA_NODE_0'] = 'preferred'
        specs['trait2:CUSTOM_NUMA_NODE_0'] = 'required'
    return lab.flavor(specs, vcpus=chance.choice([1, 2]))


def draw_case(seed):
    chance = random.Random(seed)
    cloud, members = draw_cloud(chance)
    settings = multipliers(chance) | {
        'host_subset_size': chance.choice([1, 1, 2, 10]),
        'shuffle_best_same_weighed_hosts': chance.random() < 0.3,
        'resource_provider_strategy': chance.choice(
            [None] * 5 + [*policy.STRATEGIES]
        ),
    }
    group = None
    if kind := chance.choice([None, *GROUP_POLICIES[:2] * 3, *GROUP_POLICIES]):
        group = lab.server_group(kind, members * kind.startswith('soft'))
    servers = chance.choice([1, 2, 3, 4, 5])
    return Case(cloud, settings, draw_flavor(chance), servers, group, seed)


@contextlib.contextmanager
def settings_of(case):
    for name, value in case.settings.items():
        nova.conf.CONF.set_override(name, value, 'filter_scheduler')
    try:
        yield
    finally:
        for name in case.settings:
            nova.conf.CONF.clear_override(name, 'filter_scheduler')


def place(local, case, stock):
    """The hosts. Nova draws the same numbers in each attempt, on each side."""
    hosts = local.manager.host_manager
    get_hosts = hosts.get_host_states_by_uuids

    def begin_attempt(*args):
        manager.random.seed(case.seed)
        return get_hosts(*args)

    local.load(case.cloud)
    with pytest.MonkeyPatch.context() as patch, settings_of(case):
        patch.setattr(hosts, 'get_host_states_by_uuids', begin_attempt)
        if stock:
            novas = [w for w in hosts.weighers if w is not local.weigher]
            patch.setattr(hosts, 'weighers', novas)
        if case.group:
            group = copy.deepcopy(case.group)
            booted = lab.boot_members(local, case.flavor, group, case.servers)
        else:
            booted = local.boot(local.spec(case.flavor), case.servers)
    return [server.host for server in booted]


def trait_points(case, host):
    traits = case.cloud.providers[uuid_for(host)].traits
    wants_fast = f'trait:{FAST}' in case.flavor.extra_specs
    return (wants_fast and FAST in traits) - (PRESSED in traits)


def closeness(case, hosts):
    """Pairs of members that now share a host; negative under anti-affinity."""
    counts = {host.name: len(host.instances) for host in case.cloud.hosts}
    pairs = 0
    for host in hosts:
        pairs += counts[host]
        counts[host] += 1
    return pairs if case.group.policy == 'soft-affinity' else -pairs


def honours(case, hosts, possible):
    """Whether no other choice of hosts would serve the policy better."""
    choices = itertools.combinations_with_replacement(possible, len(hosts))
    best = max(closeness(case, choice) for choice in choices)
    return closeness(case, hosts) == best


def has_better_devices(decision):
    """Whether the winner still had a preferred card, and another host not."""
    points = [each.terms().get('traits', 0) for each in decision.standings]
    return min(points) < points[0]


def test_no_boot_is_lost_and_no_soft_policy_undone(local):
    seen = collections.Counter()
    heard = local.record()
    cases = soak.cases(56, 420)

    @hypothesis.settings(max_examples=cases)
    # Every one of these seeds, so that the counts below do not drift.
    @hypothesis.given(st.sampled_from(range(cases)).map(draw_case))
    def holds(case):
        # A batch is as large as stock Nova can place, which leaves no slack.
        while not (stock := place(local, case, stock=True)):
            if case.servers == 1:
                return
            case = case._replace(servers=case.servers - 1)
        heard.faults.clear()
        heard.decisions.clear()
        ours = place(local, case, stock=False)
        assert len(ours) == len(stock)
        assert {fault.where.value for fault in heard.faults} <= {
            'multi_create'
        }
        seen.update(
            placed=1, several=case.servers > 1, retried=len(heard.faults)
        )
        if not (case.group and case.group.policy.startswith('soft')):
            return
        possible = {s.host for s in heard.decisions[0].standings}
        if honours(case, stock, possible):
            points = [
                [trait_points(case, h) for h in side] for side in (stock, ours)
            ]
            is_outranked = max(points[1]) > min(points[0])
            if 'trait1:CUSTOM_NUMA_NODE_0' in case.flavor.extra_specs:
                is_outranked |= any(map(has_better_devices, heard.decisions))
            assert honours(case, ours, possible) or is_outranked
            seen['honoured in another way'] += (
                ours != stock and not is_outranked
            )

    holds()
    assert seen['placed'] > cases * 3 / 7
    assert seen['several'] > cases * 3 / 14
    assert seen['honoured in another way'] > cases / 56

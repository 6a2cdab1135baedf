"""Holds the domain rules to a search of every placement."""

import collections
import itertools
import random

import hypothesis
from hypothesis import strategies as st
import pytest

from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_domains

CASES = soak.cases(100, 200)
DEPTHS = {'pod': 1, 'rack': 2}
Host = collections.namedtuple('Host', 'name path room members')


@pytest.fixture(scope='module')
def local():
    options = {'pci_in_placement': False, 'novas': {'max_io_ops_per_host': 2}}
    with test_domains.scheduler(Cloud(), ['IoOpsFilter'], **options) as local:
        yield local


def draw_hosts(chance, policy):
    """Their room is set by CPUs, cards of vGPUs, PCI devices and filters."""
    cloud, hosts = Cloud(), []
    for number in range(chance.randint(4, 8)):
        name = f'host{number}'
        cpus, gpus = chance.choice([0, 1, 3, 3]), chance.randint(1, 3)
        cards = [chance.choice([1, 2, 3, 4]) for _ in range(2)]
        host = cloud.add_host(name, {'VCPU': 2 * cpus + 1, 'MEMORY_MB': 2**20})
        for card, free in enumerate(cards):
            cloud.add_provider(f'{name}-{card}', {'VGPU': free}, parent=name)
        lab.add_pci(cloud, name, f'{name}-pci', total=gpus, tracked=False)
        path = chance.choice('12'), chance.choice('ab')
        if chance.random() < 0.9:
            cloud.add_aggregate(
                name, [name], dict(zip(DEPTHS, path, strict=True))
            )
        else:
            path = None
        if policy and chance.random() < 0.15:
            host.instances.append(uuid_for(f'on {name}'))
        room = min(cpus, gpus, sum(free // 2 for free in cards), 2)
        if policy == 'anti-affinity':
            room = min(room, 1 - len(host.instances))
        hosts.append(Host(name, path, room, host.instances))
    return cloud, hosts


def counts(hosts, level):
    depth = DEPTHS[level]
    return collections.Counter(
        host.path and host.path[:depth] for host in hosts
    )


def meets(rules, members, chosen):
    for kind, level, limit in rules:
        new, everyone = (
            counts(chosen, level),
            counts([*members, *chosen], level),
        )
        if None in new or (kind == 'together' and len(everyone) > 1):
            return False
        if kind == 'apart' and any(everyone[domain] > limit for domain in new):
            return False
    return True


def test_refused_only_if_nothing_fits_and_in_the_fewest_domains(local):
    seen = collections.Counter()

    @hypothesis.settings(max_examples=CASES)
    @hypothesis.given(st.sampled_from(range(CASES)))
    def holds(seed):
        chance = random.Random(seed)
        policy = chance.choice([None, None, 'anti-affinity', 'soft-affinity'])
        cloud, hosts = draw_hosts(chance, policy)
        rules = [
            (kind, chance.choice([*DEPTHS]), chance.randint(1, 3))
            for kind in ('together', 'apart')
            if chance.random() < 0.4
        ]
        preferred, servers = (
            chance.choice([None, *DEPTHS, 'rack']),
            chance.randint(1, 5),
        )
        flavor = test_domains.flavor(
            ';'.join(
                f'{k}({at})' + f'<={n}' * (k == 'apart') for k, at, n in rules
            ),
            preferred and f'together({preferred})',
        )
        flavor.extra_specs |= {
            'resources:VGPU': '2',
            'pci_passthrough:alias': 'gpu:1',
        }
        members = [host for host in hosts if host.members]
        valid = [
            chosen
            for chosen in itertools.combinations_with_replacement(
                hosts, servers
            )
            if all(chosen.count(host) <= host.room for host in chosen)
            and meets(rules, members, chosen)
        ]

        local.load(cloud)
        if policy:
            group = lab.server_group(policy, [h.members[0] for h in members])
            booted = lab.boot_members(local, flavor, group, servers)
        else:
            booted = local.boot(local.spec(flavor), servers)

        assert bool(booted) == bool(valid)
        seen['placed' if booted else 'refused'] += 1
        if not booted:
            assert not any(test_domains.allocations(local).values())
            return
        by_name = {host.name: host for host in hosts}
        ours = [by_name[server.host] for server in booted]
        assert meets(rules, members, ours)
        known = [c for c in valid if all(host.path for host in c)]
        if preferred and known:
            spans = [len(counts([*members, *c], preferred)) for c in known]
            assert len(counts([*members, *ours], preferred)) == min(spans)
            seen['could have spanned more'] += min(spans) < max(spans)

    holds()
    assert min(seen.values()) > CASES / 8, seen

"""What one request's servers need not do again."""

import contextlib
import random
from unittest import mock

from nova.scheduler import filters
from nova.scheduler.filters import numa_topology_filter
import pytest

from rp_weigher.cloud.data import NumaNode
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.tests import random_clouds
from rp_weigher.tests.functional.scheduler import lab


@contextlib.contextmanager
def counting(owner, name):
    """Yields the arguments of each call."""
    with mock.patch.object(owner, name, wraps=getattr(owner, name)) as spy:
        yield spy.call_args_list


def pinned_hosts(count):
    cloud = lab.cloud_of(
        **{
            f'h{n}': {'PCPU': 8, 'VCPU': 8, 'MEMORY_MB': 32768 + n}
            for n in range(count)
        }
    )
    for host in cloud.hosts:
        host.numa_nodes = [NumaNode(32768, pcpus=8, vcpus=8)]
    return cloud


def numa_filter(nova):
    kind = numa_topology_filter.NUMATopologyFilter
    return next(
        f for f in nova.manager.host_manager.enabled_filters if type(f) is kind
    )


@pytest.mark.parametrize(
    ('accelerate', 'calls'), [(True, 10 + 4), (False, 50)]
)
def test_a_multi_create_filters_only_the_claimed_host_again(accelerate, calls):
    with (
        lab.scheduler(pinned_hosts(10), accelerate=accelerate) as nova,
        counting(numa_filter(nova), 'host_passes') as passes,
    ):
        assert len(nova.boot(nova.spec(lab.flavor(lab.PINNED)), 4)) == 4
    assert len(passes) == calls


def test_another_packages_filter_sees_every_host_for_every_server():
    seen = []

    class Foreign(filters.BaseHostFilter):
        def host_passes(self, host_state, spec):
            seen.append(host_state.host)
            return True

    with lab.scheduler(pinned_hosts(10)) as nova:
        nova.manager.host_manager.enabled_filters.append(Foreign())
        nova.boot(nova.spec(lab.flavor(lab.PINNED)), 4)
    assert len(seen) == 50


@pytest.mark.parametrize('seed', random_clouds.seeds(12))
def test_a_multi_create_is_weighed_as_without_acceleration(seed):
    rng = random.Random(seed)
    cloud = random_clouds.hardware(rng, 4, tracked=False)
    cloud.aggregates[0].metadata['ram_weight_multiplier'] = '-2.5'
    for number, host in enumerate(cloud.hosts):
        # So that no two hosts tie.
        cloud.providers[host.uuid].inventories['DISK_GB'].total += number
    name = rng.choice(['plain', 'slice', 'pinned', 'huge', 'two-nodes', 'gpu'])
    policy = rng.choice([None, 'affinity', 'anti-affinity', 'soft-affinity'])
    count, outcomes = rng.randint(2, 4), []
    with random_clouds.scheduler(cloud, tracked=False) as nova:
        heard = nova.record()
        for accelerate in (True, False):
            local_scheduler.CONF.set_override(
                'resource_provider_accelerate', accelerate, 'filter_scheduler'
            )
            nova.load(cloud)
            nova.weigher.learner = mix_learner.Learner()
            heard.decisions.clear()
            if policy:
                group = lab.server_group(policy, [])
                lab.boot_members(nova, cloud.flavors[name], group, count)
            else:
                nova.boot(nova.spec(cloud.flavors[name]), count)
            outcomes.append(
                [
                    [(s.host, s.weight, s.weighers) for s in made.standings]
                    for made in heard.decisions
                ]
            )
    assert outcomes[0] == outcomes[1]

"""What one request's servers, and a burst's requests, need not do again."""

from concurrent import futures
import contextlib
import random
import time
from unittest import mock

from nova.scheduler import filters
from nova.scheduler.filters import numa_topology_filter
import pytest

from rp_weigher.cloud.data import Inventory, NumaNode, uuid_for
from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin import recent_answers
from rp_weigher.nova_plugin.weigher import ResourceProviderWeigher
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.tests import random_clouds
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_shortlist


@contextlib.contextmanager
def counting(owner, name):
    """Yields the arguments of each call."""
    with mock.patch.object(owner, name, wraps=getattr(owner, name)) as spy:
        yield spy.call_args_list


def queries(nova):
    return counting(nova.manager.placement_client, 'get')


def asked(calls):
    return sum('allocation_candidates' in call.args[0] for call in calls)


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


@pytest.mark.parametrize('size', [0, 4])
def test_a_burst_asks_once_and_goes_where_it_would_have(size):
    placed = {}
    for seconds in (0, 60):
        cloud = test_shortlist.forty()
        with test_shortlist.warm(cloud, size, reuse_seconds=seconds) as (
            nova,
            _,
        ):
            flavor = lab.flavor(vcpus=7, ram_gib=29)
            with queries(nova) as calls:
                placed[seconds] = [
                    test_shortlist.hosts_of(nova, flavor) for _ in range(8)
                ]
        assert asked(calls) == (1 if seconds else 8)
    assert placed[60] == placed[0]


def test_a_burst_scores_only_the_claimed_host_again():
    cloud = test_shortlist.forty()
    with test_shortlist.warm(cloud, reuse_seconds=60) as (nova, _):
        test_shortlist.hosts_of(nova)
        with counting(convert, 'unloaded_host') as scored:
            test_shortlist.hosts_of(nova)
    assert len(scored) == 1


def test_a_stale_answer_causes_no_refusal():
    cloud = lab.cloud_of(a=lab.size(4), b=lab.size(4, used=1))
    with lab.scheduler(cloud, reuse_seconds=60) as nova:
        assert test_shortlist.hosts_of(nova) == ['a']
        # Another worker fills a, and a tenant leaves b.
        nova.placement.load(lab.cloud_of(a=lab.size(4, used=1), b=lab.size(4)))
        assert test_shortlist.hosts_of(nova) == ['b']
        assert test_shortlist.hosts_of(nova) == ['b']
        assert test_shortlist.hosts_of(nova) == []


def test_four_workers_with_their_own_answers_fill_the_cloud():
    cloud = lab.cloud_of(
        **{f'h{n}': lab.size(2 + 2 * (n % 3)) for n in range(9)}
    )
    with lab.scheduler(cloud, reuse_seconds=60, shortlist=3) as nova:
        hosts = nova.manager.host_manager
        novas = [each for each in hosts.weighers if each is not nova.weigher]
        workers = [[*novas, ResourceProviderWeigher()] for _ in range(4)]
        placed = []
        for number in range(19):
            hosts.weighers = workers[number % 4]
            placed.append(len(test_shortlist.hosts_of(nova)))
    assert placed == [1] * 18 + [0]


def test_claims_for_another_flavor_count_too():
    cloud = lab.cloud_of(a=lab.size(8), b=lab.size(4, 16))
    with (
        lab.scheduler(cloud, reuse_seconds=60) as nova,
        counting(nova.manager.placement_client, 'claim_resources') as claims,
    ):
        flavors = lab.flavor(), lab.flavor(vcpus=6), lab.flavor()
        hosts = [test_shortlist.hosts_of(nova, each) for each in flavors]
    assert (hosts, len(claims)) == ([['a'], ['a'], ['b']], 3)


def test_an_answer_expires_and_few_are_kept():
    recent, now = recent_answers.RecentAnswers(), time.monotonic()
    for number in range(recent_answers.MAX_ANSWERS + 1):
        recent.keep(
            str(number), recent_answers.Kept([{}], {}, '1.39', now - 3)
        )

    assert [bool(recent.get(query, 5)) for query in '01'] == [False, True]
    assert not recent.get('1', 2)
    large = [{}] * (recent_answers.MAX_ITEMS + 1)
    recent.keep('large', recent_answers.Kept(large, {}, '1.39', now))
    assert not recent.get('large', 5)


def test_threads_lose_none_of_each_others_claims():
    recent = recent_answers.RecentAnswers()
    held = {'VCPU': {'capacity': 10**6, 'used': 0}}
    summaries = {'a': {'root_provider_uuid': 'a', 'resources': held}}
    claim = {'allocations': {'a': {'resources': {'VCPU': 1}}}}
    recent.keep(
        'q', recent_answers.Kept([claim], summaries, '', time.monotonic())
    )
    before = recent.get('q', 60)

    with futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(recent.count, [claim] * 4000))

    assert (
        recent.get('q', 60).summaries['a']['resources']['VCPU']['used'] == 4000
    )
    assert before.summaries['a']['resources']['VCPU']['used'] == 0


@pytest.mark.parametrize('specs', [{'hw:numa_nodes': '1'}, {}])
def test_numa_guests_and_group_members_get_fresh_answers(specs):
    with lab.scheduler(pinned_hosts(3), reuse_seconds=60) as nova:
        group = (
            {}
            if specs
            else {'instance_group': nova.server_group('soft-affinity', [])}
        )
        with queries(nova) as calls:
            for _ in range(2):
                assert test_shortlist.hosts_of(
                    nova, lab.flavor(specs), **group
                )
    assert asked(calls) == 2


def with_a_host_of_old(cloud):
    """It pins guests, but reports its CPUs as VCPU."""
    host = cloud.add_host('old', {'VCPU': Inventory(8), 'MEMORY_MB': 32768})
    host.numa_nodes = [NumaNode(32768, pcpus=8)]
    return cloud


@pytest.mark.parametrize(('size', 'count'), [(4, 1), (0, 2), (20, 2)])
def test_the_query_for_vcpu_is_left_out_if_pcpu_fills_the_shortlist(
    size, count
):
    cloud = with_a_host_of_old(pinned_hosts(10))
    with test_shortlist.warm(cloud, size) as (nova, _), queries(nova) as calls:
        assert test_shortlist.hosts_of(nova, lab.flavor(lab.PINNED))
    assert asked(calls) == count


def test_it_is_made_after_all_if_those_hosts_fail():
    cloud = with_a_host_of_old(pinned_hosts(10))
    with test_shortlist.warm(cloud) as (nova, _):
        for number in range(10):
            nova.computes[uuid_for(f'h{number}')].service.forced_down = True
        assert test_shortlist.hosts_of(nova, lab.flavor(lab.PINNED)) == ['old']

"""Boots that arrive before any compute node has reported."""

import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.scoring.results.listeners import Where
from rp_weigher.simulator.engine import bursts
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_claims
from rp_weigher.tests.functional.scheduler import test_retries

ONE_GPU = lab.flavor({'pci_passthrough:alias': 'gpu:1'})


def send(nova, flavor, boots, workers=1):
    tally = bursts.BurstTally()
    requests = [
        bursts.of_spec(nova, nova.spec(flavor), uuid_for(str(number)))
        for number in range(boots)
    ]
    built = bursts.send(nova, requests, workers, tally)
    return [each[0].host for each in built if any(each)], tally


def one_gpu_left(**more):
    cloud = lab.cloud_of(a=lab.size(), b=lab.size(64, 256))
    lab.add_pci(cloud, 'a', 'a0', total=8, used=7, tracked=False)
    lab.add_pci(cloud, 'b', 'b0', total=8, tracked=False)
    inventory = cloud.providers[uuid_for('a')].inventories['MEMORY_MB']
    vars(inventory).update(more)
    return cloud


@pytest.mark.parametrize(
    'memory',
    [
        {},
        {'reserved': 8192},
        {'reserved': 98304},
        {'reserved': 511, 'allocation_ratio': 1.5},
    ],
)
def test_a_build_in_flight_shows_that_the_last_gpu_is_taken(memory):
    with lab.scheduler(one_gpu_left(**memory), pci_in_placement=False) as nova:
        hosts, tally = send(nova, ONE_GPU, 3)
    assert (hosts, tally.late_refusals) == (['a', 'b', 'b'], 0)


def test_requests_that_saw_one_state_notice_each_others_claims():
    with lab.scheduler(one_gpu_left(), pci_in_placement=False) as nova:
        hosts, tally = send(nova, ONE_GPU, 9, workers=9)
    assert (hosts, tally.late_refusals) == (['a', *'b' * 8], 0)


def test_a_claim_is_kept_if_every_host_is_spoken_for():
    """The builds in flight may need no GPU, so the compute node decides."""
    with lab.scheduler(one_gpu_left(), pci_in_placement=False) as nova:
        hosts, tally = send(nova, ONE_GPU, 10, workers=10)
    assert (len(hosts), tally.late_refusals, tally.lost) == (9, 2, 1)


@pytest.mark.parametrize('stock', [True, False])
@pytest.mark.parametrize('workers', [1, 8])
def test_with_no_alternates_a_preferred_host_is_not_overfilled(stock, workers):
    cloud = one_gpu_left()
    cloud.providers[uuid_for('a')].traits.add('CUSTOM_FAST')
    wish = {'trait:CUSTOM_FAST': 'preferred'}
    with lab.scheduler(
        cloud,
        stock,
        pci_in_placement=False,
        nova={'scheduler': {'max_attempts': 1}},
    ) as nova:
        flavor = lab.flavor(ONE_GPU.extra_specs | wish)
        hosts, _ = send(nova, flavor, 8, workers)
    assert hosts == ['b' if stock else 'a', *'b' * 7]


@pytest.mark.parametrize(('gpus', 'expected'), [(4, 'ab'), (1, 'aa')])
def test_a_last_chance_keeps_a_soft_policy_while_there_is_room(gpus, expected):
    cloud = lab.cloud_of(a=lab.size(), b=lab.size())
    lab.add_pci(cloud, 'a', 'a0', total=8, tracked=False)
    lab.add_pci(cloud, 'b', 'b0', total=gpus, tracked=False)
    group = lab.server_group('soft-anti-affinity')
    with lab.scheduler(
        cloud, pci_in_placement=False, nova={'scheduler': {'max_attempts': 1}}
    ) as nova:
        [first] = lab.boot_members(nova, ONE_GPU, group, ignore_hosts=['b'])
        in_flight = nova.spec(ONE_GPU, ignore_hosts=['a'])
        assert nova.select(in_flight, [uuid_for('in flight')])
        [second] = lab.boot_members(nova, ONE_GPU, group)
    assert first.host + second.host == expected


def test_a_last_chance_leaves_room_for_a_hard_affinity_group():
    with lab.scheduler(
        one_gpu_left(),
        pci_in_placement=False,
        nova={'scheduler': {'max_attempts': 1}},
    ) as nova:
        in_flight = nova.spec(ONE_GPU, ignore_hosts=['a'])
        assert nova.select(in_flight, [uuid_for('in flight')])
        [first] = lab.boot_members(nova, ONE_GPU, lab.server_group('affinity'))
    assert first.host == 'b'


@pytest.mark.logs_error("a host's usage")
def test_a_claim_is_kept_if_placement_does_not_give_the_usage(monkeypatch):
    with lab.scheduler(one_gpu_left(), pci_in_placement=False) as nova:
        placement_send = nova.placement.send

        def failing(request, *args, **kwargs):
            if request.path_url.endswith('/usages'):
                raise ConnectionError
            return placement_send(request, *args, **kwargs)

        monkeypatch.setattr(nova.placement, 'send', failing)
        [choices] = nova.select(nova.spec(ONE_GPU), [uuid_for('server')])
    assert choices[0].nodename == 'a'


def test_a_cloud_that_fills_up_costs_few_claims():
    """Once Placement says that nothing is left, no more is tried."""
    failed = {}
    for stock in (True, False):
        with lab.scheduler(test_claims.gpu_cloud('a'), stock=stock) as nova:
            whole = lab.flavor({'resources:VGPU': '4'}, vcpus=1, ram_gib=1)
            hosts, tally = send(nova, whole, 16, workers=16)
        assert len(hosts) == (1 if stock else 7)
        failed[stock] = tally.failed_claims
    assert failed[False] <= 1.5 * failed[True] + 16


def test_alternates_keep_to_what_was_asked_until_the_last():
    """That one must have room, or the boot is lost."""
    cloud = lab.cloud_of(
        **{name: (lab.size(), ['CUSTOM_FAST']) for name in 'abc'}, d=lab.size()
    )
    for name, used in zip('abcd', (7, 6, 6, 0), strict=True):
        lab.add_pci(cloud, name, name + '0', total=8, used=used, tracked=False)
    flavor = lab.flavor(
        ONE_GPU.extra_specs | {'trait:CUSTOM_FAST': 'preferred'}
    )
    with lab.scheduler(cloud, pci_in_placement=False) as nova:
        [choices] = nova.select(nova.spec(flavor), [uuid_for('server')])
    hosts = ''.join(choice.nodename for choice in choices)
    assert hosts in ('abd', 'acd')


def select_pair(nova, name):
    uuids = [uuid_for(f'{name} {number}') for number in range(2)]
    group = nova.server_group('anti-affinity', uuids)
    return nova.select(nova.spec(lab.flavor(), instance_group=group), uuids)


@pytest.fixture
def two_hosts():
    cloud = lab.cloud_of(a=lab.size(22), b=lab.size(20))
    novas = {'enabled_filters': ['ServerGroupAntiAffinityFilter']}
    with lab.scheduler(cloud, novas=novas) as nova:
        # The worker learns that groups have no host to spare.
        assert select_pair(nova, 'first')
        yield nova


def test_a_burst_does_not_fill_a_host_that_groups_need(two_hosts):
    hosts, _ = send(two_hosts, lab.flavor(), 10, workers=10)
    assert len(hosts) == 10
    assert select_pair(two_hosts, 'later')


def test_a_burst_still_gets_the_last_places(two_hosts):
    hosts, _ = send(two_hosts, lab.flavor(), 20, workers=20)
    assert (hosts.count('a'), hosts.count('b')) == (10, 9)


@pytest.mark.logs_error('did not release', 'failed on this request')
def test_stock_nova_takes_over_if_starting_again_goes_wrong(two_hosts):
    faults = two_hosts.record().faults

    def fails(request, calls):
        is_first_release = calls['DELETE', 'allocations'] and not faults
        return 500 if is_first_release and request.method != 'GET' else None

    test_retries.watch(two_hosts, fails)
    hosts, _ = send(two_hosts, lab.flavor(), 8, workers=8)
    assert len(hosts) == 8
    assert [fault.where for fault in faults] == [Where.RELEASE, Where.PLUGIN]

import math

import pytest

from rp_weigher.scoring import model
from rp_weigher.scoring.rules.devices import headroom
from rp_weigher.tests import builders


def rule(options=None, **details):
    request = builders.plain_request(**details)
    return headroom.Headroom(request, builders.policy(**options or {}))


def on_host(capacity, used, ratio=1.0):
    root = builders.provider('host', VCPU=(capacity, used))
    return builders.taking(builders.host(root, cpu_ratio=ratio), VCPU=8)


@pytest.mark.parametrize(
    ('used', 'expected', 'reason'),
    [(24, 0, ''), (32, -2.5 * 0.25**1.5, '62% full'), (56, -2.5, '100% full')],
)
def test_the_price_rises_from_half_full(used, expected, reason):
    assert rule().score(on_host(64, used)) == pytest.approx(expected)
    assert rule().reason(on_host(64, used)) == reason


def test_overcommitted_cpus_are_not_free():
    assert rule().score(on_host(256, 56, ratio=4)) == 0
    twice = on_host(256, 120, ratio=4)
    assert rule().score(twice) == pytest.approx(-5.5 * math.log(2))
    assert rule().reason(twice) == '2.00 vCPUs for each CPU'


def test_a_lower_ratio_than_other_hosts_have_is_no_free_room():
    half = on_host(64, 24)
    assert rule(highest_cpu_ratio=4).score(half) == 0
    assert rule(highest_cpu_ratio=16).score(half) == -5.5 * math.log(2)
    assert rule(highest_cpu_ratio=16).reason(half) == '50% full'


def test_it_rises_earlier_once_the_demand_is_known():
    mix = builders.mix_of({'VGPU': 1}, bystanders=0.25)
    half = on_host(64, 24)
    assert rule(mix=mix).score(half) == pytest.approx(-2.5 * (3 / 8) ** 1.5)
    assert rule(mix=mix).reason(half) == '50% full'


def test_it_is_as_low_as_the_worth_of_devices_that_nobody_asks_for():
    mix = builders.mix_of({'VCPU': 1}, bystanders=0)
    assert rule(mix=mix).score(on_host(64, 56)) == pytest.approx(-0.5)


@pytest.mark.parametrize(('bystanders', 'share'), [(0.75, 1), (1, 0.35)])
def test_a_gpu_host_pays_less_where_there_is_no_other(bystanders, share):
    mix = builders.mix_of({'VGPU': 1}, bystanders=bystanders)
    full = builders.taking(builders.gpu_host(0, cpus_used=56), VCPU=8)
    assert rule(mix=mix).score(full) == pytest.approx(-2.5 * share)


def test_a_server_with_a_device_may_fill_its_host():
    request = builders.request(groups='1')
    request.groups[''] = builders.plain_request().groups['']
    host = builders.gpu_host(0, cpus_used=60)
    taking = headroom.Headroom(request, builders.policy())
    assert taking.applies()
    assert taking.score(builders.on_gpu(host, 'gpu0', cpus=4)) == 0


def test_it_is_off_with_no_devices_or_where_cpus_are_packed():
    assert rule().applies()
    assert not rule(cloud_has_devices=False).applies()
    assert not rule({'strategy': 'pack'}).applies()
    assert not rule({'resources': ['VCPU:1:pack']}).applies()


@pytest.mark.parametrize(
    ('options', 'disk_on', 'expected'),
    [
        ({}, 'host', -2.5),
        # Every host of a pool has as much of it.
        ({}, 'pool', 0),
        ({'resources': ['DISK_GB:1:pack']}, 'host', 0),
        ({'resources': ['VCPU:1:pack']}, 'host', 0),
    ],
)
def test_a_host_is_full_once_its_own_disk_is(options, disk_on, expected):
    request = builders.plain_request()
    request.groups[''].resources['DISK_GB'] = 10
    disk = {'DISK_GB': (100, 90)} if disk_on == 'host' else {}
    allocations = {'host': {'VCPU': 8}}
    allocations.setdefault(disk_on, {})['DISK_GB'] = 10
    host = builders.lone_host(VCPU=(64, 0), **disk)
    candidate = model.Candidate(host, allocations, {'': list(allocations)})
    priced = headroom.Headroom(request, builders.policy(**options))
    assert priced.score(candidate) == expected

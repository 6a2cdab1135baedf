import math

import pytest

from rp_weigher.scoring import mixes
from rp_weigher.scoring import topology
from rp_weigher.scoring.rules.devices import special_hosts
from rp_weigher.tests import builders

FAST = ('CUSTOM_FAST',)
EIGHT = (('VCPU', 8),)


def host(used=0, **details):
    made = builders.lone_host(FAST, VCPU=(64, used))
    return made._replace(**{'zone': 'a'} | details)


def rule(*needs, bystanders=0, requests=100, **options):
    mix = builders.mix_of(
        {'VCPU': 1}, requests, needs=needs, bystanders=bystanders
    )
    request = builders.plain_request(mix=mix)
    request.groups[''].resources.update(VCPU=8)
    return special_hosts.SpecialHosts(request, builders.policy(**options))


def judged(need, on):
    made, candidate = rule(need), builders.taking(on, VCPU=8)
    return pytest.approx(made.score(candidate)), made.reason(candidate)


@pytest.mark.parametrize(
    ('used', 'hosts', 'score'),
    [
        (0, 0.5, -5 / math.sqrt(29)),
        (0, 0.125, -5 / math.sqrt(8)),
        (40, 0.125, -5 / math.sqrt(3)),
        (56, 0.125, -5),
        # Even if none fits now, the host is not filled further.
        (58, 0.125, -3),
    ],
)
def test_the_less_room_a_need_has_the_more_it_costs(used, hosts, score):
    need = mixes.Need(EIGHT, FAST, hosts=hosts)
    assert judged(need, host(used)) == (score, 'room needed for CUSTOM_FAST')


@pytest.mark.parametrize(
    ('need', 'details'),
    [
        (mixes.Need(EIGHT, ('CUSTOM_NEW',)), {}),
        (mixes.Need(EIGHT, zone='b'), {}),
        (mixes.Need(EIGHT, zone=mixes.DEFAULT_ZONE), {}),
        (mixes.Need((('VCPU', 65),)), {}),
        (mixes.Need((('VCPU', 40),)), {'cpu_ratio': 2}),
        (mixes.Need((('SRIOV_NET_VF', 1), *EIGHT)), {}),
    ],
)
def test_a_host_that_cannot_meet_a_need_costs_nothing(need, details):
    assert judged(need, host(**details)) == (0, '')


def test_the_default_zone_is_kept_too():
    need = mixes.Need(EIGHT, zone=mixes.DEFAULT_ZONE)
    assert judged(need, host(56, zone=None))[0] == -5


def test_a_size_costs_less():
    need = mixes.Need((('VCPU', 64),))
    assert judged(need, host()) == (
        -3 / math.sqrt(8),
        'room needed for large servers',
    )


@pytest.mark.parametrize(('vfs', 'score'), [(0, 0), (7, 0), (8, -5 / 8**0.5)])
def test_room_is_free_if_the_ports_run_out_first(vfs, score):
    pool = topology.PciPool(vfs, None, None, 'SRIOV_NET_VF', None, {})
    need = mixes.Need((('SRIOV_NET_VF', 1), *EIGHT), hosts=0.125)
    assert judged(need, host(pci_pools=[pool]))[0] == score


def test_requests_for_dedicated_cpus_do_not_compete_for_shared_ones():
    assert not rule(mixes.Need((('PCPU', 1),))).applies()


def test_with_no_plain_hosts_a_plain_server_minds_no_size():
    assert not rule(mixes.Need(EIGHT), bystanders=1).applies()
    assert rule(mixes.Need(EIGHT, FAST), bystanders=1).applies()


def test_a_new_worker_minds_traits_but_no_size():
    assert not rule(mixes.Need(EIGHT), requests=2).applies()
    assert rule(mixes.Need(EIGHT, FAST), requests=2).applies()


def test_it_gives_way_to_defragment():
    assert rule(mixes.Need(EIGHT)).applies()
    assert not rule(mixes.Need(EIGHT), strategy='defragment').applies()

import dataclasses

import pytest

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.rules.devices import special_hosts
from rp_weigher.tests import builders

FAST = ('CUSTOM_FAST',)
EIGHT = (('VCPU', 8),)
GPU = {'1': model.Group('1', {'VGPU': 1})}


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


def guessing(guess):
    return mixes.Survey(8, ((guess,),), (), mixes.Need(()), ())


def judged(need, on):
    made, candidate = rule(need), builders.taking(on, VCPU=8)
    return pytest.approx(made.score(candidate)), made.reason(candidate)


@pytest.mark.parametrize(
    ('used', 'hosts', 'score'),
    [
        (0, 1, -3.5 / 8**2),
        (0, 0.25, -7 / 2.75**2),
        (40, 0.25, -7 / 1.5**2),
        (56, 0.25, -7),
        # Even if none fits now, the host is not filled further.
        (58, 0.25, -3.5 * 0.75),
    ],
)
def test_the_less_room_a_need_has_the_more_it_costs(used, hosts, score):
    need = mixes.Need(EIGHT, FAST, hosts=hosts)
    assert judged(need, host(used)) == (score, 'room needed for CUSTOM_FAST')


@pytest.mark.parametrize(
    ('need', 'details'),
    [
        (mixes.Need(EIGHT, ('CUSTOM_NEW',)), {}),
        (mixes.Need(EIGHT, forbidden=FAST), {}),
        (mixes.Need(EIGHT, metadata=('ssd=true',)), {}),
        (mixes.Need(EIGHT, zone='b'), {}),
        (mixes.Need(EIGHT, zone=mixes.DEFAULT_ZONE), {}),
        (mixes.Need((('VCPU', 65),)), {}),
        (mixes.Need((('VCPU', 40),)), {'cpu_ratio': 2}),
        (mixes.Need((('SRIOV_NET_VF', 1), *EIGHT)), {}),
    ],
)
def test_a_host_that_cannot_meet_a_need_costs_nothing(need, details):
    assert judged(need, host(**details)) == (0, '')


@pytest.mark.parametrize(
    ('details', 'words'),
    [
        ({'forbidden': ('CUSTOM_NEW',)}, 'no CUSTOM_NEW'),
        ({'metadata': ('ssd=true',)}, 'ssd=true'),
    ],
)
def test_so_are_hosts_that_lack_a_trait_or_have_metadata(details, words):
    on = host(56, metadata=frozenset({'ssd=true'}))
    found = judged(mixes.Need(EIGHT, **details), on)
    assert found == (-3.5, f'room needed for {words}')


def test_the_default_zone_is_kept_too():
    need = mixes.Need(EIGHT, zone=mixes.DEFAULT_ZONE)
    assert judged(need, host(56, zone=None))[0] == -3.5


def test_a_size_costs_less():
    need = mixes.Need((('VCPU', 64),))
    assert judged(need, host()) == (
        -1.75 / 1.875**2,
        'room needed for large servers',
    )


@pytest.mark.parametrize(('vfs', 'score'), [(0, 0), (7, 0), (8, -7 / 2.75**2)])
def test_room_is_free_if_the_ports_run_out_first(vfs, score):
    pool = topology.PciPool(vfs, None, None, 'SRIOV_NET_VF', None, {})
    need = mixes.Need((('SRIOV_NET_VF', 1), *EIGHT), hosts=0.25)
    assert judged(need, host(pci_pools=[pool]))[0] == score


def test_leftovers_cost_half_of_a_whole_place():
    need = mixes.Need((('VCPU', 24),), FAST)
    assert judged(need, host(8))[0] == -1.75 / 3**2
    assert judged(need, host(32))[0] == -1.75 / 2**2
    assert judged(need, host(40))[0] == -3.5 / (5 / 3) ** 2


def test_a_hosts_own_disk_is_room_too():
    need = mixes.Need((('DISK_GB', 20), *EIGHT), FAST)
    request = builders.plain_request(mix=builders.mix_of({}, needs=[need]))
    request.groups[''].resources.update(VCPU=8, DISK_GB=20)
    made = special_hosts.SpecialHosts(request, builders.policy())
    local = builders.lone_host(FAST, VCPU=(64, 0), DISK_GB=(100, 80))
    assert made.score(builders.taking(local)) == -3.5
    assert made.score(builders.taking(host())) == -3.5 / 8**2


@pytest.mark.parametrize(
    ('has_device', 'requests', 'bystanders', 'score'),
    [
        (False, 1, 1, -7),
        (False, 20, 0, -7),
        (False, 20, 1, 0),
        (True, 1, 1, -7 / 4),
        (True, 20, 0, 0),
    ],
)
def test_who_pays_for_a_guess(has_device, requests, bystanders, score):
    guess = mixes.Need((), FAST, hosts=0.25, is_guess=True)
    request = dataclasses.replace(
        rule(requests=requests, bystanders=bystanders).request,
        survey=guessing(guess),
    )
    request.groups[''].resources.update({'VGPU': 1} if has_device else {})
    made = special_hosts.SpecialHosts(request, builders.policy())
    on = builders.lone_host(FAST, VCPU=(64, 56), VGPU=(8, 0))
    candidate = builders.taking(on, VCPU=8)
    assert (made.score(candidate) if made.applies() else 0) == score
    if score:
        assert made.reason(candidate).startswith('room perhaps needed for CUS')
    if not has_device:
        plain = builders.lone_host(FAST, VCPU=(64, 56))
        assert made.score(builders.taking(plain, VCPU=8)) == -7


def test_a_hosts_last_place_under_its_limit_on_servers_is_its_last_room():
    need = mixes.Need(EIGHT, FAST, hosts=0.25)
    nearly_full = host(server_limit=model.Inventory(10, 9))
    assert judged(need, nearly_full) == judged(need, host(56))


def test_a_host_is_not_too_small_for_a_guess():
    guess = mixes.Need((), FAST, hosts=0.25, is_guess=True)
    request = dataclasses.replace(
        rule(requests=1).request, survey=guessing(guess)
    )
    made = special_hosts.SpecialHosts(request, builders.policy())
    small = builders.lone_host(FAST, VCPU=(8, 0))
    assert made.score(builders.taking(small, VCPU=8)) == -7


def test_requests_for_dedicated_cpus_do_not_compete_for_shared_ones():
    assert not rule(mixes.Need((('PCPU', 1),))).applies()


def test_with_no_plain_hosts_a_plain_server_minds_no_size():
    assert not rule(mixes.Need(EIGHT), bystanders=1).applies()
    assert rule(mixes.Need(EIGHT, FAST), bystanders=1).applies()


def test_on_a_new_worker_only_a_plain_server_minds_a_size():
    request = rule(mixes.Need(EIGHT), requests=2).request
    assert special_hosts.SpecialHosts(request, builders.policy()).applies()
    request = dataclasses.replace(request, groups={**request.groups, **GPU})
    assert not special_hosts.SpecialHosts(request, builders.policy()).applies()


def test_it_gives_way_to_defragment():
    assert rule(mixes.Need(EIGHT)).applies()
    assert not rule(mixes.Need(EIGHT), strategy='defragment').applies()

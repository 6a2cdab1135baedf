import pytest

from rp_weigher.scoring.rules.devices import special_hosts
from rp_weigher.tests import builders

HOST = builders.lone_host(['CUSTOM_FAST'], VCPU=(64, 60))._replace(zone='a')


@pytest.mark.parametrize(
    ('amounts', 'details', 'need'),
    [
        ({}, {'required': ('CUSTOM_FAST',), 'zones': 'a'}, None),
        ({'VCPU': 64}, {}, None),
        ({'VCPU': 66}, {}, 'a larger host'),
        ({}, {'required': ('CUSTOM_NEW',)}, 'CUSTOM_NEW'),
        ({'SRIOV_NET_VF': 1}, {}, 'SRIOV_NET_VF'),
        ({}, {'zones': 'b'}, 'another zone'),
        # What such requests need is in the measure of stranding.
        ({'VGPU': 1}, {'required': ('CUSTOM_NEW',)}, None),
    ],
)
def test_a_host_gains_for_a_need_that_it_cannot_meet(amounts, details, need):
    mix = builders.mix_of({'VCPU': 1} | amounts, **details)
    rule = special_hosts.SpecialHosts(
        builders.plain_request(mix=mix), builders.policy()
    )
    candidate = builders.taking(HOST, VCPU=1)
    assert rule.score(candidate) == pytest.approx(0.6 if need else 0)
    assert rule.reason(candidate) == (
        f'no use to requests for {need}' if need else ''
    )


def test_requests_for_dedicated_cpus_do_not_compete_for_shared_ones():
    request = builders.plain_request(mix=builders.mix_of({'PCPU': 1}))
    rule = special_hosts.SpecialHosts(request, builders.policy())
    assert rule.score(builders.taking(HOST, VCPU=1)) == 0


@pytest.mark.parametrize('strategy', [None, 'defragment'])
def test_it_gives_way_to_defragment(strategy):
    request = builders.plain_request(mix=builders.mix_of({'VCPU': 1}))
    policy = builders.policy(strategy=strategy)
    assert special_hosts.SpecialHosts(request, policy).applies() != bool(
        strategy
    )

"""Single cycles on one host, against a real Placement."""

from concurrent import futures
import threading
import uuid

import pytest

from rp_weigher.pressure import hosts
from rp_weigher.pressure import psi
from rp_weigher.tests.integration.pressure.rig import CPU
from rp_weigher.tests.integration.pressure.rig import DISK
from rp_weigher.tests.integration.pressure.rig import MEMORY
from rp_weigher.tests.integration.pressure.rig import NETWORK
from rp_weigher.tests.integration.pressure.rig import OTHERS
from rp_weigher.tests.unit.pressure import fake_host


def test_each_trait_follows_its_own_measure(cloud, host, rig):
    neighbour = cloud.add_provider('host2', traits=[CPU])
    agent = rig.build()
    for load, expected in [
        ({'cpu': 40}, {CPU}),
        ({'cpu': 30, 'memory': 10}, {CPU, MEMORY}),
        ({'cpu': 20, 'memory': 5, 'io': 30}, {MEMORY, DISK}),
        ({'cpu': 30}, set()),
    ]:
        rig.set_load(**load)
        agent.run_cycle()
        assert cloud.get_traits(host) == OTHERS | expected
    assert cloud.get_traits(neighbour) == {CPU}


def test_network_needs_no_psi(cloud, host, rig, tmp_path):
    rig.set_load(cpu=None, memory=None, io=None)
    fake_host.write_link(tmp_path / 'net', 'eth0')
    agent = rig.build()
    fake_host.write_link(tmp_path / 'net', 'eth0', tx_bytes=10**11)
    report = agent.run_cycle()
    assert cloud.get_traits(host) == OTHERS | {NETWORK}
    assert len(report.warnings) == 3


def test_steady_state_is_one_read_and_no_write(host, rig, proxy):
    rig.set_load(cpu=90)
    agent = rig.build()
    agent.run_cycle()
    proxy.requests.clear()
    agent.run_cycle()
    assert [r.command for r in proxy.requests] == ['GET']


def test_traits_exist_before_any_host_has_them(cloud, host, rig):
    path = f'/allocation_candidates?resources=VCPU:1&required=!{CPU}'
    assert cloud.request('GET', path).status_code == 400
    rig.build().run_cycle()
    assert host in cloud.call('GET', path)['provider_summaries']


def test_repairs_what_others_did_to_its_traits(cloud, host, rig):
    rig.options['pressure']['clear_after'] = 300
    rig.set_load(cpu=90)
    agent = rig.build()
    agent.run_cycle()
    cloud.set_traits(host, OTHERS | {DISK})
    cloud.call('DELETE', f'/traits/{CPU}')
    rig.set_load(cpu=30)
    agent.run_cycle()
    assert cloud.get_traits(host) == OTHERS | {CPU}


def test_follows_a_provider_that_is_made_again(cloud, host, rig):
    rig.set_load(cpu=90)
    agent = rig.build()
    agent.run_cycle()
    cloud.call('DELETE', f'/resource_providers/{host}')
    with pytest.raises(hosts.UnknownProvider):
        agent.run_cycle()
    reborn = cloud.add_provider('host1')
    agent.run_cycle()
    assert cloud.get_traits(reborn) == {CPU}


def test_ambiguous_short_name_is_refused(cloud, host, rig):
    cloud.add_provider('host1.elsewhere.test')
    with pytest.raises(hosts.UnknownProvider, match=r'any of.*elsewhere'):
        rig.build().run_cycle()


def test_source_that_raises_counts_as_no_metrics(
    cloud, host, rig, monkeypatch
):
    cloud.set_traits(host, OTHERS | {CPU})
    monkeypatch.setattr(psi.PsiSource, 'read', lambda self: 1 / 0)
    (error,) = rig.build().run_cycle().errors
    assert 'ZeroDivisionError' in error
    assert cloud.get_traits(host) == OTHERS


def test_flapping_loses_nothing_among_other_writers(cloud, host, rig, proxy):
    path = f'/resource_providers/{host}/traits'
    finished = threading.Event()

    def claim():
        count = 0
        while not finished.wait(0.05):
            cloud.claim(str(uuid.uuid4()), {host: {'VCPU': 1}})
            count += 1
        return count

    def add_traits(writer):
        added = set()
        while not finished.wait(0.05):
            name = f'CUSTOM_{writer}_{len(added)}'
            cloud.call('PUT', f'/traits/{name}')
            body = cloud.call('GET', path)
            body['traits'].append(name)
            if cloud.request('PUT', path, body).ok:
                added.add(name)
        return added

    def claim_before_every_third_write(request):
        if request.command == 'PUT' and proxy.writes().count(path) % 3 == 1:
            cloud.claim(str(uuid.uuid4()), {host: {'VCPU': 1}})
            forced.append(request)

    forced = []
    flaps = 15
    agent = rig.build()
    agent.run_cycle()
    proxy.intercept = claim_before_every_third_write
    with futures.ThreadPoolExecutor() as pool:
        claims = pool.submit(claim)
        writers = [pool.submit(add_traits, name) for name in 'AB']
        try:
            for flap in range(flaps):
                is_high = flap % 2 == 0
                rig.set_load(cpu=90 if is_high else 0)
                # Like the daemon, come back to a write that kept losing.
                assert any(not agent.run_cycle().errors for _ in range(10))
                assert (CPU in cloud.get_traits(host)) == is_high
        finally:
            finished.set()

    added = set().union(*(writer.result() for writer in writers))
    usages = cloud.call('GET', f'/resource_providers/{host}/usages')['usages']
    assert added
    assert cloud.get_traits(host) == OTHERS | added | {CPU}
    assert usages == {'VCPU': claims.result() + len(forced)}
    assert proxy.writes().count(path) > flaps

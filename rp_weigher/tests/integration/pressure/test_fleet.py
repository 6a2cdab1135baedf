"""The prometheus source, with a real Prometheus and a real Placement."""

import base64
import time

import pytest

from rp_weigher.tests import http_servers
from rp_weigher.tests.integration.pressure.rig import CPU
from rp_weigher.tests.integration.pressure.rig import DISK
from rp_weigher.tests.integration.pressure.rig import MEMORY
from rp_weigher.tests.integration.pressure.rig import NETWORK
from rp_weigher.tests.integration.pressure.rig import OTHERS


def constant(value, host='host1', label='fqdn'):
    return f'label_replace(vector({value}), "{label}", "{host}", "", "")'


def cycle_until(agent, condition):
    http_servers.wait_for(lambda: condition(agent.run_cycle()))


@pytest.fixture
def front(rig, prometheus_url):
    """Stands between the agent and Prometheus, where Aetos would."""
    with http_servers.Proxy(prometheus_url) as front:
        rig.use_prometheus(front.url, load_query='')
        yield front


def test_default_queries(cloud, rig, exporter, front):
    cases = {
        'calm': ({'cpu': 5, 'sent': 30}, set()),
        'cpu': ({'cpu': 80}, {CPU}),
        'memory': ({'memory': 30}, {MEMORY}),
        'disk': ({'io': 60}, {DISK}),
        'link': ({'sent': 99}, {NETWORK}),
        'drops': ({'drops': 10}, {NETWORK}),
    }
    expected = {}
    for name, (load, traits) in cases.items():
        provider = cloud.add_provider(f'{name}.example.test', traits=OTHERS)
        expected[provider] = OTHERS | traits
        exporter.set_load(name, **load)
    agent = rig.build()
    cycle_until(
        agent, lambda _: {p: cloud.get_traits(p) for p in expected} == expected
    )
    for name in cases:
        exporter.set_load(name)
    cycle_until(
        agent, lambda _: all(cloud.get_traits(p) == OTHERS for p in expected)
    )


def test_reports_what_it_cannot_match(cloud, host, rig, exporter, front):
    for name in ('twin.east.test', 'twin.west.test'):
        cloud.add_provider(name)
    for name in ('host1', 'twin', 'stranger'):
        exporter.set_load(name, cpu=90)
    agent = rig.build()
    expected = [
        "1 host(s) in the metrics match no resource provider: 'stranger'",
        "1 host(s) in the metrics match several providers: 'twin'",
        "2 root provider(s) have no metrics: 'twin.east.test', "
        "'twin.west.test'",
    ]
    cycle_until(agent, lambda report: report.warnings == expected)
    cycle_until(agent, lambda _: CPU in cloud.get_traits(host))


def test_hosts_that_are_labelled_by_address(cloud, rig, exporter, front):
    """As kolla-ansible labels them. A provider may be named so too."""
    names = {'192.0.2.1': 'four', '[2001:db8::1]': 'six', '192.0.2.3': 'own'}
    exporter.names = names
    providers = list(
        map(cloud.add_provider, ['four.test', 'six', '192.0.2.3'])
    )
    for address in names:
        exporter.set_load(address, cpu=90)
    agent = rig.build()
    cycle_until(agent, lambda _: all(map(cloud.get_traits, providers)))
    # The hosts of the test before this stay in Prometheus for a moment.
    cycle_until(agent, lambda report: not report.warnings)

    front.intercept = lambda request: 422 if 'uname' in request.path else None
    report = agent.run_cycle()
    assert 'name_query' in report.errors[0]
    assert not any('no resource provider' in w for w in report.warnings)


@pytest.mark.parametrize(
    'devices', [r'bond0\.\d+', r'bond0\\.\\d+', r'a"b|bond0\.12']
)
def test_devices_is_a_plain_regular_expression(
    cloud, host, rig, exporter, front, devices
):
    rig.options['prometheus']['devices'] = devices
    exporter.set_load('host1', sent=99, link='bond0.12')
    agent = rig.build()
    assert agent.run_cycle().errors == []
    cycle_until(agent, lambda _: NETWORK in cloud.get_traits(host))


def test_finds_a_host_that_joins(cloud, rig, exporter, front):
    agent = rig.build()
    agent.run_cycle()
    joined = cloud.add_provider('joined')
    exporter.set_load('joined', cpu=90)
    cycle_until(agent, lambda _: CPU in cloud.get_traits(joined))


def test_clears_what_a_dead_hosts_agent_left(cloud, host, rig, front):
    rig.set_load(cpu=90)
    rig.options['pressure']['source'] = 'psi'
    daemon = rig.start_daemon()
    http_servers.wait_for(lambda: CPU in cloud.get_traits(host))
    daemon.kill()
    daemon.wait()

    rig.options['pressure'].update(
        source='prometheus', clear_after=3600, stale_after=0.5
    )
    agent = rig.build()
    agent.run_cycle()
    assert CPU in cloud.get_traits(host)
    cycle_until(agent, lambda _: cloud.get_traits(host) == OTHERS)


def test_host_that_goes_silent_expires(cloud, rig, exporter, front):
    rig.options['pressure'].update(clear_after=3600, stale_after=0.5)
    silent, loud = map(cloud.add_provider, ['silent', 'loud'])
    exporter.set_load('silent', cpu=90)
    exporter.set_load('loud', cpu=90)
    agent = rig.build()
    cycle_until(agent, lambda _: cloud.get_traits(silent) == {CPU})
    exporter.remove('silent')
    cycle_until(
        agent,
        lambda _: not cloud.get_traits(silent) and cloud.get_traits(loud),
    )


def test_daemon_outlives_prometheus(cloud, host, rig, front):
    rig.options['pressure'].update(clear_after=3600, stale_after=0.5)
    rig.options['prometheus']['cpu_query'] = constant(90)
    daemon = rig.start_daemon()
    for action, expected in [
        (lambda: None, {CPU}),
        (front.stop, set()),
        (front.start, {CPU}),
        (daemon.terminate, set()),
    ]:
        action()
        http_servers.wait_for(
            lambda e=expected: cloud.get_traits(host) == OTHERS | e
        )
    assert daemon.wait(60) == 0
    assert 'cannot reach Prometheus' in rig.read_log()


def test_bad_queries_do_not_stop_a_good_one(cloud, host, rig, front):
    cloud.set_traits(host, OTHERS | {MEMORY})
    rig.options['prometheus'].update(
        host_label='node',
        timeout=1,
        cpu_query='rate(',
        memory_query=constant('NaN', label='node'),
        disk_query='too_slow',
        network_query=constant(99, label='node') + ' # a comment',
        network_drops_query='vector(1)',
    )
    front.intercept = lambda r: time.sleep(1.5 * ('too_slow' in r.path))
    report = rig.build().run_cycle()
    assert cloud.get_traits(host) == OTHERS | {NETWORK}
    unparsed, slow = report.errors
    assert 'cpu_query' in unparsed
    assert 'parse error' in unparsed
    assert 'disk_query' in slow
    assert 'no node label' in report.warnings[0]


def test_url_of_something_else_is_one_error(host, rig, exporter):
    rig.use_prometheus(exporter.url)
    (error,) = rig.build().run_cycle().errors
    assert 'check that this is the address of Prometheus' in error


def test_failing_provider_does_not_hold_up_others(
    cloud, host, rig, proxy, front
):
    stuck = cloud.add_provider('a', traits=[CPU])
    cloud.set_traits(host, OTHERS | {CPU})
    proxy.intercept = lambda request: 500 if stuck in request.path else None
    agent = rig.build()
    (error,) = agent.run_cycle().errors
    assert "cannot update 'a'" in error
    assert cloud.get_traits(host) == OTHERS
    proxy.intercept = lambda request: None
    agent.run_cycle()
    assert cloud.get_traits(stuck) == set()


@pytest.mark.parametrize(('stuck', 'cycles'), [(5, 1), (12, 2)])
def test_many_failing_providers_do_not_either(
    cloud, host, rig, proxy, front, stuck, cycles
):
    first = [
        cloud.add_provider(f'a{n:02}', traits=[CPU]) for n in range(stuck)
    ]
    cloud.set_traits(host, OTHERS | {CPU})
    proxy.intercept = lambda request: (
        400 if any(uuid in request.path for uuid in first) else None
    )
    agent = rig.build()
    for _ in range(cycles):
        assert agent.run_cycle().errors
    assert cloud.get_traits(host) == OTHERS

    mended = first.pop()
    for _ in range(stuck // 3 + 1):
        agent.run_cycle()
    assert cloud.get_traits(mended) == set()


def test_a_write_that_hangs_does_not_either(cloud, host, rig, proxy, front):
    stuck = cloud.add_provider('a', traits=[CPU])
    cloud.set_traits(host, OTHERS | {CPU})
    rig.options['placement']['timeout'] = 2
    proxy.intercept = lambda request: time.sleep(3 * (stuck in request.path))
    (error,) = rig.build().run_cycle().errors
    assert "cannot update 'a'" in error
    assert cloud.get_traits(host) == OTHERS


def test_requests_do_not_grow_with_the_fleet(cloud, rig, proxy, front):
    names = [f'node{n}' for n in range(20)]
    for name in names:
        cloud.add_provider(name)
    query = ' or '.join(constant(90, name) for name in names)
    rig.options['prometheus']['cpu_query'] = query
    agent = rig.build()
    agent.run_cycle()
    assert len(proxy.writes()) == 4 + len(names)
    proxy.requests.clear()
    agent.run_cycle()
    assert [r.command for r in proxy.requests] == ['GET'] * 5


def test_aetos_is_found_in_the_catalog(cloud, host, rig, proxy, front):
    endpoints = {'placement': proxy.url, 'metric-storage': front.url}
    front.intercept = lambda r: None if r.headers['X-Auth-Token'] else 401
    with http_servers.Keystone(endpoints) as keystone:
        rig.options['placement'] = keystone.options()
        rig.options['prometheus'] = {
            'cpu_query': constant(90),
            'load_query': '',
        }
        rig.build().run_cycle()
    assert cloud.get_traits(host) == OTHERS | {CPU}


def test_prometheus_gets_its_own_credentials_only(host, rig, front):
    rig.build().run_cycle()
    rig.options['prometheus'].update(
        auth_type='http_basic', username='u', password='p'
    )
    rig.build().run_cycle()
    assert not any(r.headers['X-Auth-Token'] for r in front.requests)
    basic = base64.b64encode(b'u:p').decode()
    assert front.requests[-1].headers['Authorization'] == f'Basic {basic}'

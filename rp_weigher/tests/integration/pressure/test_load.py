"""The load traits, with a real Placement and a real Prometheus."""

import uuid

import pytest

from rp_weigher.scoring import cpu_load
from rp_weigher.tests import http_servers
from rp_weigher.tests.integration.pressure.rig import DISK
from rp_weigher.tests.integration.pressure.rig import OTHERS
from rp_weigher.tests.integration.pressure.test_fleet import constant
from rp_weigher.tests.integration.pressure.test_fleet import cycle_until
from rp_weigher.tests.unit.pressure import fake_host

SHARED = {'VCPU': 400, 'MEMORY_MB': 1024}


def tenths(cloud, provider):
    held = cloud.get_traits(provider) & cpu_load.TRAITS
    return [cpu_load.PERCENTS[trait] for trait in held]


class Clock:
    """Each cycle comes a minute after the last."""

    def __init__(self, agent):
        self.agent, self.minutes = agent, 0
        agent._clock = lambda: 60 * self.minutes

    def run_cycle(self):
        self.minutes += 1
        return self.agent.run_cycle()


def test_a_node_publishes_its_own_load_until_that_goes_stale(
    cloud, host, rig, proxy, tmp_path
):
    rig.options['compute'] = {'cpu_shared_set': '0-1'}
    agent = Clock(rig.build())
    for n in range(3):
        fake_host.write_stat(tmp_path, n, [70 * n, 80 * n, 0, 0])
        proxy.requests.clear()
        agent.run_cycle()
    assert cloud.get_traits(host) == OTHERS | {'CUSTOM_LOAD_CPU_70'}
    assert proxy.writes() == []

    (tmp_path / 'stat').unlink()
    seen = [(agent.run_cycle(), tenths(cloud, host)) for _ in range(3)]
    assert [held for _, held in seen] == [[70], [70], []]
    assert any(w.startswith('no load: ') for w in seen[0][0].warnings)


def test_the_fleet_counts_only_shared_cpus(
    cloud, rig, exporter, prometheus_url
):
    rig.use_prometheus(prometheus_url)
    rig.options['pressure']['load_window'] = 1
    plain = cloud.add_provider('plain', SHARED)
    mixed = cloud.add_provider('mixed', {**SHARED, 'PCPU': 2})
    pinned = cloud.add_provider('pinned', {'PCPU': 4})
    for name in ('plain', 'mixed', 'pinned'):
        exporter.set_load(name, busy=[10, 20, 90, 100])

    def found():
        return [tenths(cloud, each) for each in (plain, mixed, pinned)]

    cycle_until(
        Clock(rig.build()),
        lambda report: (
            found() == [[50], [], []]
            and any("'mixed', whose dedicated" in w for w in report.warnings)
        ),
    )
    rig.options['compute'] = {'cpu_shared_set': '0,1'}
    cycle_until(Clock(rig.build()), lambda _: found() == [[50], [10], []])


@pytest.mark.parametrize('memory', [1, 1024])
def test_new_servers_count_before_they_are_measured(
    cloud, rig, prometheus_url, memory
):
    """Placement offers no candidate on a host whose memory is all in use."""
    host = cloud.add_provider('host1', {'VCPU': 400, 'MEMORY_MB': memory})
    cloud.claim(str(uuid.uuid4()), {host: {'VCPU': 92, 'MEMORY_MB': 1}})
    rig.use_prometheus(prometheus_url, load_query=constant(45))
    agent = Clock(rig.build())
    agent.run_cycle()
    assert tenths(cloud, host) == [40]
    cloud.claim(str(uuid.uuid4()), {host: {'VCPU': 50}})
    agent.run_cycle()
    assert tenths(cloud, host) == [60]


@pytest.mark.parametrize('how', ['--clear', 'stop', 'off'])
def test_the_traits_can_be_taken_away(cloud, host, rig, prometheus_url, how):
    rig.use_prometheus(prometheus_url, load_query=constant(45))
    rig.options['pressure']['publish_load'] = how != 'off'
    agent = rig.build()
    agent.run_cycle()
    assert tenths(cloud, host) == [40] * (how != 'off')
    if how == '--clear':
        assert rig.run(how).returncode == 0
    elif how == 'stop':
        assert agent.withdraw() == []
    assert cloud.get_traits(host) == OTHERS


@pytest.mark.parametrize(
    ('counts', 'expected'),
    [
        ({}, set()),
        ({'busy_ms': 10**9}, {DISK}),
        ({'nfs_calls': 10**9}, {DISK}),
    ],
)
def test_io_uring_on_idle_disks_is_no_pressure(
    cloud, host, rig, tmp_path, counts, expected
):
    rig.set_load(io=90)
    fake_host.write_disks(tmp_path)
    agent = rig.build()
    fake_host.write_disks(tmp_path, **counts)
    agent.run_cycle()
    assert cloud.get_traits(host) == OTHERS | expected


def test_nor_is_it_in_prometheus(cloud, rig, exporter, prometheus_url):
    rig.use_prometheus(prometheus_url)
    cases = {'uring': (1, 0), 'disk': (95, 0), 'nfs': (1, 500)}
    providers = [cloud.add_provider(name, traits=[DISK]) for name in cases]
    for name, (disk, nfs) in cases.items():
        exporter.set_load(name, io=90, disk=disk, nfs=nfs)
    cycle_until(
        rig.build(),
        lambda report: (
            not any('no metrics' in w for w in report.warnings)
            and list(map(cloud.get_traits, providers))
            == [set(), {DISK}, {DISK}]
        ),
    )


def test_an_empty_answer_from_aetos_points_to_the_role(
    host, rig, proxy, prometheus_url
):
    """Aetos adds the user's project to each selector, which finds none."""
    endpoints = {'placement': proxy.url, 'metric-storage': prometheus_url}
    query = 'node_cpu_seconds_total{project="service"}'
    with http_servers.Keystone(endpoints) as keystone:
        rig.options['placement'] = keystone.options()
        rig.options['pressure']['source'] = 'prometheus'
        rig.options['prometheus'] = {'cpu_query': query, 'load_query': query}
        warnings = rig.build().run_cycle().warnings
    for start in ('no cpu pressure', 'no load'):
        [warning] = [each for each in warnings if each.startswith(start)]
        assert 'unless it has the admin or service role' in warning

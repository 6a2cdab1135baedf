"""``--load-from``, with a real Prometheus."""

import time

import pytest

from rp_weigher.cli import load_from
from rp_weigher.cloud import description as described_cloud
from rp_weigher.cloud.data import uuid_for
from rp_weigher.tests import commands
from rp_weigher.tests import http_servers
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.test_load import host
from rp_weigher.tests.integration.pressure.test_fleet import constant

CLOUD = described.description(
    [host('hot'), host('cool')],
    [
        described.server(name, 'c8', 'hot')
        for name in ('idle', 'noisy', 'busy')
    ],
)
USES = {'idle': 0.4, 'noisy': 8, 'busy': 4}


def agent_conf(directory, url, **queries):
    lines = [f'{name} = {query}' for name, query in queries.items()]
    text = '\n'.join(['[prometheus]', f'url = {url}', *lines])
    return commands.write(directory / 'agent.conf', text)


@pytest.fixture
def steady(tmp_path, prometheus_url):
    return agent_conf(
        tmp_path,
        prometheus_url,
        load_query=f'{constant(95, "hot")} or {constant(10, "cool")}',
        server_load_query=' or '.join(
            constant(cpus, uuid_for(f'server {name}'), 'uuid')
            for name, cpus in USES.items()
        ),
    )


def measured(path, cloud=None):
    cloud = cloud or described_cloud.build_cloud(CLOUD)
    load_from.add_to(cloud, str(path))
    return [each.load for each in (*cloud.hosts, *cloud.servers.values())]


@pytest.mark.parametrize('kind', ['libvirt', 'ceilometer'])
def test_the_default_queries(tmp_path, exporter, prometheus_url, kind):
    exporter.set_load('hot', busy=[90, 100])
    exporter.servers[uuid_for('server noisy')] = 6 + len(kind) / 10, kind
    path = agent_conf(tmp_path, prometheus_url, rate_window='2s')
    path.write_text(path.read_text() + '\n[pressure]\nload_window = 1\n')
    expected = [0.95, None, None, (6 + len(kind) / 10) / 8, None]

    def is_right():
        try:
            return measured(path) == pytest.approx(expected, abs=0.01)
        except load_from.Silent:
            return False

    http_servers.wait_for(is_right)


def test_a_plan_moves_the_busiest_server(tmp_path, steady):
    done = described.run(
        tmp_path, CLOUD, 'plan', 'relieve', '--load-from', steady
    )
    assert [row['Server'] for row in done.json()] == ['noisy']


def test_the_mean_is_corrected_for_a_server_that_has_moved(steady):
    """It kept a quarter of a host busy, and moved half an hour ago."""
    cloud = described_cloud.build_cloud(CLOUD)
    noisy = cloud.servers[uuid_for('server noisy')]
    noisy.host, noisy.moved_from = uuid_for('cool'), noisy.host
    noisy.moved_at = time.time() - 1800
    assert measured(steady, cloud)[:2] == pytest.approx(
        [0.825, 0.25], abs=0.02
    )


@pytest.mark.parametrize(
    ('query', 'message'),
    [
        ('no_such_series', 'load_query matches no series'),
        (constant(50, 'stranger'), 'check [prometheus] host_label'),
        ('rate(', 'parse error'),
    ],
)
def test_no_plan_is_made_in_silence(tmp_path, prometheus_url, query, message):
    path = agent_conf(tmp_path, prometheus_url, load_query=query)
    done = described.run(
        tmp_path, CLOUD, 'plan', 'relieve', '--load-from', path
    )
    assert message in done.refusal()

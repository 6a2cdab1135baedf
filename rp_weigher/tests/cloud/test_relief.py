"""One host is made hot, and the agent and the timer's command deal with it."""

import configparser
import fcntl
import pathlib
import shlex

from prometheus_client import parser
import pytest

from rp_weigher.pressure import config_file
from rp_weigher.pressure import prometheus
from rp_weigher.scoring import cpu_load
from rp_weigher.tests import commands
from rp_weigher.tests import http_servers
from rp_weigher.tests.cloud.rig import launch
from rp_weigher.tests.cloud.rig import operators
from rp_weigher.tests.cloud.rig import processes
from rp_weigher.tests.cloud.rig.api import HOST

UNIT = (
    pathlib.Path(__file__).parents[3]
    / 'etc/pressure/rp-weigher-relieve.service'
)
WINDOW = 15


@pytest.fixture
def exporter():
    with http_servers.Exporter() as exporter:
        yield exporter


@pytest.fixture
def front(exporter, tmp_path):
    with (
        http_servers.run_prometheus(tmp_path, exporter, '1s') as url,
        http_servers.Proxy(url) as front,
    ):
        yield front


@pytest.fixture
def agent_conf(cloud, front, tmp_path):
    """That of an agent for the fleet, which runs until the test ends."""
    path = processes.write_ini(
        tmp_path / 'agent.conf',
        {
            'placement': cloud.service_account,
            'pressure': {
                'source': 'prometheus',
                'interval': 3,
                'load_interval': 1,
                'load_window': 1,
            },
            'prometheus': {'url': front.url, 'rate_window': f'{WINDOW}s'},
        },
    )
    command = launch.command(config_file.PROGRAM, '--config-file', path)
    agent = cloud.supervisor.start('fleet-agent', command)
    yield path
    cloud.supervisor.stop(agent)
    assert not any(cpu_load.TRAITS & cloud.api.traits(h) for h in cloud.hosts)


def timers_command(**paths):
    """The unit's own words, with this cloud's files."""
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(UNIT.read_text().replace('\\\n', ''))
    _, *words = shlex.split(unit['Service']['ExecStart'])
    for name, path in paths.items():
        words[words.index(f'--{name.replace("_", "-")}') + 1] = path
    return words


# The agent may ask Prometheus just while the test has it answer so.
@pytest.mark.logs_error('/api/v1/query with HTTP 404')
def test_a_hot_host_is_marked_avoided_and_relieved(
    cloud, api, scheduler, exporter, front, agent_conf, tmp_path, monkeypatch
):
    operator = operators.Operator(cloud, tmp_path, monkeypatch)
    metrics = tmp_path / 'relief.prom'
    words = timers_command(
        config_file=cloud.directory / 'nova.conf',
        load_from=agent_conf,
        directory=tmp_path,
        prometheus=metrics,
    )

    def run(outcome, moves, status=0):
        done = commands.run(*words, *operator.options[1:])
        found = {
            (sample.name, *sample.labels.values()): sample.value
            for family in parser.text_string_to_metric_families(
                metrics.read_text()
            )
            for sample in family.samples
        }
        assert done.status == status, done.err
        assert found['rp_weigher_relief_outcome', outcome], done.err
        assert found['rp_weigher_relief_moves', 'done'] == moves, done.err

    # Each has an eighth of the host's CPUs, so two busy ones must go.
    url = f'/resource_providers/{api.providers()["big"]}/inventories/VCPU'
    vcpus = api.placement.get(url).json()['total'] // 8
    flavor, servers, uses = api.flavor({}, vcpus), [], (0.1, 1, 0.9)
    for use in uses:
        servers.append(api.boot(flavor, host='big'))
        exporter.servers[servers[-1]['id']] = use * vcpus, 'libvirt'

    for host in cloud.hosts:
        exporter.set_load(host, busy=[97 if host == 'big' else 15])
    cloud.supervisor.wait(
        'the load traits',
        lambda: (
            [cpu_load.TRAITS & api.traits(host) for host in cloud.hosts]
            == [{f'CUSTOM_LOAD_CPU_{percent}'} for percent in (90, 10, 10)]
        ),
        every=1,
    )
    assert api.boot(api.flavor({}))[HOST] != 'big'

    front.intercept = lambda request: 404
    run('silent', 0, status=1)
    front.intercept = lambda request: None
    meter = prometheus.PrometheusSource(
        config_file.load(['--config-file', str(agent_conf)])
    )
    expected = {uuid: cpus for uuid, (cpus, _) in exporter.servers.items()}
    cloud.supervisor.wait(
        "a whole window of the servers' use",
        lambda: meter.read_servers(1) == pytest.approx(expected, rel=0.05),
        every=1,
    )
    api.change_service(
        'small1', status='disabled', disabled_reason='rp-weigher apply 1'
    )
    try:
        run('waited', 0)
    finally:
        api.change_service('small1', status='enabled')
    cloud.supervisor.wait(
        'small1', lambda: 'COMPUTE_STATUS_DISABLED' not in api.traits('small1')
    )
    with (tmp_path / 'lock').open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert 'another run' in commands.run(*words).refusal()

    run('done', 2)
    stayed = [api.settled(server)[HOST] == 'big' for server in servers]
    assert stayed == [True, False, False]

    exporter.set_load('big', busy=[73])
    cloud.supervisor.wait(
        'the load to fall',
        lambda: meter.read_load(None).values['big']['load'] < 75,
    )
    run('done', 0)
    assert api.settled(servers[0])[HOST] == 'big'

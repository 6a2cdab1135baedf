"""The installed command, against a real Placement."""

import signal
import subprocess
import sys

import pytest

from rp_weigher.tests import http_servers
from rp_weigher.tests.integration.pressure.rig import CPU
from rp_weigher.tests.integration.pressure.rig import DISK
from rp_weigher.tests.integration.pressure.rig import MEMORY
from rp_weigher.tests.integration.pressure.rig import OTHERS


@pytest.fixture
def keystone(rig, proxy):
    with http_servers.Keystone({'placement': proxy.url}) as keystone:
        rig.options['placement'] = keystone.options()
        yield keystone


@pytest.fixture
def wait_for_traits(cloud, host):
    return lambda *traits: http_servers.wait_for(
        lambda: cloud.get_traits(host) == OTHERS.union(traits)
    )


def test_once_leaves_its_traits_and_needs_no_nova(cloud, host, rig):
    rig.set_load(cpu=90, memory=None)
    script = (
        'import sys; sys.modules.update(nova=None, placement=None);'
        'from rp_weigher.pressure.main import main; sys.exit(main())'
    )
    subprocess.run(
        [sys.executable, '-c', script, *rig.argv('--once')], check=True
    )
    assert cloud.get_traits(host) == OTHERS | {CPU}


def test_once_says_when_a_delay_held_it_back(cloud, host, rig):
    rig.options['pressure']['raise_after'] = 60
    rig.set_load(cpu=90)
    assert '1 trait(s) did not change' in rig.run('--once').stdout
    assert cloud.get_traits(host) == OTHERS


def test_dry_run_writes_nothing(cloud, host, rig, proxy):
    cloud.set_traits(host, OTHERS | {DISK})
    rig.set_load(cpu=90)
    result = rig.run('--once', '--dry-run')
    assert f'would set {CPU} and clear {DISK}' in result.stdout
    assert f'would clear {DISK}' in rig.run('--clear', '--dry-run').stdout
    assert proxy.writes() == []


def test_clear_covers_what_the_source_does(cloud, host, rig, monkeypatch):
    cloud.set_traits(host, OTHERS | {CPU, DISK})
    dead = cloud.add_provider('dead', traits=[MEMORY, 'OWNER_NOVA'])
    rig.set_load(cpu=90)
    assert rig.run('--clear').returncode == 0
    assert cloud.get_traits(host) == OTHERS
    assert cloud.get_traits(dead) == {MEMORY, 'OWNER_NOVA'}

    monkeypatch.setenv('OS_PRESSURE__SOURCE', 'prometheus')
    assert rig.run('--clear').returncode == 0
    assert cloud.get_traits(dead) == {'OWNER_NOVA'}


@pytest.mark.parametrize(
    ('section', 'option', 'value', 'expected'),
    [
        ('DEFAULT', 'host', 'host9', "host is 'host9', which matches no"),
        ('DEFAULT', 'log_file', '/no/such/log', 'cannot start the log'),
        ('placement', 'password', 'wrong-horse', 'Keystone refused'),
        ('placement', 'service_type', 'typo', 'no endpoint for Placement'),
        ('pressure', 'interval', 'often', '[pressure] interval'),
    ],
)
def test_daemon_stops_on_a_mistake(
    host, rig, keystone, section, option, value, expected
):
    rig.options[section][option] = value
    result = rig.run()
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert expected in line
    assert 'ERROR' not in result.stdout
    assert 'horse' not in result.stdout + result.stderr


@pytest.mark.parametrize('path', ['', '/v3'])
def test_once_fails_without_keystone(rig, keystone, path):
    rig.options['placement']['auth_url'] += path
    keystone.stop()
    result = rig.run('--once')
    assert (result.returncode, result.stdout) == (1, '')
    (line,) = result.stderr.splitlines()
    assert 'cannot reach Keystone' in line


@pytest.mark.parametrize('number', [signal.SIGTERM, signal.SIGINT])
def test_clean_shutdown_clears(cloud, host, rig, wait_for_traits, number):
    neighbour = cloud.add_provider('host2', traits=[CPU])
    rig.set_load(cpu=90, io=90)
    daemon = rig.start_daemon()
    wait_for_traits(CPU, DISK)
    daemon.send_signal(signal.SIGHUP)
    daemon.send_signal(number)
    assert daemon.wait(60) == 0
    assert cloud.get_traits(host) == OTHERS
    assert cloud.get_traits(neighbour) == {CPU}


def test_lost_signal_expires_alone(rig, wait_for_traits):
    rig.options['pressure'].update(clear_after=3600, stale_after=0.5)
    rig.set_load(cpu=90, io=90)
    rig.start_daemon()
    wait_for_traits(CPU, DISK)
    rig.set_load(cpu=None, io=90)
    wait_for_traits(DISK)
    assert rig.read_log().count('no cpu pressure') == 1


def test_daemon_outlives_keystone_and_placement(
    rig, proxy, keystone, wait_for_traits
):
    def wait_for_log(text):
        http_servers.wait_for(lambda: text in rig.read_log())

    keystone.stop()
    rig.set_load(cpu=90)
    daemon = rig.start_daemon('--debug')
    wait_for_log('cannot reach Keystone')
    keystone.start()
    wait_for_traits(CPU)

    proxy.stop()
    wait_for_log('cannot reach Placement')
    rig.set_load(io=90)
    proxy.start()
    wait_for_traits(DISK)

    proxy.intercept = lambda request: 401
    wait_for_log('did not accept the credentials')
    proxy.stop()
    daemon.terminate()
    assert daemon.wait(60) == 1
    log = rig.read_log()
    assert 'traits may remain, so run again with --clear' in log
    assert 'Traceback' not in log
    assert http_servers.PASSWORD not in log

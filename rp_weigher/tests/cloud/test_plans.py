"""Plans for the live cloud, carried out by the real openstack client."""

import os
import shlex
import subprocess

import pytest

from rp_weigher.tests import commands
from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig import launch
from rp_weigher.tests.cloud.rig import processes
from rp_weigher.tests.cloud.rig.api import HOST


@pytest.fixture
def operator(cloud, api, scheduler, tmp_path, monkeypatch):
    client = shlex.join(launch.command('openstack'))
    commands.write(tmp_path / 'openstack', f'#!/bin/sh\nexec {client} "$@"\n')
    (tmp_path / 'openstack').chmod(0o755)
    monkeypatch.setenv('PATH', str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv('OS_CLIENT_CONFIG_FILE', str(cloud.clouds_yaml))
    monkeypatch.setenv('OS_CLOUD', 'admin')
    files = cloud.directory / 'nova.conf', scheduler.config_file
    return Operator(files, tmp_path / 'plan.sh')


class Operator:
    def __init__(self, files, script):
        self._options = ['-f', 'json', *(f'--config-file={f}' for f in files)]
        self._script = script

    def ask(self, *arguments):
        done = commands.run(*arguments, *self._options)
        assert done.status == 0, done.err
        return done.json()

    def plan(self, *arguments):
        return self.ask('plan', *arguments, '--script', self._script)

    def run_script(self, status=0):
        done = subprocess.run(
            [self._script],
            env={**os.environ, 'POLL': '0'},
            capture_output=True,
            text=True,
            timeout=2 * processes.PATIENCE,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done


def test_the_script_empties_a_host_and_can_be_run_again(api, operator):
    near = api.boot(api.flavor(hardware.NEAR), host='small1')
    stopped = api.boot(api.flavor({}), host='small1')
    api.act(stopped, 'os-stop', until='SHUTOFF')
    before = api.allocations()

    steps = operator.plan('empty', 'small1', '--allow-cold')

    assert api.allocations() == before
    assert {step['ID']: step['Kind'] for step in steps} == {
        near['id']: 'live',
        stopped['id']: 'cold',
    }
    for _ in range(2):
        operator.run_script()
        assert len(api.nova.get('/os-migrations').json()['migrations']) == 2
    assert api.settled(near)[HOST] == 'small2'
    assert hardware.is_near(api.allocations()[near['id']])
    assert api.settled(stopped, 'SHUTOFF')[HOST] != 'small1'
    assert not any('small1' in held for held in api.allocations().values())
    assert operator.ask('plan', 'empty', 'small1') == []


@pytest.fixture
def fpgas(api):
    """Each host has a device of two units."""
    names = {f'{host}-fpga': host for host in api.ready_hosts()}
    for name, host in names.items():
        api.add_device(host, name, 'FPGA', total=2)
    yield
    api.delete_everything()
    for name in names:
        api.remove_device(name)


def test_the_script_makes_room_unless_the_cloud_has_changed(
    api, operator, fpgas
):
    half, whole = (api.flavor({'resources:FPGA': n}) for n in '12')
    for host in api.ready_hosts():
        api.boot(half, host=host)
    assert api.boot(whole)['status'] == 'ERROR'
    rows = operator.ask('capacity', '--flavor', half, '--flavor', whole)
    assert [row['Fits'] for row in rows] == [3, 0]

    [step] = operator.plan('room-for', whole)
    operator.run_script()

    booted = api.boot(whole)
    assert (booted['status'], booted[HOST]) == ('ACTIVE', step['From'])

    [third] = api.ready_hosts() - {step['From'], step['To']}
    move = {'host': third, 'block_migration': 'auto'}
    api.act({'id': step['ID']}, 'os-migrateLive', move)
    assert 'make a new plan' in operator.run_script(status=1).stderr

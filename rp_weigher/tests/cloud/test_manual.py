"""Runs the commands of the README and the manual, as they are written.

``manual_setting`` has the names that they use, and those that are not run.
"""

import contextlib
import io
import logging
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import sys
import time

from openstackclient import shell
import pytest
import yaml

from rp_weigher.cloud import loader
from rp_weigher.tests import commands
from rp_weigher.tests import manual
from rp_weigher.tests.cloud import manual_setting as setting
from rp_weigher.tests.cloud.rig import launch
from rp_weigher.tests.cloud.rig import processes

ALL = manual.commands()
RUN = [
    command
    for command in ALL
    if not any(re.search(each, command.text) for each in setting.NOT_RUN)
]

_FLAVOR = re.compile(
    r'(?:flavor (?:set|unset|show)|--flavor|room-for) (?!--)(\S+)'
)
_AGGREGATE = re.compile(r'aggregate (?:set|unset|add host|remove host) (\S+)')
_NEEDS_A_SHELL = re.compile(r'[|;<>`*]|\$\(|^\w+=|^(for|sudo) ')


@pytest.fixture(scope='module')
def start(cloud, tmp_path_factory):
    """A reader's directory, a running server, and one that failed."""
    api, directory = cloud.api, tmp_path_factory.mktemp('reader')
    cloud.scheduler.run(**setting.SCHEDULER_OPTIONS)
    began = int(time.time())  # Nova's times are in whole seconds
    api.boot(api.flavor({}, name='m1.small'))
    failed = api.boot(api.flavor({'resources:VGPU': '65'}))['id']
    actions = api.nova.get(f'/servers/{failed}/os-instance-actions').json()
    [create] = actions['instanceActions']
    clouds = yaml.safe_load(cloud.clouds_yaml.read_text())['clouds']
    parts = cloud.directory / 'nova.conf', cloud.scheduler.config_file
    for name, text in {
        'clouds.yaml': yaml.safe_dump({'clouds': {'prod': clouds['admin']}}),
        'nova.conf': ''.join(part.read_text() for part in parts),
        'nova-scheduler.log': cloud.scheduler.process.log(),
        **setting.FILES,
    }.items():
        (directory / name).write_text(text)
    group = {'server_group': {'name': 'g', 'policy': 'soft-anti-affinity'}}
    made = api.nova.post('/os-server-groups', json=group).json()
    variables = {
        'OS_CLOUD': 'prod',
        'GROUP': made['server_group']['id'],
        'ID1': api.session.get_project_id(),
        'ID2': 'another',
    }
    stand_ins = setting.stand_ins_for(create['request_id'], failed)
    yield directory, variables, stand_ins, began
    api.delete_everything()


@pytest.fixture
def reader(cloud, start, tmp_path, monkeypatch):
    """Each page starts from the same cloud, and the same files."""
    directory, variables, stand_ins, began = start
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    clouds = {'OS_CLIENT_CONFIG_FILE': str(tmp_path / 'clouds.yaml')}
    for name, value in (variables | clouds).items():
        monkeypatch.setenv(name, value)
    with cloud.api.undoing():
        yield Reader(cloud.api, stand_ins, began)


class Reader:
    def __init__(self, api, stand_ins, began):
        self._api = api
        self._stand_ins = stand_ins
        self._began = began

    def type(self, text):
        for pattern, value in self._stand_ins.items():
            text = re.sub(pattern, value, text)
        self._provide_for(text)
        before = {server['id'] for server in self._api.servers()}
        said = _run(text)
        known = (s for c, s in setting.STATUSES.items() if text.startswith(c))
        statuses = next(known, (0,))
        assert said.status in statuses, f'{text}\n{said}'
        assert 'Traceback' not in said.err, f'{text}\n{said}'
        # A status that may mean "found something" must come with findings.
        assert not said.status or said.out, f'{text}\n{said}'
        for server in self._api.servers():
            if server['id'] not in before:
                booted = self._api.settled(server)
                assert booted['status'] == 'ACTIVE', (text, booted['fault'])
        if saved := re.search(r'--history .*?(\S+\.json)', text):
            self._forget_other_tests(pathlib.Path(saved[1]))

    def _forget_other_tests(self, path):
        """Their hundreds of servers would take minutes to replay."""
        cloud = loader.load(str(path))
        cloud.history = self._began, cloud.history[1]
        cloud.deleted = [
            each for each in cloud.deleted if each.created_at >= self._began
        ]
        commands.save(cloud, path)

    def _provide_for(self, text):
        """What the page assumes that the reader has."""
        api = self._api
        flavors = {
            f['name'] for f in api.nova.get('/flavors').json()['flavors']
        }
        for name in set(_FLAVOR.findall(text)) - flavors:
            api.flavor({}, name=name)
        known = {aggregate['name'] for aggregate in api.aggregates()}
        for name in set(_AGGREGATE.findall(text)) - known:
            api.nova.post('/os-aggregates', json={'aggregate': {'name': name}})
        wanted = re.search(r'--(?:cloud|snapshot) (\S+\.json)', text)
        if wanted and not os.path.exists(wanted[1]):
            assert commands.run('snapshot', wanted[1]).status == 0


def _run(text):
    """In this process where it can be: starting one takes seconds."""
    if _NEEDS_A_SHELL.search(re.sub("'[^']*'", '', text)):
        return _in_a_shell(text)
    program, *words = shlex.split(os.path.expandvars(text))
    return (_openstack if program == 'openstack' else commands.run)(*words)


def _in_a_shell(text):
    programs = [
        f'{name}() {{ {shlex.join(launch.command(name))} "$@"; }}'
        for name in ('openstack', 'rp-weigher')
    ]
    done = subprocess.run(
        ['bash', '-euo', 'pipefail', '-c', '\n'.join([*programs, text])],
        capture_output=True,
        text=True,
        timeout=processes.PATIENCE,
    )
    return commands.Result(done.returncode, done.stdout, done.stderr)


def _openstack(*words):
    root, out, err = logging.getLogger(), io.StringIO(), io.StringIO()
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        patch.setattr(root, 'handlers', [])
        patch.setattr(root, 'level', root.level)
        patch.setattr(sys, 'argv', ['openstack', *words])
        status = shell.main(list(words))
    return commands.Result(status, out.getvalue(), err.getvalue())


@pytest.mark.parametrize('page', dict.fromkeys(each.page for each in RUN))
def test_a_page(reader, page):
    for command in RUN:
        if command.page == page:
            reader.type(command.text)


@pytest.mark.parametrize('pattern', setting.NOT_RUN)
def test_what_is_not_run_is_still_in_the_manual(pattern):
    assert any(re.search(pattern, command.text) for command in ALL)

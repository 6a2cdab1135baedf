"""Runs our commands on the cloud, and the scripts that they write."""

import copy
import os
import shlex
import subprocess

from rp_weigher.tests import commands
from rp_weigher.tests.cloud.rig import launch
from rp_weigher.tests.cloud.rig import processes


class Operator:
    def __init__(self, cloud, directory, patch, *options):
        client = shlex.join(launch.command('openstack'))
        wrapper = directory / 'openstack'
        commands.write(wrapper, f'#!/bin/sh\nexec {client} "$@"\n')
        wrapper.chmod(0o755)
        patch.setenv('PATH', str(directory), prepend=os.pathsep)
        patch.setenv('OS_CLIENT_CONFIG_FILE', str(cloud.clouds_yaml))
        patch.setenv('OS_CLOUD', 'admin')
        files = cloud.directory / 'nova.conf', cloud.scheduler.config_file
        self.options = [*(f'--config-file={f}' for f in files), *options]
        self._script = directory / 'plan.sh'

    def through_the_apis(self):
        other = copy.copy(self)
        other.options = [o for o in self.options if o != '--from-database']
        return other

    def run(self, *arguments):
        return commands.run(*arguments, '-f', 'json', *self.options)

    def ask(self, *arguments):
        done = self.run(*arguments)
        assert done.status == 0, done.err
        return done.json()

    def plan(self, *arguments):
        return self.ask('plan', *arguments, '--script', self._script)

    def save(self, *arguments):
        path = self._script.with_name('plan.json')
        return path, self.ask('plan', *arguments, '--save', path)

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

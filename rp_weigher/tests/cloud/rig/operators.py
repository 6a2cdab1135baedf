"""Runs our commands on the cloud."""

import copy

from rp_weigher.tests import commands


class Operator:
    def __init__(self, cloud, directory, patch, *options):
        patch.setenv('OS_CLIENT_CONFIG_FILE', str(cloud.clouds_yaml))
        patch.setenv('OS_CLOUD', 'admin')
        files = cloud.directory / 'nova.conf', cloud.scheduler.config_file
        self.options = [*(f'--config-file={f}' for f in files), *options]
        self._saved = directory / 'plan.json'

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
        return self.ask('plan', *arguments)

    def apply(self, *arguments, status=0):
        done = commands.run('apply', self._saved, '--yes', *arguments)
        assert done.status == status, done.err
        return done

    def save(self, *arguments):
        return self._saved, self.ask('plan', *arguments, '--save', self._saved)

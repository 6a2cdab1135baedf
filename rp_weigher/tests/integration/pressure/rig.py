"""Configures the agent, and runs it in this process or as a command."""

import pathlib
import subprocess
import sys

from rp_weigher.pressure import config_file
from rp_weigher.pressure import main
from rp_weigher.tests import placement_server
from rp_weigher.tests.unit.pressure import fake_host

CPU = 'CUSTOM_PRESSURE_CPU'
MEMORY = 'CUSTOM_PRESSURE_MEMORY'
DISK = 'CUSTOM_PRESSURE_DISK'
NETWORK = 'CUSTOM_PRESSURE_NETWORK'
OTHERS = frozenset({'COMPUTE_NODE', 'OWNER_NOVA', 'CUSTOM_PRESSURE_WASHER'})

COMMAND = pathlib.Path(sys.executable).with_name(config_file.PROGRAM)


class Rig:
    """Change ``options`` before starting an agent, and the load any time."""

    def __init__(self, directory, placement_url):
        self._directory = directory
        self._log = directory / 'agent.log'
        self._daemons = []
        self.options = {
            'DEFAULT': {'host': 'host1'},
            'pressure': {
                'psi_path': directory / 'psi',
                'network_path': directory / 'net',
                'interval': 0.1,
                'raise_after': 0,
                'clear_after': 0,
            },
            'placement': {
                'auth_type': 'admin_token',
                'endpoint': placement_url,
                'token': placement_server.ADMIN_TOKEN,
            },
        }
        self.set_load()
        fake_host.write_stat(directory, 0, [0])

    def set_load(self, **percentages):
        fake_host.write_psi(self._directory / 'psi', **percentages)

    def use_prometheus(self, url, **options):
        self.options['pressure']['source'] = 'prometheus'
        self.options['prometheus'] = {'url': url, 'rate_window': '1s'}
        self.options['prometheus'].update(options)

    def build(self, *arguments):
        return main.build_agent(config_file.load(self.argv(*arguments)))

    def run(self, *arguments):
        return subprocess.run(
            [COMMAND, *self.argv(*arguments)],
            capture_output=True,
            text=True,
            timeout=120,
        )

    def start_daemon(self, *arguments):
        with self._log.open('a') as log:
            daemon = subprocess.Popen(
                [COMMAND, *self.argv(*arguments)], stdout=log, stderr=log
            )
        self._daemons.append(daemon)
        return daemon

    def read_log(self):
        return self._log.read_text()

    def close(self):
        for daemon in self._daemons:
            daemon.kill()
            daemon.wait()

    def argv(self, *arguments):
        path = self._directory / 'agent.conf'
        with path.open('w') as file:
            for section, options in self.options.items():
                print(f'[{section}]', file=file)
                for name, value in options.items():
                    print(f'{name} = {value}', file=file)
        return ['--config-file', str(path), *arguments]

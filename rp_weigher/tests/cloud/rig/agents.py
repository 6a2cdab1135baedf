"""A host's real pressure agent, reading kernel files that a test writes."""

import itertools

from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig import launch
from rp_weigher.tests.cloud.rig import processes
from rp_weigher.tests.unit.pressure import fake_host


class Agent:
    def __init__(self, cloud, host):
        self._cloud = cloud
        self._host = host
        home = cloud.directory / host
        self._psi = home / 'pressure'
        self.load(False)
        fake_host.write_link(home / 'net', 'eth0')
        config_file = processes.write_ini(
            home / 'pressure-agent.conf',
            {
                'DEFAULT': {'host': host},
                'placement': cloud.service_account,
                'pressure': {
                    'interval': 2,
                    'raise_after': 0,
                    'clear_after': 0,
                    'psi_path': self._psi,
                    'network_path': home / 'net',
                },
            },
        )
        self.process = cloud.supervisor.start(
            f'pressure-agent-{host}',
            launch.command(
                'rp-weigher-pressure-agent', '--config-file', config_file
            ),
        )

    def load(self, is_high):
        fake_host.write_psi(self._psi, cpu=90 if is_high else 0)

    def wait_for_trait(self, is_set):
        api = self._cloud.api
        self._cloud.supervisor.wait(
            f'the pressure trait of {self._host}',
            lambda: (hardware.PRESSURE in api.traits(self._host)) == is_set,
            every=1,
        )

    def press(self, is_high):
        self.load(is_high)
        self.wait_for_trait(is_high)

    def stop(self):
        if self.process in self._cloud.supervisor.services:
            self._cloud.supervisor.stop(self.process)


def flap(agents, done):
    """Returns how often a trait was seen to come and go."""
    for count, agent in enumerate(itertools.cycle(agents)):
        if done.is_set():
            return count
        agent.press(True)
        agent.press(False)

"""Installs and starts the services, in the order of their install guides."""

import contextlib
import pathlib
import secrets
import shutil
import sys
import tempfile

import yaml

from rp_weigher.tests.cloud.rig import api
from rp_weigher.tests.cloud.rig import backends
from rp_weigher.tests.cloud.rig import launch
from rp_weigher.tests.cloud.rig import nfv
from rp_weigher.tests.cloud.rig import processes
from rp_weigher.tests.cloud.rig import scheduler
from rp_weigher.tests.cloud.rig import settings
from rp_weigher.tests.cloud.rig import stand_ins

# Nova's own weighers always prefer the first, which is twice the others' size.
HOSTS = ('big', 'small1', 'small2')

_DATABASES = ('keystone', 'placement', 'nova_api', 'nova_cell0', 'nova_cell1')
_WSGI = {
    'keystone': 'keystone.wsgi.api',
    'placement': 'placement.wsgi.api',
    'nova': 'nova.wsgi.osapi_compute',
}


@contextlib.contextmanager
def running(directory, hosts=HOSTS):
    with (
        # The path of a socket must be short.
        tempfile.TemporaryDirectory(dir='/tmp') as sockets,
        stand_ins.serve() as stand_ins_url,
        contextlib.closing(processes.Supervisor(directory)) as supervisor,
    ):
        cloud = Cloud(supervisor, hosts)
        cloud.start(f'{sockets}/mariadb', stand_ins_url)
        yield cloud


class Cloud:
    def __init__(self, supervisor, hosts):
        self.hosts = hosts
        self.supervisor = supervisor
        self.directory = directory = supervisor.directory
        self.clouds_yaml = directory / 'clouds.yaml'
        self.pci_conf = directory / 'conf.d' / 'pci.conf'
        self._ports = {name: supervisor.free_port() for name in _WSGI}
        self._apis = {}
        self._users = {
            user: settings.credentials(
                self._url('keystone', '/v3'), user, secrets.token_hex()
            )
            for user in ('admin', 'service', 'member')
        }
        self.service_account = {
            'auth_type': 'password',
            **self._users['service'],
        }
        self.api = api.Api(self._users['admin'], supervisor.wait)
        self.scheduler = scheduler.Scheduler(
            supervisor, self._config_arguments('nova')
        )

    def start(self, database_socket, stand_ins_url):
        self._mariadb = backends.MariaDB(self.supervisor, database_socket)
        rabbitmq = backends.RabbitMQ(self.supervisor)
        databases = {name: self._mariadb.create(name) for name in _DATABASES}
        self._configure(databases, rabbitmq.url, stand_ins_url)
        self._fill_databases(databases)

        for name in ('keystone', 'placement'):
            self.start_api(name)
        self._fill_keystone(stand_ins_url)
        rabbitmq.wait()
        self.start_api('nova')
        self._start_nova('conductor', 'conductor')
        self.scheduler.run()
        self._start_computes(
            self.hosts,
            lambda host, state: settings.compute(
                host, state, host != HOSTS[0]
            ),
        )

    def start_api(self, name):
        paste = pathlib.Path(sys.prefix, 'etc/nova/api-paste.ini')
        self._apis[name] = self.supervisor.start(
            f'{name}-api',
            launch.command('--wsgi', _WSGI[name], self._ports[name]),
            OS_NOVA_CONFIG_FILES=f'{paste};nova.conf;conf.d/pci.conf',
            **{f'OS_{name.upper()}_CONFIG_DIR': self.directory},
        )
        self.supervisor.wait(
            name, lambda: processes.accepts(self._ports[name])
        )

    @contextlib.contextmanager
    def outage(self, name):
        self.supervisor.stop(self._apis[name])
        try:
            yield
        finally:
            self.start_api(name)

    def _configure(self, databases, transport_url, stand_ins_url):
        here, account = self.directory, self.service_account
        files = {
            'keystone': settings.keystone(here, databases['keystone']),
            'placement': settings.placement(
                here, databases['placement'], account
            ),
            'nova': settings.nova(
                here, databases, transport_url, account, stand_ins_url
            ),
        }
        for name, sections in files.items():
            processes.write_ini(here / f'{name}.conf', sections)
        (here / 'policy.yaml').write_text('{}\n')
        (here / 'conf.d').mkdir()
        self.pci_conf.write_text(settings.pci())
        clouds = {user: {'auth': auth} for user, auth in self._users.items()}
        self.clouds_yaml.write_text(yaml.safe_dump({'clouds': clouds}))

    def _fill_databases(self, databases):
        # Each row's steps need the row before, and run side by side.
        admin = self._users['admin']
        owner = self.directory.stat()
        for steps in (
            {'nova': ['api_db', 'sync'], 'keystone': ['db_sync']},
            {
                'nova': [
                    *('cell_v2', 'map_cell0', '--database_connection'),
                    databases['nova_cell0'],
                ],
                'keystone': [
                    'fernet_setup',
                    f'--keystone-user={owner.st_uid}',
                    f'--keystone-group={owner.st_gid}',
                ],
            },
            {
                'nova': ['cell_v2', 'create_cell', '--name', 'cell1'],
                'placement': ['db', 'sync'],
            },
            {
                'nova': ['db', 'sync'],
                'keystone': [
                    'bootstrap',
                    f'--bootstrap-password={admin["password"]}',
                    f'--bootstrap-public-url={admin["auth_url"]}',
                    f'--bootstrap-internal-url={admin["auth_url"]}',
                ],
            },
        ):
            self.supervisor.finish(
                *[self._manage(name, *words) for name, words in steps.items()]
            )

    def _fill_keystone(self, stand_ins_url):
        self.api.add_user(self._users['service'], ['admin', 'service'])
        self.api.add_user(self._users['member'], ['member'])
        self.api.add_endpoint('placement', self._url('placement'))
        self.api.add_endpoint('compute', self._url('nova', '/v2.1'))
        self.api.add_endpoint('image', stand_ins_url)
        self.api.add_endpoint('network', f'{stand_ins_url}/network')
        # A token carries the catalog as it was.
        self.api.session.invalidate()

    @contextlib.contextmanager
    def stalling(self, name):
        """Its callers wait, and have their answers at the end."""
        family = self._apis[name].family()
        for process in family:
            process.suspend()
        try:
            yield
        finally:
            for process in family:
                process.resume()

    @contextlib.contextmanager
    def with_nfv_hosts(self):
        """They stand in for the usual hosts, which are disabled meanwhile."""
        devices = self.directory / 'devices.conf'
        devices.write_text(settings.pci_devices())
        started = self._start_computes(
            nfv.HOSTS, settings.nfv_compute, '--config-file', devices
        )
        for host in self.hosts:
            self.api.change_service(host, status='disabled')
        try:
            yield
        finally:
            for host, process in zip(nfv.HOSTS, started, strict=True):
                self.supervisor.services.remove(process)
                process.kill()
                self.api.delete_service(host)
            for host in self.hosts:
                self.api.change_service(host, status='enabled')

    def hosts_with_usage(self):
        """Of CPUs or devices, as the compute nodes last recorded it."""
        rows = self._mariadb.rows(
            'SELECT host FROM nova_cell1.compute_nodes AS node '
            'WHERE NOT deleted AND (vcpus_used OR EXISTS ('
            'SELECT 1 FROM nova_cell1.pci_devices WHERE NOT deleted '
            'AND compute_node_id = node.id AND instance_uuid IS NOT NULL))'
        )
        return {host for (host,) in rows}

    def _start_computes(self, hosts, settings_of, *arguments):
        started = []
        for host in hosts:
            state = self.directory / host
            shutil.rmtree(state, ignore_errors=True)
            (state / 'instances').mkdir(parents=True)
            config_file = processes.write_ini(
                state / 'compute.conf', settings_of(host, state)
            )
            started.append(
                self._start_nova(
                    'compute', host, '--config-file', config_file, *arguments
                )
            )
        self.supervisor.wait(
            'the compute nodes', lambda: self.api.ready_hosts() >= set(hosts)
        )
        self.supervisor.finish(
            self._manage('nova', 'cell_v2', 'discover_hosts', '--strict')
        )
        return started

    def _start_nova(self, service, name, *arguments):
        return self.supervisor.start(
            f'nova-{name}',
            launch.command(
                f'nova-{service}', *self._config_arguments('nova'), *arguments
            ),
        )

    def _manage(self, name, *arguments):
        script = f'{name}-manage'
        return self.supervisor.spawn(
            script,
            launch.command(script, *self._config_arguments(name), *arguments),
        )

    def _config_arguments(self, name):
        """With a directory too, or the system's own would be read."""
        return [
            *('--config-dir', self.directory / 'conf.d'),
            *('--config-file', self.directory / f'{name}.conf'),
        ]

    def _url(self, name, path=''):
        return f'http://127.0.0.1:{self._ports[name]}{path}'

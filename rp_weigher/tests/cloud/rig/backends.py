"""A private MariaDB and RabbitMQ, which read no file of the system's own."""

import os
import secrets
import shutil

import pymysql

from rp_weigher.tests.cloud.rig import processes

# The rabbitmq-server on PATH is a wrapper that switches to the system's user.
_DIRECTORIES = ['/usr/lib/rabbitmq/bin', '/usr/sbin', '/usr/libexec']


def _program(name):
    path = os.pathsep.join([*_DIRECTORIES, *os.get_exec_path()])
    found = shutil.which(name, path=path)
    assert found, f'{name} is missing: install the packages in bindep.txt'
    return found


class MariaDB:
    """Has no accounts, so listens only on a socket in a private directory."""

    def __init__(self, supervisor, socket_path):
        self._supervisor = supervisor
        self._socket = socket_path
        data = supervisor.directory / 'mariadb'
        data.mkdir()
        supervisor.start(
            'mariadb',
            [
                _program('mariadbd'),
                '--no-defaults',
                f'--datadir={data}',
                f'--socket={socket_path}',
                '--skip-networking',
                '--skip-grant-tables',
                '--character-set-server=utf8',
                '--max-connections=500',
                '--innodb-flush-log-at-trx-commit=0',
                '--innodb-log-file-size=16M',
                '--debug-no-sync',
                *(['--user=root'] if os.geteuid() == 0 else []),
            ],
        )

    def create(self, name):
        """Returns the new database's URL."""
        with self._supervisor.wait('MariaDB', self._connect) as connection:
            connection.query(f'CREATE DATABASE {name}')
        return f'mysql+pymysql://root@/{name}?unix_socket={self._socket}'

    def rows(self, query):
        with self._connect() as connection, connection.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetchall()

    def _connect(self):
        try:
            return pymysql.connect(unix_socket=self._socket, user='root')
        except pymysql.OperationalError:
            return None


class RabbitMQ:
    def __init__(self, supervisor):
        self._supervisor = supervisor
        port, epmd, distribution = (supervisor.free_port() for _ in range(3))
        password = secrets.token_hex()
        self.url = f'rabbit://nova:{password}@127.0.0.1:{port}/'
        self._port = port

        supervisor.start(
            'epmd', [_program('epmd'), '-address', '127.0.0.1', '-port', epmd]
        )
        supervisor.wait('epmd', lambda: processes.accepts(epmd))

        home = supervisor.directory / 'rabbitmq'
        home.mkdir()
        (home / 'env.conf').touch()
        (home / 'plugins').write_text('[].\n')
        (home / 'rabbitmq.conf').write_text(
            f'listeners.tcp.1 = 127.0.0.1:{port}\n'
            f'default_user = nova\n'
            f'default_pass = {password}\n'
            f'handshake_timeout = {processes.PATIENCE * 1000}\n'
            f'disk_free_limit.absolute = 1MB\n'
        )
        supervisor.start(
            'rabbitmq',
            [_program('rabbitmq-server')],
            HOME=home,
            ERL_EPMD_ADDRESS='127.0.0.1',
            ERL_EPMD_PORT=epmd,
            # For the short-lived nodes that RabbitMQ starts, too. Erlang's
            # busy waiting would take the cores from Nova.
            ERL_AFLAGS='-start_epmd false +sbwt none +sbwtdcpu none '
            '+sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}',
            # Named from the start, or RabbitMQ tries its distribution port
            # on every interface first.
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='-sname rabbit@localhost '
            f'-kernel inet_dist_listen_min {distribution} '
            f'-kernel inet_dist_listen_max {distribution}',
            RABBITMQ_NODENAME='rabbit@localhost',
            RABBITMQ_DIST_PORT=distribution,
            RABBITMQ_CONF_ENV_FILE=home / 'env.conf',
            RABBITMQ_CONFIG_FILE=home / 'rabbitmq.conf',
            RABBITMQ_CONFIG_FILES=home / 'conf.d',
            RABBITMQ_ADVANCED_CONFIG_FILE=home / 'advanced.config',
            RABBITMQ_ENABLED_PLUGINS_FILE=home / 'plugins',
            RABBITMQ_MNESIA_BASE=home / 'mnesia',
            RABBITMQ_LOG_BASE=home,
            RABBITMQ_LOGS='-',
        )

    def wait(self):
        self._supervisor.wait(
            'RabbitMQ', lambda: processes.accepts(self._port)
        )

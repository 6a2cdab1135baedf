"""A real Placement on loopback, in a process of its own.

    with PlacementServer() as server:
        uuid = server.add_provider('host1', {'VCPU': 8}, ['COMPUTE_NODE'])
        placement.Client(server.adapter()).get_traits(uuid)

It serves one request at a time, because SQLite takes one writer. The token
``admin`` may do everything; any other gets 403, and none gets 401.
"""

from collections.abc import Iterable, Mapping
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import threading
from typing import Any
from wsgiref import simple_server

from keystoneauth1 import adapter as ks_adapter
from keystoneauth1 import session as ks_session
from keystoneauth1 import token_endpoint
import requests

from rp_weigher.sandbox.nova import offline

ADMIN_TOKEN = 'admin'


class PlacementServer:
    """``stop`` and ``start`` keep the port and the data."""

    def __init__(self) -> None:
        self._directory = pathlib.Path(tempfile.mkdtemp(prefix='placement-'))
        self._process: subprocess.Popen[str] | None = None
        self.port = 0

    def __enter__(self) -> 'PlacementServer':
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()
        shutil.rmtree(self._directory)

    @property
    def url(self) -> str:
        return f'http://127.0.0.1:{self.port}'

    def start(self) -> None:
        log = self._directory / 'log'
        database = self._directory / 'placement.db'
        with log.open('a') as stderr:
            self._process = subprocess.Popen(
                [sys.executable, '-m', __name__, database, str(self.port)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
            )
        assert self._process.stdout
        port = self._process.stdout.readline()
        if not port:
            raise RuntimeError(f'Placement did not start:\n{log.read_text()}')
        self.port = int(port)

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def adapter(self, token: str = ADMIN_TOKEN) -> ks_adapter.Adapter:
        auth = token_endpoint.Token(self.url, token)
        return ks_adapter.Adapter(
            ks_session.Session(auth, timeout=60), service_type='placement'
        )

    def request(
        self, method: str, path: str, body: object = None
    ) -> requests.Response:
        """Send one request as the admin, whatever the answer."""
        return requests.request(
            method,
            self.url + path,
            json=body,
            headers={
                'X-Auth-Token': ADMIN_TOKEN,
                'OpenStack-API-Version': 'placement 1.39',
                'Accept': 'application/json',
            },
            timeout=60,
        )

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Send a request that must succeed, and return its body."""
        response = self.request(method, path, body)
        assert response.ok, response.text
        return response.json() if response.content else None

    def add_provider(
        self,
        name: str,
        inventories: Mapping[str, int | Mapping[str, float]] | None = None,
        traits: Iterable[str] = (),
        parent: str | None = None,
    ) -> str:
        """Return the new UUID. An inventory is a total, or all its fields."""
        uuid: str = self.call(
            'POST',
            '/resource_providers',
            {'name': name, 'parent_provider_uuid': parent},
        )['uuid']
        if inventories:
            self._create_custom('resource_classes', inventories)
            records = {
                key: {'total': value} if isinstance(value, int) else value
                for key, value in inventories.items()
            }
            self.call(
                'PUT',
                f'/resource_providers/{uuid}/inventories',
                {'inventories': records, 'resource_provider_generation': 0},
            )
        if traits := list(traits):
            self.set_traits(uuid, traits)
        return uuid

    def get_traits(self, uuid: str) -> set[str]:
        path = f'/resource_providers/{uuid}/traits'
        return set(self.call('GET', path)['traits'])

    def set_traits(self, uuid: str, traits: Iterable[str]) -> None:
        path = f'/resource_providers/{uuid}/traits'
        traits = sorted(traits)
        self._create_custom('traits', traits)
        self.call('PUT', path, {**self.call('GET', path), 'traits': traits})

    def claim(
        self, consumer: str, allocations: Mapping[str, Mapping[str, int]]
    ) -> None:
        """Give a new consumer these resources, by provider UUID."""
        self.call(
            'PUT',
            f'/allocations/{consumer}',
            {
                'allocations': {
                    uuid: {'resources': resources}
                    for uuid, resources in allocations.items()
                },
                'consumer_generation': None,
                'consumer_type': 'INSTANCE',
                'project_id': 'project',
                'user_id': 'user',
            },
        )

    def reset(self) -> None:
        """Delete all allocations, providers and custom traits."""
        body = self.call('GET', '/resource_providers')
        # A parent cannot go before its children.
        providers = sorted(
            body['resource_providers'],
            key=lambda p: -self._count_ancestors(p),
        )
        for provider in providers:
            path = f'/resource_providers/{provider["uuid"]}'
            body = self.call('GET', f'{path}/allocations')
            for consumer in body['allocations']:
                self.call('DELETE', f'/allocations/{consumer}')
            self.call('DELETE', path)
        body = self.call('GET', '/traits?name=startswith:CUSTOM_')
        for trait in body['traits']:
            self.call('DELETE', f'/traits/{trait}')

    def _count_ancestors(self, provider: Mapping[str, str]) -> int:
        if parent := provider['parent_provider_uuid']:
            path = f'/resource_providers/{parent}'
            return 1 + self._count_ancestors(self.call('GET', path))
        return 0

    def _create_custom(self, kind: str, names: Iterable[str]) -> None:
        for name in names:
            if name.startswith('CUSTOM_'):
                self.call('PUT', f'/{kind}/{name}')


class _Server(simple_server.WSGIServer):
    request_queue_size = 128


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def _serve(database: str, port: int) -> None:
    offline.skip_route_lookup()
    from oslo_config import cfg
    from placement import conf as placement_conf
    from placement import db_api
    from placement import deploy
    from placement.db.sqlalchemy import migration

    conf = cfg.ConfigOpts()
    placement_conf.register_opts(conf)
    conf.set_default('auth_strategy', 'noauth2', 'api')
    group = 'placement_database'
    conf.set_default('connection', f'sqlite:///{database}', group)
    conf.set_default('sqlite_synchronous', False, group)
    conf([], default_config_files=[], default_config_dirs=[])
    db_api.configure(conf)
    migration.create_schema()
    server = simple_server.make_server(
        '127.0.0.1', port, deploy.loadapp(conf), _Server
    )
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == '__main__':
    _serve(sys.argv[1], int(sys.argv[2]))

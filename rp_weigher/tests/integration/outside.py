"""Lets a command in another process reach the cloud of Nova's fixtures."""

import contextlib
import pathlib
import sqlite3

import fixtures
from nova import context
from nova import objects
from nova.db.api import api as api_db
from nova.db.main import api as main_db
import requests

from rp_weigher.tests import commands
from rp_weigher.tests import http_servers


class Gateway(http_servers.Server):
    """Puts a fixture's API on loopback, in place of keystonemiddleware."""

    def __init__(self, target):
        self._target = target
        self.methods = set()

    def answer(self, request):
        self.methods.add(request.command)
        headers = {
            'X-Auth-Token': 'admin',
            'X-Auth-User': 'admin',
            'X-Auth-Project-Id': 'project',
            'X-Roles': 'admin,member,reader',
            'Accept': 'application/json',
            'OpenStack-API-Version': request.headers['OpenStack-API-Version'],
        }
        if request.body:
            headers['Content-Type'] = 'application/json'
        response = requests.request(
            request.command,
            self._target + request.path,
            headers=headers,
            data=request.body,
        )
        return response.status_code, {}, response.content


def api_environment(test, **more_endpoints):
    """The OS_* variables that sign in to the test's cloud."""
    roots = (
        test.api_fixture.base_url.removesuffix('/v2.1'),
        test.placement.fixture.endpoint,
    )
    nova, placement = (test.enterContext(Gateway(root)).url for root in roots)
    endpoints = {'compute': f'{nova}/v2.1', 'placement': placement}
    endpoints |= more_endpoints
    keystone = test.enterContext(http_servers.Keystone(endpoints))
    return {f'OS_{k.upper()}': v for k, v in keystone.options().items()}


def database_conf(test, more=''):
    """A nova.conf for read-only copies of the test's databases, as of now.

    Each is NAME.sqlite, beside it. The cells' addresses are templates.
    """
    directory = pathlib.Path(test.useFixture(fixtures.TempDir()).path)
    admin = context.get_admin_context()
    for cell in objects.CellMappingList.get_all(admin):
        with context.target_cell(admin, cell) as its:
            _copy(main_db.get_engine(context=its), directory, cell.name)
    _copy(api_db.get_engine(), directory, 'api')
    with contextlib.closing(sqlite3.connect(directory / 'api.sqlite')) as api:
        api.execute(
            'UPDATE cell_mappings SET database_connection = ? || name || ?',
            (f'{{scheme}}:///file:{directory}/', '.sqlite?{query}'),
        )
        api.commit()
    placement = test.enterContext(Gateway(test.placement.fixture.endpoint))
    url = f'sqlite:///file:{directory}/api.sqlite?mode=ro&uri=true'
    return commands.write(
        directory / 'nova.conf',
        f'[DEFAULT]\nservice_down_time = 3600\n'
        f'[api_database]\nconnection = {url}\n'
        f'[database]\nconnection = {url}\n'
        f'[placement]\nauth_type = admin_token\ntoken = hunter2\n'
        f'endpoint = {placement.url}\n{more}',
    )


def _copy(engine, directory, name):
    with (
        contextlib.closing(engine.raw_connection()) as source,
        contextlib.closing(
            sqlite3.connect(directory / f'{name}.sqlite')
        ) as target,
    ):
        source.driver_connection.backup(target)

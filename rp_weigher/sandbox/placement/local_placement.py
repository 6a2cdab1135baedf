"""The real Placement service on SQLite, called without a socket."""

from collections.abc import Iterable, Mapping
import contextlib
import dataclasses
import io
import pathlib
import tempfile
import threading
from typing import Any

from keystoneauth1 import adapter
from keystoneauth1 import session
from keystoneauth1 import token_endpoint
import os_resource_classes
import os_traits
from oslo_config import cfg
from oslo_context import context
from placement import conf as placement_conf
from placement import db_api
from placement import deploy
from placement import policy
from placement.db.sqlalchemy import models
import requests
import webob

from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.sandbox.placement import database

# Only a label: requests for it never leave the process.
_ENDPOINT = 'http://localhost'
_FIRST_CUSTOM_CLASS_ID = 10000
_EARLIER_SERVERS = uuid_for('earlier servers')

# Placement finds its database in a global.
_LOCK = threading.Lock()


class LocalPlacement(requests.adapters.BaseAdapter):
    """``client`` is a keystoneauth1 adapter for it."""

    def __init__(self) -> None:
        super().__init__()
        self._directory = tempfile.TemporaryDirectory(prefix='rp-weigher-')
        self._database = database.Database(
            pathlib.Path(self._directory.name, 'placement.db'),
            models.BASE.metadata,
        )
        self.conf = cfg.ConfigOpts()
        placement_conf.register_opts(self.conf)
        self.conf.set_override('auth_strategy', 'noauth2', 'api')
        self.conf.set_override('connection', 'unused', 'placement_database')
        self.conf([], default_config_files=[], default_config_dirs=[])
        self._application = deploy.deploy(self.conf)

        http = requests.Session()
        http.trust_env = False
        http.adapters.clear()
        http.mount(_ENDPOINT, self)
        self.client = adapter.Adapter(
            session.Session(
                token_endpoint.Token(_ENDPOINT, 'admin'), session=http
            ),
            service_type='placement',
            raise_exc=False,
        )

    def __enter__(self) -> 'LocalPlacement':
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()
        self._directory.cleanup()

    def send(
        self, request: requests.PreparedRequest, *_: Any, **__: Any
    ) -> requests.Response:
        body = request.body or b''
        call = webob.Request.blank(
            request.path_url,
            method=request.method,
            headers=dict(request.headers),
            body=body.encode() if isinstance(body, str) else body,
        )
        manager = db_api.placement_context_manager
        with _LOCK, self._database.standing_in_for(manager), _own_context():
            policy.init(self.conf)
            answer = call.get_response(self._application)
        response = requests.Response()
        response.request, response.url = request, request.url or ''
        response.status_code = answer.status_code
        response.headers.update(answer.headers)
        response.raw = io.BytesIO(answer.body)
        return response

    def load(self, cloud: Cloud) -> None:
        """Replaces the contents. The API would take minutes on 1,000 hosts."""
        with _LOCK:
            fill(self._database.engine, cloud)


def fill(engine: Any, cloud: Cloud) -> None:
    """Replaces the contents of a Placement database."""
    rows = _rows(cloud)
    with engine.begin() as connection:
        if engine.name == 'mysql':
            # VCPU's id is 0, which would otherwise mean "the next one".
            connection.exec_driver_sql('SET sql_mode = NO_AUTO_VALUE_ON_ZERO')
        for table in models.BASE.metadata.sorted_tables:
            connection.execute(table.delete())
            if rows.get(table.name):
                connection.execute(table.insert(), rows[table.name])


def _own_context() -> contextlib.ExitStack:
    """Placement's request context would replace the caller's in the log."""
    stack = contextlib.ExitStack()
    if callers := context.get_current():
        stack.callback(callers.update_store)
    return stack


def _numbered(names: Iterable[str], first: int = 1) -> dict[str, int]:
    return {name: i for i, name in enumerate(dict.fromkeys(names), first)}


def _names_in_requests(cloud: Cloud) -> tuple[set[str], set[str]]:
    """Classes and traits. Placement refuses a query for one it has not met."""
    keys = {key for each in cloud.flavors.values() for key in each.extra_specs}
    groups = []
    for server in cloud.servers.values():
        keys.update(server.flavor.extra_specs, server.image_properties or ())
        groups += server.device_groups or []
        groups += [g for port in server.ports or () for g in port.groups]
    named = [key.partition(':') for key in keys]
    classes = {name for key, _, name in named if key.startswith('resources')}
    traits = {name for key, _, name in named if key.startswith('trait')}
    for group in groups:
        classes.update(group.resources)
        traits.update(group.required, group.forbidden)
    return classes, traits


def _rows(cloud: Cloud) -> Mapping[str, list[dict[str, Any]]]:
    providers = cloud.providers.values()
    ids = _numbered(cloud.providers)
    wanted_classes, wanted_traits = _names_in_requests(cloud)
    classes = _numbered(
        [name for provider in providers for name in provider.inventories]
        + sorted(wanted_classes),
        _FIRST_CUSTOM_CLASS_ID,
    ) | _numbered(os_resource_classes.STANDARDS, 0)
    traits = _numbered(
        os_traits.get_traits()
        + sorted(trait for provider in providers for trait in provider.traits)
        + sorted(wanted_traits)
    )
    aggregates = _numbered(sorted(a for p in providers for a in p.aggregates))

    inventories, allocations = [], []
    for provider in providers:
        for name, inventory in provider.inventories.items():
            row = dataclasses.asdict(inventory)
            used = row.pop('used')
            key = {
                'resource_provider_id': ids[provider.uuid],
                'resource_class_id': classes[name],
            }
            inventories.append(key | row)
            if used:
                allocations.append(
                    {**key, 'used': used, 'consumer_id': _EARLIER_SERVERS}
                )
    return {
        'resource_classes': [{'id': i, 'name': n} for n, i in classes.items()],
        'traits': [{'id': i, 'name': name} for name, i in traits.items()],
        'placement_aggregates': [
            {'id': i, 'uuid': uuid} for uuid, i in aggregates.items()
        ],
        'resource_providers': [
            {
                'id': ids[p.uuid],
                'uuid': p.uuid,
                'name': p.name,
                'root_provider_id': ids[cloud.root_of(p.uuid)],
                'parent_provider_id': ids[p.parent] if p.parent else None,
            }
            for p in providers
        ],
        'inventories': inventories,
        'allocations': allocations,
        'resource_provider_traits': [
            {'resource_provider_id': ids[p.uuid], 'trait_id': traits[trait]}
            for p in providers
            for trait in p.traits
        ],
        'resource_provider_aggregates': [
            {
                'resource_provider_id': ids[p.uuid],
                'aggregate_id': aggregates[a],
            }
            for p in providers
            for a in p.aggregates
        ],
    }

"""Copies a cloud from Nova's databases and Placement's API. It only reads.

Rows are selected with Nova's models, and decoded with Nova's objects. The
loaders of nodes, servers and request specs are not used: they write when they
meet a row in an old form, and some take a query for each server.
"""

from collections.abc import Sequence
import dataclasses
import logging
import time
from typing import Any

from nova import context as nova_context
from nova import objects
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from oslo_db.sqlalchemy import enginefacade
import sqlalchemy as sa

from rp_weigher import exceptions
from rp_weigher.clients import service
from rp_weigher.cloud import capture
from rp_weigher.cloud import capture_placement
from rp_weigher.cloud import residents
from rp_weigher.cloud.data import Cloud, Host, Server, ServerGroup
from rp_weigher.databases import access
from rp_weigher.databases import decoding
from rp_weigher.databases import hosts
from rp_weigher.databases import servers

LOG = logging.getLogger(__name__)


def cloud(
    config_files: Sequence[str],
    concurrency: int = capture_placement.CONCURRENCY,
    with_servers: bool = True,
    since: float | None = None,
) -> Cloud:
    """``since`` asks for the history from that time on."""
    objects.register_all()
    reach = access.Access(config_files)
    try:
        with reach.api_database() as api:
            cells = api.execute(
                sa.select(api_models.CellMapping.__table__).order_by('id')
            ).all()
            aggregates, flavors, groups = _read_api_database(api)
            flavor_access = _flavor_access(api)
        placement_client, cyborg = reach.services()
        found = capture_placement.providers(
            placement_client, concurrency, with_servers
        )
        with service.expecting('Nova or Placement'):
            copy = capture.without_servers(found, [], aggregates, flavors)
        copy.is_from_database, copy.flavor_access = True, flavor_access
        reader = servers.Reader(copy, residents.allocations(found), since)
        listed = []
        for cell in cells:
            its_hosts, its_servers = _read_cell(
                reach, cell, copy, reader if with_servers else None
            )
            copy.hosts += its_hosts
            listed += its_servers
        with reach.api_database() as api:
            reader.add_requests(api, listed)
    except access.Unreadable as error:
        raise exceptions.Error(
            f"cannot read Nova's API database: {error}; check [api_database] "
            f'connection in {reach.place}'
        ) from None
    if since is not None:
        copy.history = since, time.time()
    residents.settle(copy, found, listed, groups)
    if with_servers:
        copy.migrations = [
            each for each in reader.migrations if each.server in copy.servers
        ]
        residents.drop_departed(copy, found)
    residents.add_device_groups(copy, cyborg)
    return copy


def _read_cell(
    reach: access.Access,
    cell: Any,
    copy: Cloud,
    reader: servers.Reader | None,
) -> tuple[list[Host], list[Server]]:
    """Nothing at all from one that fails, even halfway."""
    try:
        with reach.cell(cell.database_connection) as database:
            nodes = hosts.read(database, cell, copy, reach.down_after())
            listed = reader.read(database, nodes) if reader else []
    except access.Unreadable as error:
        name = cell.name or cell.uuid
        copy.down_cells.append(name)
        LOG.warning(
            'The cell %r is down, so its hosts and servers are left out: %s.',
            name,
            error,
        )
        return [], []
    return [node.host for node in nodes], listed


def _read_api_database(
    api: Any,
) -> tuple[list[Any], list[Any], list[tuple[ServerGroup, list[str]]]]:
    context = nova_context.get_admin_context()
    # Only a manager that has an address accepts another engine.
    manager: Any = enginefacade.transaction_context()
    manager.configure(connection='sqlite://')
    manager.patch_engine(api.engine)
    restore = api_db.context_manager.patch_factory(manager)
    try:
        aggregates = objects.AggregateList.get_all(context)
        flavors = objects.FlavorList.get_all(
            context, filters={'disabled': False}
        )
        groups = objects.InstanceGroupList.get_all(context)
    finally:
        restore()
    return (
        [
            {
                'uuid': each.uuid,
                'name': each.name,
                'hosts': list(each.hosts),
                'metadata': dict(each.metadata),
            }
            for each in aggregates
        ],
        [dataclasses.asdict(decoding.flavor(each)) for each in flavors],
        [(_group(each), each.members) for each in groups],
    )


def _flavor_access(api: Any) -> dict[str, list[str]]:
    flavors = api_models.Flavors.__table__
    projects = api_models.FlavorProjects.__table__
    found: dict[str, list[str]] = {}
    for name, project in api.execute(
        sa.select(flavors.c.name, projects.c.project_id)
        .select_from(flavors.outerjoin(projects))
        .where(flavors.c.is_public == sa.false())
    ):
        found[name] = sorted(filter(None, [*found.get(name, ()), project]))
    return found


def _group(group: Any) -> ServerGroup:
    per_host = int(group.rules.get('max_server_per_host', 1))
    return ServerGroup(group.uuid, group.name or '', group.policy, per_host)

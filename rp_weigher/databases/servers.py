"""Reads a cell's servers, and what each asked of the scheduler."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
import datetime
import json
import sys
import types
from typing import Any

from nova import objects
from nova.db.api import models as api_models
from nova.db.main import models
from nova.objects import virtual_interface
import sqlalchemy as sa

from rp_weigher.cloud import capture_placement
from rp_weigher.cloud import residents
from rp_weigher.cloud.data import Cloud, Migration, Server
from rp_weigher.databases import decoding
from rp_weigher.databases import devices
from rp_weigher.databases import hosts

PAGE_SIZE = 500
KEYS_IN_A_PAGE = 10_000

# Named one by one, so that no key, password or user data is ever read.
_COLUMNS = (
    'id uuid display_name host node vm_state task_state project_id image_ref '
    'created_at deleted deleted_at vcpus memory_mb root_gb ephemeral_gb '
    'reservation_id launch_index locked'
)
_OF_MIGRATION = (
    'uuid instance_uuid status source_compute source_node dest_compute '
    'dest_node'
)


class Reader:
    def __init__(
        self,
        cloud: Cloud,
        held: Mapping[str, residents.Allocations],
        since: float | None,
    ) -> None:
        self._held, self._since = held, since
        self._providers = cloud.providers
        self.migrations: list[Migration] = []
        self._uuids = {p.name: p.uuid for p in cloud.providers.values()}

    def read(
        self, database: Any, nodes: Sequence[hosts.NodeRecord]
    ) -> list[Server]:
        by_name = {(node.host.name, node.name): node for node in nodes}
        taken = devices.in_use(database)
        with_shares = _with_shares(database)
        tags = _tags(database)
        found, living = [], []
        for row in capture_placement.progress(self._rows(database), 'servers'):
            node = by_name.get((row.host, row.node))
            server = decoding.server_of(row, node)
            if not row.deleted:
                its = taken.get((row.uuid, node.id), []) if node else []
                self._add_holdings(server, row, node, its)
                server.has_share = row.uuid in with_shares
                server.is_locked = bool(row.locked)
                server.tags = sorted(tags.get(row.uuid, ()))
                living.append(server)
            found.append(server)
        _note_encrypted_volumes(database, living)
        uuids = {key: node.host.uuid for key, node in by_name.items()}
        self.migrations += residents.migrations(
            _migrations(database, filter(residents.is_moving, found)), uuids
        )
        residents.note_moves(living, _recent_migrations(database), uuids)
        return found

    def add_requests(self, api: Any, servers: Sequence[Server]) -> None:
        """From their request specs, which go when a server is archived."""
        table = api_models.RequestSpec.__table__
        for page in _by_uuid(servers):
            for uuid, stored in api.execute(
                sa.select(table.c.instance_uuid, table.c.spec).where(
                    table.c.instance_uuid.in_(page)
                )
            ):
                decoding.add_request(page[uuid], stored)

    def _rows(self, database: Any) -> Iterator[Any]:
        yield from _pages(database, *_query('', self._since))
        # "nova-manage db archive_deleted_rows" moves rows to shadow tables.
        if self._since is not None:
            rows = _pages(database, *_query('shadow_', self._since))
            yield from _with_archived_flavors(database, rows)

    def _add_holdings(
        self,
        server: Server,
        row: Any,
        node: hosts.NodeRecord | None,
        taken: Sequence[Any],
    ) -> None:
        requests = objects.InstancePCIRequests.obj_from_db(
            None, row.uuid, row.pci_requests
        ).requests
        server.alias_requests = devices.alias_requests(requests)
        server.cells, server.devices = [], []
        if node:
            server.cells = decoding.guest_cells(row.numa_topology)
            server.devices = devices.pools(taken, node, requests, self._uuids)
        vifs = json.loads(row.network_info or '[]')
        vifs = [vif for vif in vifs if vif.get('network')]
        held = self._held.get(row.uuid, {})
        ports = devices.ports(vifs, requests, held, self._providers)
        # Of a boot that failed, Nova keeps only what ports asked of PCI.
        if node or vifs or ports:
            server.ports = ports
        if vifs:
            # As Nova works them out for a move.
            spec = objects.RequestSpec()
            cache = types.SimpleNamespace(network_info=vifs)
            spec.ensure_network_information(
                types.SimpleNamespace(info_cache=cache)
            )
            server.physnets = sorted(spec.network_metadata.physnets)
            server.is_tunneled = spec.network_metadata.tunneled


def _with_shares(database: Any) -> set[str]:
    """Nova deletes the row when a share is detached."""
    owner = models.ShareMapping.__table__.c.instance_uuid
    return set(database.execute(sa.select(owner).distinct()).scalars())


def _by_uuid(servers: Sequence[Server]) -> Iterator[dict[str, Server]]:
    """A page at a time."""
    for first in range(0, len(servers), PAGE_SIZE):
        yield {each.uuid: each for each in servers[first : first + PAGE_SIZE]}


def _note_encrypted_volumes(database: Any, servers: Sequence[Server]) -> None:
    """The database does the search, since that column can hold passwords."""
    table = models.BlockDeviceMapping.__table__
    query = sa.select(table.c.instance_uuid).where(
        table.c.deleted == 0,
        table.c.connection_info.contains('"encrypted": true'),
    )
    for page in _by_uuid(servers):
        found = database.execute(query.where(table.c.instance_uuid.in_(page)))
        encrypted = set(found.scalars())
        for uuid, server in page.items():
            server.has_encrypted_volume = uuid in encrypted


def _tags(database: Any) -> dict[str, list[str]]:
    """By server's UUID."""
    table = models.Tag.__table__
    found: dict[str, list[str]] = {}
    for uuid, tag in database.execute(
        sa.select(table.c.resource_id, table.c.tag)
    ):
        found.setdefault(uuid, []).append(tag)
    return found


def _migrations(database: Any, servers: Iterable[Server]) -> Iterator[Any]:
    table = models.Migration.__table__
    query = sa.select(*(table.c[name] for name in _OF_MIGRATION.split()))
    for server in servers:
        yield from database.execute(
            query.filter_by(deleted=0, instance_uuid=server.uuid)
        ).mappings()


def _recent_migrations(database: Any) -> Any:
    table = models.Migration.__table__
    names = 'instance_uuid source_compute source_node created_at updated_at'
    since = residents.recent_start().replace(tzinfo=None)
    query = sa.select(*(table.c[name] for name in names.split()))
    return database.execute(
        query.where(table.c.updated_at >= since, table.c.deleted == 0)
    ).mappings()


def _pages(database: Any, query: Any, key: Any) -> Iterator[Any]:
    """``key`` is the primary key, by which the query is ordered."""
    last = -1
    while rows := database.execute(query.where(key > last)).all():
        yield from rows
        last = rows[-1].id


def _table(prefix: str, model: Any) -> Any:
    name = prefix + model.__tablename__
    return model.__table__.to_metadata(sa.MetaData(), name=name)


def _with_archived_flavors(
    database: Any, rows: Iterable[Any]
) -> Iterator[Any]:
    """A shadow table has no index but its key, so a join would take hours."""
    by_uuid = {row.uuid: row._asdict() for row in rows}
    extra = _table('shadow_', models.InstanceExtra).c
    owners = sa.select(extra.id, extra.instance_uuid).order_by(extra.id)
    found = _pages(database, owners.limit(KEYS_IN_A_PAGE), extra.id)
    ids = [
        row.id
        for row in (found if by_uuid else ())
        if row.instance_uuid in by_uuid
    ]
    for first in range(0, len(ids), PAGE_SIZE):
        for uuid, stored in database.execute(
            sa.select(extra.instance_uuid, extra.flavor).where(
                extra.id.in_(ids[first : first + PAGE_SIZE])
            )
        ):
            # Many servers have one flavor.
            by_uuid[uuid]['flavor'] = stored and sys.intern(stored)
    for values in by_uuid.values():
        yield types.SimpleNamespace(**{'flavor': None, **values})


def _query(prefix: str, since: float | None) -> tuple[Any, Any]:
    """One page of servers, and the column that orders them."""
    instances, extra, cache = (
        _table(prefix, model)
        for model in (
            models.Instance,
            models.InstanceExtra,
            models.InstanceInfoCache,
        )
    )
    wanted = instances.c.deleted == 0
    if since is not None:
        start = datetime.datetime.fromtimestamp(since, datetime.timezone.utc)
        recent = instances.c.deleted_at >= start.replace(tzinfo=None)
        wanted = recent if prefix else wanted | recent
    uuid = instances.c.uuid
    joined = instances
    columns = [instances.c[name] for name in _COLUMNS.split()]
    if not prefix:
        for table in (extra, cache):
            joined = joined.outerjoin(table, table.c.instance_uuid == uuid)
        columns += [
            extra.c.flavor,
            extra.c.numa_topology,
            extra.c.pci_requests,
            cache.c.network_info,
        ]
    query = (
        sa.select(*columns)
        .select_from(joined)
        .where(
            wanted,
            # The other cell's copy, during a resize between cells.
            instances.c.hidden.is_(None) | (instances.c.hidden == sa.false()),
            # A marker that one of Nova's data migrations leaves.
            uuid != virtual_interface.FAKE_UUID,
        )
        .order_by(instances.c.id)
        .limit(PAGE_SIZE)
    )
    return query, instances.c.id

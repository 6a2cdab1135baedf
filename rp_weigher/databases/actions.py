"""What was done to one server, as its cell has recorded it."""

from collections.abc import Sequence
from typing import Any

from nova.db.api import models as api_models
from nova.db.main import models
import sqlalchemy as sa

from rp_weigher import exceptions
from rp_weigher.databases import access

Rows = list[dict[str, Any]]


def of(config_files: Sequence[str], server: str) -> tuple[Rows, Rows]:
    """Its actions and its migrations, as the API's, with ``new_flavor``."""
    reach = access.Access(config_files)
    cells, mappings, flavors = (
        model.__table__
        for model in (
            api_models.CellMapping,
            api_models.InstanceMapping,
            api_models.Flavors,
        )
    )
    try:
        with reach.api_database() as api:
            url = api.scalar(
                sa.select(cells.c.database_connection)
                .join(mappings, mappings.c.cell_id == cells.c.id)
                .where(mappings.c.instance_uuid == server)
            )
            names = dict(
                api.execute(sa.select(flavors.c.id, flavors.c.name)).all()
            )
        if not url:
            return [], []
        with reach.cell(url) as cell:
            actions = _rows(
                cell,
                models.InstanceAction,
                server,
                'action message request_id start_time',
            )
            migrations = _rows(
                cell,
                models.Migration,
                server,
                'migration_type status created_at dest_compute '
                'new_instance_type_id',
            )
    except access.Unreadable as error:
        raise exceptions.Error(
            f"cannot read the server's actions: {error}; check {reach.place}"
        ) from None
    for each in migrations:
        each['new_flavor'] = names.get(each['new_instance_type_id'])
    return actions, migrations


def _rows(cell: Any, model: Any, server: str, columns: str) -> Rows:
    query = sa.select(*(model.__table__.c[name] for name in columns.split()))
    found = cell.execute(query.filter_by(deleted=0, instance_uuid=server))
    return list(map(dict, found.mappings()))

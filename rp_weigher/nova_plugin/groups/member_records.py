"""What Nova's databases say of a server group's members."""

import collections
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from nova import context as nova_context
from nova import exception as nova_exception
from nova import objects
from nova.compute import task_states
from nova.compute import vm_states
from nova.db.main import api as cell_db

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.scoring.domains.members import ENDED_MIGRATIONS
from rp_weigher.scoring.domains.members import MOVING_TASKS
from rp_weigher.scoring.domains.members import Stage

# Nova waits 60 seconds for a cell, and may already have done so.
CELL_TIMEOUT = 10

_UNSHELVING = task_states.UNSHELVING, task_states.SPAWNING


class Record(NamedTuple):
    host: str | None = None
    # Set if Placement may have it on a host that is not named here.
    claim: Stage | None = None
    # Of the migration that is under way, as far as they are known.
    ends: frozenset[str] = frozenset()
    # Its allocations stay on these until they come up again.
    evacuated_from: frozenset[str] = frozenset()
    # Then it lacks a claim only on its way to an alternate.
    is_being_built: bool = False


# It is in no cell until it has been scheduled.
UNSCHEDULED = Record(claim=Stage.CLAIMED)


class MemberRecords:
    """Serves one request. Raises if a database does not answer."""

    def __init__(self, host_manager: Any, context: Any) -> None:
        self.host_manager = host_manager
        self._context = context.elevated()
        # By server: its CellMapping.
        self._cells: dict[str, Any] = {}

    def members(self, group: Any) -> list[str]:
        """The RequestSpec's own list is as old as the request."""
        try:
            if uuid := convert.field(group, 'uuid'):
                group = objects.InstanceGroup.get_by_uuid(self._context, uuid)
        except nova_exception.InstanceGroupNotFound:
            pass
        return list(convert.field(group, 'members') or ())

    def records(self, uuids: Collection[str]) -> dict[str, Record]:
        """Leaves out those that are deleted."""
        found = {}
        if unmapped := [uuid for uuid in uuids if uuid not in self._cells]:
            for mapping in objects.InstanceMappingList.get_by_instance_uuids(
                self._context, unmapped
            ):
                if mapping.cell_mapping:
                    self._cells[mapping.instance_uuid] = mapping.cell_mapping
                elif not mapping.queued_for_delete:
                    found[mapping.instance_uuid] = UNSCHEDULED
        cells, by_cell = {}, collections.defaultdict(list)
        for uuid in self._cells.keys() & uuids:
            cell = self._cells[uuid]
            # That has only servers which never got a host.
            if not cell.is_cell0():
                cells[cell.uuid] = cell
                by_cell[cell.uuid].append(uuid)
        for answer in self._ask(
            cells.values(),
            lambda cell: _records(cell, by_cell[cell.cell_uuid]),
        ):
            if nova_context.is_cell_failure_sentinel(answer):
                raise RuntimeError('a cell that has members did not answer')
            found.update(answer)
        return found

    def hosts(self, providers: Collection[str]) -> dict[str, str]:
        """Of those that are compute nodes, in the cells that answer."""
        # Stock Nova does not wait for a disabled cell that is down.
        cells = [*self.host_manager.enabled_cells, *self._cells.values()]
        answers = self._ask(
            {
                cell.uuid: cell for cell in cells if not cell.is_cell0()
            }.values(),
            lambda cell: objects.ComputeNodeList.get_all_by_uuids(
                cell, list(providers)
            ),
        )
        return {
            node.uuid: node.host
            for nodes in answers
            if not nova_context.is_cell_failure_sentinel(nodes)
            for node in nodes
        }

    def _ask(
        self, cells: Iterable[Any], read: Callable[[Any], Any]
    ) -> list[Any]:
        answers = nova_context.scatter_gather_cells(
            self._context, list(cells), CELL_TIMEOUT, read
        )
        return list(answers.values())


def _records(cell: Any, uuids: list[str]) -> dict[str, Record]:
    # A soft-deleted server counts, since it can be restored on its host.
    filters = {'uuid': uuids, 'deleted': False, 'soft_deleted': True}
    # InstanceList reads the same rows, but builds an object of each.
    rows = cell_db.instance_get_all_by_filters(
        cell, filters, columns_to_join=[]
    )
    return {row['uuid']: _record(cell, row) for row in rows}


def _record(cell: Any, instance: Any) -> Record:
    task = instance['task_state'] or ''
    if not instance['host']:
        if instance['vm_state'] == vm_states.BUILDING:
            return Record(claim=Stage.SCHEDULED, is_being_built=True)
        return Record(claim=Stage.CLAIMED if task in _UNSHELVING else None)
    if instance['vm_state'] != vm_states.RESIZED and not task.startswith(
        MOVING_TASKS
    ):
        return Record(instance['host'])
    migrations = objects.MigrationList.get_by_filters(
        cell, {'instance_uuid': instance['uuid']}
    )
    last = max(migrations, key=lambda migration: migration.id, default=None)
    ends = set()
    if last and last.status not in ENDED_MIGRATIONS:
        ends = {last.source_compute, last.dest_compute}
    evacuated_from = frozenset(
        each.source_compute
        for each in migrations
        if each.migration_type == 'evacuation' and each.status == 'done'
    )
    return Record(
        instance['host'],
        Stage.CLAIMED,
        frozenset(filter(None, ends)),
        evacuated_from,
    )

"""Stands in for the databases that say where a group's members are."""

from collections.abc import Collection
from typing import Any

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.groups import member_records
from rp_weigher.sandbox.compute import computes
from rp_weigher.scoring.domains.members import Stage


class CellRecords(member_records.MemberRecords):
    """Requests are scheduled in turn here, so every claim is final."""

    def __init__(
        self, cell: computes.Cell, host_manager: Any, context: Any
    ) -> None:
        super().__init__(host_manager, context)
        self._cell = cell

    def members(self, group: Any) -> list[str]:
        return list(convert.field(group, 'members') or ())

    def records(
        self, uuids: Collection[str]
    ) -> dict[str, member_records.Record]:
        found = dict.fromkeys(
            uuids, member_records.Record(claim=Stage.SCHEDULED)
        )
        for compute in self._cell.values():
            for uuid in found.keys() & compute.instances.keys():
                found[uuid] = member_records.Record(compute.host.name)
        return found

    def hosts(self, providers: Collection[str]) -> dict[str, str]:
        cell = self._cell
        return {u: cell[u].host.name for u in providers if u in cell}

"""The servers that may still reach a host after it has been disabled.

Disabling stops only the scheduler's new choices. A request that began before
may have the host as its choice or as an alternate, and no API shows which.
"""

import datetime

from oslo_utils import timeutils

from rp_weigher.apply import nova_api
from rp_weigher.apply import timing
from rp_weigher.apply.run import Halt
from rp_weigher.apply.run import Run
from rp_weigher.clients.compute import Json
from rp_weigher.planner.plan import listed

# A request that has shown no change for so long has lost its conductor.
ABANDONED_AFTER = datetime.timedelta(hours=6)

# With these, a server may yet be sent to a host that was chosen earlier.
_OPEN_TASKS = 'resize_prep', 'unshelving'
# These have no alternates. Placement shows the choice by the time that the
# migration is no longer "accepted".
_CHOOSING_TASKS = 'migrating', 'rebuilding'


class Arrivals:
    """Make it once the hosts are disabled: later requests cannot get them."""

    def __init__(self, run: Run) -> None:
        self._run, self._nova = run, run.nova
        servers = self._nova.servers_with(status='BUILD')
        for task in (*_OPEN_TASKS, *_CHOOSING_TASKS):
            servers += self._nova.servers_with(task_state=task)
        # By UUID: their names.
        self._servers = {
            s['id']: s['name'] for s in servers if self._may_come(s)
        }

    def wait(self) -> bool:
        """False if the window ends first. Raises Halt."""
        run = self._run
        if not self._are_over():
            run.say(f'Waiting for Nova to place {self._names()}.')
        if not timing.wait_for(
            lambda: run.is_late or self._are_over(), run.timeout
        ):
            raise Halt(
                f'Nova is still placing {self._names()} after {run.timeout} '
                f'seconds, and may choose a host of this wave: run it again '
                f'once each is built, deleted or reset to ERROR'
            )
        return not self._servers

    def _are_over(self) -> bool:
        for uuid in list(self._servers):
            server = self._nova.server(uuid)
            if not (server and self._may_come(server)):
                del self._servers[uuid]
        return not self._servers

    def _may_come(self, server: Json) -> bool:
        changed = timeutils.parse_isotime(server['updated'])
        if timeutils.is_older_than(changed, ABANDONED_AFTER.total_seconds()):
            return False
        task = server[nova_api.TASK]
        if task in _CHOOSING_TASKS:
            newest = self._nova.migrations(server['id'])[:1]
            return any(each['status'] == 'accepted' for each in newest)
        return server[nova_api.STATE] == 'building' or task in _OPEN_TASKS

    def _names(self) -> str:
        return listed([f'{n} ({uuid})' for uuid, n in self._servers.items()])

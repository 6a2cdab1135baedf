"""One wave: disable its hosts, empty them, service them and enable them."""

from collections.abc import Callable, Collection, Sequence
import datetime
import functools

from oslo_utils import timeutils

from rp_weigher.apply import nova_api
from rp_weigher.apply import power
from rp_weigher.apply import timing
from rp_weigher.apply.host_service import HostService
from rp_weigher.apply.hosts import Hosts
from rp_weigher.apply.moves import Moves
from rp_weigher.apply.outcomes import Result
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.run import Halt
from rp_weigher.apply.run import Run
from rp_weigher.clients import service
from rp_weigher.clients.service import Json
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import STOP
from rp_weigher.planner.plan import listed

# A request that has shown no change for so long has lost its conductor.
ABANDONED_AFTER = datetime.timedelta(hours=6)

# With these, a server may yet be sent to a host that was chosen earlier.
_OPEN_TASKS = 'resize_prep', 'unshelving'
# These have no alternates. Placement shows the choice by the time that the
# migration is no longer "accepted".
_CHOOSING_TASKS = 'migrating', 'rebuilding'


class Wave:
    """A plan with no waves is one wave with no hosts."""

    def __init__(
        self, run: Run, hosts: Hosts, moves: Moves, entries: Sequence[Entry]
    ) -> None:
        self._run, self._hosts, self._moves = run, hosts, moves
        self._entries, self._number = entries, entries[0].step.wave
        self._services = [
            HostService(run, entry)
            for entry in self._of(SERVICE)
            if not entry.is_met
        ]

    @property
    def is_done(self) -> bool:
        return all(entry.is_met for entry in self._of(SERVICE, *MOVES))

    def carry_out(self, is_safe: Callable[[Sequence[Entry]], bool]) -> None:
        """As far as it still holds. Raises Halt."""
        if self._number:
            self._run.say(f'Wave {self._number}.')
        due = [each for each in self._services if each.is_due]
        going = [each for each in self._services if each not in due]
        for each in going:
            each.resume()
        if (due or not going) and self._prepare(due, is_safe):
            going += [each for each in due if self._begin(each)]
        self._see_through(going)

    @functools.cached_property
    def _nodes(self) -> dict[str, list[Json]]:
        return self._run.nova.nodes()

    def _of(self, *kinds: str) -> list[Entry]:
        latest = self._run.progress.latest
        return [latest(e) for e in self._entries if e.step.kind in kinds]

    def _prepare(
        self,
        due: Sequence[HostService],
        is_safe: Callable[[Sequence[Entry]], bool],
    ) -> bool:
        """Whether the hosts that are due can be serviced now."""
        run, moves, stops = self._run, self._of(*MOVES), self._of(STOP)
        if run.is_late or not self._may_take(due):
            return False
        if not is_safe(moves + stops) or run.is_late:
            return False
        if self._number:
            self._hosts.disable_only([each.host for each in due])
        if not due:
            return self._moves.make(moves)
        arrivals = _Arrivals(run)
        if not (self._moves.make(moves) and arrivals.wait()):
            return False
        # No server is stopped for a host that will not be serviced.
        to_stop = {entry.step.uuid for entry in stops}
        if not all(self._is_clear(each, to_stop) for each in due):
            return False
        if run.is_late or not self._may_take(due):
            return False
        power.stop(run, stops)
        return True

    def _may_take(self, due: Sequence[HostService]) -> bool:
        new = [s.host for s in due if s.entry.result is Result.LEFT]
        barred = self._hosts.off_limits(new) if new else {}
        for host, why in barred.items():
            self._run.say(f'Leaving out {host}: {why}.')
        return not barred

    def _begin(self, each: HostService) -> bool:
        run = self._run
        found = run.nova.service(each.host)
        # If someone has enabled it, a build may be on its way.
        if not (found and found['status'] == 'disabled'):
            return False
        before = each.read_before(found, self._nodes[each.host])
        if not self._is_clear(each) or run.is_late:
            return False
        each.begin(before)
        return True

    def _is_clear(
        self, each: HostService, to_stop: Collection[str] = ()
    ) -> bool:
        """Whether it holds nothing but the stopped servers that may stay."""
        run, staying = self._run, each.entry.step.staying
        servers = run.nova.servers_with(host=each.host)
        allowed = {
            server['id']
            for server in servers
            if server['id'] in to_stop
            or (server['id'] in staying and _is_at_rest(server))
        }
        present = {server['id'] for server in servers}
        try:
            for node in self._nodes[each.host]:
                present |= run.patiently(run.placement.consumers, node['id'])
        except service.NotFound:
            return False  # A provider went while it was being read.
        if present <= allowed:
            return True
        run.say(f'{each.host} is not empty.')
        each.give_up()
        return False

    def _see_through(self, services: Sequence[HostService]) -> None:
        run = self._run
        while going := [
            each for each in services if each.entry.result is Result.STARTED
        ]:
            timing.pause()
            found = run.nova.services()
            for each in going:
                each.look(found.get(each.host))
                # In the other order, a run that was killed in between would
                # have the next one disable the host again.
                if each.entry.is_met:
                    self._hosts.release(each.host)
                    power.start_again(run)


class _Arrivals:
    """The servers that may still reach a host after it has been disabled.

    Disabling stops only the scheduler's new choices. A request that began
    before may have the host as its choice or as an alternate, and no API shows
    which. Make this once the hosts are disabled.
    """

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


def _is_at_rest(server: Json) -> bool:
    return server[nova_api.STATE] == 'stopped' and not server[nova_api.TASK]

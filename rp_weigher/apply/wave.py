"""One wave: disable its hosts, empty them, service them and enable them."""

from collections.abc import Callable, Collection, Sequence
import functools

from rp_weigher.apply import nova_api
from rp_weigher.apply import power
from rp_weigher.apply import timing
from rp_weigher.apply.arrivals import Arrivals
from rp_weigher.apply.host_service import HostService
from rp_weigher.apply.hosts import Hosts
from rp_weigher.apply.moves import Moves
from rp_weigher.apply.outcomes import Result
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.run import Run
from rp_weigher.clients import service
from rp_weigher.clients.compute import Json
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import STOP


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
        arrivals = Arrivals(run)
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


def _is_at_rest(server: Json) -> bool:
    return server[nova_api.STATE] == 'stopped' and not server[nova_api.TASK]

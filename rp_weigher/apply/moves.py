"""Makes a wave's moves, as many at once as are independent."""

from collections.abc import Sequence
import dataclasses

from rp_weigher.apply import nova_api
from rp_weigher.apply import timing
from rp_weigher.apply.hosts import Hosts
from rp_weigher.apply.move_watch import MoveWatch
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.apply.outcomes import Result
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.run import Halt
from rp_weigher.apply.run import Run
from rp_weigher.clients.service import Json
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import Step

# Nova's defaults for max_concurrent_live_migrations, which counts those out
# of a host, and for max_concurrent_builds.
MAX_OUT_OF_A_HOST, MAX_INTO_A_HOST = 1, 10
# The run halts when so many of its moves have ended in ERROR, or not at all.
MAX_BROKEN = 2

_EVACUATING = 'accepted', 'pre-migrating'


class Moves:
    def __init__(self, run: Run, hosts: Hosts) -> None:
        self._run, self._nova, self._hosts = run, run.nova, hosts
        self._inherited = run.progress.moves_under_way()
        self._watches: list[MoveWatch] = []
        # The names of the servers that count towards MAX_BROKEN.
        self._broken: list[str] = []
        # Raised once the moves that are under way have ended.
        self._halt: Halt | None = None

    def make(self, entries: Sequence[Entry]) -> bool:
        """False if some were not made. Raises Halt.

        It also waits for any move that an earlier run began.
        """
        progress = self._run.progress
        while self._inherited:
            entry = self._inherited.pop(0)
            self._watches.append(MoveWatch(self._run, entry, is_new=False))
        by_number = {entry.number: entry for entry in entries}
        waiting = [n for n, e in by_number.items() if e.result is Result.LEFT]

        def is_ready(step: Step) -> bool:
            return self._has_room(step) and all(
                progress.latest(by_number[n]).is_met
                for n in step.after
                if n in by_number
            )

        while True:
            self._look()
            has_tried = False
            for number in list(waiting):
                if not self._may_start():
                    break
                if is_ready(by_number[number].step):
                    has_tried = True
                    entry = self._start(by_number[number])
                    if entry.result is not Result.LEFT:
                        waiting.remove(number)
            if not (self._watches or (has_tried and waiting)):
                break
            timing.pause()
        if self._halt:
            raise self._halt
        return all(progress.latest(entry).is_met for entry in entries)

    def _look(self) -> None:
        for watch in list(self._watches):
            watch.look()
            entry = watch.entry
            is_going = entry.result is Result.STARTED
            if is_going and not watch.is_overdue:
                continue
            # One that is overdue stays started, for the next run to look at.
            self._watches.remove(watch)
            if entry.outcome is Outcome.IN_ERROR or (
                is_going and not watch.is_silent
            ):
                self._broken.append(entry.step.server)
            if len(self._broken) >= MAX_BROKEN:
                self._halt = Halt(
                    f'the moves of {" and ".join(self._broken)} have ended in '
                    f'ERROR, or not at all: find out why, and run it again'
                )

    def _may_start(self) -> bool:
        is_full = len(self._watches) >= self._run.parallel
        return not (is_full or self._halt or self._run.is_late)

    def _has_room(self, step: Step) -> bool:
        """Whether its two hosts can take one more."""
        others = [watch.entry.step for watch in self._watches]
        leaving = sum(other.source == step.source for other in others)
        coming = sum(other.target == step.target for other in others)
        return coming < MAX_INTO_A_HOST and (
            step.kind == EVACUATE or leaving < MAX_OUT_OF_A_HOST
        )

    def _start(self, entry: Entry) -> Entry:
        run, step = self._run, entry.step
        if step.kind == EVACUATE:
            try:
                self._hosts.require_fenced([step.source])
            except Halt as halt:
                self._halt = halt
                return entry
        elif not self._hosts.is_up(step.source):
            return run.record(entry, Outcome.HOST_UNAVAILABLE, step.source)
        is_open = self._hosts.takes_servers(step.target)
        records = self._nova.migrations(step.uuid)
        # Read last, since an outage can hold up any read for minutes.
        server = self._nova.server(step.uuid)
        if server and step.kind == EVACUATE:
            ends_stopped = self._ends_stopped(step, server)
            entry = dataclasses.replace(entry, ends_stopped=ends_stopped)
            if _is_being_evacuated(server, records):
                entry = dataclasses.replace(
                    entry, since=_newest(records[1:]), began=timing.now()
                )
                return self._watch(run.record(entry, Outcome.JOINED))
        if obstacle := run.obstacle(step, server):
            return run.record(entry, *obstacle)
        if run.is_late or self._hosts.enable_reserve(step.target):
            return entry
        if not is_open:
            return run.record(entry, Outcome.HOST_UNAVAILABLE, step.target)
        entry = dataclasses.replace(entry, since=_newest(records))
        return self._watch(run.request(entry))

    def _watch(self, entry: Entry) -> Entry:
        if entry.result is Result.STARTED:
            self._watches.append(MoveWatch(self._run, entry, is_new=True))
        return entry

    def _ends_stopped(self, step: Step, server: Json) -> bool:
        """ERROR forgets that a server was stopped, so earlier steps tell."""
        progress = self._run.progress
        tried = [e for e in progress.tried() if e.step.uuid == step.uuid]
        steps = [step, *progress.approved.steps, *(e.step for e in tried)]
        return (
            server[nova_api.TASK] == 'powering-off'
            or any(entry.ends_stopped for entry in tried)
            or any((s.uuid, s.state) == (step.uuid, 'stopped') for s in steps)
        )


def _newest(records: Sequence[Json]) -> str | None:
    return records[0]['uuid'] if records else None


def _is_being_evacuated(server: Json, records: Sequence[Json]) -> bool:
    if not records or records[0]['migration_type'] != 'evacuation':
        return False
    status = records[0]['status']
    return status in _EVACUATING and nova_api.is_rebuilding(
        server[nova_api.TASK]
    )

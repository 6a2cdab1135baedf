"""Makes a wave's moves, as many at once as are independent."""

import collections
from collections.abc import Sequence
import dataclasses
import itertools
import time

from rp_weigher.apply import nova_api
from rp_weigher.apply import progress
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.run import PATIENCE
from rp_weigher.apply.run import Halt
from rp_weigher.apply.run import Run
from rp_weigher.clients import compute
from rp_weigher.clients import service
from rp_weigher.planner import plan

# Nova's defaults for max_concurrent_live_migrations, which counts those out
# of a host, and for max_concurrent_builds.
MAX_OUT_OF_A_HOST, MAX_INTO_A_HOST = 1, 10
# The run halts when its moves have left so many servers in ERROR.
MAX_BROKEN = 2

_TYPES = {
    plan.LIVE: 'live-migration',
    plan.COLD: 'migration',
    plan.EVACUATE: 'evacuation',
}
_SUCCEEDED = 'completed', 'confirmed', 'done'
_FAILED = 'error', 'failed', 'cancelled', 'reverted'
# Nova's answers when the owner, or its own timer, has confirmed first.
_CAME_SECOND = 400, 404, 409


@dataclasses.dataclass
class _Flight:
    """A move that is under way."""

    entry: Entry
    began: float = dataclasses.field(default_factory=time.monotonic)
    # How often it has been found over, but with its allocation not freed.
    looks: int = 0


class Moves:
    def __init__(self, run: Run) -> None:
        self._run, self._nova = run, run.nova
        # In this run, by server's UUID: the targets that it failed to reach.
        self.failures = collections.defaultdict[str, list[str]](list)
        # The names of the servers that were left in ERROR.
        self.broken: list[str] = []

    def make(self, entries: Sequence[Entry]) -> bool:
        """False if some could not be made. Raises Halt."""
        results = {entry.number: entry.result for entry in entries}
        waiting = [e for e in entries if e.result == progress.LEFT]
        flights = [_Flight(e) for e in entries if e.result == progress.STARTED]
        while True:
            for flight in list(flights):
                if ended := self._look(flight):
                    flights.remove(flight)
                    results[ended.number] = ended.result
            may_start = len(self.broken) < MAX_BROKEN
            for entry in list(waiting) if may_start else ():
                if len(flights) >= self._run.parallel:
                    break
                if _is_free(entry.step, flights) and all(
                    results.get(n) == progress.DONE for n in entry.step.after
                ):
                    waiting.remove(entry)
                    begun = self._start(entry)
                    results[begun.number] = begun.result
                    if begun.result == progress.STARTED:
                        flights.append(_Flight(begun))
            if not flights:
                break
            self._run.pause()
        if not may_start:
            raise Halt(
                f'moves have left {" and ".join(self.broken)} in ERROR: find '
                f'out why, and run it again'
            )
        return all(result == progress.DONE for result in results.values())

    def _start(self, entry: Entry) -> Entry:
        run, step = self._run, entry.step
        if change := _change(step, self._nova.server(step.uuid)):
            return run.record(entry, progress.SKIPPED, change)
        earlier = self._nova.migrations(step.uuid)
        since = earlier[0]['uuid'] if earlier else None
        entry = dataclasses.replace(entry, since=since)
        entry = run.record(entry, progress.STARTED)
        try:
            self._nova.move(step)
        except service.Unavailable:
            pass  # Its migrations will show whether Nova took it.
        except service.Refused:
            raise
        except service.RequestError as error:
            return self._fail(entry, str(error))
        return entry

    def _look(self, flight: _Flight) -> Entry | None:
        """None while it goes on."""
        run, entry, step = self._run, flight.entry, flight.entry.step
        migration = self._migration(entry)
        server = self._nova.server(step.uuid)
        if not server:
            return run.record(entry, progress.SKIPPED, 'it was deleted')
        status = migration['status'] if migration else None
        is_idle = not server[nova_api.TASK]
        if not migration:
            # Nova may have made the record since the first look.
            if is_idle and not self._migration(entry):
                return self._never_began(flight)
        elif status == 'finished' and is_idle:
            self._confirm(step.uuid)
        elif status in _SUCCEEDED + _FAILED:
            # The next move may need the room that the migration still holds.
            is_settled = (
                is_idle
                and server[nova_api.STATE] != 'resized'
                and not run.placement.holds_any(migration['uuid'])
            )
            flight.looks += 1
            if is_settled or flight.looks > PATIENCE:
                return self._end(entry, server, migration)
        if time.monotonic() - flight.began > run.timeout:
            raise Halt(
                f'{step.server} is still moving after {run.timeout} seconds: '
                f'run it again to go on waiting, or abort that migration'
            )
        return None

    def _confirm(self, uuid: str) -> None:
        try:
            self._nova.confirm(uuid)
        except service.RequestError as error:
            if error.status not in _CAME_SECOND:
                raise

    def _never_began(self, flight: _Flight) -> Entry:
        self.failures[flight.entry.step.uuid].append('')
        return self._run.record(
            flight.entry, progress.SKIPPED, 'Nova did not start it'
        )

    def _migration(self, entry: Entry) -> compute.Json | None:
        """Ours is the first of its type since the entry was written."""
        newer = itertools.takewhile(
            lambda each: each['uuid'] != entry.since,
            self._nova.migrations(entry.step.uuid),
        )
        ours = [
            m for m in newer if m['migration_type'] == _TYPES[entry.step.kind]
        ]
        return ours[-1] if ours else None

    def _end(
        self, entry: Entry, server: compute.Json, migration: compute.Json
    ) -> Entry:
        step, status = entry.step, migration['status']
        hint = f'see "openstack server event list {step.uuid}"'
        if server[nova_api.STATE] == 'error' != step.state:
            self.broken.append(step.server)
            return self._fail(entry, f'it is in ERROR: {hint}')
        if status in _FAILED:
            return self._fail(
                entry, f'its migration ended as {status}: {hint}'
            )
        if (host := migration['dest_compute']) != step.target:
            return self._run.record(
                entry, progress.SKIPPED, f'it is on {host}'
            )
        return self._run.record(entry, progress.DONE)

    def _fail(self, entry: Entry, why: str) -> Entry:
        self.failures[entry.step.uuid].append(entry.step.target)
        return self._run.record(entry, progress.FAILED, why)


def _is_free(step: plan.Step, flights: Sequence[_Flight]) -> bool:
    """Whether its two hosts can take one more."""
    others = [flight.entry.step for flight in flights]
    leaving = sum(other.source == step.source for other in others)
    coming = sum(other.target == step.target for other in others)
    return coming < MAX_INTO_A_HOST and (
        step.kind == plan.EVACUATE or leaving < MAX_OUT_OF_A_HOST
    )


def _change(step: plan.Step, server: compute.Json | None) -> str | None:
    """How it differs from the server that the step was planned for."""
    if not server:
        return 'it was deleted'
    if server[nova_api.HOST] != step.source:
        return f'it is on {server[nova_api.HOST] or "no host"}'
    if server[nova_api.STATE] != step.state:
        return f'it is {server[nova_api.STATE]} now'
    if server['flavor']['ram'] != step.memory_mb:
        return 'it was resized'
    if server[nova_api.TASK] and step.kind != plan.EVACUATE:
        return f'it is busy: {server[nova_api.TASK]}'
    return None

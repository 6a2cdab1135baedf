"""Stops the servers that stay on a host, and starts them again."""

from collections.abc import Sequence
import dataclasses

from rp_weigher.apply import timing
from rp_weigher.apply.nova_api import STATE
from rp_weigher.apply.nova_api import TASK
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.apply.outcomes import Result
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.run import Run
from rp_weigher.apply.run import where_to_look
from rp_weigher.planner.plan import START
from rp_weigher.planner.plan import STOP

# How often a run asks for a server to be started.
START_ATTEMPTS = 3

_WANTED = {STOP: 'stopped', START: 'active'}


def stop(run: Run, entries: Sequence[Entry]) -> None:
    """Those that are not stopped afterwards keep their host from service."""
    _switch(run, [run.progress.latest(entry) for entry in entries])


def start_again(run: Run, only_serviced: bool = False) -> None:
    """All that it has stopped, but none whose host is in mid service."""
    progress = run.progress
    serviced, in_service = progress.serviced(), progress.in_service()

    def is_due(entry: Entry) -> bool:
        host = entry.step.source
        return host in serviced or not (only_serviced or host in in_service)

    stops = progress.tried(STOP)
    _switch(run, [entry for entry in stops if entry.result is Result.STARTED])
    for _ in range(START_ATTEMPTS):
        owed = [
            entry
            if entry.result is Result.STARTED
            else dataclasses.replace(entry, outcome=Outcome.LEFT)
            for entry in filter(is_due, progress.starts_owed())
        ]
        _switch(run, owed)
    owed = progress.starts_owed()
    for entry in progress.entries():
        is_left = entry.step.kind == START and entry.result is Result.LEFT
        if is_left and entry.step.source in serviced and entry not in owed:
            run.record(entry, Outcome.NOT_STOPPED)


def _switch(run: Run, entries: Sequence[Entry]) -> None:
    """All at once. One that is overdue stays started."""
    deadline = timing.now() + max(run.timeout, 2 * timing.PATIENCE)
    while entries := [
        entry
        for entry in (_advance(run, each) for each in entries)
        if entry.result in (Result.LEFT, Result.STARTED)
    ]:
        if timing.now() > deadline:
            return
        timing.pause()


def _advance(run: Run, entry: Entry) -> Entry:
    step = entry.step
    if entry.result not in (Result.LEFT, Result.STARTED):
        return entry
    if not (server := run.nova.server(step.uuid)):
        return run.record(entry, Outcome.DELETED)
    state, is_asked = server[STATE], entry.result is Result.STARTED
    if server[TASK] and (is_asked or step.kind == START):
        return entry
    if is_asked:
        if state == _WANTED[step.kind]:
            return run.record(entry, Outcome.DONE)
        if entry.outcome is Outcome.ACCEPTED:
            return run.record(entry, Outcome.FAILED, where_to_look(step))
        if timing.now() - entry.began > timing.PATIENCE:
            return run.record(entry, Outcome.NOT_BEGUN)
        return entry
    if state == _WANTED[step.kind]:
        return run.record(entry, Outcome.NOT_NEEDED, state)
    if step.kind == START and state != 'stopped':
        return run.record(entry, Outcome.OTHER_STATE, state)
    obstacle = run.obstacle(step, server)
    if step.kind == STOP and obstacle:
        return run.record(entry, *obstacle)
    return run.request(entry)

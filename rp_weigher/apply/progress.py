"""What has been done of a plan, kept on disk so that any run can go on.

An entry is written before the thing that it tells of is started.
"""

from collections.abc import Callable, Iterator
import contextlib
import dataclasses
import fcntl
import json
import os
import pathlib
from typing import IO, Any

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.apply import timing
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.apply.outcomes import Result
from rp_weigher.documents import schema
from rp_weigher.documents import typed
from rp_weigher.planner import saved
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import START
from rp_weigher.planner.plan import STOP
from rp_weigher.planner.plan import Step

VERSION = 2


@dataclasses.dataclass(frozen=True)
class HostBefore:
    """A host as its service began, by which a restart can be told."""

    service_id: str
    disabled_reason: str | None = None
    uptime: str | None = None


@dataclasses.dataclass(frozen=True)
class Entry:
    # Of the saved plan, or of one that has replaced its rest.
    plan_id: str
    number: typed.Count
    step: Step
    outcome: Outcome = Outcome.LEFT
    detail: str = ''
    # When its request was sent or its command started.
    began: typed.Time = 0.0
    # For a move: the server's last migration before it.
    since: str | None = None
    # For an evacuation: whether the server is to end stopped.
    ends_stopped: bool = False
    # The rest are for a service.
    before: HostBefore | None = None
    # Whether Nova has had the host down since then.
    was_down: bool = False
    is_by_hand: bool = False
    # Whether a check has begun, which a later run must not leave out.
    needs_check: bool = False

    @property
    def result(self) -> Result:
        return self.outcome.result

    @property
    def is_met(self) -> bool:
        """Whether the steps that wait for it can go ahead."""
        return self.outcome in (Outcome.DONE, Outcome.DELETED)


@dataclasses.dataclass
class State:
    """What a later run must know, and belongs to no step."""

    # The hosts that it has disabled, and must enable again.
    disabled: set[str] = dataclasses.field(default_factory=set)
    # Those of ``plan --enable`` that it has enabled.
    enabled: set[str] = dataclasses.field(default_factory=set)
    # The last --until.
    until: typed.Time | None = None


@dataclasses.dataclass(frozen=True)
class _StoredEntry(Entry):
    # msgspec reads no enum of tuples. The key ``result`` has its name.
    outcome: Any = None


class Progress:
    """Reading it changes nothing. Only the holder of the lock may write."""

    def __init__(self, plan: saved.SavedPlan, directory: pathlib.Path) -> None:
        # As it was approved, and as it is being followed.
        self.approved = self.plan = plan
        self.directory, self.state = directory, State()
        self._journal = directory / 'journal.jsonl'
        self._rest, self._end = directory / 'rest.json', directory / 'finished'
        self._state = directory / 'state.json'
        self._entries: dict[tuple[str, int], Entry] = {}
        if self._rest.exists():
            self.plan = saved.load(str(self._rest))
        if self._state.exists():
            text = files.read(str(self._state), saved.MAX_MIB)
            self.state = _parse(text, _read_state, self._state, 1)
        if self._journal.exists():
            self._read_journal()

    @property
    def is_finished(self) -> bool:
        return self._end.exists()

    def finish(self) -> None:
        with files.explaining('write', str(self._end)):
            self._end.touch()

    def is_being_carried_out(self) -> bool:
        """By another process."""
        try:
            with (self.directory / 'lock').open() as lock:
                return not try_lock(lock, fcntl.LOCK_SH)
        except OSError:
            return False

    def entries(self) -> list[Entry]:
        """One for each step of the plan that is being followed."""
        plan = self.plan
        return [
            self._entries.get((plan.id, n)) or Entry(plan.id, n, step)
            for n, step in enumerate(plan.steps, 1)
        ]

    def latest(self, entry: Entry) -> Entry:
        return self._entries.get((entry.plan_id, entry.number), entry)

    def tried(self, *kinds: str) -> list[Entry]:
        """Of every plan, the oldest first. With no kinds, of any."""
        return [
            entry
            for entry in self._entries.values()
            if entry.result is not Result.LEFT
            and (not kinds or entry.step.kind in kinds)
        ]

    def history(self) -> list[Entry]:
        """What was tried of the plans before it, and then its own."""
        earlier = [e for e in self.tried() if e.plan_id != self.plan.id]
        return earlier + self.entries()

    def serviced(self) -> set[str]:
        return {e.step.source for e in self.tried(SERVICE) if e.is_met}

    def in_service(self) -> set[str]:
        """The hosts whose service has begun, and not ended well."""
        return {e.step.source for e in self.tried(SERVICE)} - self.serviced()

    def moves_under_way(self) -> list[Entry]:
        return [e for e in self.tried(*MOVES) if e.result is Result.STARTED]

    def starts_owed(self) -> list[Entry]:
        """For the servers that it has stopped, and not yet started."""
        entries = self.entries()
        stopped = {
            (entry.step.uuid, entry.step.wave)
            for entry in entries
            if entry.step.kind == STOP
            and entry.result in (Result.STARTED, Result.DONE)
        }
        return [
            entry
            for entry in entries
            if entry.step.kind == START
            and (entry.step.uuid, entry.step.wave) in stopped
            and (
                entry.result not in (Result.DONE, Result.SKIPPED)
                or entry.outcome is Outcome.NOT_BEGUN
            )
        ]

    def record(self, entry: Entry) -> None:
        with (
            files.explaining('write', str(self._journal)),
            self._journal.open('a') as file,
        ):
            print(_dumps(entry), file=file, flush=True)
            os.fsync(file.fileno())
        self._entries[entry.plan_id, entry.number] = entry

    def save_state(self) -> None:
        with files.writing(str(self._state)) as file:
            print(_dumps(self.state), file=file)

    def replace_rest(self, plan: saved.SavedPlan) -> None:
        with files.writing(str(self._rest)) as file:
            file.write(saved.dumps(plan))
        self.plan = plan

    def drop_cut_line(self) -> None:
        """A line that was cut short tells of nothing that was started."""
        if self._journal.exists():
            with files.explaining('write', str(self._journal)):
                whole = self._journal.read_bytes().rfind(b'\n') + 1
                if whole < self._journal.stat().st_size:
                    os.truncate(self._journal, whole)

    def _read_journal(self) -> None:
        text = files.read(str(self._journal), saved.MAX_MIB)
        # Version 1 has no times, but nothing began after its last line.
        written = self._journal.stat().st_mtime
        for number, line in enumerate(text.split('\n')[:-1], 1):
            entry = _parse(line, _read_entry, self._journal, number)
            entry = dataclasses.replace(entry, began=entry.began or written)
            self._entries[entry.plan_id, entry.number] = entry


def read(path: str) -> Progress:
    """Of the plan in this file, whether or not it is running. Raises Error."""
    plan = saved.load(path)
    return Progress(plan, _directory(path, plan))


@contextlib.contextmanager
def opened(path: str) -> Iterator[Progress]:
    """Of the plan in this file, for one run at a time. Raises Error."""
    plan = saved.load(path)
    directory = _directory(path, plan)
    with files.explaining('write', str(directory)):
        directory.mkdir(parents=True, exist_ok=True)
        lock = (directory / 'lock').open('a')
    with lock:
        # --status holds it for an instant.
        if not timing.wait_for(lambda: try_lock(lock), timing.POLL / 2):
            raise exceptions.Error(
                f'another run is carrying out {path}: wait for it to end, or '
                f'watch it with --status'
            )
        progress = Progress(plan, directory)
        progress.drop_cut_line()
        yield progress


def try_lock(file: IO[str], mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _directory(path: str, plan: saved.SavedPlan) -> pathlib.Path:
    return pathlib.Path(f'{os.path.realpath(path)}.progress', plan.id)


def _dumps(record: Entry | State) -> str:
    document = {'version': VERSION} | typed.to_json(record)
    if outcome := document.pop('outcome', None):
        document['result'] = outcome.name.lower()
    return json.dumps(document, default=typed.to_json)


def _read_entry(document: Any) -> Entry:
    fields = dict(vars(typed.read(document, _StoredEntry)))
    fields['outcome'] = Outcome[str(document.get('result', 'left')).upper()]
    return Entry(**fields)


def _read_state(document: Any) -> State:
    return typed.read(document, State)


def _parse(
    text: str, read: Callable[[Any], Any], path: pathlib.Path, line: int
) -> Any:
    try:
        document = json.loads(text)
        if isinstance(document, dict):
            with exceptions.naming(str(path)):
                schema.refuse_newer(document, 'progress', VERSION)
        return read(document)
    except (KeyError, ValueError, RecursionError) as error:
        raise exceptions.Error(
            f'{path} is damaged at line {line}: {error!s:.300}; restore it, '
            f'or make a new plan for what is left'
        ) from None

"""What has been done of a plan, kept on disk so that any run can go on.

An entry is written before the thing that it tells of is started.
"""

from collections.abc import Iterator
import contextlib
import dataclasses
import fcntl
import json
import os
import pathlib

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.planner import saved
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import Step

DONE, FAILED, SKIPPED, LEFT = 'done', 'failed', 'skipped', 'left'
STARTED, WAITING = 'started', 'waiting'


@dataclasses.dataclass(frozen=True)
class Entry:
    # Of the saved plan, or of one that has replaced its rest.
    plan_id: str
    number: int
    step: Step
    result: str = LEFT
    detail: str = ''
    # For a move: the server's last migration before it.
    since: str | None = None


_read_entry = saved.CODEC.reader(Entry)


class Progress:
    def __init__(self, plan: saved.SavedPlan, directory: pathlib.Path) -> None:
        # As it was approved, and as it is being followed.
        self.approved = self.plan = plan
        self.directory = directory
        self._journal = directory / 'journal.jsonl'
        self._rest, self._end = directory / 'rest.json', directory / 'finished'
        self._entries: dict[tuple[str, int], Entry] = {}
        if self._rest.exists():
            self.plan = saved.load(str(self._rest))
        if self._journal.exists():
            self._read_journal()

    @property
    def is_finished(self) -> bool:
        return self._end.exists()

    def finish(self) -> None:
        with files.explaining('write', str(self._end)):
            self._end.touch()

    def entries(self) -> list[Entry]:
        """One for each step of the plan that is being followed."""
        plan = self.plan
        return [
            self._entries.get((plan.id, n)) or Entry(plan.id, n, step)
            for n, step in enumerate(plan.steps, 1)
        ]

    def history(self) -> list[Entry]:
        """What was tried of the plans before it, and then its own."""
        entries = self._entries.values()
        return [
            e for e in entries if e.plan_id != self.plan.id
        ] + self.entries()

    def serviced(self) -> set[str]:
        return {
            entry.step.source
            for entry in self._entries.values()
            if (entry.step.kind, entry.result) == (SERVICE, DONE)
        }

    def record(self, entry: Entry, result: str, detail: str = '') -> Entry:
        entry = dataclasses.replace(entry, result=result, detail=detail)
        line = json.dumps(entry, default=saved.CODEC.to_json)
        with (
            files.explaining('write', str(self._journal)),
            self._journal.open('a') as file,
        ):
            print(line, file=file, flush=True)
            os.fsync(file.fileno())
        self._entries[entry.plan_id, entry.number] = entry
        return entry

    def replace_rest(self, plan: saved.SavedPlan) -> None:
        with files.writing(str(self._rest)) as file:
            file.write(saved.dumps(plan))
        self.plan = plan

    def _read_journal(self) -> None:
        path = str(self._journal)
        whole, end, _ = files.read(path, saved.MAX_MIB).rpartition('\n')
        # A line that was cut short tells of nothing that was started.
        with files.explaining('write', path):
            os.truncate(path, self._journal.read_bytes().rfind(b'\n') + 1)
        for number, line in enumerate(whole.split('\n') if end else (), 1):
            try:
                entry = _read_entry(json.loads(line))
            except (ValueError, RecursionError):
                raise exceptions.Error(
                    f'{path} is damaged at line {number}: restore it, or '
                    f'make a new plan for what is left'
                ) from None
            self._entries[entry.plan_id, entry.number] = entry


@contextlib.contextmanager
def opened(path: str) -> Iterator[Progress]:
    """Of the plan in this file, for one run at a time. Raises Error."""
    plan = saved.load(path)
    directory = pathlib.Path(f'{os.path.realpath(path)}.progress', plan.id)
    with files.explaining('write', str(directory)):
        directory.mkdir(parents=True, exist_ok=True)
        lock = (directory / 'lock').open('a')
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise exceptions.Error(
                f'another run is carrying out {path}: wait for it to end'
            ) from None
        yield Progress(plan, directory)

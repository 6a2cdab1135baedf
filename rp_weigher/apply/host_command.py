"""The run of one of the operator's commands for one host."""

from collections.abc import Sequence
import enum
import pathlib
import subprocess
import sys
from urllib import parse

from rp_weigher import files
from rp_weigher.apply import command_runner
from rp_weigher.apply import progress


class State(enum.Enum):
    NOT_STARTED = enum.auto()
    RUNNING = enum.auto()
    # It began, and its runner was killed or its machine went down.
    LOST = enum.auto()


class HostCommand:
    def __init__(
        self, directory: pathlib.Path, host: str, suffix: str = ''
    ) -> None:
        name = parse.quote(host, safe='') + suffix
        self._host, self._status = host, directory / f'{name}.status'
        self.log = directory / f'{name}.log'
        self._process: subprocess.Popen[bytes] | None = None

    def state(self) -> State | int:
        """Or else its exit status."""
        with files.explaining('write', str(self._status)):
            file = self._status.open('a+')
        with file:
            if not progress.try_lock(file):
                return State.RUNNING
            file.seek(0)
            words = file.read().split()
        if self._process:
            self._process.wait()
        if not words:
            return State.LOST if self._process else State.NOT_STARTED
        return (
            State.LOST
            if words[-1] == command_runner.STARTED
            else int(words[-1])
        )

    def start(self, command: Sequence[str]) -> None:
        """In a session of its own, so that Ctrl-C does not cut it short."""
        with (
            files.explaining('write', str(self.log)),
            self._status.open('a') as status,
            self.log.open('a') as log,
        ):
            if progress.try_lock(status):
                status.truncate(0)
                program = [sys.executable, '-I', command_runner.__file__]
                self._process = subprocess.Popen(
                    [*program, str(status.fileno()), *command, self._host],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[status.fileno()],
                    start_new_session=True,
                )

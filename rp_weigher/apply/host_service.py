"""One host's service: its command, its return, and then its check."""

from collections.abc import Sequence
import contextlib
import dataclasses
import functools
import re

from rp_weigher.apply import timing
from rp_weigher.apply.host_command import HostCommand
from rp_weigher.apply.host_command import State
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.apply.outcomes import Result
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.progress import HostBefore
from rp_weigher.apply.run import Run
from rp_weigher.clients import service
from rp_weigher.clients.service import Json

# A compute service that reports so often after the command has ended is not
# about to go down. That takes a minute at Nova's default report_interval.
STEADY_REPORTS = 7

_UPTIME = re.compile(
    r'\bup\s+(?:(?P<days>\d+)\s+days?(?:\(s\))?,\s*)?'
    r'(?:(?P<hours>\d+):(?P<rest>\d+)|(?P<minutes>\d+)\s+min)'
)
# It counts whole minutes, and Nova may show a reading that is a minute old.
_MARGIN_SECONDS = 120


class HostService:
    def __init__(self, run: Run, entry: Entry) -> None:
        self._run, self._nova = run, run.nova
        self.entry, self.host = entry, entry.step.source
        directory = run.progress.directory
        self._command = HostCommand(directory, self.host)
        self._check = HostCommand(directory, self.host, '@check')
        self._is_checking = self._check.state() is State.RUNNING
        self._deadline = timing.now() + run.timeout
        # Its service's updated_at: as the command ended, and each one since.
        self._reports: list[str | None] = []
        # An earlier run was killed just before it started the command.
        if entry.outcome is Outcome.STARTED and self.is_due:
            self._record(Outcome.LEFT)

    @property
    def is_by_hand(self) -> bool:
        """Whether the operator has said that it is serviced."""
        return self._command.state() is not State.RUNNING and (
            self.entry.is_by_hand or self.host in self._run.serviced
        )

    @property
    def is_due(self) -> bool:
        """Whether its work is yet to begin, so that it must be empty now."""
        if self.entry.result is Result.LEFT:
            return True
        state = self._command.state()
        # A failure is shown once before the command is run again.
        has_failed = self.entry.result is not Result.STARTED and (
            isinstance(state, int) and state != 0
        )
        return not self.is_by_hand and (
            state is State.NOT_STARTED or has_failed
        )

    def read_before(self, found: Json, nodes: Sequence[Json]) -> HostBefore:
        try:
            text = self._run.patiently(self._uptime, nodes)
        except service.Unavailable:
            text = None
        return HostBefore(found['id'], found['disabled_reason'], text)

    def give_up(self) -> None:
        """For one that is due, but not empty.

        Once work may have begun on it, a new plan must not enable it.
        """
        if self.entry.result is not Result.LEFT:
            self._record(Outcome.NOT_EMPTY)

    def begin(self, before: HostBefore) -> None:
        """For one that is due, and has been found empty and disabled."""
        run = self._run
        self.entry = dataclasses.replace(
            self.entry, before=before, began=timing.now(), was_down=False
        )
        if self.is_by_hand:
            self.resume()
        elif run.command:
            self._record(Outcome.STARTED)
            self._command.start(run.command)
            self._deadline = timing.now() + run.timeout
        else:
            self._record(Outcome.WAITING)

    def resume(self) -> None:
        """For one that is not due."""
        self._deadline = timing.now() + self._run.timeout
        is_excused = self._run.check or self.host in self._run.serviced
        if self.entry.needs_check and not is_excused:
            self._record(Outcome.CHECK_FAILED, self._check.log, self.host)
        elif self.is_by_hand:
            self.entry = dataclasses.replace(self.entry, is_by_hand=True)
            self._record(Outcome.BY_HAND)
        else:
            self._record(Outcome.STARTED)

    def look(self, found: Json | None) -> None:
        """``found`` is its compute service, which a reinstall deletes."""
        if found:
            self._keep_disabled(found)
        if not (found and found['state'] == 'up'):
            self._note_down()
        if self._is_checking:
            self._look_at_check()
            return
        state = 0 if self.entry.is_by_hand else self._command.state()
        if state is State.LOST:
            self._record(Outcome.COMMAND_LOST, self._command.log, self.host)
        elif isinstance(state, State):
            self._wait(Outcome.COMMAND_RUNNING, 'command', self._run.timeout)
        elif state:
            self._record(Outcome.COMMAND_FAILED, state, self._command.log)
        else:
            self._look_for_return(found)

    def _look_for_return(self, found: Json | None) -> None:
        run = self._run
        report = found['updated_at'] if found else None
        if not self._reports:
            self._reports = [report]
            self._deadline = timing.now() + run.timeout
            what = 'report' if run.check or self.is_by_hand else 'restart'
            run.say(f'Waiting for {self.host} to {what}.')
        elif not found or found['state'] != 'up':
            self._reports = [report]
        elif report != self._reports[-1]:
            self._reports.append(report)
            if self._is_back(found):
                self._begin_check()
                return
        if len(self._reports) > 1:
            self._wait(Outcome.NOT_RESTARTED, run.timeout, self.host)
        else:
            self._wait(Outcome.NOT_BACK, run.timeout)

    def _is_back(self, found: Json) -> bool:
        """Nova has a host up for a while after it has stopped."""
        entry, before = self.entry, self.entry.before
        is_steady = len(self._reports) > STEADY_REPORTS
        return (
            entry.is_by_hand
            or bool(before and before.service_id != found['id'])
            or (is_steady and bool(entry.was_down or self._run.check))
            or self._has_rebooted()
        )

    def _has_rebooted(self) -> bool:
        before = self.entry.before
        try:
            now = self._uptime(self._nodes)
        except service.Unavailable:
            return False
        return shows_reboot(
            before.uptime if before else None,
            now,
            timing.now() - self.entry.began,
        )

    @functools.cached_property
    def _nodes(self) -> list[Json]:
        return self._nova.nodes()[self.host]

    def _uptime(self, nodes: Sequence[Json]) -> str | None:
        return self._nova.uptime(nodes[0]['id']) if nodes else None

    def _note_down(self) -> None:
        if not self.entry.was_down:
            self.entry = dataclasses.replace(self.entry, was_down=True)
            self._run.progress.record(self.entry)

    def _keep_disabled(self, found: Json) -> None:
        """A host that is reinstalled comes back enabled."""
        before = self.entry.before
        if (
            before
            and before.service_id != found['id']
            and found['status'] == 'enabled'
            and not self.entry.is_by_hand
        ):
            reason = before.disabled_reason
            fields = {'disabled_reason': reason} if reason else {}
            # Nova refuses this until the host is mapped to its cell.
            with contextlib.suppress(service.NotFound):
                self._nova.change_service(
                    found['id'], status='disabled', **fields
                )

    def _begin_check(self) -> None:
        if not self._run.check:
            self._record(Outcome.DONE)
            return
        self.entry = dataclasses.replace(self.entry, needs_check=True)
        self._record(Outcome.CHECKING)
        self._check.start(self._run.check)
        self._is_checking = True
        self._deadline = timing.now() + self._run.timeout

    def _look_at_check(self) -> None:
        state = self._check.state()
        if state is State.RUNNING:
            self._wait(Outcome.COMMAND_RUNNING, 'check', self._run.timeout)
        elif state == 0:
            self._record(Outcome.DONE)
        else:
            self._record(Outcome.CHECK_FAILED, self._check.log, self.host)

    def _wait(self, failure: Outcome, *facts: object) -> None:
        if timing.now() > self._deadline:
            self._record(failure, *facts)

    def _record(self, outcome: Outcome, *facts: object) -> None:
        self.entry = self._run.record(self.entry, outcome, *facts)


def uptime_seconds(text: str | None) -> int | None:
    if not (found := _UPTIME.search(text or '')):
        return None
    days, hours, rest, minutes = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + rest + minutes) * 60


def shows_reboot(before: str | None, now: str | None, elapsed: float) -> bool:
    """From two outputs of ``uptime`` that are ``elapsed`` seconds apart."""
    up = uptime_seconds(now)
    # Nova keeps showing the last reading of a host that has gone down.
    if up is None or now == before:
        return False
    return up < max(uptime_seconds(before) or 0, elapsed - _MARGIN_SECONDS)

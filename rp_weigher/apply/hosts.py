"""Disables a wave's hosts, has them serviced, and enables them again."""

from collections.abc import Callable, Collection, Sequence
import time

from rp_weigher.apply import nova_api
from rp_weigher.apply import progress
from rp_weigher.apply.host_command import HostCommand
from rp_weigher.apply.host_command import State
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.run import Halt
from rp_weigher.apply.run import Run
from rp_weigher.clients import compute

_BY_HAND = 'serviced by hand'


class Hosts:
    def __init__(self, run: Run) -> None:
        self._run, self._nova = run, run.nova
        # Nova keeps this, so any later run knows which hosts to enable.
        self._reason = f'rp-weigher apply {run.progress.approved.id}'
        # As last seen, so that it can be told when Nova no longer answers.
        self.left_disabled: set[str] = set()

    def disabled(self) -> list[str]:
        """By this plan."""
        services = self._nova.services()
        return sorted(
            host for host in services if self._is_ours(services[host])
        )

    def disable_only(self, hosts: Collection[str]) -> None:
        """The others that this plan has disabled are enabled."""
        for host, each in self._nova.services().items():
            if self._is_ours(each):
                self.left_disabled.add(host)
            if host in hosts and each['status'] == 'enabled':
                self.left_disabled.add(host)
                self._nova.change_service(
                    each['id'], status='disabled', disabled_reason=self._reason
                )
                self._run.say(f'Disabled {host}.')
            elif host not in hosts:
                self._enable(each)

    def wait_for_tasks(self, hosts: Collection[str]) -> None:
        """Such as a boot that was scheduled just before the host's turn."""
        self._run.wait_a_while(
            lambda: (
                not any(
                    server[nova_api.TASK]
                    for host in hosts
                    for server in self._nova.servers_on(host)
                )
            )
        )

    def service(self, entries: Sequence[Entry]) -> bool:
        """False if one of the hosts is not empty. Raises Halt."""
        run = self._run
        entries = [e for e in entries if e.result != progress.DONE]
        new = [e for e in entries if e.result == progress.LEFT]
        if new:
            # The scheduler may be about to claim on a host that it has just
            # seen enabled.
            run.pause()
            self.wait_for_tasks([entry.step.source for entry in new])
        is_empty = all(self._is_empty(entry.step.source) for entry in new)
        if not is_empty:
            # Those that an earlier run began must still be seen through.
            entries = [e for e in entries if e.result != progress.LEFT]
        services = [_Service(run, entry) for entry in entries]
        for each in services:
            each.begin(self._is_empty)
        while going := [
            s for s in services if s.entry.result == progress.STARTED
        ]:
            run.pause()
            now = self._nova.services()
            for each in going:
                if each.is_back(now.get(each.host)):
                    # In the other order, a run that was killed in between
                    # would have the next one disable the host again.
                    each.entry = run.record(each.entry, progress.DONE)
                    self._enable(now[each.host])
        _halt_unless_done([each.entry for each in services])
        return is_empty

    def _is_empty(self, host: str) -> bool:
        nodes = self._run.progress.approved.hosts
        is_used = self._nova.servers_on(host) or any(
            self._run.placement.has_consumers(uuid)
            for uuid in nodes
            if nodes[uuid] == host
        )
        if is_used:
            self._run.say(f'{host} is not empty.')
        return not is_used

    def _is_ours(self, service: compute.Json) -> bool:
        return bool(service['disabled_reason'] == self._reason)

    def _enable(self, service: compute.Json) -> None:
        if self._is_ours(service):
            self._nova.change_service(service['id'], status='enabled')
            self.left_disabled.discard(service['host'])
            self._run.say(f'Enabled {service["host"]}.')


class _Service:
    """Of one host: the command, and then its compute service's return."""

    def __init__(self, run: Run, entry: Entry) -> None:
        self._run, self.entry, self.host = run, entry, entry.step.source
        self._command = HostCommand(run.progress.directory, self.host)
        self._began = time.monotonic()
        # The service's last report when the command had ended.
        self._reports: list[str | None] = []

    def begin(self, is_empty: Callable[[str], bool]) -> None:
        run, entry, state = self._run, self.entry, self._command.state()
        by_hand = entry.detail == _BY_HAND or self.host in run.serviced
        by_hand |= entry.result == progress.WAITING and not run.command
        # A failure is shown once before the command is run again.
        is_due = state is State.NOT_STARTED or (
            entry.result == progress.FAILED
            and isinstance(state, int)
            and state
        )
        if by_hand and state is not State.RUNNING:
            self.entry = run.record(entry, progress.STARTED, _BY_HAND)
        elif not is_due:
            self.entry = run.record(entry, progress.STARTED)
        elif entry.result != progress.LEFT and not is_empty(self.host):
            self._fail('it is no longer empty: move its servers off it')
        elif run.command:
            self.entry = run.record(entry, progress.STARTED)
            self._command.start(run.command)
        else:
            self.entry = run.record(entry, progress.WAITING, 'service it now')

    def is_back(self, service: compute.Json | None) -> bool:
        state = 0 if self.entry.detail == _BY_HAND else self._command.state()
        log = self._command.log
        if state is State.LOST:
            self._fail(
                f'the end of its command was not recorded: read {log}, finish '
                f'the work by hand, and run again with --serviced {self.host}'
            )
        elif isinstance(state, int) and state:
            self._fail(f'its command exited with {state}: read {log}')
        elif state == 0 and service:
            # Nova shows a service as up for a while after it has stopped.
            if not self._reports:
                self._reports = [service['updated_at']]
                self._began = time.monotonic()
            if service['state'] == 'up' and (
                service['updated_at'] not in self._reports
            ):
                return True
        if time.monotonic() - self._began > self._run.timeout:
            late = 'its compute service is not back'
            if state is State.RUNNING:
                late = 'its command is still running'
            self._fail(f'{late} after {self._run.timeout} seconds')
        return False

    def _fail(self, why: str) -> None:
        self.entry = self._run.record(self.entry, progress.FAILED, why)


def _halt_unless_done(entries: Sequence[Entry]) -> None:
    def named(result: str) -> str:
        return ', '.join(e.step.source for e in entries if e.result == result)

    if failed := named(progress.FAILED):
        raise Halt(
            f'the service of {failed} failed: mend the cause, and run it again'
        )
    if waiting := named(progress.WAITING):
        raise Halt(
            f'these hosts are empty and disabled: {waiting}. Service them, '
            f'and then run it again'
        )

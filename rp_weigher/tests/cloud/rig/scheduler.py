"""nova-scheduler with its workers, handled as an operator would."""

import re
import signal

from rp_weigher.tests.cloud.rig import launch
from rp_weigher.tests.cloud.rig import processes

MODES = ('threading', 'eventlet')
STOCK = 'nova.scheduler.weights.all_weighers'
WITH_PLUGIN = f'{STOCK},rp_weigher.all_weighers'
WORKERS = 2

_DECISION = re.compile(
    r'^\S+ \S+ (?P<worker>\d+) INFO rp_weigher\S+ .* '
    r'server (?P<server>\S+) goes to (?P<host>[^\s,]+)'
    r'(?: \((?P<weight>\S+)\))?, .*',
    re.MULTILINE,
)
_COMPLAINT = re.compile(
    r'^\S+ \S+ \d+ (?:WARNING|ERROR) rp_weigher.*', re.MULTILINE
)


class Scheduler:
    def __init__(self, supervisor, nova_arguments):
        self._supervisor = supervisor
        self.config_file = supervisor.directory / 'scheduler.conf'
        self.command = launch.command(
            'nova-scheduler',
            *nova_arguments,
            '--config-file',
            self.config_file,
        )
        self.process = None
        self.worker_count = WORKERS
        self._mode = None
        # What it was started with, until a signal disturbs it.
        self._pristine = None

    def run(self, mode='threading', **options):
        """Restarts it, unless it already runs with just these options."""
        if self._pristine == (mode, options):
            return
        self.stop()
        self.configure(**options)
        self._mode = mode
        self.process = self._supervisor.start(
            'nova-scheduler',
            self.command,
            OS_NOVA_DISABLE_EVENTLET_PATCHING=mode == 'threading',
        )
        self._wait_for_workers()
        assert f'oslo_service.backend._{mode}' in self.process.log()
        self._pristine = mode, options

    def stop(self):
        process, self.process, self._pristine = self.process, None, None
        if process:
            self._supervisor.stop(process)

    def configure(self, **options):
        section = {'weight_classes': WITH_PLUGIN, **options}
        processes.write_ini(
            self.config_file,
            {
                'scheduler': {'workers': self.worker_count},
                'filter_scheduler': section,
            },
        )

    def sighup(self, **options):
        """Returns when every worker has the new options."""
        self._pristine = None
        self.configure(**options)
        old = self.workers()
        since = len(self.process.log())
        self.process.popen.send_signal(signal.SIGHUP)
        if self._mode == 'threading':
            # Here the parent reads the file, and replaces its workers.
            self._wait_for_workers(without=old)
        else:
            self._supervisor.wait(
                'the workers to read the file',
                lambda: all(
                    f' {worker.pid} INFO oslo_config.cfg '
                    in self.process.log()[since:]
                    for worker in old
                ),
            )

    def kill_worker(self):
        self._pristine = None
        victim = self.workers()[0]
        victim.kill()
        self._wait_for_workers(without=[victim])

    def workers(self):
        log = self.process.log()
        return [
            child
            for child in self.process.family()[1:]
            if re.search(rf' {child.pid} INFO .* Starting scheduler', log)
        ]

    def decisions(self, server):
        """What the plugin logged about a server, oldest first."""
        found = _DECISION.finditer(self.process.log())
        return [match for match in found if match['server'] == server]

    def complaints(self):
        return _COMPLAINT.findall(self.process.log())

    def _wait_for_workers(self, without=()):
        self._supervisor.wait(
            "the scheduler's workers",
            lambda: (
                not any(map(processes.is_alive, without))
                and len(self.workers()) == self.worker_count
            ),
        )

"""Runs cycles until it is told to stop."""

from collections.abc import Iterable
import itertools
import signal
import time

from oslo_log import log as logging

from rp_weigher import exceptions
from rp_weigher.clients import service
from rp_weigher.pressure import agent
from rp_weigher.pressure import writer

LOG = logging.getLogger(__name__)


class ProblemLog:
    """Logs a problem when it starts, not in every cycle."""

    def __init__(self) -> None:
        self._warnings: list[str] = []
        self._errors: list[str] = []

    def update(
        self, warnings: Iterable[str] | None, errors: Iterable[str]
    ) -> None:
        """Take ``warnings`` as None if the cycle ended too soon to know."""
        if warnings is not None:
            self._warnings = _log_new(
                logging.WARNING, warnings, self._warnings
            )
        had_errors = bool(self._errors)
        self._errors = _log_new(logging.ERROR, errors, self._errors)
        if had_errors and not self._errors:
            LOG.info('Working again')


def run(worker: agent.Agent, interval: float) -> list[str]:
    """Return what went wrong in clearing the traits at the end."""
    try:
        for number in writer.STOP_SIGNALS:
            signal.signal(number, signal.default_int_handler)
        # Log rotation sends this, and dying of it would leave traits behind.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        LOG.info('Started, with a cycle every %g s', interval)
        _run_cycles(worker, interval)
    except KeyboardInterrupt:
        for number in writer.STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
    LOG.info('Stopping')
    try:
        return worker.withdraw()
    except service.RequestError as error:
        return [f'traits may remain, so run again with --clear: {error}']


def _run_cycles(worker: agent.Agent, interval: float) -> None:
    problems = ProblemLog()
    has_worked = False
    while True:
        started = time.monotonic()
        try:
            report = worker.run_cycle()
        except exceptions.Error as error:
            # A mistake in the configuration shows at the first contact.
            # After that the same error is the cloud's, and may pass.
            is_mistake = isinstance(
                error, service.Refused | exceptions.ConfigError
            )
            if is_mistake and not has_worked:
                raise
            problems.update(None, [str(error)])
        else:
            has_worked = True
            problems.update(report.warnings, report.errors)
        # Even a cycle that overran leaves Placement some rest.
        time.sleep(max(interval / 10, started + interval - time.monotonic()))


def _log_new(
    level: int, messages: Iterable[str], known: list[str]
) -> list[str]:
    current = list(dict.fromkeys(messages))
    for message in itertools.filterfalse(known.__contains__, current):
        LOG.log(level, '%s', message)
    return current

"""Runs ``rp-weigher`` in a process that can be killed, on a clock of ours.

Each is forked from one that has imported Nova, which saves seconds a command.
"""

import importlib
import io
import multiprocessing
from multiprocessing import forkserver
import os
import sys
import time

from rp_weigher.cli import main
from rp_weigher.sandbox.nova import offline
from rp_weigher.tests import commands

_SECONDS_A_POLL, _REAL_SECONDS_A_POLL = 1, 0.1

_CONTEXT = multiprocessing.get_context('forkserver')


class Clock:
    """In place of the module ``time``. Only polls and tests move it."""

    def __init__(self):
        self._now = _CONTEXT.RawValue('d', int(time.time()))

    def time(self):
        return self._now.value

    monotonic = time

    def advance(self, seconds):
        self._now.value += seconds

    def sleep(self, _):
        time.sleep(_REAL_SECONDS_A_POLL)
        self.advance(_SECONDS_A_POLL)


class Command:
    def __init__(self, arguments, env, clock, stem, typed=''):
        self._paths = [stem.with_suffix(s) for s in ('.out', '.err')]
        self._process = _CONTEXT.Process(
            target=_run,
            args=([*map(str, arguments)], env, clock, self._paths, typed),
        )
        self._process.start()

    def kill(self):
        self._process.kill()

    def result(self):
        self._process.join(600)
        self._process.kill()
        texts = (path.read_text() for path in self._paths)
        result = commands.Result(self._process.exitcode, *texts)
        assert result.status is not None, f'it did not end: {result.err}'
        assert 'Traceback' not in result.err, result.err
        return result


def prepare():
    """Call it outside a test, since Nova's remove their temporary files."""
    _CONTEXT.set_forkserver_preload([f'{__package__}.preload'])
    forkserver.ensure_running()


def preload():
    offline.require_sim_extra('nova', 'placement', 'numpy')
    for name in (
        'openstack.config.loader',
        'placement.deploy',
        'rp_weigher.apply.engine',
        'rp_weigher.cli.apply',
        'rp_weigher.cli.plan',
    ):
        importlib.import_module(name)


def _run(arguments, env, clock, paths, typed):
    preload()
    env = commands.environment(env)
    os.environ.clear()
    os.environ.update(env)
    for name, module in sys.modules.items():
        if name.startswith('rp_weigher.apply.') and hasattr(module, 'time'):
            module.time = clock
    sys.stdin = io.StringIO(typed)
    with paths[0].open('w') as sys.stdout, paths[1].open('w') as sys.stderr:
        status = main.main(arguments)
    os._exit(status)

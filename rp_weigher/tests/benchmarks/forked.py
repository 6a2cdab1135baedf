"""Runs benchmarks as ``python -m`` does, but with Nova already imported."""

import contextlib
import gc
import multiprocessing
import runpy
import shlex
import sys
import traceback
from typing import NamedTuple
from unittest import mock

from rp_weigher.tests.cloud.rig import processes

_CONTEXT = multiprocessing.get_context('forkserver')
_CONTEXT.set_forkserver_preload([f'{__package__}.preload'])


class Result(NamedTuple):
    # None if it ended well.
    failure: str | None
    out: str


def run(lines, directory, shares_services=False):
    """One after another, in one new process. Returns a Result for each."""
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    process = _CONTEXT.Process(
        target=_run_all, args=(lines, directory, shares_services, sender)
    )
    process.start()
    sender.close()
    try:
        assert receiver.poll(processes.PATIENCE * len(lines)), 'it did not end'
        return receiver.recv()
    finally:
        process.kill()
        process.join()


def _run_all(lines, directory, shares_services, sender):
    with contextlib.ExitStack() as stack:
        if shares_services:
            # MariaDB and Placement take longer to start than a tiny run does.
            from benchmarks import services

            running = stack.enter_context(services.running())
            gc.freeze()
            shared = contextlib.nullcontext(running)
            stack.enter_context(
                mock.patch.object(services, 'running', lambda: shared)
            )
        results = [_run(line, directory / 'out') for line in lines]
    sender.send(results)


def _run(line, path):
    name, *sys.argv[1:] = shlex.split(line)
    failure = None
    with path.open('w') as out, contextlib.redirect_stdout(out):
        try:
            runpy.run_module(f'benchmarks.{name}', None, '__main__', True)
        except (Exception, SystemExit):
            failure = traceback.format_exc()
    return Result(failure, path.read_text())

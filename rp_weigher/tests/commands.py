"""Runs ``rp-weigher`` as an operator does, and makes its input files."""

import io
import json
import logging
import os
import pathlib
import subprocess
import sys
from typing import NamedTuple
import warnings

from rp_weigher.cli import main
from rp_weigher.cloud import snapshot

ENABLED = """\
[filter_scheduler]
weight_classes = nova.scheduler.weights.all_weighers,rp_weigher.all_weighers
"""

_SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
from rp_weigher.cli import main
sys.exit(main.main(sys.argv[2:]))
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    def refusal(self):
        """The one line that a failed command must have printed."""
        assert (self.status, self.out) == (1, '')
        [line] = self.err.splitlines()
        return line


def run(*arguments):
    """In this process."""
    root = logging.getLogger()
    handlers, level = root.handlers, root.level
    root.handlers = []
    app = main.App()
    app.stdout, app.stderr = io.StringIO(), io.StringIO()
    try:
        with warnings.catch_warnings():
            status = app.run(list(map(str, arguments)))
    finally:
        root.handlers = handlers
        root.setLevel(level)
    return Result(status, app.stdout.getvalue(), app.stderr.getvalue())


def environment(variables):
    """With no OS_* variable but these, and no clouds.yaml but theirs."""
    inherited = {k: v for k, v in os.environ.items() if k[:3] != 'OS_'}
    empty = str(pathlib.Path(__file__).with_name('no_clouds.yaml'))
    files = {'OS_CLIENT_CONFIG_FILE': empty, 'OS_CLIENT_SECURE_FILE': empty}
    return inherited | files | variables


def command_line(*arguments, without=''):
    return [sys.executable, '-c', _SCRIPT, without, *map(str, arguments)]


def spawn(*arguments, env=None, without='', typed=''):
    """In its own process, which cannot import the packages ``without``."""
    done = subprocess.run(
        command_line(*arguments, without=without),
        env=environment(env or {}),
        input=typed,
        capture_output=True,
        text=True,
        timeout=300,
    )
    return Result(done.returncode, done.stdout, done.stderr)


def write(path, text):
    path.write_text(text)
    return path


def save(cloud, path):
    return write(path, snapshot.dumps(cloud, '2026-01-01T00:00:00Z'))

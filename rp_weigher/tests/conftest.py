import gc
import importlib.util
import logging
import logging.handlers
import os
import random

import hypothesis
import pytest

from rp_weigher.sandbox.nova import offline
from rp_weigher.tests import shortcuts

# Nova's imports leave a large heap, which each full collection would walk.
gc.set_threshold(100_000, 20, 100)
offline.skip_route_lookup()
# The scheduler's default mode, on the releases that have a choice.
os.environ.setdefault('OS_NOVA_DISABLE_EVENTLET_PATCHING', 'true')
if importlib.util.find_spec('nova'):
    # It picks the mode, and must come before any other part of Nova.
    importlib.import_module('nova.tests.unit')
    shortcuts.check_each_schema_once()
    shortcuts.keep_sqlite_files_open()

hypothesis.settings.register_profile(
    'seeded',
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile('seeded')

# The packages that log in the scheduler.
SCHEDULERS = 'conf', 'nova_plugin', 'records'


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def same_draws(request):
    """Nova and the plugin draw from one state, which all tests share."""
    random.seed(request.node.nodeid)


@pytest.fixture
def check_errors(request):
    """After a fault of ours stock Nova takes over, and the test might pass.

    A test that expects one has the mark ``logs_error``, with its words.
    """

    def check(lines):
        marks = request.node.iter_markers('logs_error')
        # That is the answer to a bad flavor, and comes with a refusal.
        expected = ['Cannot enforce a hard rule']
        expected += [words for mark in marks for words in mark.args]
        for line in lines:
            if not any(words in line for words in expected):
                message = f'rp-weigher logged an error: {line}'
                pytest.fail(message, pytrace=False)

    return check


@pytest.fixture(autouse=True)
def no_unexpected_error(check_errors):
    errors = logging.handlers.BufferingHandler(10**9)
    errors.setLevel(logging.ERROR)
    logs = [logging.getLogger(f'rp_weigher.{name}') for name in SCHEDULERS]
    for log in logs:
        log.addHandler(errors)
    yield errors.buffer
    for log in logs:
        log.removeHandler(errors)
    check_errors(map(errors.format, errors.buffer))


@pytest.fixture
def explain(tmp_path):
    """Saves a cloud and a nova.conf, and explains on them."""
    # Not at the top: the tests of the package run without it installed.
    from rp_weigher.tests import commands

    def explain(cloud, *arguments, conf=commands.ENABLED, form='json'):
        return commands.run(
            *('explain', '-f', form, *arguments),
            *('--snapshot', commands.save(cloud, tmp_path / 'cloud.json')),
            *('--config-file', commands.write(tmp_path / 'nova.conf', conf)),
        )

    return explain

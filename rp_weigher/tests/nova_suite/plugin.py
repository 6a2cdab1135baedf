"""A pytest plugin that runs Nova's own functional tests with ours on.

Nova is imported only once its tests have chosen their concurrency mode.
"""

import functools
import logging
import logging.handlers

import pytest

from rp_weigher.sandbox.nova import offline
from rp_weigher.tests import shortcuts

WEIGHER = 'rp_weigher.ResourceProviderWeigher'
RAN_OUR_LOOP = ('rp_weigher', 'ran')
# By the end of a test's ID: why it fails with the plugin.
EXPECTED_FAILURES = {
    'VGPUTests::test_multiple_instance_create_filling_up_capacity': (
        'It expects the failure of Nova bug 1874664, which the plugin fixes.'
    ),
    'FillVirtualInterfaceListMigration::test_fill_vifs_migration': (
        'SQLite says that the database is locked, without the plugin too.'
    ),
}
# It patches _get_alternate_hosts, so we log an error and run Nova's loop.
CHANGES_THE_LOOP = 'test_anti_affinity_multi_create'

offline.skip_route_lookup()


def pytest_collection_finish():
    shortcuts.check_each_schema_once()
    shortcuts.keep_sqlite_files_open()


def pytest_collection_modifyitems(items):
    for item in items:
        for name, reason in EXPECTED_FAILURES.items():
            if item.nodeid.endswith(name):
                item.add_marker(pytest.mark.xfail(reason=reason))


@pytest.fixture(autouse=True)
def outside_a_checkout(monkeypatch):
    from nova import test
    from nova.api import wsgi

    from rp_weigher.tests.integration import nova_base

    start = functools.partialmethod(
        wsgi.Loader.__init__, config_path=nova_base.PASTE_CONFIG
    )
    monkeypatch.setattr(wsgi.Loader, '__init__', start)
    # It would delete what pytest keeps on the test case.
    monkeypatch.setattr(test.TestCase, '_clear_attrs', lambda _: None)
    with nova_base.allowing_noload():
        yield


@pytest.fixture(autouse=True)
def with_the_plugin(monkeypatch, record_property, request):
    import nova.conf
    from nova.scheduler import host_manager

    from rp_weigher.scoring.cycle import loop

    start, schedule = host_manager.HostManager.__init__, loop.schedule

    def starting(self):
        # Only now has the test chosen its weighers.
        named = nova.conf.CONF.filter_scheduler.weight_classes
        nova.conf.CONF.set_override(
            'weight_classes',
            list(dict.fromkeys([*named, WEIGHER])),
            'filter_scheduler',
        )
        start(self)

    def scheduling(*arguments):
        record_property(*RAN_OUR_LOOP)
        return schedule(*arguments)

    monkeypatch.setattr(host_manager.HostManager, '__init__', starting)
    monkeypatch.setattr(loop, 'schedule', scheduling)
    # After a fault of ours Nova's loop takes over, and the test would pass.
    errors = logging.handlers.BufferingHandler(1000)
    errors.setLevel(logging.ERROR)
    logging.getLogger('rp_weigher').addHandler(errors)
    yield
    logging.getLogger('rp_weigher').removeHandler(errors)
    logged = [record.getMessage() for record in errors.buffer]
    if request.node.name == CHANGES_THE_LOOP:
        logged = [line for line in logged if 'has been changed' not in line]
    assert logged == []


def pytest_sessionfinish(session):
    if reporter := session.config.pluginmanager.get_plugin('terminalreporter'):
        passed = reporter.stats.get('passed', ())
        count = sum(RAN_OUR_LOOP in each.user_properties for each in passed)
        reporter.write_line(f"\n{count} tests ran rp-weigher's loop.")
        if passed and not count:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

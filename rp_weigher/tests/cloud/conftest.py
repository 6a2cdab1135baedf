import contextlib
import os
import re
import signal
import threading

import pytest

from rp_weigher.tests.cloud.rig import agents
from rp_weigher.tests.cloud.rig import deployment
from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig import logs
from rp_weigher.tests.cloud.rig import nfv
from rp_weigher.tests.cloud.rig import operators
from rp_weigher.tests.cloud.rig import processes

_INTERRUPTED = threading.Event()


@pytest.fixture(scope='session')
def cloud(tmp_path_factory):
    # As Ctrl-C does, so that pytest tears the fixtures down.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        for variable in list(filter(processes.is_foreign, os.environ)):
            patch.delenv(variable)
        with deployment.running(tmp_path_factory.mktemp('cloud')) as cloud:
            hardware.install(cloud.api)
            yield cloud


@pytest.fixture(scope='session')
def error_log(cloud):
    return logs.ErrorLog(cloud.directory)


@pytest.fixture(autouse=True)
def no_service_logs_an_error(request, check_errors):
    """One that is logged between two tests fails the second."""
    # A test that needs no cloud must not start one.
    has_cloud = 'cloud' in request.fixturenames
    log = request.getfixturevalue('error_log') if has_cloud else None
    yield
    if log:
        check_errors(log.new_errors())


@pytest.fixture
def api(cloud):
    """Each test leaves an empty cloud, with no allocation leaked."""
    yield cloud.api
    if not _INTERRUPTED.is_set():
        cloud.api.delete_everything()
        cloud.supervisor.wait(
            'the allocations to go', lambda: not cloud.api.allocations()
        )


@pytest.fixture
def scheduler(cloud, request):
    """With the plugin and its defaults. A parameter chooses the mode."""
    cloud.scheduler.run(getattr(request, 'param', 'threading'))
    return cloud.scheduler


@pytest.fixture(scope='module')
def nfv_hosts(cloud):
    with cloud.with_nfv_hosts():
        yield


@pytest.fixture
def nfv_operator(cloud, nfv_hosts, api, tmp_path, monkeypatch):
    """Reads the databases, of a cloud that has only the NFV hosts enabled."""
    cloud.scheduler.run(enabled_filters=nfv.FILTERS)
    # If a server is deleted soon after a move, its node keeps its CPUs and
    # devices until the next audit. If it is deleted during an audit, the node
    # keeps the devices alone.
    cloud.supervisor.wait(
        'the compute nodes to be empty',
        lambda: cloud.hosts_with_usage().isdisjoint(nfv.HOSTS),
        every=1,
    )
    options = '--from-database', f'--config-file={cloud.pci_conf}'
    return operators.Operator(cloud, tmp_path, monkeypatch, *options)


@pytest.fixture
def start_agent(cloud):
    with contextlib.ExitStack() as stack:

        def start(host):
            agent = agents.Agent(cloud, host)
            stack.callback(agent.stop)
            return agent

        yield start


def pytest_keyboard_interrupt():
    _INTERRUPTED.set()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Adds each service's last errors to a failure."""
    report = yield
    if report.failed and (cloud := item.funcargs.get('cloud')):
        report.sections += [
            (str(service.path), '\n'.join(errors[-20:]))
            for service in cloud.supervisor.services
            if (errors := re.findall(r'.* ERROR .*', service.log()))
        ]
    return report

import contextlib

import pytest

from rp_weigher.tests import http_servers
from rp_weigher.tests import placement_server
from rp_weigher.tests.integration.pressure.rig import OTHERS
from rp_weigher.tests.integration.pressure.rig import Rig


@pytest.fixture(scope='package')
def shared_placement():
    with placement_server.PlacementServer() as server:
        yield server


@pytest.fixture
def cloud(shared_placement):
    yield shared_placement
    shared_placement.reset()


@pytest.fixture
def host(cloud):
    return cloud.add_provider('host1.example.test', {'VCPU': 1000}, OTHERS)


@pytest.fixture
def proxy(cloud):
    with http_servers.Proxy(cloud.url) as proxy:
        yield proxy


@pytest.fixture
def rig(tmp_path, proxy):
    with contextlib.closing(Rig(tmp_path, proxy.url)) as rig:
        yield rig


@pytest.fixture(scope='package')
def shared_monitoring(tmp_path_factory):
    directory = tmp_path_factory.mktemp('prometheus')
    with (
        http_servers.Exporter() as exporter,
        http_servers.run_prometheus(directory, exporter) as url,
    ):
        yield exporter, url


@pytest.fixture
def exporter(shared_monitoring):
    exporter, _ = shared_monitoring
    yield exporter
    exporter.remove()
    exporter.servers.clear()


@pytest.fixture
def prometheus_url(shared_monitoring):
    return shared_monitoring[1]

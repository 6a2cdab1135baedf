"""Load rises, the trait appears, boots go elsewhere, and then come back."""

from rp_weigher.tests.integration import nova_base

# isort: split
from nova import context
from nova.tests.functional import integrated_helpers
import pytest

from rp_weigher.tests import http_servers
from rp_weigher.tests.integration.pressure import rig


class LoopTestCase(
    nova_base.NovaTestMixin, integrated_helpers._IntegratedTestBase
):
    ADMIN_API = True
    microversion = 'latest'

    @pytest.fixture(autouse=True)
    def keep_fixtures(self, request, tmp_path):
        self.get_fixture = request.getfixturevalue
        self.directory = tmp_path

    def _setup_compute_service(self):
        # With far more room, host1 wins unless something speaks against it.
        self.flags(compute_driver='fake.MediumFakeDriver')
        self.flags(ram_allocation_ratio=1.0)
        self._start_compute('host2')
        self.flags(compute_driver='fake.FakeDriver')
        return self._start_compute('host1')

    def setUp(self):
        super().setUp()
        self.rig = rig.Rig(self.directory, self.placement_fixture.endpoint)
        self.provider = self._get_provider_uuid_by_name('host1')

    def boot(self):
        server = self._create_server(networks='none')
        return server['OS-EXT-SRV-ATTR:host']

    def traits(self):
        return set(self._get_provider_traits(self.provider))

    def play_loop(self, set_cpu_pressure):
        """Return where servers go before, during and after the pressure."""
        agent = self.rig.build()
        novas_traits = self.traits()
        hosts = []
        for load, expected in ((0, set()), (90, {rig.CPU}), (0, set())):
            set_cpu_pressure(load)
            expected |= novas_traits
            http_servers.wait_for(
                lambda e=expected: agent.run_cycle() and self.traits() == e
            )
            # nova-compute's own report must leave the trait alone.
            self.compute.manager.update_available_resource(
                context.get_admin_context()
            )
            self.assertEqual(expected, self.traits())
            hosts.append(self.boot())
        return hosts


class TestWholeLoop(LoopTestCase):
    def test_psi(self):
        hosts = self.play_loop(lambda load: self.rig.set_load(cpu=load))
        self.assertEqual(['host1', 'host2', 'host1'], hosts)

    def test_prometheus(self):
        exporter = self.get_fixture('exporter')
        self.rig.use_prometheus(self.get_fixture('prometheus_url'))
        exporter.set_load('host2')
        hosts = self.play_loop(lambda cpu: exporter.set_load('host1', cpu))
        self.assertEqual(['host1', 'host2', 'host1'], hosts)


class TestStockNova(LoopTestCase):
    WEIGHT_CLASSES = nova_base.STOCK

    def test_keeps_filling_the_struggling_host(self):
        hosts = self.play_loop(lambda load: self.rig.set_load(cpu=load))
        self.assertEqual(['host1'] * 3, hosts)

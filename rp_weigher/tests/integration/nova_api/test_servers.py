"""Flavors and servers through Nova's REST API, on its fake computes."""

from rp_weigher.tests.integration import nova_base

# isort: split
from nova.tests.functional import integrated_helpers
from nova.tests.functional.api import client

SSD = 'STORAGE_DISK_SSD'
PRESSURE = 'CUSTOM_PRESSURE_CPU'


class Base(nova_base.NovaTestMixin, integrated_helpers._IntegratedTestBase):
    ADMIN_API = True
    microversion = 'latest'

    def _setup_compute_service(self):
        self.flags(compute_driver='fake.MediumFakeDriver')


class ServersTest(Base):
    def setUp(self):
        super().setUp()
        self._create_trait(PRESSURE)
        for host in ('host1', 'host2', 'host3'):
            self._start_compute(host)
        self.flavor = self._create_flavor(
            extra_spec={f'trait:{SSD}': 'preferred'}
        )

    def give(self, host, *traits):
        provider = self._get_provider_uuid_by_name(host)
        others = set(self._get_provider_traits(provider)) - {SSD, PRESSURE}
        self._set_provider_traits(provider, [*others, *traits])

    def host_of(self, server):
        return self.api.get_server(server['id'])['OS-EXT-SRV-ATTR:host']

    def boot_on_host2(self):
        """Each move then has host3, the crowded host, as its best choice."""
        self._create_server(networks='none', host='host3')
        self.give('host2', SSD)
        server = self._create_server(flavor_id=self.flavor, networks='none')
        self.assertEqual('host2', self.host_of(server))
        self.give('host3', SSD)
        return server

    def test_resize_then_rebuild(self):
        server = self.boot_on_host2()
        larger = self._create_flavor(
            vcpu=3, extra_spec={f'trait:{SSD}': 'preferred'}
        )
        self._resize_server(server, larger)
        self._confirm_resize(server)
        self.assertEqual('host3', self.host_of(server))

        # A new image sends the rebuild through the scheduler.
        self.give('host3', PRESSURE)
        image = self._create_image(metadata={})['id']
        self._rebuild_server(server, image)
        self.assertEqual('host3', self.host_of(server))
        self.assertEqual(
            image, self.api.get_server(server['id'])['image']['id']
        )

    def test_cold_migration(self):
        server = self.boot_on_host2()
        self._migrate_server(server)
        self.assertEqual('host3', self.host_of(server))

    def test_live_migration(self):
        server = self.boot_on_host2()
        self._live_migrate(server)
        self.assertEqual('host3', self.host_of(server))

    def test_evacuation(self):
        server = self.boot_on_host2()
        [service] = self.api.get_services('nova-compute', 'host2')
        self.api.put_service_force_down(service['id'], True)
        self._evacuate_server(server, expected_host='host3')

    def test_boot_from_volume_avoids_pressure(self):
        self._create_server(networks='none', host='host3')
        self.give('host1', PRESSURE)
        self.give('host2', PRESSURE)
        server = self._create_server_boot_from_volume(networks='none')
        self.assertEqual('host3', self.host_of(server))

    def test_a_hard_rule_that_cannot_be_met_is_no_valid_host(self):
        flavor = self._create_flavor(
            extra_spec={'rp_weigher:require': 'same_numa(1:2)'}
        )
        server = self._create_server(
            flavor_id=flavor, networks='none', expected_state='ERROR'
        )
        self.assertIn('No valid host', server['fault']['message'])


class FlavorsTest(Base):
    def test_ours_are_stored_and_bad_ones_are_a_400(self):
        specs = {
            f'trait:{SSD}': 'preferred',
            'trait1:CUSTOM_OLD': 'avoided',
            'trait:PRESSURE_CPU': 'preferred',
            'rp_weigher:trait_weight.CUSTOM_OLD': '5',
            'rp_weigher:tolerate': 'PRESSURE_DISK',
            'rp_weigher:require.nic': 'same_switch(pci.gpu:ports)',
            'rp_weigher:group_policy1': 'isolate',
        }
        flavor = self._create_flavor(extra_spec=specs)
        self.assertEqual(specs, self.api.get_flavor(flavor)['extra_specs'])

        for key, value, allowed in (
            (f'trait:{SSD}', 'maybe', 'preferred, avoided'),
            ('rp_weigher:require', 'same_numa(1', 'at position 12'),
            ('resources1.1:VCPU', '1', 'resources1_1'),
            ('accel:device_profile.0', 'gpu', 'guest_node(accel.0)'),
        ):
            error = self.assertRaises(
                client.OpenStackApiException,
                self.api.post_extra_spec,
                flavor,
                {'extra_specs': {key: value}},
            )
            self.assertEqual(400, error.response.status_code)
            self.assertIn(allowed, error.response.text)

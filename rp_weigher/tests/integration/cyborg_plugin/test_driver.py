"""The driver on stock Nova: what it reports, locks and refuses."""

import os

from oslo_utils import uuidutils

from rp_weigher.tests.integration.cyborg_plugin import base
from rp_weigher.tests.integration.cyborg_plugin.base import FIRST
from rp_weigher.tests.integration.cyborg_plugin.base import SECOND


class ReportTest(base.CyborgTestBase):
    def test_a_group_is_one_device_deployable_and_provider(self):
        self.assertEqual([], self.start_agent() + self.report())

        self.assertEqual([FIRST, SECOND], self.groups())
        self.assertCountEqual(
            [(self.provider(FIRST), 2), (self.provider(SECOND), 2)],
            [
                (deployable['rp_uuid'], deployable['num_accelerators'])
                for deployable in self.cyborg.list('deployables')
            ],
        )
        self.assertCountEqual(
            [
                'OWNER_CYBORG',
                'CUSTOM_NUMA_NODE_1',
                'CUSTOM_PCIE_SWITCH_0000_20_00_0',
                'CUSTOM_PCIE_MEMBER_0000_21_00_0',
                'CUSTOM_PCIE_MEMBER_0000_22_00_0',
            ],
            self._get_provider_traits(self.provider(SECOND)),
        )

    def test_a_steady_host_writes_nothing_to_placement(self):
        self.start_agent()
        before = self._get_all_providers()

        self.start_agent()

        self.assertEqual(before, self._get_all_providers())

    def test_a_disabled_group_is_not_scheduled_until_enabled(self):
        self.start_agent()
        self.set_status(SECOND, 'disable')
        self.report()

        self.assertEqual('maintaining', self.devices()[SECOND[0]]['status'])
        self.assertEqual(FIRST, self.hostdevs(self.boot()))
        self.assert_no_valid_host()

        self.set_status(SECOND, 'enable')
        self.report()
        self.assert_no_valid_host(self.flavor(1))
        self.assertEqual(SECOND, self.hostdevs(self.boot()))

    def test_bad_configuration_stops_the_agent(self):
        with self.assertRaisesRegex(base.CyborgFailed, 'use switch or numa'):
            self.start_agent('scope = rack')

    def test_nothing_changes_while_placement_fails_the_driver(self):
        self.start_agent()
        self.sysfs.unplug(*FIRST)

        self.fail_drivers_next_request()
        [warning] = self.report()

        self.assertIn('Cannot check or lock', warning)
        self.assertEqual([FIRST, SECOND], self.groups())

    def test_a_first_report_without_placement_spares_a_group_in_use(self):
        self.start_agent()
        self.sysfs.unplug(*self.hostdevs(self.boot()))
        records = self.arqs()
        self.cyborg.run('start_agent')

        self.fail_drivers_next_request()
        with self.assertRaisesRegex(base.CyborgFailed, 'ProviderInUse'):
            self.report()
        self.report()

        self.assertEqual([FIRST, SECOND], self.groups())
        self.assertEqual(records, self.arqs())

    def fail_drivers_next_request(self):
        def fail_once(environ, start_response):
            if 'in_tree' not in environ['QUERY_STRING']:
                return self.placement_app(environ, start_response)
            self.cyborg.placement.set_app(self.placement_app)
            start_response('503 Service Unavailable', [])
            return []

        self.cyborg.placement.set_app(fail_once)


class AllOrNothingTest(base.CyborgTestBase):
    def setUp(self):
        super().setUp()
        self.sysfs.unplug(*SECOND)
        self.start_agent()

    def test_cyborgs_own_inventory_lets_two_servers_split_a_group(self):
        self.unlock(FIRST)
        half = self.flavor(1)

        halves = [self.hostdevs(self.boot(half)) for _ in range(2)]

        self.assertCountEqual([FIRST[:1], FIRST[1:]], halves)

    def test_the_locked_inventory_goes_whole_to_one_server(self):
        for amounts in ([1], [1, 1], [3], [2, 2]):
            self.assert_no_valid_host(self.flavor(*amounts))
        self.assertEqual(FIRST, self.hostdevs(self.boot()))
        self.assert_no_valid_host()

    def test_the_lock_is_retried_after_a_concurrent_write(self):
        self.unlock(FIRST)
        provider = self.provider(FIRST)
        traits = self._get_provider_traits(provider)
        pending = [['HW_CPU_X86_AVX', *traits]]

        def write_first(environ, start_response):
            if environ['REQUEST_METHOD'] == 'PUT' and pending:
                self._set_provider_traits(provider, pending.pop())
            return self.placement_app(environ, start_response)

        self.cyborg.placement.set_app(write_first)

        self.assertEqual([], self.report())
        self.assertEqual([], pending)
        self.assertEqual(2, self.inventory(FIRST)['min_unit'])


class OverlapTest(base.CyborgTestBase):
    def test_novas_device_is_refused_once_it_is_configured(self):
        self.start_agent()
        self.nova_conf.write_text('[pci]\ndevice_spec={"address": "12:00.0"}')

        [warning] = self.report()

        self.assertIn(
            "[pcie_group_pair] and Nova's [pci] device_spec", warning
        )
        self.assertEqual([SECOND], self.groups())
        self.assertEqual([], self.report())

    def test_another_drivers_device_is_refused(self):
        # Cyborg's pci_driver would run lspci as root, on the real hardware.
        [warning] = self.start_agent(
            '[agent]\nenabled_drivers = pcie_group_driver, pci_driver\n'
            '[pci]\npassthrough_whitelist = {"address": "21:00.0"}',
            report='report_first_driver',
        )

        self.assertIn("[pcie_group_pair] and Cyborg's pci_driver", warning)
        self.assertEqual([FIRST], self.groups())

    def test_a_device_with_a_provider_of_its_own_is_refused(self):
        self.placement.post(
            '/resource_providers',
            {
                'name': 'compute1_0000:11:00.0',
                'uuid': uuidutils.generate_uuid(),
                'parent_provider_uuid': self.compute_rp_uuids[base.HOST],
            },
            version='1.20',
        )

        [warning] = self.start_agent()

        self.assertIn('and the provider compute1_0000:11:00.0', warning)
        self.assertEqual([SECOND], self.groups())

    def test_no_group_is_offered_until_novas_files_are_found(self):
        if os.path.exists('/etc/nova'):
            self.skipTest('this machine has a Nova configuration')

        [warning] = self.start_agent(names_nova=False)

        self.assertIn('set [pcie_groups] nova_config_files', warning)
        self.assertEqual([], self.groups())
        self.start_agent('[pcie_groups]\nnova_config_files =')
        self.assertEqual([FIRST, SECOND], self.groups())

    def test_no_group_is_offered_while_novas_file_is_unreadable(self):
        self.start_agent()
        self.nova_conf.unlink()

        [warning] = self.report()

        self.assertIn('nova.conf: No such file', warning)
        self.assert_no_valid_host()
        self.nova_conf.write_text('')
        self.report()
        self.boot()

    def test_another_drivers_devices_are_reported_beside_ours(self):
        self.start_agent(
            '[agent]\nenabled_drivers = fake_driver, pcie_group_driver'
        )
        self.report()

        self.assertCountEqual(
            ['FPGA', 'PCI', 'PCI'],
            [device['type'] for device in self.cyborg.list('devices')],
        )

"""Each ``report`` raises if Cyborg's conductor rejects what it is sent."""

from rp_weigher.tests.integration.cyborg_plugin import base
from rp_weigher.tests.integration.cyborg_plugin.base import FIRST
from rp_weigher.tests.integration.cyborg_plugin.base import SECOND
from rp_weigher.tests.unit.pcie import fake_sysfs

SPARE_NIC = '0000:13:00.0'


class FreeGroupTest(base.CyborgTestBase):
    def setUp(self):
        super().setUp()
        self.start_agent()

    def test_it_vanishes_and_returns(self):
        provider = self.provider(FIRST)
        for lost in (FIRST, FIRST[:1]):
            self.sysfs.unplug(*lost)
            self.report()
            self.assertEqual([SECOND], self.groups())
            self.assertEqual(2, len(self._get_all_providers()))

            self.sysfs.plug(*lost)
            self.report()
            self.assertEqual(provider, self.provider(FIRST))

    def test_a_member_is_replaced_and_disable_still_hits_its_group(self):
        self.sysfs.unplug(FIRST[1])
        self.sysfs.card('0000:10:00.0', SPARE_NIC, fake_sysfs.NIC)
        self.report()

        self.set_status(SECOND, 'disable')

        self.assertEqual(2, self.inventory(SECOND)['reserved'])
        self.assertEqual([FIRST[0], SPARE_NIC], self.hostdevs(self.boot()))

    def test_an_unreadable_member_is_skipped_with_a_warning(self):
        self.sysfs.write(FIRST[0], 'vendor', '')

        [warning] = self.report()

        self.assertIn(f'skipped PCI device {FIRST[0]}', warning)
        self.assertEqual([SECOND], self.groups())

    def test_it_stays_disabled_through_a_repair(self):
        self.set_status(FIRST, 'disable')
        self.sysfs.unplug(FIRST[0])
        self.start_agent()
        self.sysfs.plug(FIRST[0])
        self.report()

        self.assertEqual('maintaining', self.devices()[FIRST[0]]['status'])
        self.assertEqual(2, self.inventory(FIRST)['reserved'])


class GroupInUseTest(base.CyborgTestBase):
    def setUp(self):
        super().setUp()
        self.sysfs.unplug(*SECOND)
        self.start_agent()
        self.server = self.boot()
        self.records = self.arqs()
        # The arrival of this group shows that a report went through.
        self.sysfs.plug(*SECOND)

    def assert_undisturbed(self):
        self.assertEqual([FIRST, SECOND], self.groups())
        self.assertEqual(['Bound'] * 2, [arq['state'] for arq in self.records])
        self.assertEqual(self.records, self.arqs())

    def test_it_vanishes_while_the_agent_is_down(self):
        self.sysfs.unplug(*FIRST)

        [warning] = self.start_agent()

        self.assertIn('closed to new servers', warning)
        self.assert_undisturbed()
        self.assertEqual(SECOND, self.hostdevs(self.boot()))
        self._delete_server(self.server)
        self.assert_no_valid_host()
        self.report()
        self.assertEqual([SECOND], self.groups())

    def test_a_member_vanishes_and_returns(self):
        self.sysfs.unplug(FIRST[1])
        self.report()
        self.assert_undisturbed()

        self.sysfs.plug(FIRST[1])
        self.assertEqual([], self.report())
        self.assert_undisturbed()
        self._reboot_server(self.server, hard=True)
        self.assertEqual(FIRST, self.hostdevs(self.server))

        self._delete_server(self.server)
        self.set_status(SECOND, 'disable')
        self.assertEqual(FIRST, self.hostdevs(self.boot()))

    def test_its_surviving_member_joins_no_other_group_until_freed(self):
        self.sysfs.unplug(FIRST[1])
        self.sysfs.card('0000:10:00.0', SPARE_NIC, fake_sysfs.NIC)

        self.start_agent()
        self.assert_undisturbed()

        self._delete_server(self.server)
        self.report()
        self.assertEqual([[FIRST[0], SPARE_NIC], SECOND], self.groups())

    def test_a_new_device_does_not_break_it_up(self):
        self.sysfs.card('0000:10:00.0', '0000:01:00.0', fake_sysfs.NIC)

        self.assertEqual([], self.report())

        self.assert_undisturbed()
        self.assertEqual(2, self.inventory(FIRST)['step_size'])

    def test_its_numa_node_changes(self):
        for address in FIRST:
            self.sysfs.write(address, 'numa_node', 1)

        self.report()

        self.assert_undisturbed()
        traits = self._get_provider_traits(self.provider(FIRST))
        self.assertEqual(
            ['CUSTOM_NUMA_NODE_1'], [t for t in traits if 'NUMA' in t]
        )

    def test_its_kind_is_retired(self):
        self.report()

        self.start_agent('[pcie_groups]\nenabled =')

        self.assertEqual([FIRST], self.groups())
        self.assertEqual(self.records, self.arqs())
        self._delete_server(self.server)
        self.report()
        self.assertEqual([], self.groups())

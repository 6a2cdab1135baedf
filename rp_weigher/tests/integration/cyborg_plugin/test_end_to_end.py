"""From a sysfs tree to a booted guest, with and without our weigher."""

from rp_weigher.tests.integration import nova_base
from rp_weigher.tests.integration.cyborg_plugin import base
from rp_weigher.tests.integration.cyborg_plugin.base import FIRST
from rp_weigher.tests.integration.cyborg_plugin.base import SECOND


class Scenarios(base.CyborgTestBase):
    def setUp(self):
        super().setUp()
        self.start_agent()

    def boot_on_each_node(self):
        """Return whether each guest got the group on its own NUMA node.

        The compute node puts every first guest on the same node. The groups
        trade nodes between the boots, so no fixed order suits both.
        """
        flavor = self.flavor(**{'hw:numa_nodes': '1'})
        local = []
        for by_node in ([FIRST, SECOND], [SECOND, FIRST]):
            for node, members in enumerate(by_node):
                for address in members:
                    self.sysfs.write(address, 'numa_node', node)
            self.report()
            server = self.boot(flavor)
            memory = self.guest_xml(server).find('numatune/memnode')
            self.assertIn(self.hostdevs(server), by_node)
            local.append(
                self.hostdevs(server) == by_node[int(memory.get('nodeset'))]
            )
            self._delete_server(server)
        return local

    def boot_two(self, expected_state):
        flavor = self.flavor(**{'hw:numa_nodes': '1'})
        request = self._build_server(flavor_id=flavor, networks='none')
        self.api.post_server({'server': request | {'min_count': 2}})
        return [
            self._wait_for_state_change(server, expected_state)
            for server in self.api.get_servers()
        ]


class StockNovaTest(Scenarios):
    def test_a_guest_gets_the_far_group(self):
        self.assertIn(False, self.boot_on_each_node())

    def test_a_multi_create_fails_with_two_groups_free(self):
        first, _ = self.boot_two('ERROR')

        self.assertIn('No valid host', first['fault']['message'])


class WithWeigherTest(Scenarios):
    WEIGHT_CLASSES = nova_base.WITH_PLUGIN

    def test_a_guest_gets_the_group_on_its_numa_node(self):
        self.assertEqual([True, True], self.boot_on_each_node())

    def test_a_multi_create_gets_distinct_groups_and_delete_frees_one(self):
        servers = self.boot_two('ACTIVE')

        self.assertCountEqual([FIRST, SECOND], map(self.hostdevs, servers))
        for server in servers:
            node = self.guest_xml(server).find('numatune/memnode')
            self.assertEqual(
                [FIRST, SECOND][int(node.get('nodeset'))],
                self.hostdevs(server),
            )
        self.assert_no_valid_host()

        freed = self.hostdevs(servers[0])
        self._delete_server(servers[0])
        self.assertEqual(2, len(self.arqs()))
        self.assertEqual(freed, self.hostdevs(self.boot()))

    def test_one_guest_takes_two_groups(self):
        server = self.boot(self.flavor(2, 2))

        self.assertEqual(FIRST + SECOND, self.hostdevs(server))

    def test_the_scheduler_refuses_half_of_an_unlocked_group(self):
        self.unlock(FIRST)
        self.unlock(SECOND)

        self.assert_no_valid_host(self.flavor(1))
        self.assertIn(self.hostdevs(self.boot()), [FIRST, SECOND])
        # One candidate is left, and Nova calls no weigher for a single host.
        self.assert_no_valid_host(self.flavor(1))

    def test_a_far_group_is_a_last_resort_that_a_flavor_can_forbid(self):
        self.set_status(SECOND, 'disable')
        numa = {'hw:numa_nodes': '1'}
        near = self.flavor(
            **numa, **{'rp_weigher:require': 'guest_node(accel.0)=0'}
        )
        self._delete_server(self.boot(near))
        for address in FIRST:
            self.sysfs.write(address, 'numa_node', 1)
        self.report()

        self.assert_no_valid_host(near)
        self.assertEqual(FIRST, self.hostdevs(self.boot(self.flavor(**numa))))

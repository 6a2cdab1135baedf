"""Boots guests on Nova's fake libvirt, and reads their domain XML."""

from rp_weigher.tests.integration import nova_base

# isort: split
import json
from unittest import mock

from lxml import etree
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.libvirt import base

from rp_weigher.cloud import description

DEVICE = {
    'vendor_id': fakelibvirt.PCI_VEND_ID,
    'product_id': fakelibvirt.PCI_PROD_ID,
}
HOST = 'OS-EXT-SRV-ATTR:host'


class Base(nova_base.NovaTestMixin, base.ServersTestBase):
    ADDITIONAL_FILTERS = ['NUMATopologyFilter', 'PciPassthroughFilter']
    ADMIN_API = True
    microversion = 'latest'

    def setUp(self):
        super().setUp()
        alias = {**DEVICE, 'name': 'gpu', 'numa_policy': 'preferred'}
        self.flags(
            device_spec=[json.dumps(DEVICE)],
            alias=[json.dumps(alias)],
            group='pci',
        )
        self.nodes_of_devices = {}

    def use_placement(self):
        self.flags(report_in_placement=True, group='pci')
        self.flags(pci_in_placement=True, group='filter_scheduler')

    def start(self, host, device_nodes, dedicated='0-7', ram_gib=16):
        """CPUs 0-3 are node 0 and CPUs 4-7 node 1."""
        self.flags(cpu_dedicated_set=dedicated, group='compute')
        devices = fakelibvirt.HostPCIDevicesInfo(num_pfs=0, num_vfs=0)
        for slot, node in enumerate(device_nodes):
            devices.add_device('PCI', 0x81, slot, 0, 40 + slot, node)
        info = fakelibvirt.HostInfo(2, 1, 2, 2, kB_mem=ram_gib * 2**20)
        self.start_compute(host, host_info=info, pci_info=devices)
        self.nodes_of_devices[host] = device_nodes

    def boot(self, gpus):
        """The node of the guest, and the nodes of its devices."""
        specs = {
            'hw:cpu_policy': 'dedicated',
            'pci_passthrough:alias': f'gpu:{gpus}',
            'group_policy': 'none',
        }
        server = self._create_server(
            flavor_id=self._create_flavor(vcpu=2, extra_spec=specs),
            networks='none',
        )
        node, slots = self.hardware_of(server)
        self.assertEqual(gpus, len(slots))
        self.last_server = server
        nodes = self.nodes_of_devices[server[HOST]]
        return node, sorted(nodes[slot] for slot in slots)

    def hardware_of(self, server):
        """The node of the guest, and the slots of its devices."""
        connection = self.computes[server[HOST]].driver._host.get_connection()
        xml = etree.fromstring(
            connection.lookupByUUIDString(server['id']).XMLDesc(0)
        )
        slots = xml.xpath('devices/hostdev/source/address/@slot')
        node = int(xml.find('numatune/memnode').get('nodeset'))
        return node, {int(slot, 16) for slot in slots}

    def provider(self, host, slot):
        return self._get_provider_uuid_by_name(f'{host}_0000:81:{slot:02X}.0')

    def unused_after_a_move(self, gpus, device_nodes, move):
        """How many devices it holds in Placement that it does not have.

        Placement's order is arbitrary. Here it lists the last slots first.
        """
        self.use_placement()
        self.start('source', [0] * gpus)
        self.boot(gpus)
        self.start('target', device_nodes)
        slots = {
            self.provider('target', slot): slot
            for slot in range(len(device_nodes))
        }
        with self.answers_sorted(
            lambda used: -sum(slots.get(uuid, 0) for uuid in used)
        ):
            server = move(self.last_server)
        self._run_periodics()
        self.assertEqual('target', server[HOST])
        held = self._get_allocations_by_server_uuid(server['id'])
        _, has = self.hardware_of(server)
        return len({slots[uuid] for uuid in held if uuid in slots} - has)

    def migrate(self, server):
        with mock.patch.object(
            self.computes['source'].driver,
            'migrate_disk_and_power_off',
            return_value='{}',
        ):
            return self._confirm_resize(self._migrate_server(server))

    def evacuate(self, server):
        source = self.computes['source'].service_ref.uuid
        self.api.put_service(source, {'forced_down': True})
        return self._evacuate_server(server)

    def evacuated_together(self):
        """Where two servers end if each is scheduled before either arrives.

        The second takes the one local GPU as the first is about to claim.
        """
        self.flags(pci_weight_multiplier=0, group='filter_scheduler')
        self.start('source', [0, 0])
        servers = [(self.boot(1), self.last_server)[1] for _ in range(2)]
        self.start('last-gpu', [1], dedicated='4-7')
        self.start('roomy', [0] * 4, dedicated='4-7', ram_gib=64)
        source = self.computes['source'].service_ref.uuid
        self.api.put_service(source, {'forced_down': True})
        client = self.scheduler.manager.placement_client
        computes = self.conductor.manager.compute_task_mgr.compute_rpcapi
        claim, waiting = client.claim_resources, list(servers)

        def evacuate_next():
            self.api.post_server_action(waiting.pop()['id'], {'evacuate': {}})

        def overtaken(*args, **kwargs):
            if waiting:
                evacuate_next()
            return claim(*args, **kwargs)

        with (
            mock.patch.object(client, 'claim_resources', overtaken),
            mock.patch.object(computes, 'rebuild_instance') as rebuild,
        ):
            evacuate_next()
        for args, kwargs in rebuild.call_args_list:
            computes.rebuild_instance(*args, **kwargs)
        hosts = [self.api.get_server(each['id'])[HOST] for each in servers]
        for server, host in zip(servers, hosts, strict=True):
            self.assertEqual(
                {self.compute_rp_uuids[name] for name in ('source', host)},
                set(self._get_allocations_by_server_uuid(server['id'])),
            )
        return hosts

    def answers_sorted(self, key):
        """By the providers that each of Placement's candidates uses."""
        client = self.scheduler.manager.placement_client
        ask = client.get_allocation_candidates

        def in_order(*args):
            requests, *rest = ask(*args)
            requests.sort(key=lambda each: key(set(each['allocations'])))
            return requests, *rest

        return mock.patch.object(client, 'get_allocation_candidates', in_order)

    def boot_beside_a_larger_host_whose_gpu_is_far(self):
        self.start('far', [0], dedicated='4-7', ram_gib=64)
        self.start('near', [1], dedicated='4-7')
        return self.boot(1)

    def boots_of_three_gpus_where_two_are_local(self):
        """Of the 20 sets of three, 4 have both local GPUs.

        Placement's order is arbitrary, so its answer is sorted: those sets
        first for one boot, and last for the next.
        """
        self.use_placement()
        self.start('host', [0, 1, 0, 0, 1, 0], dedicated='4-7')
        local = {self.provider('host', slot) for slot in (1, 4)}
        for sign in (-1, 1):
            with self.answers_sorted(
                lambda used, s=sign: s * len(local & used)
            ):
                yield self.boot(3)
            self._delete_server(self.last_server)


class StockNovaTest(Base):
    WEIGHT_CLASSES = nova_base.STOCK

    def test_a_described_host_has_the_units_of_a_real_one(self):
        self.flags(ram_allocation_ratio=2.0)
        self.start('host', [])
        real = self._get_provider_inventory(self.compute_rp_uuids['host'])
        entry = {
            'name': 'host',
            'numa_nodes': 1,
            'resources': {name: real[name]['total'] for name in real},
            'allocation_ratios': {'MEMORY_MB': 2.0},
        }
        [root] = description.build_cloud({'hosts': [entry]}).providers.values()
        for name, held in root.inventories.items():
            for unit in ('min_unit', 'max_unit', 'step_size'):
                self.assertEqual(real[name][unit], getattr(held, unit))

    def test_it_picks_the_host_whose_gpu_is_far(self):
        found = self.boot_beside_a_larger_host_whose_gpu_is_far()
        self.assertEqual((1, [0]), found)

    def test_it_takes_a_far_gpu_with_a_local_one_free(self):
        found = list(self.boots_of_three_gpus_where_two_are_local())
        self.assertEqual([(1, [0, 1, 1]), (1, [0, 0, 0])], found)

    def test_a_migration_leaves_an_allocation_for_another_gpu(self):
        unused = self.unused_after_a_move(1, [0, 0, 1, 1], self.migrate)
        self.assertEqual(1, unused)

    def test_evacuations_that_overlap_both_arrive(self):
        self.assertEqual(['roomy', 'roomy'], self.evacuated_together())


class WithPluginTest(Base):
    def test_evacuations_that_overlap_both_arrive(self):
        self.assertEqual(['last-gpu', 'roomy'], self.evacuated_together())

    def test_a_migration_claims_the_gpu_that_the_target_takes(self):
        unused = self.unused_after_a_move(1, [0, 1] * 6, self.migrate)
        self.assertEqual(0, unused)

    def test_so_does_an_evacuation_with_too_many_candidates_to_list(self):
        unused = self.unused_after_a_move(4, [1, 0, 1] * 4, self.evacuate)
        self.assertEqual(0, unused)

    def test_it_picks_the_host_whose_gpu_is_local(self):
        found = self.boot_beside_a_larger_host_whose_gpu_is_far()
        self.assertEqual((1, [1]), found)

    def test_it_takes_every_local_gpu_first(self):
        found = list(self.boots_of_three_gpus_where_two_are_local())
        self.assertEqual([(1, [0, 1, 1])] * 2, found)

    def test_each_guest_in_turn_gets_local_gpus(self):
        self.use_placement()
        self.start('host', [0, 1, 1, 0, 1, 0])
        for gpus in (2, 2, 1, 1):
            guest, devices = self.boot(gpus)
            self.assertEqual([guest] * gpus, devices)

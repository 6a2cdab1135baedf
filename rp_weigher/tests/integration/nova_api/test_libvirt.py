"""Boots guests on Nova's fake libvirt, and reads their domain XML."""

from rp_weigher.tests.integration import nova_base

# isort: split
import json
from unittest import mock

from lxml import etree
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.libvirt import base

DEVICE = {
    'vendor_id': fakelibvirt.PCI_VEND_ID,
    'product_id': fakelibvirt.PCI_PROD_ID,
}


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
        host = server['OS-EXT-SRV-ATTR:host']
        connection = self.computes[host].driver._host.get_connection()
        xml = etree.fromstring(
            connection.lookupByUUIDString(server['id']).XMLDesc(0)
        )
        slots = xml.xpath('devices/hostdev/source/address/@slot')
        self.assertEqual(gpus, len(slots))
        self.last_server = server
        return (
            int(xml.find('numatune/memnode').get('nodeset')),
            sorted(self.nodes_of_devices[host][int(s, 16)] for s in slots),
        )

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
        local = {
            self._get_provider_uuid_by_name(f'host_0000:81:0{slot}.0')
            for slot in (1, 4)
        }
        client = self.scheduler.manager.placement_client
        ask = client.get_allocation_candidates
        for local_first in (True, False):

            def in_order(*args, reverse=local_first):
                requests, *rest = ask(*args)
                requests.sort(
                    key=lambda each: len(local & set(each['allocations'])),
                    reverse=reverse,
                )
                return requests, *rest

            with mock.patch.object(
                client, 'get_allocation_candidates', in_order
            ):
                yield self.boot(3)
            self._delete_server(self.last_server)


class StockNovaTest(Base):
    WEIGHT_CLASSES = nova_base.STOCK

    def test_it_picks_the_host_whose_gpu_is_far(self):
        found = self.boot_beside_a_larger_host_whose_gpu_is_far()
        self.assertEqual((1, [0]), found)

    def test_it_takes_a_far_gpu_with_a_local_one_free(self):
        found = list(self.boots_of_three_gpus_where_two_are_local())
        self.assertEqual([(1, [0, 1, 1]), (1, [0, 0, 0])], found)


class WithPluginTest(Base):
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

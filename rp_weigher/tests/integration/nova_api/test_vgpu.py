"""The manual's recipe for telling the scheduler where a vGPU is."""

from rp_weigher.tests.integration import nova_base

# isort: split
import pathlib

from lxml import etree
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.libvirt import test_vgpu

RECIPE = pathlib.Path(__file__).parents[4] / 'etc' / 'vgpu-places'
# Nova's fixture puts one card on each node.
CARDS = {'pci_0000_81_00_0': 0, 'pci_0000_81_01_0': 1}


class VgpuPlacesTest(nova_base.NovaTestMixin, test_vgpu.VGPUTestBase):
    ADDITIONAL_FILTERS = ['NUMATopologyFilter']

    def boot_on_each_node(self):
        """Each guest fills a node. Returns its node, and its card's."""
        self.flags(
            provider_config_location=str(RECIPE),
            cpu_dedicated_set='0-7',
            group='compute',
        )
        self.flags(
            enabled_mdev_types=fakelibvirt.NVIDIA_11_VGPU_TYPE, group='devices'
        )
        self.start_compute(
            'compute1',
            host_info=fakelibvirt.HostInfo(2, 1, 2, 2),
            pci_info=fakelibvirt.HostPCIDevicesInfo(0, 0, 0, num_mdevcap=2),
        )
        driver = self.computes['compute1'].driver
        specs = {'hw:cpu_policy': 'dedicated', 'resources:VGPU': '1'}
        flavor = self._create_flavor(vcpu=4, extra_spec=specs)
        found = []
        for _ in CARDS:
            server = self._create_server(flavor_id=flavor, networks='none')
            guest = driver._host.get_connection().lookupByUUIDString(
                server['id']
            )
            xml = etree.fromstring(guest.XMLDesc(0))
            [mdev] = xml.xpath('devices/hostdev/source/address/@uuid')
            [card] = [
                each['parent']
                for each in driver._get_mediated_devices()
                if each['uuid'] == mdev
            ]
            node = int(xml.find('numatune/memnode').get('nodeset'))
            found.append((node, CARDS[card]))
        return sorted(found)

    def test_each_guest_gets_the_card_on_its_own_node(self):
        self.assertEqual([(0, 0), (1, 1)], self.boot_on_each_node())

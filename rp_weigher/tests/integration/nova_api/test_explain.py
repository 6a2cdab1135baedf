"""explain, held to what Nova then does on its fake libvirt."""

from rp_weigher.tests.integration.nova_api import test_libvirt
from rp_weigher.tests.integration.nova_api import test_snapshot

# isort: split
import dataclasses
import json
import os
import re
from unittest import mock
from urllib import parse

from lxml import etree
from nova import context
from nova import objects
import nova.conf
import nova.exception
from nova.network import model
from nova.network import neutron
from oslo_utils import uuidutils
import pytest

from rp_weigher import exceptions
from rp_weigher.clients import sign_in
from rp_weigher.cloud import data
from rp_weigher.explain import live_details
from rp_weigher.sandbox.nova import request_specs
from rp_weigher.tests import commands
from rp_weigher.tests import http_servers
from rp_weigher.tests.cloud.rig import stand_ins
from rp_weigher.tests.integration import outside

CONF = nova.conf.CONF

FAILED = data.Server(
    data.uuid_for('vm'), 'vm', data.Flavor('f'), state='error'
)
BANDWIDTH = {
    'resources': {'NET_BW_EGR_KILOBIT_PER_SEC': 1000},
    'required': ['CUSTOM_PHYSNET_A'],
}


def nova_conf(test):
    """The scheduler's options, and the way to a copy of its databases."""
    options = CONF.filter_scheduler
    return outside.database_conf(
        test,
        f'{commands.ENABLED}'
        f'enabled_filters = {",".join(options.enabled_filters)}\n'
        f'pci_in_placement = {options.pci_in_placement}\n'
        f'[pci]\nalias = {CONF.pci.alias[0]}\n',
    )


def explain(*arguments, env=None):
    """In a process of its own, since Nova's options are global."""
    return commands.spawn('explain', '-fjson', *arguments, env=env).json()[0]


class NextBootTest(test_libvirt.Base):
    def foretold_and_booted(self, gpus):
        specs = {
            'hw:cpu_policy': 'dedicated',
            'pci_passthrough:alias': f'gpu:{gpus}',
            'group_policy': 'none',
        }
        flavor = self._create_flavor(name='next', vcpu=2, extra_spec=specs)
        conf = nova_conf(self)
        path = conf.with_name('cloud.json')
        files = '--config-file', conf
        commands.run('snapshot', '--from-database', *files, path)
        foretold = explain('--cloud', path, *files, '--flavor=next')

        server = self._create_server(flavor_id=flavor, networks='none')
        host = server['OS-EXT-SRV-ATTR:host']
        libvirt = self.computes[host].driver._host.get_connection()
        xml = etree.fromstring(
            libvirt.lookupByUUIDString(server['id']).XMLDesc(0)
        )
        node = int(xml.find('numatune/memnode').get('nodeset'))
        assert (foretold['Result'], foretold['Host']) == ('chosen', host)
        assert foretold['NUMA nodes'] == [node]
        slots = xml.xpath('devices/hostdev/source/address/@slot')
        return foretold, host, node, sorted(int(slot, 16) for slot in slots)

    def start_hosts(self):
        """The first boot leaves a node of near too few GPUs for the next."""
        self.start('far', [0, 0], dedicated='4-7', ram_gib=64)
        self.start('near', [0, 1, 0, 1, 0], dedicated='0-7')
        self.assertEqual((0, [0, 0, 0]), self.boot(3))

    def test_with_devices_in_placement(self):
        self.use_placement()
        self.start_hosts()
        foretold, *booted = self.foretold_and_booted(2)
        assert booted == ['near', 1, [1, 3]]
        assert list(foretold['Devices']) == [
            f'near_0000:81:0{slot}.0' for slot in booted[2]
        ]

    def test_with_devices_only_in_novas_pools(self):
        self.start_hosts()
        foretold, *booted = self.foretold_and_booted(2)
        assert booted == ['near', 1, [1, 3]]
        model = '{vendor_id}:{product_id}'.format(**test_libvirt.DEVICE)
        assert foretold['PCI devices'] == {
            f'{model} on node 1 at 0000:81:0{slot}.0': 1 for slot in booted[2]
        }


class GlanceAndNeutron(http_servers.Server):
    """Serves what Nova's fixtures of them hold."""

    def __init__(self, test):
        self._test = test

    def answer(self, request):
        try:
            body = self._body(parse.urlsplit(request.path))
        except nova.exception.NotFound:
            return 404, {}, b'{}'
        return 200, {}, json.dumps(body).encode()

    def _body(self, url):
        ports = self._test.neutron
        match re.findall('[^/]+', url.path):
            case ['v2', 'images', uuid]:
                image = self._test.glance.show(None, uuid)
                own = {'disk_format': image['disk_format']}
                return own | image['properties']
            case ['v2', 'ports']:
                filters = dict(parse.parse_qsl(url.query))
                return ports.list_ports(True, **filters)
            case ['v2', 'ports', uuid]:
                return ports.show_port(uuid)
            case ['v2', 'networks', uuid]:
                return ports.show_network(uuid)
        return stand_ins.versions('/v2/')


class FailedServerTest(test_snapshot.Base):
    def test_its_image_and_its_port(self):
        """One host lacks the image's trait, and the other has no VF."""
        self.start('plain', 'cell1', vfs=2)
        self.start('tagged', 'cell2')
        self._create_trait('CUSTOM_NFV')
        self._set_provider_traits(
            self._get_provider_uuid_by_name('tagged'), ['CUSTOM_NFV']
        )
        self._run_periodics()
        image = self.glance.create(
            None,
            {
                'name': 'nfv',
                'status': 'active',
                'disk_format': 'raw',
                'container_format': 'bare',
                'properties': {'trait:CUSTOM_NFV': 'required'},
            },
        )
        made = self.neutron.create_port(
            {'port': self.neutron.network_4_port_1}
        )
        port = made['port']['id']
        failed = self.boot(
            'failed',
            self._create_flavor(),
            'ERROR',
            imageRef=image['id'],
            networks=[{'port': port}],
        )
        asked = '--server', failed['id'], '--config-file', nova_conf(self)
        url = self.enterContext(GlanceAndNeutron(self)).url
        env = outside.api_environment(self, image=url, network=url)

        stored = explain(*asked, '--from-database')
        assert stored['Funnel'] == {
            'lacks trait CUSTOM_NFV': 1,
            'removed by PciPassthroughFilter': 1,
        }
        assert [(c['steps'], c['host']) for c in stored['Changes']] == [
            (['use an image without trait:CUSTOM_NFV=required'], 'plain'),
            ([f'drop the port {port}'], 'tagged'),
            (['give plain the trait CUSTOM_NFV'], 'plain'),
        ]

        # No API shows the pools that refused it.
        live = explain(*asked, '--port', port, env=env)
        assert (live['Host'], live['Result']) == ('tagged', 'cannot tell')
        assert "Nova's PCI pools" in live['Why']
        assert 'ports are not known' not in live['Why']
        assert 'image is not known' not in live['Why']


class LiveDetailsTest(test_snapshot.Base):
    def complete(self, server, ports=(), services=('image', 'network')):
        url = self.enterContext(GlanceAndNeutron(self)).url
        env = outside.api_environment(self, **dict.fromkeys(services, url))
        with mock.patch.dict(os.environ, commands.environment(env)):
            nova = sign_in.connect(None)[1]
        return live_details.complete(server, nova, ports)

    def port(self, **fields):
        body = self.neutron.network_4_port_1 | fields
        body['id'] = uuidutils.generate_uuid()
        return self.neutron.create_port({'port': body})['port']['id']

    def assert_asks_as_nova_does(self, ports):
        admin = context.get_admin_context()
        asked = [objects.NetworkRequest(port_id=port) for port in ports]
        devices = objects.InstancePCIRequests(requests=[])
        networks, groups, level = neutron.API().create_resource_requests(
            admin, objects.NetworkRequestList(objects=asked), devices
        )
        ours = request_specs.of_server(admin, self.complete(FAILED, ports)[0])

        def fields(items, names):
            return [
                [getattr(each, n) if n in each else None for n in names]
                for each in items
            ]

        names = 'requester_id', 'count', 'spec', 'numa_policy'
        assert fields(ours.pci_requests.requests, names) == fields(
            devices.requests, names
        )
        names = 'requester_id', 'resources', 'required_traits'
        assert groups
        assert fields(ours.requested_resources, names) == fields(groups, names)
        assert ours.same_subtree == level.same_subtree
        assert ours.network_metadata.physnets == networks.physnets
        assert ours.network_metadata.tunneled == networks.tunneled

    def test_every_kind_of_port(self):
        kinds = set(model.VNIC_TYPES_SRIOV) - set(model.VNIC_TYPES_ACCELERATOR)
        self.assert_asks_as_nova_does(
            [
                *(self.port(**{'binding:vnic_type': k}) for k in kinds),
                self.port(**{'binding:profile': {'trusted': 'yes'}}),
                self.port(numa_affinity_policy='required'),
                self.port(
                    network_id=self.neutron.network_1['id'],
                    resource_request=BANDWIDTH,
                    **{'binding:vnic_type': 'normal'},
                ),
            ]
        )

    def test_a_port_with_several_request_groups(self):
        self.stub_out(
            'nova.network.neutron.API.has_extended_resource_request_extension',
            lambda *_: True,
        )
        packets = {
            'resources': {'NET_PACKET_RATE_KILOPACKET_PER_SEC': 100},
            'required': ['CUSTOM_VNIC_TYPE_DIRECT'],
        }
        groups = {data.uuid_for('a'): BANDWIDTH, data.uuid_for('b'): packets}
        request = {
            'request_groups': [{'id': k, **v} for k, v in groups.items()],
            'same_subtree': list(groups),
        }
        self.assert_asks_as_nova_does([self.port(resource_request=request)])

    def test_what_cannot_be_read_stays_unknown(self):
        server = dataclasses.replace(FAILED, image_id=data.uuid_for('gone'))
        causes = {('image', 'network'): 'deleted', (): 'no endpoint'}
        for services, cause in causes.items():
            read, notes = self.complete(server, services=services)
            assert read == server
            assert notes[0].startswith('The image could not be read')
            assert cause in notes[0]
            assert '--port' in notes[-1]
        with pytest.raises(exceptions.Error, match=r"no port '\.\./x'"):
            self.complete(FAILED, ['../x'])
        with pytest.raises(exceptions.Error, match='has a device profile'):
            self.complete(FAILED, [self.port(device_profile='smartnic')])

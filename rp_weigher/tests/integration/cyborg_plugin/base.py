"""A cloud of real Nova, Placement and Cyborg, on hardware that is made up."""

from rp_weigher.tests.integration import nova_base

# isort: split
import atexit
import functools
import importlib.util
import json
import pathlib
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

import fixtures
from keystoneauth1 import noauth
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.libvirt import base
from placement import deploy
import requests

from rp_weigher.tests.integration.cyborg_plugin import cyborg_process
from rp_weigher.tests.unit.pcie import fake_sysfs

HOST = 'compute1'
PAIR_CLASS = 'CUSTOM_PCIE_GROUP_PAIR'
FIRST = ['0000:11:00.0', '0000:12:00.0']
SECOND = ['0000:21:00.0', '0000:22:00.0']

_CYBORG_CONF = """
[DEFAULT]
host = {host}
transport_url = fake:/
use_stderr = true
default_log_levels = cyborg=WARN,oslo_messaging=WARN
[database]
connection = sqlite:///{directory}/cyborg.sqlite
sqlite_synchronous = false
[placement]
auth_type = admin_token
token = admin
endpoint = http://127.0.0.1:{placement}
endpoint_override = http://127.0.0.1:{placement}
[nova]
auth_type = admin_token
token = admin
endpoint = http://127.0.0.1:{nova}/v2.1
endpoint_override = http://127.0.0.1:{nova}/v2.1
[agent]
enabled_drivers = pcie_group_driver
resource_provider_name = {host}
"""
_GROUPS_CONF = """
[pcie_groups]
enabled = pair
sysfs_root = {directory}/sys
nova_config_files = {directory}/nova.conf
[pcie_group_pair]
members = 10de:2330, 15b3:1021
"""


class CyborgFailed(Exception):
    """Carries a traceback from Cyborg's process."""


class Cyborg:
    """Cyborg's process, and the servers through which it reaches this one."""

    def __init__(self):
        self._directory = tempfile.TemporaryDirectory()
        self._config = pathlib.Path(self._directory.name, 'cyborg.conf')
        self.placement = cyborg_process.serve()
        self.nova = cyborg_process.serve()
        self.url = None

    def start(self):
        """The conductor needs Placement to be answering by now."""
        if self.url:
            return
        self.configure('')
        module = cyborg_process.__name__
        self._process = subprocess.Popen(
            [sys.executable, '-Wignore', '-m', module, self._config],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
        )
        atexit.register(self._stop)
        port = int(self._process.stdout.readline())
        self.url = f'http://127.0.0.1:{port}/v2'

    def configure(self, text):
        common = _CYBORG_CONF.format(
            host=HOST,
            directory=self._directory.name,
            placement=self.placement.server_port,
            nova=self.nova.server_port,
        )
        self._config.write_text(common + text)

    def run(self, command):
        """Return the warnings that our driver logged."""
        print(command, file=self._process.stdin)
        error, warnings = json.loads(self._process.stdout.readline())
        if error:
            raise CyborgFailed(error)
        return warnings

    def request(self, method, path, body=None):
        response = requests.request(
            method,
            f'{self.url}/{path}',
            json=body,
            headers={'OpenStack-API-Version': 'accelerator 2.3'},
            timeout=60,
        )
        assert response.ok, response.text
        return response.json() if response.content else None

    def list(self, path, key=None):
        return self.request('GET', path)[key or path]

    def _stop(self):
        self._process.kill()
        self._process.wait()
        self._directory.cleanup()


# Starting it takes seconds, so the tests share one and empty its database.
_shared_cyborg = functools.cache(Cyborg)


class CyborgTestBase(nova_base.NovaTestMixin, base.ServersTestBase):
    """One host. FIRST is on NUMA node 0, and SECOND on node 1."""

    ADDITIONAL_FILTERS = ['NUMATopologyFilter']
    ADMIN_API = True
    CAST_AS_CALL = False
    WEIGHT_CLASSES = nova_base.STOCK
    microversion = 'latest'

    def setUp(self):
        if importlib.util.find_spec('cyborg') is None:
            self.skipTest('needs the "cyborg" extra')
        self.cyborg = _shared_cyborg()
        super().setUp()
        self._connect()
        self.start_compute(
            HOST,
            fakelibvirt.HostInfo(
                cpu_nodes=2, cpu_sockets=1, cpu_cores=2, cpu_threads=2
            ),
        )
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.nova_conf = self.directory / 'nova.conf'
        self.nova_conf.write_text('')
        self.sysfs = fake_sysfs.pairs(self.directory / 'sys', [0, 1])
        self.cyborg.run('empty_database')
        self._profiles = 0

    def _connect(self):
        self.placement_app = deploy.loadapp(
            self.placement_fixture.conf_fixture.conf
        )
        self.cyborg.placement.set_app(self.placement_app)
        self.cyborg.nova.set_app(
            cyborg_process.with_headers(
                self.api_fixture.app(),
                X_AUTH_USER='admin',
                X_USER_ID='admin',
                X_AUTH_PROJECT_ID=self.api.project_id,
                X_ROLES='admin,service',
            )
        )
        self.cyborg.start()
        self.flags(endpoint_override=self.cyborg.url, group='cyborg')
        # There is no Keystone to issue the token that Nova would send.
        self.stub_out(
            'nova.service_auth.get_service_user_token_auth_plugin',
            lambda *args, **kwargs: noauth.NoAuth(self.cyborg.url),
        )

    def _wait_for_state_change(self, server, expected_status):
        # Nova's five seconds are too few for a busy machine.
        return super()._wait_for_state_change(server, expected_status, 60)

    def start_agent(self, extra_config='', report='report', names_nova=True):
        """Start or restart the agent, and let it report once."""
        groups = _GROUPS_CONF.format(directory=self.directory)
        if not names_nova:
            groups = groups.replace('nova_config_files', '#')
        self.cyborg.configure(groups + extra_config)
        return self.cyborg.run('start_agent') + self.cyborg.run(report)

    def report(self):
        return self.cyborg.run('report')

    def flavor(self, *amounts, **extra_specs):
        """Ask for each amount of the pair's class, in a group of its own."""
        self._profiles += 1
        name = f'profile-{self._profiles}'
        groups = [{f'resources:{PAIR_CLASS}': str(n)} for n in amounts or [2]]
        self.cyborg.request(
            'POST', 'device_profiles', [{'name': name, 'groups': groups}]
        )
        extra_specs['accel:device_profile'] = name
        return self._create_flavor(
            vcpu=2, memory_mb=512, disk=1, extra_spec=extra_specs
        )

    def boot(self, flavor=None, expected_state='ACTIVE'):
        return self._create_server(
            flavor_id=flavor or self.flavor(),
            networks='none',
            expected_state=expected_state,
        )

    def assert_no_valid_host(self, flavor=None):
        server = self.boot(flavor, 'ERROR')
        self.assertIn('No valid host', server['fault']['message'])

    def guest_xml(self, server):
        connection = self.computes[HOST].driver._host.get_connection()
        domain = connection.lookupByUUIDString(server['id'])
        return ElementTree.fromstring(domain.XMLDesc(0))

    def hostdevs(self, server):
        return sorted(
            '{:04x}:{:02x}:{:02x}.{:x}'.format(
                *(
                    int(address.get(key), 16)
                    for key in ('domain', 'bus', 'slot', 'function')
                )
            )
            for address in self.guest_xml(server).findall(
                'devices/hostdev/source/address'
            )
        )

    def devices(self):
        """Cyborg's groups, by their first member."""
        return {
            min(json.loads(device['vendor_board_info'])['members']): device
            for device in self.cyborg.list('devices?type=PCI', 'devices')
        }

    def groups(self):
        return sorted(
            sorted(json.loads(device['vendor_board_info'])['members'])
            for device in self.devices().values()
        )

    def arqs(self):
        return self.cyborg.list('accelerator_requests', 'arqs')

    def provider(self, members):
        device = self.devices()[members[0]]
        name = json.loads(device['std_board_info'])['name']
        return self._get_provider_uuid_by_name(f'{HOST}_pcie1_{name}')

    def inventory(self, members):
        return self._get_provider_inventory(self.provider(members))[PAIR_CLASS]

    def set_status(self, members, action):
        uuid = self.devices()[members[0]]['uuid']
        self.cyborg.request('POST', f'devices/{uuid}/{action}')

    def unlock(self, members):
        """Cyborg writes its own inventory whenever it enables a device."""
        self.set_status(members, 'enable')
        self.assertEqual(1, self.inventory(members)['min_unit'])

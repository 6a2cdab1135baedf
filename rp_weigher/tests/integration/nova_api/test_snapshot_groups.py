"""Nova stores no request groups, so a snapshot works them out again."""

from rp_weigher.tests.integration import nova_base

# isort: split
import os
import sys
from unittest import mock

import fixtures
from nova.tests.functional import test_servers_resource_request as qos

from rp_weigher.cloud import data
from rp_weigher.cloud import snapshot
from rp_weigher.tests import commands
from rp_weigher.tests.integration import outside
from rp_weigher.tests.integration.cyborg_plugin import base as cyborg


def only_server(test, more=''):
    conf = outside.database_conf(test, more)
    path = conf.with_name('cloud.json')
    return save(path, '--from-database', '--config-file', conf)


def save(path, *options):
    done = commands.run('snapshot', path, *options)
    assert done.status == 0, done.err
    [server] = snapshot.load(str(path)).servers.values()
    return server, done.err


class PortsTest(
    nova_base.NovaTestMixin, qos.PortResourceRequestBasedSchedulingTestBase
):
    def setUp(self):
        paste = os.path.join(sys.prefix, 'etc', 'nova', 'api-paste.ini')
        self.useFixture(
            fixtures.EnvironmentVariable('OS_WSGI__API_PASTE_CONFIG', paste)
        )
        super().setUp()

    def test_a_ports_group_is_what_neutron_asked_for(self):
        ports = [
            self.neutron.port_with_resource_request,
            self.neutron.port_with_sriov_resource_request,
        ]
        server = self._create_server(
            self.flavor_with_group_policy,
            [{'port': port['id']} for port in (*ports, self.neutron.port_1)],
        )
        self._wait_for_state_change(server, 'ACTIVE')

        saved, _ = only_server(self)

        assert {port.uuid: port.groups for port in saved.ports} == {
            port['id']: [
                data.RequestGroup(
                    port['id'],
                    port['resource_request']['resources'],
                    sorted(port['resource_request']['required']),
                )
            ]
            for port in ports
        }


class CyborgTest(cyborg.CyborgTestBase):
    def test_device_groups_come_from_cyborg_or_are_unknown(self):
        self.start_agent()
        self.boot(self.flavor(2))
        section = f'[cyborg]\nendpoint_override = {self.cyborg.url}'
        saved, _ = only_server(self, section)
        unknown, warning = only_server(self)
        conf = outside.database_conf(self)
        env = outside.api_environment(self, accelerator=self.cyborg.url)
        with mock.patch.dict(os.environ, commands.environment(env)):
            listed, _ = save(conf.with_name('api.json'))

        groups = [
            data.RequestGroup('device_profile_0', {cyborg.PAIR_CLASS: 2})
        ]
        assert saved.device_groups == listed.device_groups == groups
        assert unknown.device_groups is None
        assert 'device profiles are left out' in warning

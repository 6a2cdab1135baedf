"""Snapshots of servers on Nova's fake libvirt, in two cells."""

from rp_weigher.tests.integration import nova_base

# isort: split
import dataclasses
import datetime
import json
import os
import pathlib
import time
from unittest import mock

import fixtures
from lxml import etree
from nova import context
from nova import objects
from nova.db.main import api as main_db
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.libvirt import base
from oslo_utils import timeutils

from rp_weigher.cloud import data
from rp_weigher.cloud import snapshot
from rp_weigher.tests import commands
from rp_weigher.tests import http_servers
from rp_weigher.tests.integration import outside

GPU = {
    'vendor_id': fakelibvirt.PCI_VEND_ID,
    'product_id': fakelibvirt.PCI_PROD_ID,
}
VF = {
    'vendor_id': fakelibvirt.PCI_VEND_ID,
    'product_id': fakelibvirt.VF_PROD_ID,
    'physical_network': 'physnet4',
}
PINNED = {
    'hw:cpu_policy': 'dedicated',
    'hw:emulator_threads_policy': 'isolate',
    'pci_passthrough:alias': 'gpu:1',
    'group_policy': 'none',
}
IMAGE = {
    'hw_numa_nodes': '1',
    'hw_numa_cpus.0': '0,1',
    'hw_numa_mem.0': '2048',
    'trait:COMPUTE_NODE': 'required',
}
SHOWN_BY_THE_API = (
    'name flavor host allocations state group project_id created_at '
    'boots_from_volume image_id zone is_locked tags has_encrypted_volume'
)


class Base(nova_base.NovaTestMixin, base.ServersTestBase):
    ADDITIONAL_FILTERS = ['NUMATopologyFilter', 'PciPassthroughFilter']
    ADMIN_API = True
    NUMBER_OF_CELLS = 2
    microversion = 'latest'

    def _setup_scheduler_service(self):
        # A test turns the clock back.
        self.flags(service_down_time=10**6)
        return super()._setup_scheduler_service()

    def setUp(self):
        super().setUp()
        self.flags(
            device_spec=[json.dumps(GPU), json.dumps(VF)],
            alias=[json.dumps({**GPU, 'name': 'gpu'})],
            report_in_placement=True,
            group='pci',
        )
        self.flags(pci_in_placement=True, group='filter_scheduler')
        self.neutron = self.useFixture(base.LibvirtNeutronFixture(self))
        self.flags(
            cpu_shared_set='0-3', cpu_dedicated_set='4-7', group='compute'
        )
        directory = self.useFixture(fixtures.TempDir()).path
        self.path = pathlib.Path(directory, 'cloud.json')

    def start(self, host, cell, vfs=0):
        """CPUs 0-3 are node 0. The others, and every device, are node 1."""
        devices = fakelibvirt.HostPCIDevicesInfo(
            num_pci=0, num_pfs=min(vfs, 1), num_vfs=vfs, numa_node=1
        )
        devices.add_device('PCI', 0x82, 0, 0, 99, 1)
        self.start_compute(
            host,
            host_info=fakelibvirt.HostInfo(2, 1, 2, 2, kB_mem=16 * 2**20),
            pci_info=devices,
            cell_name=cell,
        )

    def boot(self, name, flavor, state='ACTIVE', hints=None, **details):
        request = self._build_server(name, flavor_id=flavor, networks='none')
        server = self.api.post_server(
            {'server': request | details, 'os:scheduler_hints': hints or {}}
        )
        return self._wait_for_state_change(server, state)

    def save(self, *options, env=None, run=commands.run, status=0):
        with mock.patch.dict(os.environ, commands.environment(env or {})):
            self.done = run('snapshot', self.path, *options, '-f', 'json')
        assert self.done.status == status, self.done.err
        return snapshot.load(str(self.path))

    def from_database(self, *options):
        self.conf = outside.database_conf(self)
        return self.save(
            '--from-database', '--config-file', self.conf, *options
        )


def by_name(servers):
    return {server.name: server for server in servers}


class Cinder(http_servers.Server):
    """Stands in for Cinder: lists volumes, one to a page."""

    def __init__(self, is_encrypted):
        self._volumes = [
            {'id': uuid, 'encrypted': each}
            for uuid, each in is_encrypted.items()
        ]

    def answer(self, request):
        found = {'version': {'id': 'v3.0', 'status': 'CURRENT', 'links': []}}
        path, _, query = request.path.partition('?')
        if path == '/v3/volumes/detail' and 'all_tenants=true' in query:
            seen = [each['id'] in request.path for each in self._volumes]
            start = seen.index(True) + 1 if any(seen) else 0
            found = {'volumes': self._volumes[start : start + 1]}
        return 200, {}, json.dumps(found).encode()


class SnapshotTest(Base):
    def test_an_encrypted_volume_is_found_or_said_to_be_unknown(self):
        self.start('one', 'cell1')
        flavor = self._create_flavor()
        volumes = {data.uuid_for('plain'): False, data.uuid_for('luks'): True}
        self.boot('none', flavor)
        self.stub_out(
            'nova.volume.cinder.API.get_volume_encryption_metadata',
            lambda *_: {},
        )
        for name in ('plain', 'luks'):
            uuid = data.uuid_for(name)
            # Nova stores what Cinder says of the connection.
            info = {
                'driver_volume_type': 'fake',
                'data': {'encrypted': volumes[uuid], 'password': 'hunter2'},
            }
            with mock.patch.object(
                self.cinder, '_find_connection_info', return_value=info
            ):
                disk = {
                    'uuid': uuid,
                    'source_type': 'volume',
                    'boot_index': 0,
                    'destination_type': 'volume',
                }
                self.boot(
                    name, flavor, imageRef='', block_device_mapping_v2=[disk]
                )

        def found(cloud):
            assert 'hunter2' not in self.path.read_text()
            return {
                s.name: s.has_encrypted_volume for s in cloud.servers.values()
            }

        right = {'none': False, 'plain': False, 'luks': True}
        assert found(self.from_database()) == right
        cinder = {
            'block-storage': f'{self.enterContext(Cinder(volumes)).url}/v3'
        }
        env = outside.api_environment(self, **cinder)
        assert found(self.save(env=env)) == right
        unknown = found(self.save(env=outside.api_environment(self)))
        assert unknown == {'none': False, 'plain': None, 'luks': None}
        assert 'no endpoint for Cinder' in self.done.err

    def test_the_databases_give_what_each_server_holds_and_asked_for(self):
        self.start('one', 'cell1', vfs=2)
        self.start('two', 'cell2')
        self._run_periodics()
        empty = self.from_database()
        image = self.glance.create(
            None,
            {
                'name': 'numa',
                'status': 'active',
                'disk_format': 'qcow2',
                'container_format': 'bare',
                'properties': IMAGE | {'os_command_line': 'key=hunter2'},
            },
        )
        group = self.api.post_server_groups(
            {
                'name': 'db',
                'policy': 'anti-affinity',
                'rules': {'max_server_per_host': 2},
            }
        )
        port = self.neutron.create_port(
            {'port': self.neutron.network_4_port_1}
        )
        flavor = self._create_flavor(name='nfv', vcpu=2, extra_spec=PINNED)
        booted = self.boot(
            'nfv',
            flavor,
            hints={'group': group['id'], 'colour': 'red'},
            imageRef=image['id'],
            networks=[{'port': port['port']['id']}],
            availability_zone='nova',
            user_data='aHVudGVyMg==',
            metadata={'password': 'hunter2'},
        )
        self.boot('plain', self._create_flavor(), host='two', tags=['b', 'a'])
        self.api.post_server_action(booted['id'], {'lock': None})
        self.boot('failed', self._create_flavor(disk=99999), 'ERROR')

        cloud = self.from_database()

        for secret in ('hunter2', 'aHVudGVyMg', 'sqlite'):
            assert secret not in self.path.read_text()
        assert cloud.is_from_database
        one, two = cloud.hosts
        nfv, plain, failed = map(
            by_name(cloud.servers.values()).get, ('nfv', 'plain', 'failed')
        )
        assert (one.instances, two.instances) == ([nfv.uuid], [plain.uuid])
        assert one.cell == self.cell_mappings['cell1'].uuid != two.cell
        assert one.service_version == objects.service.SERVICE_VERSION
        assert one.allocation_ratios == {'cpu': 4.0, 'ram': 1.0, 'disk': 1.0}
        assert one.stats['num_instances'] == '1'
        assert json.loads(one.cpu_info)['arch'] == 'x86_64'
        assert ['x86_64', 'kvm', 'hvm'] in one.supported_instances
        assert (failed.host, failed.state) == (None, 'error')
        assert (failed.flavor.disk_gb, failed.ports) == (99999, None)
        assert (plain.zone, plain.cells, plain.ports) == (None, [], [])
        assert (plain.is_locked, plain.tags) == (False, ['a', 'b'])
        assert (nfv.is_locked, nfv.tags) == (True, [])

        assert nfv.allocations == {
            uuid: held['resources']
            for uuid, held in self._get_allocations_by_server_uuid(
                nfv.uuid
            ).items()
        }
        assert cloud.server_groups[nfv.group] == data.ServerGroup(
            group['id'], 'db', 'anti-affinity', 2
        )
        assert (nfv.zone, nfv.hints['colour']) == ('nova', ['red'])
        assert (nfv.image_properties, nfv.disk_format) == (IMAGE, 'qcow2')
        assert nfv.flavor == cloud.flavors['nfv']
        [sriov] = nfv.ports
        assert (sriov.uuid, sriov.vnic_type) == (port['port']['id'], 'direct')
        assert sriov.device_spec['physical_network'] == 'physnet4'
        assert nfv.physnets == ['physnet4']

        libvirt = self.computes['one'].driver._host.get_connection()
        xml = etree.fromstring(
            libvirt.lookupByUUIDString(booted['id']).XMLDesc(0)
        )
        [cell] = nfv.cells
        assert cell.node == int(xml.find('numatune/memnode').get('nodeset'))
        node = one.numa_nodes[cell.node]
        assert (len(cell.pinned), len(cell.reserved)) == (2, 1)
        assert sorted(cell.pinned + cell.reserved) == node.cpus.pinned
        assert sorted(node.cpus.siblings) == [[4, 5], [6, 7]]
        assert node.memory_mb_used == cell.memory_mb == 2048

        before = {p.product_id: p for p in empty.hosts[0].pci_pools}
        assert 'rp_uuid' in before[GPU['product_id']].tags
        assert {p.product_id: p for p in nfv.devices} == {
            key: dataclasses.replace(pool, count=1)
            for key, pool in before.items()
        }

        # After a restart, Nova has no pool for a GPU that is in use.
        self.restart_compute_service('one')
        self._run_periodics()
        cloud = self.from_database()
        [left] = cloud.hosts[0].pci_pools
        assert (left.product_id, left.count) == (VF['product_id'], 1)
        assert cloud.servers[nfv.uuid].devices == nfv.devices

        # The APIs agree, as far as they go.
        listed = self.save(env=outside.api_environment(self))
        assert not listed.is_from_database
        assert listed.providers == cloud.providers
        assert listed.flavors == cloud.flavors
        assert listed.server_groups == cloud.server_groups
        assert listed.servers.keys() == cloud.servers.keys()
        for uuid, server in listed.servers.items():
            for name in SHOWN_BY_THE_API.split():
                known = getattr(cloud.servers[uuid], name)
                # The APIs round times down.
                known = int(known) if name == 'created_at' else known
                assert getattr(server, name) == known, name
        for shown, known in zip(listed.hosts, cloud.hosts, strict=True):
            assert shown.reported == known.reported
            assert shown.instances == known.instances

    def test_a_down_cell_is_named_and_nothing_replaces_a_good_file(self):
        self.start('one', 'cell1')
        self.start('two', 'cell2')
        self.boot('lost', self._create_flavor(), host='two')
        conf = outside.database_conf(self)
        options = '--from-database', '--config-file', conf
        conf.with_name('cell2.sqlite').unlink()

        cloud = self.save(*options, run=commands.spawn, status=1)

        assert cloud.down_cells == self.done.json()['down_cells'] == ['cell2']
        assert "The cell 'cell2' is down" in self.done.err
        assert ([h.name for h in cloud.hosts], cloud.servers) == (['one'], {})
        good = self.path.read_text()
        for name, message in (
            ('cell1', 'no cell with hosts answered'),
            ('api', "cannot read Nova's API database"),
        ):
            conf.with_name(f'{name}.sqlite').write_text('spoilt' * 100)
            done = commands.run('snapshot', self.path, *options)
            assert (done.status, self.path.read_text()) == (1, good)
            assert message in done.err.splitlines()[-1]

    def test_history_has_the_deleted_and_the_archived(self):
        self.start('one', 'cell1')
        flavor = self._create_flavor(name='small')
        self.addCleanup(timeutils.clear_time_override)
        timeutils.set_time_override(
            timeutils.utcnow() - datetime.timedelta(days=3)
        )
        self._delete_server(self.boot('too-old', flavor))
        old = self.boot('old', flavor)
        timeutils.clear_time_override()
        self._delete_server(self.boot('archived', flavor))
        admin = context.get_admin_context()
        with context.target_cell(admin, self.cell_mappings['cell1']) as cell:
            main_db.archive_deleted_rows(cell, max_rows=1000)
        self._delete_server(old)
        self.boot('running', flavor)
        days = '--history', 2

        from_api = self.save(*days, env=outside.api_environment(self))
        cloud = self.from_database(*days)

        assert by_name(from_api.deleted).keys() == {'old'}
        assert by_name(cloud.deleted).keys() == {'old', 'archived'}
        for each in (from_api, cloud):
            start, end = each.history
            assert 0 <= end - start - 2 * 86400 < 300
            assert 0 <= time.time() - end < 300
            assert by_name(each.servers.values()).keys() == {'running'}
            assert by_name(each.deleted)['old'].created_at < start
            for server in each.deleted:
                assert end - 300 < server.deleted_at <= end
                assert server.host == each.hosts[0].uuid
                assert server.flavor == each.flavors['small']

"""The commands against Nova's and Placement's real APIs."""

from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.tests.integration import nova_base

# isort: split
import pathlib

import fixtures
from keystoneauth1 import adapter
from keystoneauth1 import session
from keystoneauth1 import token_endpoint
from nova.tests.functional import integrated_helpers
import pytest

from rp_weigher.clients import compute
from rp_weigher.cloud import snapshot
from rp_weigher.tests import commands
from rp_weigher.tests import http_servers
from rp_weigher.tests.integration import outside


class TestLiveCloud(
    nova_base.NovaTestMixin, integrated_helpers._IntegratedTestBase
):
    ADMIN_API = True
    microversion = '2.74'

    def setUp(self):
        super().setUp()
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.conf = commands.write(self.directory / 'n.conf', commands.ENABLED)
        nova_root = self.api_fixture.base_url.removesuffix('/v2.1')
        self.gateways = [
            self.enterContext(outside.Gateway(target))
            for target in (nova_root, self.placement_fixture.endpoint)
        ]
        nova, placement_api = (gateway.url for gateway in self.gateways)
        self.endpoints = {
            'compute': f'{nova}/v2.1',
            'placement': placement_api,
        }
        keystone = self.enterContext(http_servers.Keystone(self.endpoints))
        self.env = {
            f'OS_{name.upper()}': value
            for name, value in keystone.options().items()
        }
        self.flags(compute_driver='fake.MediumFakeDriver')
        for name in ('alpha', 'beta', 'gamma'):
            self._start_compute(name)

    def add_gpu(self, host, name, total):
        root = self._get_provider_uuid_by_host(host)
        uuid = self.placement.post(
            '/resource_providers',
            {'name': name, 'parent_provider_uuid': root},
            version='1.39',
        ).body['uuid']
        self.placement.put(
            f'/resource_providers/{uuid}/inventories',
            {
                'inventories': {'VGPU': {'total': total}},
                'resource_provider_generation': 0,
            },
        )
        return uuid

    def boot(self, flavor):
        return self._create_server(flavor_id=flavor, networks='none')

    def test_explain_foretells_the_boot_with_novas_own_weights(self):
        gpus = {
            name: self.add_gpu(name.split('_')[0], name, total)
            for name, total in (('alpha_0', 4), ('beta_0', 4), ('beta_1', 2))
        }
        flavor = self._create_flavor(
            name='vgpu', vcpu=1, extra_spec={'resources:VGPU': '1'}
        )
        self.boot(flavor)
        self.boot(self._create_flavor(name='plain'))
        # Until then Nova counts the builds as I/O load, which no API shows.
        self._run_periodics()

        explained = commands.spawn(
            *('explain', '--config-file', self.conf, '--flavor', 'vgpu'),
            *('-f', 'json'),
            env=self.env,
        ).json()

        heard = local_scheduler.Recorder()
        weighers = self.scheduler.manager.host_manager.weighers
        weighers[-1].listeners.append(heard)
        server = self.boot(flavor)
        chosen = explained[0]
        assert chosen['Host'] == server['OS-EXT-SRV-ATTR:host']
        [device] = chosen['Devices']
        held = self._get_allocations_by_server_uuid(server['id'])
        assert held[gpus[device]]['resources'] == {'VGPU': 1}
        real = {s.host: s.weight for s in heard.decisions[0].standings}
        assert len(real) == 2
        assert real == {
            row['Host']: pytest.approx(row['Weight'], abs=1e-6)
            for row in explained
            if row['Rank']
        }
        assert [g.methods for g in self.gateways] == [{'GET'}, {'GET'}]

    def test_snapshot_and_check_with_clouds_yaml_and_no_nova(self):
        self._create_flavor(
            name='secret',
            is_public=False,
            swap=512,
            extra_spec={'rp_weigher:require': 'group_resources=1:2'},
        )
        self.api.add_host_to_aggregate(self._create_aggregate('rack'), 'alpha')
        [aggregate] = self.api.api_get('/os-aggregates').body['aggregates']
        self.api.post_aggregate_action(
            aggregate['id'],
            {
                'set_metadata': {
                    'metadata': {
                        'resource_provider_strategy': 'x',
                        'links': '2',
                    }
                }
            },
        )
        for host, change in (
            ('beta', {'status': 'disabled'}),
            ('gamma', {'forced_down': True}),
        ):
            [service] = self.api.get_services(host=host)
            self.api.put_service(service['id'], change)
        auth = {k[3:].lower(): v for k, v in self.env.items()}
        del auth['auth_type']
        clouds = commands.write(
            self.directory / 'clouds.yaml',
            f'clouds:\n  lab:\n    auth: {auth}',
        )
        base = {
            'env': {'OS_CLIENT_CONFIG_FILE': str(clouds)},
            'without': 'nova placement',
        }
        path = self.directory / 'cloud.json'

        done = commands.spawn('snapshot', '--os-cloud', 'lab', path, **base)
        found = commands.spawn(
            *('check', '--os-cloud', 'lab', '--config-file', self.conf),
            *('-f', 'json'),
            **base,
        )

        assert (done.status, done.err) == (0, '')
        assert http_servers.PASSWORD not in path.read_text()
        cloud = snapshot.load(str(path))
        assert {h.name: (h.is_enabled, h.is_up) for h in cloud.hosts} == {
            'compute': (True, True),
            'alpha': (True, True),
            'beta': (False, True),
            'gamma': (True, False),
        }
        assert cloud.flavors['secret'].swap_mb == 512
        alpha = cloud.providers[self._get_provider_uuid_by_host('alpha')]
        assert alpha.aggregates == {cloud.aggregates[0].uuid}
        assert cloud.aggregates[0].metadata['links'] == '2'
        assert found.status == 1
        assert [row['Subject'] for row in found.json()] == [
            'aggregate rack',
            'flavor secret',
            # Nova's fixture gives it huge pages, and the NUMA filter is off.
            'flavor m1.tiny.specs',
            'aggregate rack',  # nothing reads its links
        ]

    def test_pages_are_followed_to_the_end(self):
        self.flags(max_limit=2, group='api')
        token = token_endpoint.Token(self.endpoints['compute'], 'admin')
        nova = compute.Client(
            adapter.Adapter(session.Session(token), 'compute')
        )
        assert len(nova.hosts()) == 4
        assert len({flavor['name'] for flavor in nova.flavors()}) == 6

"""Members that are on their way, moving or gone, through Nova's REST API."""

from rp_weigher.tests.integration import nova_base

# isort: split
import contextlib
from unittest import mock

import fixtures
from nova import exception
from nova.compute import rpcapi
from nova.tests.functional import integrated_helpers

from rp_weigher.tests import http_servers

HOST = 'OS-EXT-SRV-ATTR:host'
TASK = 'OS-EXT-STS:task_state'
REQUIRE = 'rp_weigher:require'


class Base(nova_base.NovaTestMixin, integrated_helpers._IntegratedTestBase):
    """A host's name begins with that of its rack."""

    ADMIN_API = True
    microversion = 'latest'
    HOSTS = 'a0 a1 b0 b1 c0'
    TRACKS = True

    def _setup_compute_service(self):
        self.flags(compute_driver='fake.MediumFakeDriver')

    def _setup_scheduler_service(self):
        self.flags(
            track_instance_changes=self.TRACKS, group='filter_scheduler'
        )
        return super()._setup_scheduler_service()

    def setUp(self):
        super().setUp()
        # Or a failed test waits minutes for its builds.
        self.flags(manager_shutdown_timeout=1)
        self.set(topology_levels=['rack'])
        self.flags(instances=-1, cores=-1, group='quota')
        self.flags(allow_resize_to_same_host=True)
        racks = {}
        for host in self.HOSTS.split():
            self._start_compute(host)
            racks.setdefault(host[0], []).append(host)
        for rack, hosts in racks.items():
            made = self.api.post_aggregate({'aggregate': {'name': rack}})
            body = {'set_metadata': {'metadata': {'rack': rack}}}
            self.api.post_aggregate_action(made['id'], body)
            for host in hosts:
                self.api.add_host_to_aggregate(made['id'], host)
        self.flavor = self._create_flavor(vcpu=1, memory_mb=512, disk=1)

    def set(self, **options):
        ours = {f'resource_provider_{k}': v for k, v in options.items()}
        self.flags(group='filter_scheduler', **ours)
        # As SIGHUP would have it read again.
        [weigher] = (
            each
            for each in self.scheduler.manager.host_manager.weighers
            if hasattr(each, 'start_session')
        )
        weigher._start()

    def group(self, policy, rule=None):
        """The hints for its members."""
        made = self.api.post_server_groups({'name': 'g', 'policy': policy})
        return {'group': made['id']} | ({REQUIRE: rule} if rule else {})

    def ask(self, hints, host=None):
        server = self._build_server(
            flavor_id=self.flavor, networks='none', host=host
        )
        body = {'server': server, 'os:scheduler_hints': hints}
        return self.api.post_server(body)

    def boot(self, hints, host=None):
        return self._wait_for_state_change(self.ask(hints, host), 'ACTIVE')

    def is_idle(self, server):
        found = self.api.get_server(server['id'])
        return not (found['status'] == 'BUILD' or found[TASK])

    def host_of(self, server):
        """None if it has failed."""
        http_servers.wait_for(lambda: self.is_idle(server))
        found = self.api.get_server(server['id'])
        return None if found['status'] == 'ERROR' else found[HOST]

    @contextlib.contextmanager
    def holding(self, name='build_and_run_instance'):
        """The compute nodes get these calls only at the end."""
        held, call = [], getattr(rpcapi.ComputeAPI, name)
        with mock.patch.object(
            rpcapi.ComputeAPI, name, lambda *a, **kw: held.append((a, kw))
        ):
            yield
        for args, kwargs in held:
            call(*args, **kwargs)

    def at_once(self, hints, count):
        with self.holding():
            servers = [self.ask(hints) for _ in range(count)]
        return [self.host_of(server) for server in servers]

    def fail_host(self, host):
        self.computes[host].stop()
        [service] = self.api.get_services(host=host, binary='nova-compute')
        self.api.put_service_force_down(service['id'], True)

    def evacuate(self, server):
        # Casts are calls here, so a refusal comes back as an error.
        self.api.api_post(
            f'/servers/{server["id"]}/action',
            {'evacuate': {}},
            check_response_status=[200, 500],
        )


class AtOnceTest(Base):
    def test_each_policy_and_rule(self):
        # One attempt, so that a late refusal is a lost boot.
        self.flags(max_attempts=1, group='scheduler')
        self.flags(
            shuffle_best_same_weighed_hosts=True, group='filter_scheduler'
        )
        [host] = set(self.at_once(self.group('affinity'), 4))
        self.assertIsNotNone(host)
        self.assertEqual(
            1, len(set(self.at_once(self.group('soft-affinity'), 3)))
        )
        for policy in ('anti-affinity', 'soft-anti-affinity'):
            hosts = self.at_once(self.group(policy), 5)
            self.assertCountEqual(self.HOSTS.split(), hosts)
            self.assertCountEqual('abc', [host[0] for host in hosts[:3]])

        *fit, last = self.at_once(
            self.group('soft-affinity', 'apart(rack)'), 4
        )
        self.assertCountEqual('abc', [host[0] for host in fit])
        self.assertIsNone(last)
        hints = self.group('soft-anti-affinity', 'together(rack)')
        self.assertEqual(1, len({host[0] for host in self.at_once(hints, 3)}))

    def test_affinity_members_meet_again_if_their_host_fails(self):
        with self.holding():
            hints = self.group('affinity')
            servers = [self.ask(hints) for _ in range(3)]
            [provider] = self._get_allocations_by_server_uuid(servers[0]['id'])
            [broken] = (
                host
                for host in self.computes
                if self._get_provider_uuid_by_name(host) == provider
            )
            self.useFixture(
                fixtures.MockPatchObject(
                    self.computes[broken].driver,
                    'spawn',
                    side_effect=exception.ComputeResourcesUnavailable('test'),
                )
            )
        [host] = set(map(self.host_of, servers))
        self.assertNotIn(host, (None, broken))

    def test_moves_at_once_keep_apart(self):
        hints = self.group('soft-affinity', 'apart(rack)')
        servers = [self.boot(hints, host) for host in ('a0', 'b0')]
        for host in ('a0', 'a1', 'b0', 'b1'):
            self.fail_host(host)
        with self.holding('rebuild_instance'):
            for server in servers:
                self.evacuate(server)
        self.assertEqual(['c0', None], list(map(self.host_of, servers)))

    def test_a_member_that_is_still_spawning_counts(self):
        hints = self.group('soft-affinity', 'apart(rack)<=2')
        self.boot(hints, 'c0')
        driver, third = self.computes['c0'].driver, []
        spawn = driver.spawn

        def boot_a_third(*args, **kwargs):
            driver.spawn = spawn
            with self.holding():
                third.append(self.ask(hints, 'c0'))
                self.assertIsNone(self.host_of(third[0]))
            spawn(*args, **kwargs)

        driver.spawn = boot_a_third
        self.assertEqual('c0', self.boot(hints, 'c0')[HOST])
        self.assertEqual(1, len(third))

    def test_an_evacuated_member_counts_where_it_is(self):
        hints = self.group('soft-affinity', 'apart(rack)<=2')
        moved = self.boot(hints, 'c0')
        self.boot(hints, 'a0')
        for host in ('c0', 'b0', 'b1'):
            self.fail_host(host)
        self.evacuate(moved)
        self.assertEqual('a0', self.host_of(moved))
        self.assertIsNone(self.host_of(self.ask(hints)))

    def test_two_evacuations_within_a_rack_count_once_each(self):
        hints = self.group('soft-affinity', 'apart(rack)<=2; together(rack)')
        servers = [self.boot(hints, 'a0') for _ in range(2)]
        self.fail_host('a0')
        with self.holding('rebuild_instance'):
            for server in servers:
                self.evacuate(server)
        self.assertEqual(['a1', 'a1'], list(map(self.host_of, servers)))


class UntrackedTest(Base):
    TRACKS = False

    def test_a_member_does_not_count_against_itself_or_when_gone(self):
        hints = self.group('soft-anti-affinity', 'apart(rack)')
        self._delete_server(self.boot(hints, 'a1'))
        shelved = self.boot(hints, 'a1')
        self._shelve_server(shelved)
        server, *_ = (self.boot(hints, host) for host in ('a0', 'b0', 'c0'))
        self.assertIsNone(self.host_of(self.ask(hints)))

        self._resize_server(server, self._create_flavor(vcpu=2))
        self._confirm_resize(server)
        self._live_migrate(server)
        source = self.host_of(server)
        # The fake driver leaves a live migration's guest on its source.
        for compute in self.computes.values():
            compute.driver.instances.pop(server['id'], None)
        self.fail_host(source)
        self.evacuate(server)
        self.assertEqual({'a0', 'a1'}, {source, self.host_of(server)})

    def test_a_move_that_can_be_reverted_counts_at_both_ends(self):
        hints = self.group('soft-affinity', 'apart(rack)')
        server = self.boot(hints, 'a0')
        self._migrate_server(server, host='b0')
        self.assertEqual('c0', self.host_of(self.ask(hints)))
        self.assertIsNone(self.host_of(self.ask(hints)))
        self._confirm_resize(server)
        self.assertEqual('a', self.host_of(self.ask(hints))[0])

    def test_a_stored_rule_that_is_no_longer_valid_blocks_no_move(self):
        hinted = self.boot(self.group('soft-affinity', 'apart(rack)'), 'a0')
        ruled = self._create_flavor(
            vcpu=1, extra_spec={REQUIRE: 'apart(rack)'}
        )
        by_flavor = self._create_server(
            flavor_id=ruled, networks='none', host='b0'
        )
        plain = self.boot({})
        for server, mode in ((hinted, 'active'), (by_flavor, 'shadow')):
            self.set(topology_levels=['cabinet'], mode=mode)
            source = self.host_of(server)
            self.fail_host(source)
            self.evacuate(server)
            self.assertNotIn(self.host_of(server), (None, source))
        self.assertIn('so that the server can move', self.stdlog.logger.output)

        # A rule that is not stored yet is still refused.
        self.assertIsNone(self.host_of(self.ask({REQUIRE: 'apart(rack)'})))
        self.api.api_post(
            f'/servers/{plain["id"]}/action',
            {'resize': {'flavorRef': ruled}},
            check_response_status=[202, 500],
        )
        self._wait_for_action_fail_completion(
            plain, 'resize', 'conductor_migrate_server'
        )


class TwoCellsTest(Base):
    NUMBER_OF_CELLS = 2

    def _start_compute(self, host):
        cell = 'cell1' if host[0] == 'a' else 'cell2'
        return super()._start_compute(host, cell_name=cell)

    def test_members_in_other_cells_count(self):
        hints = self.group('soft-affinity', 'apart(rack)')
        hosts = self.at_once(hints, 2) + self.at_once(hints, 2)
        self.assertCountEqual('abc', [host[0] for host in hosts[:3]])
        self.assertIsNone(hosts[3])

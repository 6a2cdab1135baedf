"""Nova's real API, conductor, scheduler and compute managers, for ``apply``.

Its requests pass a gateway, at which a test can watch and disturb them.
"""

from rp_weigher.tests.integration import nova_base

# isort: split
import collections
import itertools
import json
import logging
import pathlib
import shlex
import sys
import threading
import time
from typing import NamedTuple
from unittest import mock

import fixtures
from nova import context
from nova import objects
from nova.tests.functional import integrated_helpers
from nova.tests.functional.api import client

from rp_weigher.tests import commands
from rp_weigher.tests import http_servers
from rp_weigher.tests.integration import outside
from rp_weigher.tests.integration.apply import forked
from rp_weigher.tests.integration.apply import machines

HOST = 'OS-EXT-SRV-ATTR:host'
TASK = 'OS-EXT-STS:task_state'
MOVES = 'os-migrateLive', 'migrate', 'evacuate'
GATEWAY_TIMEOUT = 504, {}, b'<html>Gateway Time-out</html>'
UNAVAILABLE = 503, {}, b'<html>Service Unavailable</html>'
# The default of --timeout, in seconds.
TIMEOUT = 3600

# A rebooting host stays up for the first few times that Nova is asked about
# it, as after a bare "ssh HOST reboot", and is then down for a few.
_LOOKS_UP, _LOOKS_DOWN = 4, 2
_COMMAND = """\
import socket, sys
with socket.create_connection(('127.0.0.1', sys.argv[1])) as test:
    path = '/'.join(sys.argv[2:])
    test.sendall(f'GET /{path} HTTP/1.0\\r\\n\\r\\n'.encode())
    sys.exit(test.makefile().read().split()[1] != '200')
"""


class Write(NamedTuple):
    """A request of ``apply`` that changes something."""

    # The action's name, "abort", "enabled" or "disabled".
    what: str
    # A server's name, or a host's.
    name: str
    target: str | None = None


class _Hook(http_servers.Server):
    def __init__(self, answer):
        self.answer = answer


class Base(nova_base.NovaTestMixin, integrated_helpers._IntegratedTestBase):
    ADMIN_API = True
    # As in a real cloud, the API answers before a move is made.
    CAST_AS_CALL = False
    microversion = '2.74'
    HOSTS = 'abc'

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        forked.prepare()

    def setUp(self):
        super().setUp()
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.file, self.clock = self.directory / 'plan.json', forked.Clock()
        # What must never happen, and has.
        self.harms = []
        self.machines = machines.Machines(
            self.harms, lambda: self.hurry(TIMEOUT + 1)
        )
        self.addCleanup(self._let_nova_finish)
        self.writes, self.serviced, self.checked = [], [], []
        self.uuids, self.names, self._flavors = {}, {}, {}
        self._looks, self._runs = collections.Counter(), itertools.count()
        self._lock = threading.Lock()
        # By the number of a read: what happens then.
        self._reads, self._due = 0, collections.defaultdict(list)
        # How many requests are on their way to Nova, and reads are to fail.
        self._late = self.failing_reads = 0
        self.flags(cpu_allocation_ratio=1)
        self.flags(cores=-1, instances=-1, group='quota')
        # Nova's tests spend half of their time on these.
        self.flags(response_validation='ignore', group='api')
        logging.disable(logging.INFO)
        self.addCleanup(logging.disable, logging.NOTSET)
        for host in self.HOSTS:
            self.install(host)
        self._listen()

    def _setup_services(self):
        # The conductor reads these as it starts.
        self.flags(service_down_time=86400, report_interval=3600)
        super()._setup_services()

    def _setup_compute_service(self):
        return None

    def _setup_scheduler_service(self):
        self.addCleanup(machines.RefusingFilter.refused.clear)
        self.flags(
            available_filters=[
                'nova.scheduler.filters.all_filters',
                f'{machines.__name__}.RefusingFilter',
            ],
            enabled_filters=['ComputeFilter', 'RefusingFilter'],
            group='filter_scheduler',
        )
        return super()._setup_scheduler_service()

    def _let_nova_finish(self):
        """A thread that outlives its test can keep a lock from the next."""
        self.machines.end()
        services = self.conductor, *self.computes.values()
        idle = collections.deque(maxlen=3)

        def stays_idle():
            names = [
                task['name']
                for service in services
                for task in list(service.manager._in_progress_tasks.values())
            ]
            # These are no threads, and stay listed after a failed move.
            idle.append(all(name.endswith('_at_dest') for name in names))
            return sum(idle) == idle.maxlen

        http_servers.wait_for(stays_idle)

    def _listen(self):
        nova = outside.Gateway(self.api_fixture.base_url.removesuffix('/v2.1'))
        placement = outside.Gateway(self.placement.fixture.endpoint)
        keystone = http_servers.Keystone({})
        urls = [
            self.enterContext(_Hook(answer)).url
            for answer in (
                lambda request: self._from_apply(nova, request),
                lambda request: self._from_apply(placement, request),
                lambda request: self._read(keystone, request),
            )
        ]
        keystone.port = int(urls[2].rpartition(':')[2])
        keystone.endpoints = {
            'compute': f'{urls[0]}/v2.1',
            'placement': urls[1],
        }
        self.env = {
            f'OS_{k.upper()}': v for k, v in keystone.options().items()
        }
        port = self.enterContext(_Hook(self._from_command)).port
        script = commands.write(self.directory / 'command.py', _COMMAND)
        program = sys.executable, '-IS', str(script), str(port)
        self.patch, self.check = (
            shlex.join([*program, name]) for name in ('run', 'check')
        )

    # What a test can replace.

    def on_write(self, write, deliver):
        return deliver()

    def on_run(self, host):
        """False if the command fails."""
        self.reboot(host)
        return True

    def on_check(self, host):
        return True

    # Events are timed by the reads of apply, and so not by a machine's speed.

    def later(self, reads, happen):
        self._due[self._reads + reads].append(happen)

    def deliver_late(self, reads, deliver):
        def arrive():
            deliver()
            self._late -= 1

        self._late += 1
        self.later(reads, arrive)
        return GATEWAY_TIMEOUT

    def hurry(self, seconds, reads=4):
        """Skips a wait, though not while a request is still on its way."""

        def skip():
            if self._late:
                self.hurry(seconds)
            else:
                self.clock.advance(seconds)

        self.later(reads, skip)

    def calm_down(self):
        """Whatever was still to happen does."""
        while self._due:
            for happen in self._due.pop(min(self._due)):
                happen()
        self.failing_reads = 0
        self.machines.release()

    def _read(self, server, request):
        with self._lock:
            self._reads += 1
            for happen in self._due.pop(self._reads, ()):
                happen()
            if self.failing_reads:
                self.failing_reads -= 1
                return UNAVAILABLE
        return server.answer(request)

    # The cloud.

    def install(self, host):
        def load(virtapi, *_):
            return machines.Driver(virtapi, self.machines, host)

        with mock.patch('nova.virt.driver.load_compute_driver', load):
            self._start_compute(host)

    def reinstall(self, host):
        """Its service and its node get new UUIDs, and it is enabled."""
        self.computes.pop(host).stop()
        self.api.api_delete(f'/os-services/{self.services()[host]["id"]}')
        del self.host_mappings[host]
        self.install(host)

    def flavor(self, vcpus, **specs):
        key = vcpus, *specs.items()
        if key not in self._flavors:
            self._flavors[key] = self._create_flavor(
                id=f'{100 + len(self._flavors)}',
                name=f'cpus-{vcpus}{"-special" * bool(specs)}',
                vcpu=vcpus,
                memory_mb=512,
                disk=1,
                swap=0,
                extra_spec=specs or None,
            )
        return self._flavors[key]

    def boot(self, name, host=None, vcpus=1, wait=True, **specs):
        body = self._build_server(
            name,
            '155d900f-4e14-4e4c-a73d-069cbf4541e6',
            self.flavor(vcpus, **specs),
            'none',
            host=host,
        )
        uuid = self.api.post_server({'server': body})['id']
        self.uuids[name], self.names[uuid] = uuid, name
        if wait:
            self.settle(name)

    def act(self, name, action, arguments=None, wait=True):
        self.api.post_server_action(self.uuids[name], {action: arguments})
        if wait:
            self.settle(name)

    def server(self, name):
        try:
            return self.api.get_server(self.uuids[name])
        except client.OpenStackApiNotFoundException:
            return None

    def settle(self, name):
        def is_idle():
            time.sleep(0.1)  # Each look costs Nova more than a step of work.
            server = self.server(name)
            return not (
                server and (server[TASK] or server['status'] == 'BUILD')
            )

        try:
            http_servers.wait_for(is_idle)
        except AssertionError:
            actions = self.api.get_instance_actions(self.uuids[name])
            self.fail(f'{name} stays busy: {self.server(name)} {actions}')

    def where(self):
        return {s['name']: s[HOST] for s in self.api.get_servers()}

    def statuses(self):
        return {s['name']: s['status'] for s in self.api.get_servers()}

    def services(self):
        listed = self.api.get_services(binary='nova-compute')
        return {each['host']: each for each in listed}

    def disabled(self):
        services = self.services()
        return {h for h in services if services[h]['status'] == 'disabled'}

    def disable(self, host, reason):
        self.change_service(host, status='disabled', disabled_reason=reason)

    def change_service(self, host, **fields):
        self.api.put_service(self.services()[host]['id'], fields)

    def refuse(self, name, *hosts):
        pairs = ((self.uuids[name], host) for host in hosts)
        machines.RefusingFilter.refused.update(pairs)

    def cut_off(self, host):
        """It is dead, and Nova has yet to notice."""
        self.machines.dead.add(host)
        self.computes[host].stop()

    def kill(self, host):
        self.cut_off(host)
        self.report(host, forced_down=True)

    def reboot(self, host):
        self.machines.rebooting.add(host)
        self._looks[host] = 0

    def in_cell(self):
        cell = self.cell_mappings['cell1']
        return context.target_cell(context.get_admin_context(), cell)

    def report(self, host, **fields):
        with self.in_cell() as cell:
            service = objects.Service.get_by_compute_host(cell, host)
            service.report_count += 1
            service.update(fields)
            service.save()

    def set_task(self, name, task):
        """As a task is left whose host has died."""
        with self.in_cell() as cell:
            instance = objects.Instance.get_by_uuid(cell, self.uuids[name])
            instance.task_state = task
            instance.save()

    def add_old_record(self, name, status, kind):
        """Of a migration that never ended."""
        host = self.server(name)[HOST]
        with self.in_cell() as cell:
            flavor = objects.Instance.get_by_uuid(
                cell, self.uuids[name]
            ).flavor
            objects.Migration(
                cell,
                instance_uuid=self.uuids[name],
                status=status,
                migration_type=kind,
                source_compute=host,
                source_node=host,
                old_instance_type_id=flavor.id,
                new_instance_type_id=flavor.id,
            ).create()

    def asked(self, *what):
        return [write for write in self.writes if write.what in what]

    # The commands.

    def start(self, *arguments, typed=''):
        stem = self.directory / f'run-{next(self._runs)}'
        self.running = forked.Command(
            [*arguments, '-f', 'json'], self.env, self.clock, stem, typed
        )
        self.addCleanup(self.running.kill)
        return self.running

    def plan(self, *goal):
        conf = commands.write(self.directory / 'n.conf', commands.ENABLED)
        options = '--config-file', conf, '--save', self.file
        return self.start('plan', *goal, *options).result().json()

    def start_apply(self, *options, typed=''):
        return self.start('apply', self.file, *options, typed=typed)

    def apply(self, *options, status=0, typed=''):
        done = self.start_apply(*options, typed=typed).result()
        assert not self.harms, done.err
        assert done.status == status, done.err
        return done

    def _from_apply(self, gateway, request):
        if request.command == 'GET':
            if request.path.endswith('/os-services?binary=nova-compute'):
                self._let_time_pass()
            return self._read(gateway, request)
        write = self._read_write(request)
        self.writes.append(write)
        if write.what == 'enabled' and write.name in self.machines.rebooting:
            self.harms.append(f'{write.name} is enabled before it is back')
        return self.on_write(write, lambda: gateway.answer(request))

    def _read_write(self, request):
        kind, uuid = request.path.split('/')[2:4]
        if request.command == 'DELETE':
            return Write('abort', self.names[uuid])
        body = json.loads(request.body)
        if kind == 'os-services':
            hosts = {s['id']: host for host, s in self.services().items()}
            return Write(body['status'], hosts[uuid])
        [(action, arguments)] = body.items()
        return Write(action, self.names[uuid], (arguments or {}).get('host'))

    def _let_time_pass(self):
        """The hosts that are in service report, go down and come back."""
        with self._lock:
            for host in self._looks.keys() - self.machines.dead:
                self._looks[host] += 1
                is_rebooting = host in self.machines.rebooting
                looks = self._looks[host] - _LOOKS_UP
                if is_rebooting and looks > _LOOKS_DOWN:
                    self.machines.rebooting.discard(host)
                    self.machines.rebooted.add(host)
                    self.report(host, forced_down=False)
                else:
                    self.report(host, forced_down=is_rebooting and looks > 0)

    def keep_reporting(self, host):
        self._looks[host] = 0

    def _from_command(self, request):
        _, name, host = request.path.split('/')
        if name == 'check':
            self.checked.append(host)
            return (200 if self.on_check(host) else 500), {}, b''
        self.serviced.append(host)
        self.keep_reporting(host)
        for server in self.api.get_servers():
            if server[HOST] == host and server['status'] != 'SHUTOFF':
                self.harms.append(f'{host} is serviced under {server["name"]}')
        if host not in self.disabled():
            self.harms.append(f'{host} is serviced while enabled')
        return (200 if self.on_run(host) else 500), {}, b''

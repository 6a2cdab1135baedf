"""``apply`` against Nova's and Placement's real APIs."""

from rp_weigher.tests.integration import nova_base

# isort: split
import pathlib
import shlex
import subprocess
import time

import fixtures
from nova.tests.functional import integrated_helpers

from rp_weigher.tests import commands
from rp_weigher.tests.integration import outside

HOST = 'OS-EXT-SRV-ATTR:host'
# Notes its arguments. It fails or waits while such a file is there.
PATCH = """#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >> calls
while [ -e wait ]; do sleep 0.1; done
[ ! -e fail ]
"""


class Base(nova_base.NovaTestMixin, integrated_helpers._IntegratedTestBase):
    ADMIN_API = True
    microversion = '2.74'

    def setUp(self):
        super().setUp()
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.file = self.directory / 'plan.json'
        self.env = outside.api_environment(self)
        # Each has 10 CPUs.
        self.flags(
            compute_driver='fake.MediumFakeDriver',
            cpu_allocation_ratio=1,
            report_interval=1,
        )
        for name in 'abc':
            self._start_compute(name)

    def _setup_compute_service(self):
        return None

    def boot(self, name, vcpus, host):
        flavor = self._create_flavor(vcpu=vcpus, memory_mb=512, disk=1)
        return self._create_server(
            name, flavor_id=flavor, networks='none', host=host
        )

    def plan(self, *goal):
        conf = commands.write(self.directory / 'n.conf', commands.ENABLED)
        options = '--config-file', conf, '--save', self.file, '-f', 'json'
        return commands.spawn('plan', *goal, *options, env=self.env).json()

    def apply(self, *options, status=0, typed=''):
        done = commands.spawn(
            'apply',
            self.file,
            '-f',
            'json',
            *options,
            env=self.env,
            typed=typed,
        )
        assert done.status == status, done.err
        return done

    def where(self):
        return {s['name']: s[HOST] for s in self.api.get_servers()}

    def services(self):
        listed = self.api.get_services(binary='nova-compute')
        return {each['host']: each for each in listed}

    def disabled(self):
        services = self.services()
        return {h for h in services if services[h]['status'] == 'disabled'}


class TestMoves(Base):
    def test_a_move_waits_for_its_prerequisite_though_that_fails_once(self):
        self.boot('wide', 7, 'a')
        self.boot('small', 4, 'b')
        self.boot('other', 5, 'c')
        self.plan('empty', 'a', '--exclude', 'other')
        driver, calls = self.computes['b'].driver, []
        migrate = driver.live_migration

        def fail_at_first(context, instance, dest, post, recover, *more):
            calls.append(instance.display_name)
            if len(calls) == 1:
                return recover(context, instance, dest, more[-1])
            return migrate(context, instance, dest, post, recover, *more)

        driver.live_migration = fail_at_first
        asked = self.apply(status=1, typed='no\n')
        assert 'live move of small from b to c' in asked.err
        assert not self.api.get_migrations()

        rows = self.apply(typed='yes\n').json()

        assert [(row['Server'], row['Result']) for row in rows] == [
            ('small', 'failed'),
            ('small', 'done'),
            ('wide', 'done'),
        ]
        assert self.where() == {'wide': 'b', 'small': 'c', 'other': 'c'}
        assert self.apply().json() == rows
        assert len(self.api.get_migrations()) == 3

    def test_it_follows_tenants_but_makes_no_cold_move_unasked(self):
        gone, stopped = (self.boot(n, 1, 'a') for n in ('gone', 'stopped'))
        self.plan('empty', 'a', '--allow-cold')
        self._delete_server(gone)
        self._stop_server(stopped)
        self.boot('new', 1, 'a')

        done = self.apply('--yes', status=1)

        assert {row['Server']: row['Result'] for row in done.json()} == {
            'gone': 'skipped',
            'stopped': 'skipped',
            'new': 'done',
        }
        assert self.where()['stopped'] == 'a' != self.where()['new']
        assert 'it is stopped, so it needs --allow-cold' in done.err

    def test_evacuation_needs_a_host_that_is_down_and_fenced(self):
        server = self.boot('lost', 1, 'a')
        [row] = self.plan('evacuate', 'a')
        assert 'has a up' in self.apply('--yes', '--fenced', status=1).err
        self.computes['a'].stop()
        self.api.put_service(self.services()['a']['id'], {'forced_down': True})
        assert 'add --fenced' in self.apply('--yes', status=1).err
        assert self.where() == {'lost': 'a'}

        self.apply(typed='fenced\ny\n')

        now = self.api.get_server(server['id'])
        assert (now[HOST], now['status']) == (row['To'], 'ACTIVE')


class TestWaves(Base):
    def setUp(self):
        super().setUp()
        self.patch = commands.write(self.directory / 'patch', PATCH)
        self.patch.chmod(0o755)
        self.calls = commands.write(self.directory / 'calls', '')
        self.boot('one', 1, 'a')

    def test_with_no_command_it_stops_for_the_operator(self):
        self.api.put_service(
            self.services()['b']['id'], {'status': 'disabled'}
        )
        self.plan('maintain', 'a', 'b')

        done = self.apply('--yes', status=1)
        assert 'empty and disabled: a, b' in done.err
        assert (self.disabled(), self.where()) == ({'a', 'b'}, {'one': 'c'})

        assert {row['Result'] for row in self.apply('--yes').json()} == {
            'done'
        }
        assert self.disabled() == {'b'}

    def test_a_command_outlives_a_kill_and_runs_again_only_if_it_failed(self):
        self.plan('maintain', 'a')
        options = '--yes', '--run', shlex.join([str(self.patch), '$HOME;'])
        wait, fail = (self.directory / name for name in ('wait', 'fail'))
        wait.touch()
        fail.touch()
        first = subprocess.Popen(
            commands.command_line('apply', self.file, *options),
            env=commands.environment(self.env),
        )
        self.addCleanup(first.kill)
        while not self.calls.read_text():
            assert first.poll() is None
            time.sleep(0.1)
        assert 'another run' in self.apply(*options, status=1).err
        first.kill()
        first.wait()
        wait.unlink()

        assert 'exited with 1' in self.apply(*options, status=1).err
        assert (self.calls.read_text(), self.disabled()) == (
            '$HOME; a\n',
            {'a'},
        )

        fail.unlink()
        self.apply(*options)
        assert (self.calls.read_text(), self.disabled()) == (
            '$HOME; a\n' * 2,
            set(),
        )
        assert len(self.api.get_migrations()) == 1

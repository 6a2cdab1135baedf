"""``apply`` services hosts only when they are empty, and sees them back."""

from rp_weigher.tests.integration.apply import rig

# isort: split
import datetime
import json
import threading

from rp_weigher.tests import http_servers

MASAKARI = 'Masakari detected host failed.'


class TestWaves(rig.Base):
    def setUp(self):
        super().setUp()
        self.boot('one', 'a')
        self.options = '--yes', '--run', self.patch

    def test_only_the_operator_says_that_a_host_is_serviced(self):
        self.disable('b', 'mine')
        self.plan('maintain', 'a', 'b', '--max-hosts', 2)
        assert 'has not begun' in self.apply('--status').err
        assert not self.file.with_suffix('.json.progress').exists()
        for host in 'ab':
            self.keep_reporting(host)

        for _ in range(2):
            done = self.apply('--yes', status=1)
            assert 'empty and disabled: a, b' in done.err
        assert (self.disabled(), self.where()) == ({'a', 'b'}, {'one': 'c'})
        done = self.apply('--yes', '--serviced', 'a', status=1)
        assert 'empty and disabled: b.' in done.err

        self.apply(typed='serviced\nyes\n')
        assert self.disabled() == {'b'}

    def test_a_command_outlives_a_kill_and_runs_again_only_if_it_failed(self):
        self.plan('maintain', 'a')
        may_end = threading.Event()
        self.addCleanup(may_end.set)
        self.on_run = lambda host: not may_end.wait()
        first = self.start_apply(*self.options)
        http_servers.wait_for(lambda: self.serviced)
        assert 'another run' in self.apply(*self.options, status=1).err
        status = self.apply('--status')
        assert 'It is running' in status.err
        assert [row['Result'] for row in status.json()] == ['done', 'started']
        first.kill()
        first.result()
        may_end.set()

        assert 'exited with 1' in self.apply(*self.options, status=1).err
        assert (self.serviced, self.disabled()) == (['a'], {'a'})

        # With no reboot, only a check that passes brings it back.
        self.on_run = lambda host: True
        done = self.apply(*self.options, '--timeout', 10, status=1)
        assert 'nothing shows that it has restarted' in done.err
        self.on_check = lambda host: len(self.checked) > 1
        self.apply(*self.options, '--check', self.check, status=1)
        self.reboot('a')
        done = self.apply(*self.options, status=1)
        assert 'its check has not passed' in done.err
        assert self.disabled() == {'a'}
        self.apply(*self.options, '--check', self.check)
        assert (self.serviced, self.checked) == (['a'] * 2, ['a'] * 2)
        assert not self.disabled() and len(self.asked(*rig.MOVES)) == 1

    def test_a_boot_with_the_host_as_its_alternate_is_waited_for(self):
        self.boot('filler', 'c', 9)
        self.plan('maintain', 'a')
        self.machines.hold('slow')
        self.machines.unbuildable.add('slow')
        self.boot('slow', vcpus=2, wait=False)
        http_servers.wait_for(lambda: self.machines.waiting)
        assert self.where()['slow'] == 'b'
        self.later(60, self.machines.release)

        # A check that would pass while the host is about to go down.
        self.apply(*self.options, '--check', self.check)

        assert rig.Write('os-migrateLive', 'slow', 'b') in self.writes
        assert self.serviced == ['a']

    def test_a_host_may_be_reinstalled_or_disabled_by_others_meanwhile(self):
        self.install('d')
        self.plan('maintain', '--max-hosts', 3)
        [first, second, third] = [
            step['source']
            for step in json.loads(self.file.read_text())['steps']
            if step['kind'] == 'service'
        ][:3]
        [last] = {*'abcd'} - {first, second, third}
        self.disable(last, 'fan')

        def run(host):
            if host == first:
                self.reinstall(host)
            else:
                self.reboot(host)
                self.disable(host, MASAKARI if host == second else 'DIMM')
            return True

        self.on_run = run
        self.on_check = lambda host: host in self.disabled()
        done = self.apply(*self.options, '--check', self.check, status=1)

        assert sorted(self.serviced) == sorted([first, second, third])
        assert self.disabled() == {third, last}
        assert f'{third} stays disabled' in done.err
        assert f'{last} was left out' in done.err

    def test_a_partial_plan_is_not_exceeded_and_fits_two_windows(self):
        self.boot('two', 'b')
        self.boot('locked', 'c')
        self.act('locked', 'lock')
        how = '--stop-in-place', '--exclude', 'two'
        self.plan('maintain', '--max-hosts', 1, *how)
        self.act('locked', 'unlock')
        end = datetime.datetime.fromtimestamp(self.clock.time() + 1000)

        def end_the_window(write, deliver):
            if write.what == 'os-stop':
                self.clock.advance(1000)
            return deliver()

        self.on_write = end_the_window
        until = '--until', f'{end:%H:%M:%S}'
        done = self.apply(*self.options, *until, status=1)

        assert 'the window has ended' in done.err
        assert 'b' not in self.serviced and not self.disabled()
        assert {*self.statuses().values()} == {'ACTIVE'}
        writes = len(self.writes)
        self.apply(*self.options, *until, status=1)
        assert len(self.writes) == writes

        del self.on_write
        done = self.apply(*self.options, status=1)

        assert sorted(self.serviced) == ['a', 'b'] and not self.disabled()
        assert 'no step for c' in done.err
        assert {*self.statuses().values()} == {'ACTIVE'}
        assert self.where()['two'] == 'b'

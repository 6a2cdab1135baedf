"""``apply`` evacuates each server once, and only from a fenced host."""

from rp_weigher.tests.integration.apply import rig

# isort: split
from rp_weigher.tests import http_servers

YES = '--yes', '--fenced'


class TestEvacuation(rig.Base):
    HOSTS = 'abcd'

    def test_it_needs_a_host_that_is_down_and_confirmed_as_fenced(self):
        self.boot('lost', 'a')
        self.boot('wide', 'b', 10)
        self.boot('blocker', 'c', 5)
        self.boot('other', 'd', 5)
        self.plan('evacuate', 'a', 'b', '--allow-rebuild')
        assert 'has a up' in self.apply(*YES, status=1).err
        self.kill('a')
        assert 'add --fenced' in self.apply('--yes', status=1).err
        assert not self.writes
        # The second host dies, and room appears for its server.
        self.kill('b')
        self._delete_server(self.server('blocker'))
        self._delete_server(self.server('other'))

        done = self.apply(typed='fenced\ny\n', status=1)

        assert 'These lose their local disks: lost.' in done.err
        assert 'still runs on a would' in done.err
        assert 'no step for b' in done.err and 'wide (' in done.err
        assert [write.name for write in self.writes] == ['lost']
        assert self.statuses()['lost'] == 'ACTIVE'

    def test_what_is_deleted_moving_or_being_evacuated_is_left_alone(self):
        for name in ('deleted', 'moving', 'taken', 'stopping'):
            self.boot(name, 'a')
        self.plan('evacuate', 'a', '--allow-rebuild')
        self.cut_off('a')
        self.api.delete_server(self.uuids['deleted'])
        self.machines.deleted_with_host.add(self.uuids['deleted'])
        self.act('stopping', 'os-stop', wait=False)
        self.set_task('moving', 'migrating')
        self.report('a', forced_down=True)
        self.machines.hold('taken')
        self.act('taken', 'evacuate', {'host': 'd'}, wait=False)
        http_servers.wait_for(lambda: self.machines.waiting)

        def let_it_end(write, deliver):
            self.later(30, self.machines.release)
            return deliver()

        self.on_write = let_it_end

        done = self.apply(*YES, status=1)

        assert {write.name for write in self.writes} == {'stopping'}
        for name in ('deleted', 'moving'):
            assert f'{name} ({self.uuids[name]}) is stuck on a' in done.err
        assert self.where()['taken'] == 'd'
        assert self.statuses()['stopping'] == 'SHUTOFF'

    def test_a_refused_server_goes_elsewhere_and_keeps_its_power_state(self):
        self.boot('on', 'a')
        self.boot('off', 'a')
        self.act('off', 'os-stop')
        self.add_old_record('on', 'accepted', 'live-migration')
        self.kill('a')
        self.plan('evacuate', 'a', '--allow-rebuild')

        def refuse_twice(write, deliver):
            tries = [w for w in self.asked('evacuate') if w.name == 'off']
            if write in tries[:2]:
                self.refuse('off', write.target)
            return deliver()

        self.on_write = refuse_twice
        self.apply(*YES)

        assert len(self.asked('evacuate')) == 4
        assert self.statuses() == {'on': 'ACTIVE', 'off': 'SHUTOFF'}
        assert 'a' not in self.where().values()

    def test_silence_is_not_taken_for_failure(self):
        self.boot('late', 'a')
        self.boot('dropped', 'a')
        self.kill('a')
        self.plan('evacuate', 'a', '--allow-rebuild')
        requests = {}

        def time_out(write, deliver):
            requests[write.name] = deliver
            return rig.GATEWAY_TIMEOUT

        self.on_write = time_out
        done = self.apply(*YES, '--timeout', 5, status=1)
        assert done.err.count('do not evacuate it in any other way') == 2
        del self.on_write
        self.apply(*YES, '--timeout', 5, status=1)
        assert len(self.writes) == 2

        requests['late']()
        self.clock.advance(600)
        self.apply(*YES)

        assert [write.name for write in self.writes[2:]] == ['dropped']
        assert 'a' not in self.where().values()

"""``apply`` makes live and cold moves, against Nova's real API."""

from rp_weigher.tests.integration.apply import rig


def results(done):
    return [(row['Server'], row['Result']) for row in done.json()]


class TestMoves(rig.Base):
    def test_a_move_waits_for_its_prerequisite_though_that_fails_once(self):
        self.boot('wide', 'a', 7)
        self.boot('small', 'b', 4)
        self.boot('other', 'c', 5)
        self.plan('empty', 'a', '--exclude', 'other')
        self.machines.failing.add(self.uuids['small'])
        asked = self.apply(status=1, typed='no\n')
        assert 'live move of small from b to c' in asked.err
        assert not self.writes

        done = self.apply(typed='yes\n')

        assert results(done) == [
            ('small', 'failed'),
            ('small', 'done'),
            ('wide', 'done'),
        ]
        assert all(row['Project'] for row in done.json())
        assert self.where() == {'wide': 'b', 'small': 'c', 'other': 'c'}
        assert self.apply().json() == done.json()
        assert len(self.writes) == 3

    def test_it_leaves_what_tenants_have_changed_or_locked_since(self):
        for name in ('gone', 'stopped', 'locked', 'resized'):
            self.boot(name, 'a')
        self.plan('empty', 'a', '--allow-cold')
        self._delete_server(self.server('gone'))
        self.act('stopped', 'os-stop')
        self.act('locked', 'lock')
        self.act('resized', 'resize', {'flavorRef': self.flavor(2)})
        self.boot('new', 'a')

        done = self.apply('--yes', status=1)

        assert 'Unchecked for ' in done.err.partition('Steps: ')[0]
        assert dict(results(done)) == dict.fromkeys(self.uuids, 'skipped') | {
            'new': 'done'
        }
        assert [write.name for write in self.writes] == ['new']
        assert 'it is stopped, so it needs --allow' in done.err
        assert 'it is locked, so it needs --allow-locked' in done.err

    def test_an_endless_live_migration_is_aborted_and_not_forgotten(self):
        self.boot('busy', 'a')
        self.plan('empty', 'a')
        self.machines.never_converging.add(self.uuids['busy'])

        def kill_after_an_abort(write, deliver):
            if write.what == 'abort' and len(self.asked('abort')) == 1:
                self.running.kill()
            return deliver()

        self.on_write = kill_after_an_abort
        self.apply('--yes', status=-9)
        done = self.apply('--yes', status=1)
        again = self.apply('--yes', status=1)

        assert {w.target for w in self.asked(*rig.MOVES)} == {'b', 'c'}
        assert results(done) == results(again) == [('busy', 'failed')] * 2
        assert 'is stuck on a: its moves failed' in again.err
        assert self.statuses() == {'busy': 'ACTIVE'}

    def test_a_cold_move_is_confirmed_despite_an_old_record(self):
        self.boot('off', 'a')
        self.act('off', 'os-stop')
        self.disable('b', 'reserve')
        self.disable('c', 'reserve')
        self.add_old_record('off', 'pre-migrating', 'migration')
        reserve = '--enable', 'b', '--enable', 'c'
        [row] = self.plan('empty', 'a', '--allow-stopped', *reserve)
        self.failing_reads = 5

        self.apply('--yes')

        assert [write[:2] for write in self.writes[:3]] == [
            ('enabled', row['To']),
            ('migrate', 'off'),
            ('confirmResize', 'off'),
        ]
        assert len(self.api.get_migrations()) == 1
        assert self.statuses() == {'off': 'SHUTOFF'}
        assert self.disabled() == {'b', 'c'} - {row['To']}

    def test_a_reserve_is_enabled_for_room_that_needs_no_move(self):
        self.boot('one', 'a')
        self.disable('b', 'reserve')
        self.disable('c', 'reserve')
        self.flavor(10)
        reserve = '--enable', 'b', '--enable', 'c'
        assert not self.plan('room-for', 'cpus-10', *reserve)

        self.apply('--yes')

        assert self.writes == [rig.Write('enabled', 'b')]

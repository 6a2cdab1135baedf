"""Whatever goes wrong while a plan is carried out, no server is harmed.

A seed chooses the goal, and what befalls each request that changes something.
Threads decide the rest, so a seed does not always give the same run.
"""

from rp_weigher.tests.integration.apply import rig

# isort: split
import collections
import contextlib
import json
import random
import signal

import ddt
from nova.tests.functional.api import client

from rp_weigher.tests import http_servers
from rp_weigher.tests import soak

GOALS = (
    'maintain',
    'evacuate',
    'empty',
    'room-for',
    'consolidate',
    'balance',
    'relieve',
)
SEEDS = soak.cases([1], range(12 * len(GOALS)))
# So many requests are disturbed, and then the cloud calms down.
DISTURBANCES = 6
MAX_RUNS = 3


class Fate:
    """Disturbs the requests of ``apply``, and judges each against the plan."""

    def __init__(self, test, seed):
        self.test, self.random = test, random.Random(seed)
        self.goal, self.left = GOALS[seed % len(GOALS)], DISTURBANCES
        self.log, self._hits = [], collections.Counter()
        # By server's name: the status that its owner wants.
        self.wanted = {}
        self.locked, self.resized, self.gone = set(), set(), set()
        # Whether something has happened that apply cannot overcome.
        self.is_excused = False

    def approve(self, path):
        plan = json.loads(path.read_text())
        self.steps = plan['steps']
        self.is_partial = 'shortfall' in plan
        waves = collections.Counter(
            step['wave'] for step in self.steps if step['kind'] == 'service'
        )
        self.width = max(waves.values(), default=0)

    def approved(self, key, *kinds):
        return {step[key] for step in self.steps if step['kind'] in kinds}

    def on_write(self, write, deliver):
        if harm := self._unapproved(write):
            self.test.harms.append(f'{write}: {harm}')
        self.skip_long_waits()
        # A plan of one step may have no other request to disturb.
        if not self.left or (self.random.random() < 0.2 and self.steps[1:]):
            return deliver()
        self.left -= 1
        self._hits[write.name] += 1
        # Its moves may have failed as often as apply tries.
        self.is_excused |= self._hits[write.name] > 2
        before, fault, after = (
            self.random.choice(choices)
            for choices in (self._befores(write), _FAULTS, _AFTERS)
        )
        self.log.append([write, *(f.__name__ for f in (before, fault, after))])
        before(self, write)
        answer = fault(self, write, deliver)
        # Nova refuses a tenant whose server is busy.
        with contextlib.suppress(client.OpenStackApiException):
            after(self)
        return answer

    def skip_long_waits(self):
        """Such as for a host that has died, up to --timeout."""
        test, before = self.test, self._progress()
        test.later(
            120,
            lambda: self._progress() == before and test.hurry(rig.TIMEOUT + 1),
        )

    def _progress(self):
        """A resize is confirmed again and again while its source is down."""
        writes = self.test.writes
        confirms = [each for each in writes if each.what == 'confirmResize']
        return len(writes) - len(confirms) + len(set(confirms))

    def later(self, most_reads, happen):
        self.test.later(self.random.randint(1, most_reads), happen)

    def _unapproved(self, write):
        test, (what, name, _) = self.test, write
        if what == 'disabled':
            if name not in self.approved('source', 'service'):
                return 'the host was not approved'
            if len(test.disabled() | {name}) > self.width:
                return 'the wave is too wide'
        if what in ('enabled', 'disabled', 'abort'):
            return None
        if what == 'confirmResize':
            return name in self.resized and "it is a tenant's resize"
        if self.goal == 'evacuate':
            return self._unapproved_in_evacuation(what, name)
        if what == 'evacuate':
            return 'no evacuation was approved'
        if name in self.locked and what != 'os-start':
            return 'it is locked'
        if what == 'migrate' and not self.approved('server', 'cold'):
            return 'no cold move was approved'
        return (
            what in ('migrate', 'os-stop')
            and self.wanted.get(name) == 'ACTIVE'
            and name not in self.approved('server', 'cold', 'stop')
            and 'its downtime was not approved'
        )

    def _unapproved_in_evacuation(self, what, name):
        if what == 'os-stop':
            return self.wanted.get(name) == 'ACTIVE' and 'it should run'
        if what != 'evacuate':
            return 'only evacuations were approved'
        is_approved = name in self.approved('server', 'evacuate')
        return not is_approved and 'it may not lose its disk'

    # What the cloud does to the request.

    def _befores(self, write):
        if write.what == 'disabled':
            return [Fate.nothing, Fate.slow_boot]
        if write.what not in rig.MOVES:
            return [Fate.nothing]
        found = [Fate.nothing, Fate.refused_target]
        if write.what != 'evacuate':
            found += [Fate.failed_move, Fate.endless_move]
        return found

    def nothing(self, *_):
        pass

    def refused_target(self, write):
        self.test.refuse(write.name, write.target)
        self.is_excused |= self.goal != 'evacuate'

    def failed_move(self, write):
        self.test.machines.failing.add(self.test.uuids[write.name])

    def endless_move(self, write):
        machines = self.test.machines
        if write.what == 'migrate':
            machines.hold(write.name)
        else:
            machines.never_converging.add(self.test.uuids[write.name])
            self.is_excused = True

    def slow_boot(self, write):
        """It fails on its first host, and goes on to an alternate."""
        test, name = self.test, f'slow-{len(self.log)}'
        test.machines.hold(name)
        test.machines.unbuildable.add(name)
        test.boot(name, wait=False)
        http_servers.wait_for(
            lambda: (
                name in test.machines.waiting
                or test.server(name)['status'] == 'ERROR'
            )
        )
        self.later(60, lambda: test.machines.release(name))

    # What the network does to it.

    def answered(self, write, deliver):
        return deliver()

    def slow(self, write, deliver):
        self.test.clock.advance(45)
        return deliver()

    def taken_but_timed_out(self, write, deliver):
        deliver()
        return rig.GATEWAY_TIMEOUT

    def taken_late(self, write, deliver):
        if write.what in ('enabled', 'disabled'):
            return self.taken_but_timed_out(write, deliver)
        reads = self.random.randint(1, 40 if write.what == 'evacuate' else 10)
        return self.test.deliver_late(reads, deliver)

    def dropped(self, write, deliver):
        self.test.hurry(601 if write.what == 'evacuate' else 61, reads=8)
        return rig.GATEWAY_TIMEOUT

    def outage(self, write, deliver):
        self.test.failing_reads = 5
        self.test.hurry(61, reads=12)
        return rig.UNAVAILABLE

    def killed_before(self, write, deliver):
        self.test.running.kill()
        return self.dropped(write, deliver)

    def killed_after(self, write, deliver):
        self.test.running.kill()
        return deliver()

    def killed_later(self, write, deliver):
        self.later(30, lambda: self.test.running.kill())
        return deliver()

    # What tenants and hosts do meanwhile.

    def _idle_server(self):
        test = self.test
        return self.random.choice(
            sorted(
                server['name']
                for server in test.api.get_servers()
                if server['name'] in self.wanted
                and server['status'] == self.wanted[server['name']]
                and server[rig.HOST] not in test.machines.dead
                and not server[rig.TASK]
                and server['name'] != test.writes[-1].name
            )
            or [None]
        )

    def tenant_boots(self):
        self.test.boot(f'new-{len(self.log)}', wait=False)

    def tenant_deletes(self):
        if name := self._idle_server():
            self.test.api.delete_server(self.test.uuids[name])
            self.gone.add(name)
            del self.wanted[name]

    def tenant_locks(self):
        if name := self._idle_server():
            self.test.act(name, 'lock', wait=False)
            self.locked.add(name)
            self.is_excused |= self.goal != 'evacuate'

    def tenant_resizes(self):
        if name := self._idle_server():
            flavor = {'flavorRef': self.test.flavor(1, other='yes')}
            self.test.act(name, 'resize', flavor, wait=False)
            self.resized.add(name)
            self.is_excused |= self.goal != 'evacuate'

    def host_dies(self):
        test = self.test
        if self.random.random() < 0.5 and len(test.machines.dead) < 2:
            host = self.random.choice(
                sorted({*test.HOSTS} - test.machines.dead)
            )
            self.log.append(host)
            # Its nova-compute still answers, but its hypervisor fails.
            test.machines.dead.add(host)
            test.report(host, forced_down=True)
            self.is_excused = True


_FAULTS = (
    Fate.answered,
    Fate.slow,
    Fate.taken_but_timed_out,
    Fate.taken_late,
    Fate.taken_late,
    Fate.dropped,
    Fate.outage,
    Fate.killed_before,
    Fate.killed_after,
    Fate.killed_later,
)
_AFTERS = (
    *[Fate.nothing] * 3,
    Fate.tenant_boots,
    Fate.tenant_deletes,
    Fate.tenant_locks,
    Fate.tenant_resizes,
    Fate.host_dies,
)


@ddt.ddt
class TestSeeded(rig.Base):
    HOSTS = 'abcd'

    def populate(self, fate, **by_host):
        """The last server of the first host is stopped."""
        for host, sizes in by_host.items():
            for number, vcpus in enumerate(sizes):
                self.boot(f'{host}{number}', host, vcpus)
        host, sizes = next(iter(by_host.items()))
        self.act(f'{host}{len(sizes) - 1}', 'os-stop')
        fate.wanted = self.statuses()

    def set_up_goal(self, fate):
        """Returns the arguments of ``plan``, and those of ``apply``."""
        goal = fate.goal
        if goal == 'maintain':
            self.populate(fate, a=[1, 1], b=[1, 1])
            how = '--allow-cold', '--stop-in-place', '--exclude', 'b0'
            width = '--max-hosts', fate.random.choice('12')
            return [goal, 'a', 'b', 'c', *how, *width], ['--run', self.patch]
        if goal == 'evacuate':
            self.populate(fate, a=[1, 1, 1, 1])
            self.cut_off('a')
            self.api.delete_server(self.uuids['a0'])
            self.machines.deleted_with_host.add(self.uuids['a0'])
            del fate.wanted['a0']
            self.report('a', forced_down=True)
            return [goal, 'a', '--allow-rebuild'], ['--fenced']
        if goal == 'room-for':
            self.populate(fate, a=[2, 2], b=[2, 3], c=[5], d=[5])
            self.flavor(10)
            return [goal, 'cpus-10', '--allow-stopped'], []
        if goal == 'consolidate':
            self.populate(fate, a=[1, 1], b=[1], c=[4])
            return [goal, '--allow-stopped'], []
        self.populate(fate, a=[2, 2, 2, 2])
        if goal == 'relieve':
            self.placement.put(
                '/traits/CUSTOM_PRESSURE_CPU', {}, version='1.6'
            )
            node = self._get_provider_uuid_by_host('a')
            traits = [*self._get_provider_traits(node), 'CUSTOM_PRESSURE_CPU']
            self._set_provider_traits(node, traits)
        return [goal, *'a' * (goal == 'empty'), '--allow-stopped'], []

    def carry_out(self, fate, options):
        """As an operator does: again after a kill, and a few times more."""
        runs = 0
        while runs < MAX_RUNS:
            fate.skip_long_waits()
            done = self.start_apply('--yes', *options).result()
            fate.log.append(done.err)
            assert not self.harms
            if done.status == -signal.SIGKILL:
                continue
            assert done.status in (0, 1)
            if done.status == 0 or _has_given_up(done):
                break
            if self.machines.dead & self.machines.rebooting:
                break  # That host will never be back.
            self.check_what_is_named(fate, done, is_final=False)
            runs += 1
            self.calm_down()
        return done

    def check_what_is_named(self, fate, done, is_final):
        ending = done.err.rpartition('Steps: ')[2]
        assert all(host in _words(ending) for host in self.disabled())
        if not is_final:
            return
        where = self.where()
        if fate.goal == 'maintain':
            left = fate.approved('source', 'service') - {*self.serviced}
        elif fate.goal in ('empty', 'evacuate'):
            left = {n for n in fate.wanted if where.get(n) == 'a'}
        else:
            left = set()
        assert left <= _words(ending)
        assert not left or (done.status == 1 and fate.is_excused)

    def check_servers(self, fate, done):
        ending = _words(done.err.rpartition('Steps: ')[2])
        assert not fate.gone & self.where().keys()
        for name, status in fate.wanted.items():
            server, uuid = self.server(name), self.uuids[name]
            assert server, f'{name} is lost'
            hosts = self.machines.running_on(uuid)
            if name in fate.resized or server[rig.HOST] in self.machines.dead:
                assert len(hosts) <= 1
            elif server['status'] == status:
                assert hosts == [server[rig.HOST]] * (status == 'ACTIVE')
            else:
                # Only a host's death can keep it from its state.
                assert self.machines.dead - {*'a' * (fate.goal == 'evacuate')}
                assert done.status == 1 and name in ending

    @ddt.data(*SEEDS)
    def test_no_server_is_harmed(self, seed):
        fate = Fate(self, seed)
        goal, options = self.set_up_goal(fate)
        assert self.plan(*goal)
        fate.approve(self.file)
        self.on_write = fate.on_write
        try:
            done = self.carry_out(fate, options)
            self.check_what_is_named(fate, done, is_final=True)
            self.calm_down()
            for name in fate.wanted:
                if self.server(name)[rig.HOST] not in self.machines.dead:
                    self.settle(name)

            assert not self.harms
            assert fate.left < DISTURBANCES
            assert done.status == 0 or fate.is_excused or fate.is_partial
            assert len(self.serviced) == len({*self.serviced})
            self.check_servers(fate, done)
        except AssertionError as error:
            story = '\n'.join(map(str, fate.log))
            raise AssertionError(f'{self.harms}\n{story}') from error


def _has_given_up(done):
    return 'Not done' in done.err and 'has not ended' not in done.err


def _words(text):
    return {word.strip('.,:;()') for word in text.split()}

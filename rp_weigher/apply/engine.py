"""Follows a plan wave by wave, and plans again when it no longer holds."""

import itertools

from rp_weigher import exceptions
from rp_weigher.apply import progress
from rp_weigher.apply.hosts import Hosts
from rp_weigher.apply.moves import Moves
from rp_weigher.apply.replanning import Replanner
from rp_weigher.apply.run import Run
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import SERVICE

# A run gives up after so many plans in a row that finish no step, and after
# so many in which no host is serviced.
MAX_FRUITLESS, MAX_PLANS = 8, 50
# So often it plans again when only a busy server, or the like, is in the way.
MAX_RETRIES = 3

# Tenants can undo these goals without touching a planned move.
_CHECKED_AT_THE_END = 'empty', 'evacuate', 'room-for'


class Engine:
    def __init__(self, run: Run, replanner: Replanner) -> None:
        self._run, self._progress = run, run.progress
        self._replanner = replanner
        self._moves, self.hosts = Moves(run), Hosts(run)

    def check(self) -> None:
        """Raises Error unless the plan can be meant for this cloud now."""
        plan, services = self._progress.plan, self._run.nova.services()
        named = {name for s in plan.steps for name in (s.source, s.target)}
        roots = {p.uuid for p in self._run.placement.list_providers()}
        missing = named - {'', *services}
        missing |= {plan.hosts[uuid] for uuid in plan.hosts.keys() - roots}
        if missing:
            raise exceptions.Error(
                f'this cloud has no host {min(missing)} like that of the '
                f'plan: check --os-cloud, or make the plan from this cloud'
            )
        if unknown := set(self._run.serviced) - set(plan.hosts.values()):
            raise exceptions.Error(
                '--serviced: '
                + exceptions.no_such('host', min(unknown), plan.hosts.values())
            )
        self._check_down()

    def carry_out(self) -> str | None:
        """Returns what is not achieved. Raises Error, and can then go on."""
        plan, fruitless, plans = self._progress.plan, 0, 0
        # Its later waves count on hosts that only an operator could service.
        is_blocked = plan.goal.name == 'maintain' and plan.shortfall
        if is_blocked and plan is self._progress.approved:
            self._plan_again()
        while fruitless < MAX_FRUITLESS and plans < MAX_PLANS:
            done, serviced = self._count()
            if self._follow() and self._is_over():
                break
            fruitless = 0 if self._count()[0] > done else fruitless + 1
            plans = 0 if self._count()[1] > serviced else plans + 1
            self._plan_again()
            if not self._progress.plan.steps:
                break
        self.hosts.disable_only(())
        shortfall = self._shortfall()
        if not shortfall:
            self._progress.finish()
        return shortfall

    def _check_down(self) -> None:
        steps = self._progress.plan.steps
        if lost := {step.source for step in steps if step.kind == EVACUATE}:
            services = self._run.nova.services()
            if up := sorted(h for h in lost if services[h]['state'] == 'up'):
                raise exceptions.Error(
                    f'Nova has {", ".join(up)} up, so it evacuates nothing: '
                    f'fence the host, and run "openstack compute service set '
                    f'--down {up[0]} nova-compute"'
                )

    def _follow(self) -> bool:
        """False if a step cannot be made as it was planned."""
        self._check_down()
        waves = itertools.groupby(
            self._progress.entries(), lambda e: e.step.wave
        )
        for number, wave in waves:
            entries = list(wave)
            if all(entry.result == progress.DONE for entry in entries):
                continue
            services = [e for e in entries if e.step.kind == SERVICE]
            if number:
                self._run.say(f'Wave {number}.')
                self.hosts.disable_only(
                    {
                        e.step.source
                        for e in services
                        if e.result != progress.DONE
                    }
                )
            moves = [e for e in entries if e.step.kind != SERVICE]
            if not (self._moves.make(moves) and self.hosts.service(services)):
                return False
        return True

    def _is_over(self) -> bool:
        """Once every step is done."""
        plan = self._progress.plan
        if plan.goal.name == 'maintain':
            return self._progress.serviced() >= set(plan.hosts.values())
        return plan.goal.name not in _CHECKED_AT_THE_END

    def _plan_again(self) -> None:
        run = self._run
        run.say('Planning the rest again, on the cloud as it is now.')
        for _ in range(MAX_RETRIES):
            disabled = self.hosts.disabled()
            self.hosts.wait_for_tasks(disabled)
            plan = self._replanner.plan(
                run.progress, disabled, self._moves.failures
            )
            busy = [
                s.host for s in plan.stuck if s.why.startswith('it is busy')
            ]
            if plan.steps or not plan.shortfall or (plan.stuck and not busy):
                break
            run.pause()
            self.hosts.wait_for_tasks(set(busy))
        run.progress.replace_rest(plan)

    def _count(self) -> tuple[int, int]:
        """The steps that are done, and the hosts that are serviced."""
        results = [entry.result for entry in self._progress.history()]
        return results.count(progress.DONE), len(self._progress.serviced())

    def _shortfall(self) -> str | None:
        found = [self._progress.plan.shortfall]
        if any(e.result != progress.DONE for e in self._progress.entries()):
            found.append('the cloud kept changing, or moves kept failing')
        if self._moves.broken:
            found.append(f'left in ERROR: {", ".join(self._moves.broken)}')
        return '. '.join(filter(None, found)) or None

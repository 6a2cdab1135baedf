"""Follows a plan wave by wave, and plans again when it no longer holds."""

from collections.abc import Collection, Iterator, Sequence
import itertools

from rp_weigher import exceptions
from rp_weigher.apply import approval
from rp_weigher.apply import nova_api
from rp_weigher.apply import power
from rp_weigher.apply import timing
from rp_weigher.apply.hosts import Hosts
from rp_weigher.apply.moves import Moves
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.apply.outcomes import Result
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.replanning import Replanner
from rp_weigher.apply.run import Halt
from rp_weigher.apply.run import Run
from rp_weigher.apply.wave import Wave
from rp_weigher.planner import saved
from rp_weigher.planner.plan import LIVE
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import Stuck

# A run gives up after so many plans in a row that finish no step, and after
# so many in which no host is serviced.
MAX_FRUITLESS, MAX_PLANS = 8, 50
# How many times to plan again while the only obstacle is temporary, such as
# a server that is busy with a task.
MAX_RETRIES = 3

# Tenants can undo these goals without touching a planned move.
_CHECKED_AT_THE_END = 'empty', 'evacuate', 'room-for'


class Engine:
    def __init__(self, run: Run, replanner: Replanner) -> None:
        self._run, self._progress = run, run.progress
        self._replanner, self._hosts = replanner, Hosts(run)
        self._moves = Moves(run, self._hosts)
        self._planned_at = 0.0

    def check(self) -> None:
        """Raises Error unless the plan can be meant for this cloud now."""
        plan = self._progress.approved
        if unknown := set(self._run.serviced) - approval.hosts(plan):
            what = 'host to service'
            raise exceptions.Error(
                '--serviced: '
                + exceptions.no_such(what, min(unknown), approval.hosts(plan))
            )
        if not self._is_same_cloud():
            raise exceptions.Error(
                'this cloud has none of the hosts and servers of the plan: '
                'check --os-cloud, or make the plan from this cloud'
            )
        if not self._progress.tried():
            named = {name for s in plan.steps for name in (s.source, s.target)}
            if missing := named - {'', *self._run.nova.services()}:
                raise exceptions.Error(
                    f'this cloud has no host {min(missing)}: check '
                    f'--os-cloud, or make the plan from this cloud'
                )
            if plan.goal.name == 'evacuate':
                self._hosts.require_down(approval.hosts(plan))

    def carry_out(self) -> str | None:
        """Returns what is not achieved. Raises Error, and can then go on."""
        try:
            is_over = self._pursue()
        except Halt:
            power.start_again(self._run)
            raise
        self._hosts.disable_only(())
        shortfall = '. '.join(self._shortfalls(is_over))
        if not shortfall:
            self._progress.finish()
        return shortfall or None

    def _is_same_cloud(self) -> bool:
        """Names repeat between clouds, and any one host may be reinstalled."""
        run, plan = self._run, self._progress.approved
        providers = run.patiently(run.placement.list_providers)
        services = run.nova.services()
        servers = {step.uuid for step in plan.steps if step.uuid}
        return bool(
            not (plan.hosts or servers)
            or any(each.uuid in plan.hosts for each in providers)
            or any(map(run.nova.server, servers))
            # Its only hosts may be those that it has had reinstalled.
            or any(
                entry.step.source in services
                for entry in self._progress.tried(SERVICE)
            )
        )

    def _pursue(self) -> bool:
        """False if steps are left. Raises Halt."""
        fruitless, plans = 0, 0
        while fruitless < MAX_FRUITLESS and plans < MAX_PLANS:
            done, serviced = self._count()
            holds = self._follow()
            self._moves.make([])
            if holds and self._is_achieved():
                return True
            if not holds and self._run.is_late:
                return False
            fruitless = 0 if self._count()[0] > done else fruitless + 1
            plans = 0 if self._count()[1] > serviced else plans + 1
            self._plan_again()
            if not self._progress.plan.steps:
                return self._enable_for_room()
        return False

    def _follow(self) -> bool:
        """False if a step cannot be made as it was planned. Raises Halt."""
        plan, entries = self._progress.plan, self._progress.entries()
        # Version 1 let a new plan exceed the approved one.
        is_void = plan is not self._progress.approved and plan.version == 1
        if is_void:
            entries = [e for e in entries if e.result is not Result.LEFT]
        # Whatever a run that was killed still owes.
        for host in self._progress.serviced():
            self._hosts.release(host)
        power.start_again(self._run, only_serviced=True)
        for _, its in itertools.groupby(entries, lambda e: e.step.wave):
            wave = Wave(self._run, self._hosts, self._moves, list(its))
            if not wave.is_done:
                wave.carry_out(self._is_safe)
                self._close()
            if not wave.is_done:
                return False
        self._close()
        return not is_void

    def _close(self) -> None:
        """Raises Halt rather than leave a host or a server out of service."""
        power.start_again(self._run)
        services = self._progress.tried(SERVICE)
        if failed := _hosts(services, Result.FAILED):
            raise Halt(
                f'the service of {failed} failed: mend the cause, and run it '
                f'again'
            )
        if waiting := _hosts(services, Result.WAITING):
            raise Halt(
                f'these hosts are empty and disabled: {waiting}. Service '
                f'them, and then run it again with --serviced HOST for each'
            )
        if self._progress.starts_owed():
            raise Halt(
                'a server that it stopped has not started: mend the cause, '
                'and run it again'
            )

    def _is_safe(self, entries: Sequence[Entry]) -> bool:
        """Skips the steps that would now lose data, or fail on a secret."""
        risky = [
            e
            for e in entries
            if e.step.kind != LIVE and e.result is Result.LEFT
        ]
        if not risky or timing.now() - self._planned_at < timing.PATIENCE:
            return True
        found = self._replanner.hazards([entry.step for entry in risky])
        for entry, hazard in zip(risky, found, strict=True):
            if hazard:
                self._run.record(entry, Outcome.HAZARD, hazard)
        return not any(found)

    def _is_achieved(self) -> bool:
        """Once every step is done."""
        approved = self._progress.approved
        if approved.goal.name == 'maintain':
            return self._progress.serviced() >= approval.hosts(approved)
        return approved.goal.name not in _CHECKED_AT_THE_END

    def _plan_again(self) -> None:
        self._run.say('Planning the rest again, on the cloud as it is now.')
        for _ in range(MAX_RETRIES):
            plan = self._plan(self._hosts.reserves())
            if plan.steps or not plan.shortfall:
                break
            busy = [each.uuid for each in plan.stuck if self._may_pass(each)]
            if (plan.stuck and not busy) or not self._wait_for_tasks(busy):
                break
            # With nothing stuck, an allocation may be about to be freed.
            timing.pause()
        self._progress.replace_rest(plan)
        self._planned_at = timing.now()

    def _plan(self, reserves: Collection[str]) -> saved.SavedPlan:
        approved, draining = self._progress.approved, self._hosts.ours()
        off_limits = {}
        if approved.goal.name == 'maintain':
            pending = approval.hosts(approved) - self._progress.serviced()
            off_limits = self._hosts.off_limits(sorted(pending))
        # Such as a boot that was scheduled just before the host's turn.
        self._wait_for_tasks(
            [
                server['id']
                for host in draining - off_limits.keys()
                for server in self._run.nova.servers_with(host=host)
                if server[nova_api.TASK]
            ]
        )
        return self._replanner.plan(draining, reserves, off_limits)

    def _may_pass(self, stuck: Stuck) -> bool:
        """Whether its task can end. One that died with its host cannot."""
        return bool(stuck.task) and (
            nova_api.is_rebuilding(stuck.task) or self._hosts.is_up(stuck.host)
        )

    def _wait_for_tasks(self, uuids: Collection[str]) -> bool:
        def is_idle(uuid: str) -> bool:
            server = self._run.nova.server(uuid)
            return not (server and server[nova_api.TASK])

        return timing.wait_for(lambda: all(map(is_idle, uuids)))

    def _enable_for_room(self) -> bool:
        """The room that was asked for may be on a host of the reserve.

        False if the window ends first.
        """
        is_for_room = self._progress.approved.goal.name == 'room-for'
        for host in self._hosts.reserves() if is_for_room else ():
            without = self._plan(reserves=())
            if not (without.steps or without.shortfall):
                break
            if self._run.is_late:
                return False
            self._hosts.enable_reserve(host)
        return True

    def _count(self) -> tuple[int, int]:
        """The moves that are made, and the hosts that are serviced."""
        moves = sum(entry.is_met for entry in self._progress.tried(*MOVES))
        serviced = len(self._progress.serviced())
        return moves + serviced, serviced

    def _shortfalls(self, is_over: bool) -> Iterator[str]:
        run, progress = self._run, self._progress
        if progress.plan.shortfall:
            yield progress.plan.shortfall
        if not is_over and run.is_late:
            yield 'the window has ended: run it again in the next one'
        elif not is_over:
            yield 'the cloud kept changing, or moves kept failing'
        if progress.moves_under_way():
            yield 'a move has not ended'
        for host, why in self._hosts.not_released().items():
            yield f'{host} stays disabled, as {why}: enable it when you can'
        tried = {
            entry.step.uuid: entry.step.server
            for entry in progress.tried()
            if entry.outcome in (Outcome.IN_ERROR, Outcome.TARGET_REFUSED)
        }
        if broken := [
            name
            for uuid, name in tried.items()
            if (run.nova.server(uuid) or {}).get(nova_api.STATE) == 'error'
        ]:
            yield f'left in ERROR: {", ".join(broken)}'


def _hosts(entries: Sequence[Entry], result: Result) -> str:
    return ', '.join(e.step.source for e in entries if e.result is result)

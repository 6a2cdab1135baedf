"""Plans what is left of a goal, on the cloud as it is now."""

import collections
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
import dataclasses
import uuid

from rp_weigher.apply import approval
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.apply.outcomes import Result
from rp_weigher.apply.progress import Progress
from rp_weigher.cloud import additions
from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import nova_conf
from rp_weigher.planner import goals
from rp_weigher.planner import saved
from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import STOP
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan import SoFar
from rp_weigher.planner.plan import Step
from rp_weigher.planner.plan import Stuck
from rp_weigher.planner.plan import listed
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox import workbench
from rp_weigher.sandbox.migration.movables import MovableServer

# After so many failures, a server is not sent to that host, or not moved.
MAX_FAILURES_TO_A_HOST, MAX_FAILURES = 2, 4


@dataclasses.dataclass
class Replanner:
    read_cloud: Callable[[], Cloud]
    conf: nova_conf.NovaConf
    progress: Progress

    def hazards(self, steps: Sequence[Step]) -> list[str | None]:
        """For each step: what it would lose or fail on, unknown to its plan.

        A volume may have been attached since, and version 1 looked at none.
        """
        goal = dataclasses.replace(self.progress.approved.goal, exclude=[])
        with workbench.opened(self.read_cloud(), self.conf) as bench:
            context = PlanContext(bench, goal)
            servers = {m.server.uuid: m for m in context.cluster.movables}
            return [
                _hazard(context, step, servers[step.uuid])
                if step.uuid in servers
                else None
                for step in steps
            ]

    def plan(
        self,
        draining: Collection[str],
        reserves: Collection[str],
        off_limits: Mapping[str, str],
    ) -> saved.SavedPlan:
        """The first two are disabled hosts that the plan may enable."""
        approved, cloud = self.progress.approved, self.read_cloud()

        def nodes(names: Collection[str]) -> frozenset[str]:
            # By name, since a host that is reinstalled has a new UUID.
            return frozenset(h.uuid for h in cloud.hosts if h.name in names)

        additions.enable(cloud, nodes({*draining, *reserves}))
        hosts = approval.hosts(approved) - off_limits.keys()
        held = dict(self._held_back())
        goal = approval.goal(approved)
        goal = dataclasses.replace(
            goal,
            hosts=sorted(nodes(hosts)),
            max_moves=self._moves_left(),
            exclude=[*goal.exclude, *held],
        )
        so_far = SoFar(
            nodes(self.progress.serviced()),
            nodes(draining),
            self._refused(),
            approval.may_stop(approved) - held.keys(),
            approval.may_lose_disk(approved),
        )
        plan = Plan([], [])
        # With no hosts named, a goal would be about all of them.
        if goal.hosts or not approved.hosts:
            with workbench.opened(cloud, self.conf) as bench:
                plan = goals.plan(bench, goal, so_far)
        stuck = [
            dataclasses.replace(s, why=held[s.uuid], ways_out=[])
            if s.uuid in held
            else s
            for s in plan.stuck
        ]
        shortfall, outside = self._not_approved(cloud)
        shortfalls = [
            plan.shortfall,
            *(
                f'{host} was left out: {why}'
                for host, why in off_limits.items()
            ),
            shortfall,
        ]
        return dataclasses.replace(
            approved,
            id=str(uuid.uuid4()),
            version=saved.VERSION,
            goal=goal,
            hosts={h.uuid: h.name for h in cloud.hosts if h.name in hosts},
            steps=plan.steps,
            shortfall='. '.join(filter(None, shortfalls)) or None,
            stuck=stuck + outside,
        )

    def _moves_left(self) -> int | None:
        most = approval.max_moves(self.progress.approved)
        made = sum(
            entry.result in (Result.DONE, Result.STARTED)
            for entry in self.progress.tried(*MOVES)
        )
        return None if most is None else max(most - made, 0)

    def _failures(self) -> dict[str, collections.Counter[str]]:
        """By server's UUID and target, in this run and all before it."""
        found = collections.defaultdict[str, collections.Counter[str]](
            collections.Counter
        )
        for entry in self.progress.tried(*MOVES, STOP):
            step = entry.step
            if entry.outcome is Outcome.NOT_BEGUN:
                found[step.uuid][''] += 1
            elif entry.result is Result.FAILED:
                # Each such attempt takes the whole of --timeout.
                is_costly = entry.outcome is Outcome.ABORTED
                found[step.uuid][step.target] += 2 if is_costly else 1
        return found

    def _refused(self) -> dict[str, set[str]]:
        # A server is down for as long as its evacuation is being tried.
        is_urgent = self.progress.approved.goal.name == 'evacuate'
        most = 1 if is_urgent else MAX_FAILURES_TO_A_HOST
        return {
            server: {host for host, n in counts.items() if host and n >= most}
            for server, counts in self._failures().items()
        }

    def _held_back(self) -> Iterator[tuple[str, str]]:
        """The UUIDs of the servers that must stay, each with the cause."""
        for server_id, counts in self._failures().items():
            if counts.total() >= MAX_FAILURES:
                yield server_id, 'its moves failed'
        for entry in self.progress.moves_under_way():
            yield entry.step.uuid, 'its move has not ended'

    def _not_approved(self, cloud: Cloud) -> tuple[str | None, list[Stuck]]:
        """What is left on the goal's hosts for which the plan had no step."""
        approved = self.progress.approved
        hosts = {*approved.hosts.values()} - approval.hosts(approved)
        hosts -= self.progress.serviced()
        stuck = [each for each in approved.stuck if each.host in hosts]
        if approved.goal.name == 'evacuate':
            names = {h.uuid: h.name for h in cloud.hosts if h.name in hosts}
            known = {each.uuid: each for each in stuck}
            why = 'nobody has confirmed that its host is fenced'
            stuck = [
                known.get(s.uuid) or Stuck(s.name, s.uuid, host, why)
                for s in cloud.servers.values()
                if (host := names.get(s.host or ''))
            ]
            hosts = {each.host for each in stuck}
        shortfall = (
            f'the approved plan has no step for {listed(sorted(hosts))}, and '
            f'only a new plan can add one'
        )
        return shortfall if hosts else None, stuck


def _hazard(
    context: PlanContext, step: Step, movable: MovableServer
) -> str | None:
    checks, server = context.checks, movable.server
    if movable.refusal:
        return 'a flavor or an image that cannot be checked'
    found = checks.hazards(movable)
    if found.secret and not checks.permit.reads_secrets(server):
        return f'the secret of its {found.secret}'
    if step.kind == EVACUATE and not step.loses_disk:
        return found.lost_with_host
    return found.device_data if step.kind == COLD else None

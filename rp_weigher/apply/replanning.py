"""Plans what is left of a goal, on the cloud as it is now."""

from collections.abc import Callable, Collection, Mapping, Sequence
import dataclasses
import uuid

import os_traits

from rp_weigher.apply import progress
from rp_weigher.apply.progress import Progress
from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import nova_conf
from rp_weigher.planner import goals
from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import SoFar
from rp_weigher.planner.saved import SavedPlan
from rp_weigher.sandbox import workbench

# After so many failures, a server is not sent to that host, or not moved.
MAX_FAILURES_TO_A_HOST, MAX_FAILURES = 2, 4


@dataclasses.dataclass
class Replanner:
    read_cloud: Callable[[], Cloud]
    conf: nova_conf.NovaConf

    def plan(
        self,
        done: Progress,
        disabled: Collection[str],
        failures: Mapping[str, Sequence[str]],
    ) -> SavedPlan:
        """``disabled`` are the hosts that the plan will enable again."""
        approved, cloud = done.approved, self.read_cloud()
        for host in cloud.hosts:
            if host.name in disabled:
                host.is_enabled = True
                root = cloud.providers[host.uuid]
                root.traits.discard(os_traits.COMPUTE_STATUS_DISABLED)
        goal, serviced = approved.goal, done.serviced()
        cold = [step for step in approved.steps if step.kind == COLD]
        moves = sum(
            entry.result == progress.DONE and entry.step.kind != SERVICE
            for entry in done.history()
        )
        goal = dataclasses.replace(
            goal,
            # An aggregate may have gained hosts that were not approved.
            hosts=list(approved.hosts),
            allow_cold=bool(cold),
            max_moves=goal.max_moves and max(goal.max_moves - moves, 0),
            exclude=goal.exclude
            + [s for s in failures if len(failures[s]) >= MAX_FAILURES],
        )
        so_far = SoFar(
            frozenset(h.uuid for h in cloud.hosts if h.name in serviced),
            frozenset(h.uuid for h in cloud.hosts if h.name in disabled),
            {
                server: {
                    t for t in its if its.count(t) >= MAX_FAILURES_TO_A_HOST
                }
                for server, its in failures.items()
            },
            may_stop=frozenset(step.uuid for step in cold),
        )
        with workbench.opened(cloud, self.conf) as bench:
            plan = goals.plan(bench, goal, so_far)
        stuck = [
            dataclasses.replace(each, why='its moves failed', ways_out=[])
            if len(failures.get(each.uuid, ())) >= MAX_FAILURES
            else each
            for each in plan.stuck
        ]
        return dataclasses.replace(
            approved,
            id=str(uuid.uuid4()),
            steps=plan.steps,
            shortfall=plan.shortfall,
            stuck=stuck,
        )

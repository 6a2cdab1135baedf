"""What every goal plans with, and how its moves become a Plan."""

from collections.abc import Callable, Iterable, Sequence
import dataclasses
import itertools
import time
from typing import Any

from rp_weigher import exceptions
from rp_weigher.cloud import leftovers
from rp_weigher.cloud.data import Cloud
from rp_weigher.planner import caveats
from rp_weigher.planner import exclusions
from rp_weigher.planner import steps
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan import Measure
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan import SoFar
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.migration import limits
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.migration_checks import MigrationChecks
from rp_weigher.sandbox.migration.movables import MovableServer
from rp_weigher.sandbox.migration.permit import Permit
from rp_weigher.sandbox.migration.relocation import Mover
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring.fit import room


class PlanContext:
    """For one plan. Its moves stay made on the workbench. Raises Error."""

    def __init__(
        self, bench: Workbench, goal: Goal, so_far: SoFar | None = None
    ) -> None:
        self.bench, self.cluster = bench, ClusterState(bench)
        if not self.cluster.movables and self.cluster.strangers.any():
            raise exceptions.Error(
                'the cloud file has no servers to move, only what they use: '
                'take a new snapshot, or list them under "servers"'
            )
        self.goal, self.so_far = goal, so_far
        permit = Permit(
            allow_cold=goal.allow_cold,
            allow_stopped=goal.allow_stopped,
            allow_locked=goal.allow_locked,
            allow_rebuild=goal.allow_rebuild,
            secrets_of=goal.secrets_of,
            not_disks=goal.not_disks,
            # A server may have been deleted since the plan was first made.
            excluded=exclusions.find(bench.cloud, goal.exclude, not so_far),
            settling=_settling(bench.cloud, goal, so_far),
            refused=so_far.refused if so_far else {},
            may_stop=so_far.may_stop if so_far else None,
            may_lose_disk=so_far.may_lose_disk if so_far else None,
        )
        self.checks = MigrationChecks(self.cluster, permit)
        self.mover = Mover(self.cluster, self.checks)
        # Those that the goal is about, and the waves in which they are empty.
        self.hosts: list[int] = []
        self.waves: list[steps.Wave] = []
        self.max_moves = (
            room.UNLIMITED if goal.max_moves is None else goal.max_moves
        )
        # By host: why it is not empty even with no server, and what to do.
        self.leftovers: dict[int, list[str]] = {}
        for host, what, remedy in leftovers.find(bench.cloud):
            self.leftovers.setdefault(
                bench.fleet.by_uuid[host.uuid].index, []
            ).append(f'{host.name} is not empty, as {what}: {remedy}')
        # What could keep the moves from meeting the goal.
        self.gaps: list[gaps.Gap] = []
        self._measures: list[tuple[str, int, Callable[[], int]]] = []

    def permit(self, **changes: Any) -> None:
        """Changes fields of the Permit. Call it before the first move."""
        permit = dataclasses.replace(self.checks.permit, **changes)
        self.checks = MigrationChecks(self.cluster, permit)
        self.mover = Mover(self.cluster, self.checks)

    @property
    def moves_left(self) -> int:
        return self.max_moves - len(self.cluster.moves)

    @property
    def over_budget(self) -> str:
        return f'it would take more than --max-moves {self.max_moves}'

    def watch(self, name: str, measure: Callable[[], int]) -> None:
        """It is taken now, and again when the plan is made."""
        self._measures.append((name, measure(), measure))

    def plain_servers(self) -> list[MovableServer]:
        """Those that may move, and hold no scarce device."""
        movables = self.checks.may_move(self.cluster.movables)
        return [
            p for p in movables if not self.cluster.holds_scarce_devices(p)
        ]

    def may_be_emptied(self, host: int) -> bool:
        """Whether all of its servers are known, and may move."""
        fixed = map(self.checks.why_fixed, self.cluster.on[host].values())
        return not (self.cluster.strangers[host] or any(fixed))

    def empty_hosts(self) -> int:
        is_empty = self.cluster.population() == 0
        is_empty[list(self.leftovers)] = False
        return int(is_empty.sum())

    def unseen_in(self, names: Sequence[str]) -> list[str]:
        """Why these hosts and aggregates may have servers that are unknown."""
        return [
            f'a cell is down, so {gap.part} are not known'
            for gap in self.bench.unseen_in(names)
        ]

    def why_stuck(
        self, movables: Sequence[MovableServer], policy: DestinationPolicy
    ) -> list[tuple[MovableServer, str]]:
        """For those that the plan leaves where they are."""
        stuck = self.checks.why_each_is_stuck(movables, policy.closed)
        found = self.checks.ask_each(
            movables, lambda movable: self._why_not_moved(movable, policy)
        )
        return [(movable, found.get(movable) or why) for movable, why in stuck]

    def _why_not_moved(
        self, movable: MovableServer, policy: DestinationPolicy
    ) -> str | None:
        """None if no host would take it."""
        mark, why = len(self.cluster.moves), None
        if self.mover.relocate(movable, policy, '', 1):
            why = 'it can move, but not with the others that would have to'
            if self.max_moves < room.UNLIMITED:
                why = self.over_budget
        elif self.mover.relocate(
            movable, DestinationPolicy(policy.closed), ''
        ):
            why = 'wherever it can go, it takes as much room as it leaves'
        self.cluster.undo(mark)
        return why

    def plan(
        self,
        shortfall: str | None = None,
        stuck: Iterable[tuple[MovableServer, str]] = (),
    ) -> Plan:
        cluster, bench = self.cluster, self.bench
        by_move = list(cluster.gaps_by_move())
        for move, found, of_naming in zip(
            cluster.moves, by_move, cluster.gaps_in_naming(), strict=True
        ):
            found += of_naming
            is_known = move.movable.server.has_encrypted_volume is not None
            if move.kind != limits.LIVE and not is_known:
                found.append(gaps.Gap(gaps.ENCRYPTION, 'who can move them'))
        named = itertools.chain(*by_move, self.gaps)
        unchecked = [gaps.names(found + self.gaps) for found in by_move]
        planned = steps.of(cluster, self.checks, unchecked, self.waves)
        notes = [*bench.notes, *gaps.notes(named)]
        if count := len(self.checks.permit.settling):
            notes.append(
                f'Servers that stay, as they were moved in the last '
                f'{self.goal.min_stay:g} hours: {count}. --min-stay changes '
                f'that.'
            )
        return Plan(
            planned,
            [Measure(name, was, of()) for name, was, of in self._measures],
            shortfall,
            [steps.stuck(cluster, movable, why) for movable, why in stuck],
            [*notes, *caveats.of(bench, self.checks, planned)],
            {
                bench.cloud.hosts[h].uuid: cluster.service(h)
                for h in self.hosts
            },
            bench.cloud.to_enable,
        )


def _settling(cloud: Cloud, goal: Goal, so_far: SoFar | None) -> set[str]:
    """``apply`` has its own limits for the moves that it has seen fail."""
    since = time.time() - 3600 * goal.min_stay
    return {
        uuid
        for uuid, server in cloud.servers.items()
        if goal.min_stay
        and (server.moved_at or 0) > since
        and not (so_far and uuid in so_far.refused)
    }

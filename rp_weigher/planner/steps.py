"""Turns moves into steps, each with the steps that it must wait for."""

import collections
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import Step
from rp_weigher.planner.plan import Stuck
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.cluster_state import MovableServer
from rp_weigher.sandbox.migration.cluster_state import Move
from rp_weigher.scoring import model


class Wave(NamedTuple):
    # Those that are empty at its end.
    hosts: list[int]
    # How many moves the plan has made by then.
    end: int


def of(
    cluster: ClusterState,
    unchecked: Sequence[list[str]],
    waves: Sequence[Wave],
) -> list[Step]:
    """``unchecked`` has an entry for each move."""
    steps: list[Step] = []
    start = 0
    for number, wave in enumerate(
        waves or [Wave([], len(cluster.moves))], bool(waves)
    ):
        order = _Order(cluster)
        for place in range(start, wave.end):
            move = cluster.moves[place]
            steps.append(
                Step(
                    move.movable.server.name,
                    move.movable.server.uuid,
                    cluster.service(move.source),
                    cluster.service(move.target),
                    move.kind,
                    move.why,
                    move.movable.memory_mb,
                    unchecked[place],
                    int(number),
                    order.add(move, len(steps) + 1),
                    move.movable.server.state,
                    move.movable.server.project_id,
                )
            )
        for host in wave.hosts:
            name, after = cluster.service(host), order.departures[host]
            steps.append(
                Step(
                    '', '', name, '', SERVICE, 'is empty', 0, [], number, after
                )
            )
        start = wave.end
    return steps


def stuck(cluster: ClusterState, movable: MovableServer, why: str) -> Stuck:
    server, host = movable.server, cluster.service(movable.host)
    return Stuck(
        server.name,
        server.uuid,
        host,
        why,
        server.project_id,
        task=server.task,
    )


class _Order:
    """In any order that keeps to this, each move finds its room free."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self.departures = collections.defaultdict[int, list[int]](list)
        self._arrivals = collections.defaultdict[int, list[int]](list)
        self._last: dict[Hashable, int] = {}

    def add(self, move: Move, number: int) -> list[int]:
        movable, source, target = move[:3]
        # Moves that share one of these keys keep their order.
        shared: list[Hashable] = [movable.server.group or movable.server.uuid]
        waits_for = [*shared, ('usage', source), ('usage', target)]
        after = set(self.departures[target])
        if self._depends_on_order(movable):
            shared.append(target)
            waits_for += [source, target]
        # A filter that reads the host's usage must see it as it was planned.
        if not self._cluster.shape(movable).filtering.is_steady:
            shared.append(('usage', target))
            after.update(self._arrivals[target])
        after.update(self._last[key] for key in waits_for if key in self._last)
        self._arrivals[target].append(number)
        self._last |= dict.fromkeys(shared, number)
        self.departures[source].append(number)
        return sorted(after)

    def _depends_on_order(self, movable: MovableServer) -> bool:
        """Which NUMA nodes and devices it gets depends on who came first."""
        prepared = self._cluster.shape(movable).prepared
        return bool(
            prepared.request.guest
            or prepared.aliases
            or movable.server.ports
            or not prepared.request.classes <= model.HOST_CLASSES
        )

"""Turns moves into steps, each with the steps that it must wait for."""

import collections
from collections.abc import Hashable, Sequence
import dataclasses
from typing import NamedTuple

from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import LIVE
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import START
from rp_weigher.planner.plan import STOP
from rp_weigher.planner.plan import Step
from rp_weigher.planner.plan import Stuck
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.cluster_state import Move
from rp_weigher.sandbox.migration.migration_checks import MigrationChecks
from rp_weigher.sandbox.migration.movables import MovableServer
from rp_weigher.scoring import model


class Wave(NamedTuple):
    # By host that is serviced at its end: the servers that stay there.
    hosts: dict[int, list[MovableServer]]
    # How many moves the plan has made by then.
    end: int


def of(
    cluster: ClusterState,
    checks: MigrationChecks,
    unchecked: Sequence[list[str]],
    waves: Sequence[Wave],
) -> list[Step]:
    """``unchecked`` has an entry for each move."""
    steps: list[Step] = []
    start = 0
    for number, wave in enumerate(
        waves or [Wave({}, len(cluster.moves))], int(bool(waves))
    ):
        order = _Order()
        for place in range(start, wave.end):
            move = cluster.moves[place]
            steps.append(
                dataclasses.replace(
                    _step(cluster, checks, move),
                    unchecked=unchecked[place],
                    wave=number,
                    after=order.add(move, len(steps) + 1),
                )
            )
        _add_services(steps, cluster, checks, wave, number, order)
        start = wave.end
    return steps


def _step(cluster: ClusterState, checks: MigrationChecks, move: Move) -> Step:
    server, hazards = move.movable.server, checks.hazards(move.movable)
    is_copied = hazards.has_local_disk and move.kind in (LIVE, COLD)
    root_gb = 0 if server.boots_from_volume else server.flavor.disk_gb
    return Step(
        server.name,
        server.uuid,
        cluster.service(move.source),
        cluster.service(move.target) if move.kind in MOVES else '',
        move.kind,
        move.why,
        move.movable.memory_mb,
        state=server.state,
        project_id=server.project_id,
        loses_disk=move.kind == EVACUATE and bool(hazards.lost_with_host),
        disk_gb=(root_gb + server.flavor.ephemeral_gb) * is_copied,
        secret=hazards.secret,
    )


def _add_services(
    steps: list[Step],
    cluster: ClusterState,
    checks: MigrationChecks,
    wave: Wave,
    number: int,
    order: '_Order',
) -> None:
    """All the stops of a wave, then its services, and then its starts."""

    def add(step: Step, after: Sequence[int]) -> int:
        steps.append(dataclasses.replace(step, wave=number, after=[*after]))
        return len(steps)

    running = [
        Move(movable, host, host, STOP, f'stays on {cluster.service(host)}')
        for host, staying in wave.hosts.items()
        for movable in staying
        if movable.server.state != 'stopped'
    ]
    stops = collections.defaultdict[int, list[int]](list)
    for stop in running:
        after = order.departures[stop.source]
        stops[stop.source].append(add(_step(cluster, checks, stop), after))
    services = {}
    for host, staying in wave.hosts.items():
        why = 'has only stopped servers' if staying else 'is empty'
        uuids = [movable.server.uuid for movable in staying]
        name = cluster.service(host)
        service = Step('', '', name, '', SERVICE, why, 0, staying=uuids)
        services[host] = add(service, order.departures[host] + stops[host])
    for stop in running:
        start = stop._replace(kind=START, why='runs again')
        add(_step(cluster, checks, start), [services[stop.source]])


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

    def __init__(self) -> None:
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
        if not movable.shape.filtering.is_steady:
            shared.append(('usage', target))
            after.update(self._arrivals[target])
        after.update(self._last[key] for key in waits_for if key in self._last)
        self._arrivals[target].append(number)
        self._last |= dict.fromkeys(shared, number)
        self.departures[source].append(number)
        return sorted(after)

    def _depends_on_order(self, movable: MovableServer) -> bool:
        """Which NUMA nodes and devices it gets depends on who came first."""
        prepared = movable.shape.prepared
        return bool(
            prepared.request.guest
            or prepared.aliases
            or movable.server.ports
            or not prepared.request.classes <= model.HOST_CLASSES
        )

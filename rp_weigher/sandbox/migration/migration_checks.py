"""Which servers may move, to which hosts, and whether live or cold."""

import collections
from collections.abc import Collection, Hashable, Iterable, Mapping
import dataclasses

import nova.conf
import numpy as np

from rp_weigher.cloud.data import Server
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.migration import limits
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.cluster_state import MovableServer
from rp_weigher.sandbox.migration.groups import GroupPolicies

EVACUATE = 'evacuate'
EXCLUDED = 'it is excluded'
NEEDS_COLD = 'it needs --allow-cold'
_MAX_CAUSES = 4


@dataclasses.dataclass(frozen=True)
class Permit:
    """What the operator allows."""

    allow_cold: bool = False
    # The UUIDs of the servers that stay.
    excluded: Collection[str] = ()
    # The servers are rebuilt elsewhere, as after the loss of their host.
    is_evacuation: bool = False
    # By server's UUID: the compute services that it has failed to reach.
    refused: Mapping[str, Collection[str]] = dataclasses.field(
        default_factory=dict
    )
    # Cold moves, but only of servers that are stopped already.
    allow_stopped: bool = False
    # If given, no other running server is stopped.
    may_stop: Collection[str] | None = None

    def allows_cold(self, server: Server) -> bool:
        if server.state == 'stopped':
            return self.allow_cold or self.allow_stopped
        return self.allow_cold and (
            self.may_stop is None or server.uuid in self.may_stop
        )


class MigrationChecks:
    def __init__(self, cluster: ClusterState, permit: Permit) -> None:
        self._cluster, self.permit = cluster, permit
        self.groups = GroupPolicies(cluster)
        self._nodes = nodes = cluster.bench.fleet.nodes
        self._cells = np.array(
            [node.compute.host.cell or '' for node in nodes]
        )
        self._default_zone = nova.conf.CONF.default_availability_zone
        zoned = {
            host
            for each in cluster.bench.cloud.aggregates
            if each.metadata.get('availability_zone')
            not in (None, self._default_zone)
            for host in each.hosts
        }
        self._outside_default_zone = np.array(
            [node.compute.host.name in zoned for node in nodes], bool
        )
        self._services = np.array([node.compute.host.name for node in nodes])
        # A serviced host may have a newer hypervisor than the cloud file says,
        # so its servers go only to other such hosts.
        self.serviced: Mask = np.zeros(len(nodes), bool)
        self._fixed: dict[int, str | None] = {}
        self._not_live: dict[Hashable, str | None] = {}
        self._between: dict[Hashable, dict[str, Mask]] = {}
        self._host_classes = np.zeros(len(nodes), np.int64)
        for number, hosts in enumerate(cluster.bins.host_classes):
            self._host_classes[hosts] = number

    def why_fixed(self, movable: MovableServer) -> str | None:
        """Why it can go nowhere."""
        if movable.number not in self._fixed:
            self._fixed[movable.number] = self._why_fixed(movable)
        return self._fixed[movable.number]

    def kind(self, movable: MovableServer, target: int) -> str:
        if self.permit.is_evacuation:
            return EVACUATE
        return limits.COLD if self.cold_hosts(movable)[target] else limits.LIVE

    def cold_hosts(self, movable: MovableServer) -> Mask:
        """Those that it cannot reach live."""
        is_cold = self.permit.is_evacuation or bool(
            self._why_not_live(movable)
        )
        hosts: Mask = np.full(len(self._nodes), is_cold)
        for some in self._unreachable(movable).values():
            hosts |= some
        return hosts

    def open_hosts(self, movable: MovableServer) -> Mask:
        """Where it might go if there were room."""
        is_open: Mask = self._cluster.shape(movable).sizes.numbers >= 0
        for hosts in self._forbidden(movable).values():
            is_open &= ~hosts
        is_open[movable.host] = False
        return is_open

    def soft_rules(self, movable: MovableServer) -> list[Ints]:
        """What was asked for, by host. The higher is the better."""
        points = np.rint(self._cluster.shape(movable).points).astype(np.int64)
        return [points, *self.groups.soft_rules(movable)]

    def why_each_is_stuck(
        self, movables: Iterable[MovableServer], closed: Mask
    ) -> list[tuple[MovableServer, str]]:
        """Why none of the hosts that are not closed takes them now."""
        known: dict[Hashable, str] = {}
        found = []
        for movable in movables:
            if not (why := self.why_fixed(movable)):
                key = self.likeness(movable)
                why = known[key] = known.get(key) or self._why_stuck(
                    movable, closed
                )
            found.append((movable, why))
        return found

    def likeness(self, movable: MovableServer) -> Hashable:
        """Equal for servers that the same hosts would take."""
        server = movable.server
        return (
            self._cluster.shape(movable),
            server.group,
            server.state,
            movable.host,
            frozenset(self.permit.refused.get(server.uuid, ())),
        )

    def _why_stuck(self, movable: MovableServer, closed: Mask) -> str:
        cluster, found = self._cluster, collections.Counter[str]()
        hosts = ~closed
        hosts[movable.host] = False
        forbidden, filtering = (
            self._forbidden(movable),
            cluster.filtering(movable),
        )
        run = cluster.bench.fleet.start_cycle(filtering.prepared, 1)
        fits = (
            cluster.shape(movable).sizes.count(
                cluster.bins.free, cluster.hosts
            )
            > 0
        )
        known: dict[int, str] = {}
        for host in np.flatnonzero(hosts).tolist():
            node = self._nodes[host]
            barred = [cause for cause, them in forbidden.items() if them[host]]
            if barred and fits[host]:
                found[barred[0]] += 1
                continue
            if node.kind not in known or fits[host]:
                known[node.kind] = causes.of(filtering, node, run)
            found[known[node.kind]] += 1
        if not found:
            return 'there is no other host'
        return f'no host takes it: {causes.tally(found, _MAX_CAUSES)}'

    def _why_fixed(self, movable: MovableServer) -> str | None:
        server, permit = movable.server, self.permit
        host = self._nodes[movable.trail[0]].compute.host
        if server.uuid in permit.excluded:
            return EXCLUDED
        if reason := limits.why_fixed(server, host, permit.is_evacuation):
            return reason
        if isinstance(shape := self._cluster.shapes.of(server), str):
            return shape
        if permit.is_evacuation:
            return limits.why_not_evacuated(server, shape.prepared.spec)
        if not (reason := self._why_not_live(movable)):
            return None
        if other := self._why_not_cold(movable):
            return f'{reason}, and {other}'
        if permit.allows_cold(server):
            return None
        return f'{reason}, so {NEEDS_COLD}'

    def _why_not_cold(self, movable: MovableServer) -> str | None:
        hosts = self._cluster.bench.cloud.hosts
        return limits.why_not_cold(movable.server, hosts)

    def _why_not_live(self, movable: MovableServer) -> str | None:
        shape = self._cluster.shape(movable)
        key = shape, movable.server.state, movable.server.has_share
        if key not in self._not_live:
            self._not_live[key] = limits.why_not_live(
                movable.server, shape.prepared.spec, shape.prepared.aliases
            )
        return self._not_live[key]

    def _forbidden(self, movable: MovableServer) -> dict[str, Mask]:
        found = self.groups.forbidden(movable)
        found['in another cell'] = self._cells != self._cells[movable.host]
        permit = self.permit
        if refused := permit.refused.get(movable.server.uuid):
            found['moves there failed'] = np.isin(self._services, [*refused])
        if self.serviced[movable.host]:
            found['not serviced'] = ~self.serviced
        if permit.is_evacuation:
            return found
        # No aggregate has the default zone, so Placement cannot hold it there.
        if movable.server.zone == self._default_zone:
            found['in another zone'] = self._outside_default_zone
        if not permit.allows_cold(movable.server):
            cold = self._unreachable(movable).items()
            found |= {f'{why}, so {NEEDS_COLD}': hosts for why, hosts in cold}
        elif self._why_not_cold(movable):
            found |= self._unreachable(movable)
        return found

    def _unreachable(self, movable: MovableServer) -> dict[str, Mask]:
        """By cause: the hosts that it cannot reach live from its own."""
        has_mdevs = (
            'VGPU' in self._cluster.shape(movable).prepared.request.classes
        )
        key = self._host_classes[movable.host], has_mdevs
        if key not in self._between:
            found = self._between[key] = {}
            for hosts in self._cluster.bins.host_classes:
                pair = self._nodes[movable.host], self._nodes[hosts[0]]
                if why := limits.why_not_live_between(*pair, has_mdevs):
                    found.setdefault(why, np.zeros(len(self._nodes), bool))
                    found[why][hosts] = True
        return self._between[key]

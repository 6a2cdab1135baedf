"""Which servers may move, to which hosts, and whether live or cold."""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
import functools
from typing import NamedTuple, TypeVar

import nova.conf
import numpy as np

from rp_weigher.cloud import residents
from rp_weigher.cloud.data import Server
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.migration import hazards
from rp_weigher.sandbox.migration import limits
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.groups import GroupPolicies
from rp_weigher.sandbox.migration.movables import MovableServer
from rp_weigher.sandbox.migration.permit import ALL_PROJECTS
from rp_weigher.sandbox.migration.permit import Permit

EVACUATE = 'evacuate'
_MAX_CAUSES = 4

_Answer = TypeVar('_Answer')


class Obstacle(NamedTuple):
    """Why a server can go nowhere."""

    text: str
    # The option of ``plan`` that would lift it.
    option: str | None = None


class MigrationChecks:
    def __init__(self, cluster: ClusterState, permit: Permit) -> None:
        self._cluster, self.permit = cluster, permit
        self.groups = GroupPolicies(cluster)
        self._nodes = nodes = cluster.bench.fleet.nodes
        cells = [node.compute.host.cell or '' for node in nodes]
        self._cells = np.unique(cells, return_inverse=True)[1]
        cloud = cluster.bench.cloud
        self._default_zone = nova.conf.CONF.default_availability_zone
        self._named_zones = cloud.zones()
        zones = {
            host: each.metadata['availability_zone']
            for each in cloud.aggregates
            if 'availability_zone' in each.metadata
            for host in each.hosts
        }
        # By host: the name of its zone, and a number for that name.
        self._zone_names = np.array(
            [zones.get(host.name, self._default_zone) for host in cloud.hosts]
        )
        self.zones: Ints = np.unique(self._zone_names, return_inverse=True)[1]
        self._services = np.array([node.compute.host.name for node in nodes])
        # A serviced host may have a newer hypervisor than the cloud file says,
        # so its servers go only to other such hosts.
        self.serviced: Mask = np.zeros(len(nodes), bool)
        self._obstacle = functools.cache(self._find_obstacle)
        self.hazards = functools.cache(self._find_hazards)
        self._not_live: dict[Hashable, str | None] = {}
        self._between: dict[Hashable, dict[str, Mask]] = {}
        self._host_classes = np.zeros(len(nodes), np.int64)
        for number, hosts in enumerate(cluster.bins.host_classes):
            self._host_classes[hosts] = number

    def why_fixed(self, movable: MovableServer) -> str | None:
        """Why it can go nowhere."""
        obstacle = self._obstacle(movable)
        return obstacle.text if obstacle else None

    def option_needed(self, movable: MovableServer) -> str | None:
        """The option of ``plan`` that would open hosts to it."""
        obstacle = self._obstacle(movable)
        if not obstacle and self._unreachable(movable):
            obstacle = self._against_cold(movable, '')
        return obstacle.option if obstacle else None

    def _find_hazards(self, movable: MovableServer) -> hazards.Hazards:
        """Of one for which Nova would make a request."""
        return hazards.of(self._cluster.bench, movable, self.permit.not_disks)

    def can_wait_stopped(self, movable: MovableServer) -> bool:
        """Whether its host can restart under it, and leave it as it was."""
        server, permit = movable.server, self.permit
        host = self._nodes[movable.host].compute.host
        if server.task or not host.is_up or limits.is_bare_metal(host):
            return False
        return server.state == 'stopped' or (
            server.state == 'active'
            and permit.allows_stopping(server)
            and not permit.respects_lock(server)
            and not movable.refusal
            and not self._unreadable_secret(movable)
        )

    def has_lost_zone(self, server: Server) -> bool:
        """Whether the zone that it was booted into was renamed or deleted."""
        return bool(server.zone) and not (
            server.zone in self._named_zones
            or server.zone == self._default_zone
        )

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

    def with_newer_cpus(self, host: int) -> Mask:
        """The hosts from which no server could come back to this one live."""
        found = np.zeros(len(self._nodes), bool)
        for hosts in self._cluster.bins.host_classes:
            found[hosts] = limits.lacks_cpu_features(
                self._nodes[host], self._nodes[hosts[0]]
            )
        return found

    def open_hosts(self, movable: MovableServer) -> Mask:
        """Where it might go if there were room."""
        is_open: Mask = movable.shape.sizes.numbers >= 0
        for hosts in self._forbidden(movable).values():
            is_open &= ~hosts
        is_open[movable.host] = False
        return is_open

    def soft_rules(self, movable: MovableServer) -> list[Ints]:
        """What was asked for, by host. The higher is the better."""
        points = np.rint(movable.shape.points).astype(np.int64)
        return [points, *self.groups.soft_rules(movable)]

    def why_each_is_stuck(
        self, movables: Sequence[MovableServer], closed: Mask
    ) -> list[tuple[MovableServer, str]]:
        """Why none of the hosts that are not closed takes them now."""
        found = self.ask_each(movables, lambda p: self._why_stuck(p, closed))
        return [(p, self.why_fixed(p) or found[p]) for p in movables]

    def may_move(
        self, movables: Iterable[MovableServer]
    ) -> list[MovableServer]:
        return [movable for movable in movables if not self._obstacle(movable)]

    def ask_each(
        self,
        movables: Iterable[MovableServer],
        question: Callable[[MovableServer], _Answer],
    ) -> dict[MovableServer, _Answer]:
        """Of those that may move, and once for all that are alike."""
        keys = {p: self.likeness(p) for p in self.may_move(movables)}
        known: dict[Hashable, _Answer] = {}
        for movable, key in keys.items():
            if key not in known:
                known[key] = question(movable)
        return {movable: known[key] for movable, key in keys.items()}

    def likeness(self, movable: MovableServer) -> Hashable:
        """Equal for servers that the same hosts would take."""
        server = movable.server
        return (
            movable.shape,
            server.group,
            server.state,
            self.permit.allows_cold(server),
            self._unreadable_secret(movable),
            movable.host,
            frozenset(self.permit.refused.get(server.uuid, ())),
        )

    def _why_stuck(self, movable: MovableServer, closed: Mask) -> str:
        cluster, found = self._cluster, collections.Counter[str]()
        hosts = ~closed
        hosts[movable.host] = False
        forbidden = self._forbidden(movable)
        filtering = cluster.filtering(movable)
        run = cluster.bench.fleet.start_cycle(filtering.prepared, 1)
        fits = movable.shape.sizes.count(cluster.bins.free, cluster.hosts) > 0
        known: dict[int, str] = {}
        for host in np.flatnonzero(hosts).tolist():
            node = self._nodes[host]
            barred = [cause for cause, them in forbidden.items() if them[host]]
            if barred and fits[host]:
                found[barred[0]] += 1
                continue
            if node.kind not in known or fits[host]:
                known[node.kind] = causes.of(filtering, node, run).one
            found[known[node.kind]] += 1
        if not found:
            return 'there is no other host'
        return f'no host takes it: {causes.tally(found, _MAX_CAUSES)}'

    def _find_obstacle(self, movable: MovableServer) -> Obstacle | None:
        server, permit = movable.server, self.permit
        host = self._nodes[movable.trail[0]].compute.host
        if server.uuid in permit.excluded:
            return Obstacle('it is excluded')
        if server.uuid in permit.settling:
            return Obstacle('it was last moved within --min-stay')
        if reason := limits.why_fixed(server, host, permit.is_evacuation):
            return Obstacle(reason)
        if movable.refusal:
            return Obstacle(movable.refusal)
        if permit.is_evacuation:
            return self._against_evacuation(movable)
        if permit.respects_lock(server):
            return _needing('it is locked', '--allow-locked')
        if reason := self._why_not_live(movable):
            return self._against_cold(movable, reason)
        return None

    def _against_evacuation(self, movable: MovableServer) -> Obstacle | None:
        server, spec = movable.server, movable.shape.prepared.spec
        if reason := limits.why_not_evacuated(server, spec):
            return Obstacle(reason)
        if self.permit.is_hypothetical:
            return None
        if not residents.allows_evacuation(server.task):
            return Obstacle(f'it is busy: {server.task}')
        lost = self.hazards(movable).lost_with_host
        if lost and not self.permit.allows_rebuild(server):
            return _needing(f'it would lose {lost}', '--allow-rebuild')
        return self._unreadable_secret(movable)

    def _against_cold(
        self, movable: MovableServer, why_not_live: str
    ) -> Obstacle | None:
        """None if it may move cold."""
        server, found = movable.server, self.hazards(movable)
        if reason := limits.why_not_cold(
            server, self._cluster.bench.cloud.hosts
        ):
            return Obstacle(f'{why_not_live}, and {reason}')
        if found.device_data:
            text = (
                f'{why_not_live}, and a cold move would lose the data of '
                f'{found.device_data}'
            )
            if not found.doubtful_alias:
                return Obstacle(text)
            option = f'--not-a-disk {found.doubtful_alias}'
            return Obstacle(f'{text}: if it is none, add {option}', option)
        if secret := self._unreadable_secret(movable):
            return secret._replace(text=f'{why_not_live}, and {secret.text}')
        if self.permit.allows_cold(server):
            return None
        if server.state == 'stopped':
            return _needing(why_not_live, '--allow-stopped or --allow-cold')
        return _needing(why_not_live, '--allow-cold')

    def _unreadable_secret(self, movable: MovableServer) -> Obstacle | None:
        """Nova would leave the server in ERROR on its target."""
        server, secret = movable.server, self.hazards(movable).secret
        if not secret or self.permit.reads_secrets(server):
            return None
        project = server.project_id
        option = f'--secrets-of {project or ALL_PROJECTS}'
        owner = (
            f'its owner, in the project {project},' if project else 'its owner'
        )
        return Obstacle(
            f'only {owner} can move it, as that takes the secret of its '
            f'{secret}: if you can read that too, add {option}',
            option,
        )

    def _why_not_live(self, movable: MovableServer) -> str | None:
        shape = movable.shape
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
        # No aggregate has these zones, so Placement cannot hold it there.
        if movable.server.zone == self._default_zone:
            found['in another zone'] = self._zone_names != self._default_zone
        elif self.has_lost_zone(movable.server):
            found['in another zone'] = self.zones != self.zones[movable.host]
        for why, hosts in self._unreachable(movable).items():
            if obstacle := self._against_cold(movable, why):
                found[obstacle.text] = hosts
        return found

    def _unreachable(self, movable: MovableServer) -> dict[str, Mask]:
        """By cause: the hosts that it cannot reach live from its own."""
        has_mdevs = 'VGPU' in movable.shape.prepared.request.classes
        key = self._host_classes[movable.host], has_mdevs
        if key not in self._between:
            found = self._between[key] = {}
            for hosts in self._cluster.bins.host_classes:
                pair = self._nodes[movable.host], self._nodes[hosts[0]]
                if why := limits.why_not_live_between(*pair, has_mdevs):
                    found.setdefault(why, np.zeros(len(self._nodes), bool))
                    found[why][hosts] = True
        return self._between[key]


def _needing(reason: str, option: str) -> Obstacle:
    return Obstacle(f'{reason}, so it needs {option}', option)

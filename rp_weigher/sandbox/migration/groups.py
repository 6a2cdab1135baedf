"""What a server's group allows it and wishes for it, host by host."""

import dataclasses

import numpy as np

from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.movables import MovableServer
from rp_weigher.scoring import model
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.domains.preference import Preference


class GroupPolicies:
    """Judges by where the other members are after the planned moves."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._has_plugin = bool(cluster.bench.scheduler.weigher)
        nodes = cluster.bench.fleet.by_uuid
        self._ends = {
            each.server: [
                nodes[uuid].index
                for uuid in (each.source, each.target)
                if uuid
            ]
            for each in cluster.bench.cloud.migrations
        }
        paths = [layout.host.path for layout in cluster.bins.layouts]
        self._paths = {p: n for n, p in enumerate(dict.fromkeys(paths))}
        self._path_numbers = np.array(
            [self._paths[path] for path in paths], np.int64
        )

    def forbidden(self, movable: MovableServer) -> dict[str, Mask]:
        """By cause: the hosts that its group or a domain rule closes to it."""
        group, found = movable.group, {}
        policy = model.group_policy(group.policy if group else '')
        if group and not policy.weigher:
            others = self._others(movable)
            if policy.sign < 0:
                is_full = others >= policy.most_on_a_host(group.per_host)
                found['another member of its anti-affinity group'] = is_full
            else:
                # Nova counts the server itself, so even a lone member stays.
                found['outside its affinity group'] = others == 0
        request = movable.shape.prepared.request
        for rule in domain_rules.hard(request) if self._has_plugin else ():
            census = self._preference(movable, 0).census
            allows = np.array([census.allows(rule, p) for p in self._paths])
            found[f'hard rule {rule.text}'] = ~allows[self._path_numbers]
        return found

    def hard_rules(self, movable: MovableServer) -> Ints:
        """By host. The higher, the nearer its group is to keeping them."""
        kept = np.zeros(len(self._path_numbers), np.int64)
        if not movable.group:
            return kept
        if movable.group.policy == 'affinity':
            kept += self._others(movable)
        return kept - sum(self.forbidden(movable).values())

    def soft_rules(self, movable: MovableServer) -> list[Ints]:
        """By host, the weightiest first. The higher is the better."""
        if not movable.group:
            return []
        sign, is_soft = model.group_policy(movable.group.policy)
        soft_rules = [self._others(movable) * sign] if is_soft else []
        if preference := self._preference(movable, sign):
            by_path = np.array(list(map(preference.of, self._paths)))
            soft_rules += list(by_path[self._path_numbers].T)
        return soft_rules

    def _fellows(self, movable: MovableServer) -> list[int]:
        members = self._cluster.members.get(movable.server.group or '', ())
        # A migration that has not ended may leave one on either host.
        return [
            host
            for other in members
            if other is not movable
            for host in {other.host, *self._ends.get(other.server.uuid, ())}
        ]

    def _others(self, movable: MovableServer) -> Ints:
        hosts = np.array(self._fellows(movable), np.int64)
        return np.bincount(hosts, minlength=len(self._path_numbers))

    def _preference(self, movable: MovableServer, sign: int) -> Preference:
        layouts = self._cluster.bins.layouts
        placed = [
            model.MembersOnHost(layouts[host].host.path, 1, 1)
            for host in self._fellows(movable)
        ]
        request = dataclasses.replace(
            movable.shape.prepared.request,
            server_group=model.ServerGroup('', frozenset(), placed),
        )
        return Preference(request, sign)

"""The server groups of a run, and how they lie over the domains."""

import collections
from collections.abc import Hashable, Sequence
import statistics
from typing import Any

from rp_weigher.nova_plugin.groups import locations
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import request_specs
from rp_weigher.scoring import model
from rp_weigher.simulator import workload


class Groups:
    """The servers of a request that has no named group count as one."""

    def __init__(self, scheduler: local_scheduler.LocalScheduler) -> None:
        self._scheduler = scheduler
        self._levels = scheduler.levels
        # By group: each running member's path, by its UUID.
        self._members: dict[Hashable, dict[str, model.Path]] = {}
        # By group: its members' paths, when it last grew.
        self._shapes: dict[Hashable, list[model.Path]] = {}

    def fields(
        self, event: workload.Boot, uuids: Sequence[str]
    ) -> dict[str, Any]:
        """What the RequestSpec has besides the flavor."""
        found: dict[str, Any] = {}
        if event.hints:
            found['scheduler_hints'] = request_specs.hints(event.hints)
        if group := event.group:
            members = [*self._members.get(group, ()), *uuids]
            found['instance_group'] = self._scheduler.server_group(
                group.policy, members
            )
        return found

    def join(self, event: workload.Boot, servers: Sequence[Placed]) -> None:
        paths = {
            one.server.uuid: locations.path_of(
                one.node.state.aggregates, self._levels
            )
            for one in servers
        }
        key: Hashable = len(self._shapes)
        if name := _name(event):
            key = name
            paths = self._members[key] = self._members.get(key, {}) | paths
        if servers and len(paths) > 1:
            self._shapes[key] = list(paths.values())

    def leave(self, event: workload.Boot, uuid: str) -> None:
        self._members.get(_name(event), {}).pop(uuid, None)

    def measures(self) -> dict[str, float]:
        """By title: the mean over the groups of two or more."""
        found = {}
        for depth, level in enumerate(self._levels if self._shapes else (), 1):
            counts = [
                collections.Counter(path[:depth] for path in paths)
                for paths in self._shapes.values()
            ]
            found[f'Domains a group spans: {level}'] = statistics.fmean(
                map(len, counts)
            )
            found[f'Largest share of a group in one {level} (%)'] = (
                statistics.fmean(
                    100 * max(each.values()) / each.total() for each in counts
                )
            )
        return found


def _name(event: workload.Boot) -> Hashable:
    """Of a group that outlasts one request."""
    if event.server:
        return event.server.group
    return event.group if event.group and event.group.name else None

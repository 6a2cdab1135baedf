"""Tells the cycle what Nova's HostStates know and Placement does not."""

from collections.abc import Callable, Mapping
import functools
from typing import Any

from rp_weigher.conf import aggregates
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.groups import locations
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.results import listeners


class HostStates(dict[str, Any]):
    """By compute node's UUID."""

    def __init__(
        self,
        policy: Policy,
        notifier: listeners.Notifier,
        provider_names: Callable[[str], Mapping[str, str]],
        limit: Callable[[Any, int], int] = lambda state, wanted: wanted,
    ) -> None:
        self._limit = limit
        self._provider_names = provider_names
        self._policy = policy
        warn = functools.partial(notifier.faulted, listeners.Where.AGGREGATE)
        self._policies = aggregates.Policies(policy, warn)
        self._known: dict[str, Policy] = {}

    def name(self, uuid: str) -> str:
        return convert.host_name(self[uuid].host, self[uuid].nodename)

    def policy(self, uuid: str) -> Policy:
        if not (its_aggregates := self[uuid].aggregates):
            return self._policy
        if uuid not in self._known:
            self._known[uuid] = self._policies.of(its_aggregates)
        return self._known[uuid]

    def provider_names(self, uuid: str) -> Mapping[str, str]:
        return self._provider_names(uuid)

    def host(
        self, uuid: str, summaries: Summaries, with_numa: bool
    ) -> model.Host:
        state = self[uuid]
        host = convert.host(state, summaries, with_numa)
        if self._policy.topology_levels:
            host = host._replace(
                path=locations.path_of(
                    state.aggregates, self._policy.topology_levels
                )
            )
        if state.aggregates:
            host = host._replace(
                projects=self.policy(uuid).preferred_projects,
                zone=aggregates.zone(state.aggregates),
            )
        return host

    def most_servers(self, uuid: str, wanted: int) -> int:
        return self._limit(self[uuid], wanted)

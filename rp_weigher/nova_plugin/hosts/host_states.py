"""Tells the cycle what Nova's HostStates know and Placement does not."""

import bisect
from collections.abc import Callable, Iterable, Mapping
import copy
import functools
from typing import Any

from nova.scheduler.filters import io_ops_filter
from nova.scheduler.filters import num_instances_filter

from rp_weigher.conf import aggregates
from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.nova_plugin.groups import locations
from rp_weigher.nova_plugin.hosts import host_cache
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.cycle import score_cache
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.results import listeners

# Their aggregate variants are subclasses.
_COUNTING = io_ops_filter.IoOpsFilter, num_instances_filter.NumInstancesFilter


class CachedHost:
    """What the rules see of a compute node's row, and all else that it has."""

    def __init__(self, host: model.Host, made_from: object) -> None:
        # Every request asks for this, which then stays in its memo.
        host.shared_cpus()
        self.host = host._replace(servers=())
        self.made_from = made_from


class HostStates(dict[str, Any]):
    """By compute node's UUID."""

    def __init__(
        self,
        policy: Policy,
        notifier: listeners.Notifier,
        provider_names: Callable[[str], Mapping[str, str]],
        limit: Callable[[Any, int], int] = lambda state, wanted: wanted,
        remembers: bool = False,
    ) -> None:
        """``remembers`` needs a loop that calls ``host_cache.note_change``."""
        self._remembers = remembers
        self._limit = limit
        self._provider_names = provider_names
        self._policy = policy
        self.limits_servers = bool(aggregates.max_servers((), policy))
        warn = functools.partial(notifier.faulted, listeners.Where.AGGREGATE)
        self._policies = aggregates.Policies(policy, warn)
        self._known: dict[str, Policy] = {}
        self._by_aggregates: dict[tuple[int, ...], dict[str, Any]] = {}

    def name(self, uuid: str) -> str:
        return convert_hosts.host_name(self[uuid].host, self[uuid].nodename)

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
        state, settings = self[uuid], self._settings(uuid)
        node = host_cache.node_of(state) if self._remembers else None
        made_from = (
            settings,
            convert_hosts.service_version(state) if node else 0,
        )
        cached: CachedHost | None = node.hosts.get(with_numa) if node else None
        if not cached or cached.made_from != (summaries, made_from):
            host = convert_hosts.host(state, summaries, with_numa)
            if settings:
                host = _with_settings(host, state.num_instances, **settings)
            if not node:
                return host
            cached = CachedHost(host, (dict(summaries), made_from))
            node.hosts[with_numa] = cached
        # A rule may add to the memo what holds only for this request.
        memo = {**cached.host.memo, score_cache.VERSION: cached}
        return cached.host._replace(memo=memo, servers=state.instances)

    def most_servers(self, uuid: str, wanted: int) -> int:
        return self._limit(self[uuid], wanted)

    def _settings(self, uuid: str) -> dict[str, Any]:
        """What its aggregates and Nova's options say of a host."""
        its_aggregates = self[uuid].aggregates
        key = tuple(map(id, its_aggregates))
        if key not in self._by_aggregates:
            settings = self._by_aggregates[key] = {}
            if levels := self._policy.topology_levels:
                settings['path'] = locations.path_of(its_aggregates, levels)
            if limit := aggregates.max_servers(its_aggregates, self._policy):
                settings['max_servers'] = limit
            if its_aggregates:
                settings['projects'] = self.policy(uuid).preferred_projects
                settings['zone'] = aggregates.zone(its_aggregates)
                settings['metadata'] = aggregates.confining(
                    its_aggregates, self._policy
                )
        return self._by_aggregates[key]


def _with_settings(
    host: model.Host,
    servers: int,
    max_servers: int | None = None,
    metadata: frozenset[str] = frozenset(),
    **fields: Any,
) -> model.Host:
    if max_servers:
        fields['server_limit'] = model.Inventory(max_servers, servers)
    return host._replace(metadata=host.metadata | metadata, **fields)


def most_servers(
    filters: Iterable[Any], spec: Any, state: Any, wanted: int
) -> int:
    """How many more the filters that count servers let a passed host have.

    Within a request, each is a build.
    """
    counting = [each for each in filters if isinstance(each, _COUNTING)]
    if not counting:
        return wanted
    trial = copy.copy(state)

    def is_refused(earlier: int) -> bool:
        trial.num_instances = state.num_instances + earlier
        trial.num_io_ops = state.num_io_ops + earlier
        return not all(each.host_passes(trial, spec) for each in counting)

    return bisect.bisect_left(range(wanted), True, 1, key=is_refused)

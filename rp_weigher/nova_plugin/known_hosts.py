"""What a worker remembers of the hosts that Nova has loaded for it.

It only orders hosts for the shortlist. Nova filters and weighs fresh data.
"""

import collections
from collections.abc import Mapping, Sequence
import threading
import time
from typing import Any, NamedTuple

from rp_weigher.conf import aggregates
from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin import internals
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.policy import Policy

# A deleted host is forgotten only past this.
MAX_HOSTS = 50_000


class Known(NamedTuple):
    service: str
    pci_pools: Sequence[topology.PciPool]
    failed_builds: int
    seen_at: float
    cell: str | None = None


class KnownHosts:
    """By compute node's UUID."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._hosts = collections.OrderedDict[str, Known]()

    def get(self, uuid: str) -> Known | None:
        return self._hosts.get(uuid)

    def learn(self, state: Any) -> None:
        pools = convert.pci_pools(state, {})
        known = Known(
            state.host,
            pools,
            state.failed_builds,
            time.monotonic(),
            state.cell_uuid,
        )
        with self._lock:
            self._hosts[state.uuid] = known
            self._hosts.move_to_end(state.uuid)
            if len(self._hosts) > MAX_HOSTS:
                self._hosts.popitem(last=False)


class Remembered:
    """Stands in for HostStates that Nova has not loaded."""

    def __init__(
        self, known: Mapping[str, Known], policy: Policy, host_manager: Any
    ) -> None:
        self._known = known
        self._host_manager = host_manager
        # The real pass reports bad metadata.
        self._policies = aggregates.Policies(policy, lambda problem: None)
        self._by_host: dict[str, Policy] = {}

    def name(self, uuid: str) -> str:
        return self._known[uuid].service

    def policy(self, uuid: str) -> Policy:
        if uuid not in self._by_host:
            self._by_host[uuid] = self._policies.of(
                internals.aggregates_of(self._host_manager, self.name(uuid))
            )
        return self._by_host[uuid]

    def provider_names(self, uuid: str) -> Mapping[str, str]:
        return {}

    def host(
        self, uuid: str, summaries: Summaries, with_numa: bool
    ) -> model.Host:
        pools = self._known[uuid].pci_pools
        host = convert.unloaded_host(uuid, summaries, pools)
        its = internals.aggregates_of(self._host_manager, self.name(uuid))
        if not its:
            return host
        projects = self.policy(uuid).preferred_projects
        return host._replace(projects=projects, zone=aggregates.zone(its))

    def most_servers(self, uuid: str, wanted: int) -> int:
        return wanted

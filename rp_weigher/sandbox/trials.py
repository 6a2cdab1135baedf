"""Asks the open scheduler whether a server fits, again and again."""

from collections.abc import Collection, Iterable
import contextlib
import copy
import dataclasses

from rp_weigher.cloud.data import Provider, Server, uuid_for
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import setup
from rp_weigher.sandbox.placement import shortfalls

MAX_TRIALS = 300
# Without our narrowing, Placement lists every permutation of the groups.
_MAX_GROUPS_AS_STOCK = 4


class Exhausted(Exception):
    """There have been MAX_TRIALS."""


class Trials:
    """Placement then holds only ``hosts``, so that a trial is quick.

    The scheduler still knows every host's aggregates and servers.
    """

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        blind: blind_spots.BlindSpots,
        server: Server,
        hosts: Iterable[str],
    ) -> None:
        self._scheduler = scheduler
        self._blind = blind
        self._reach = shortfalls.providers_by_host(scheduler.cloud)
        self._trees = scheduler.cloud.trees()
        # The server and flavors are there for their custom classes and traits.
        self._cloud = dataclasses.replace(
            scheduler.cloud, servers={server.uuid: server}
        )
        self._hosts = list(hosts)
        self._is_loaded = False
        self._left = MAX_TRIALS

    def can_afford(self, groups: int) -> bool:
        weigher = self._scheduler.weigher
        narrows = weigher and weigher.policies.current().accelerate
        return bool(narrows) or groups <= _MAX_GROUPS_AS_STOCK

    def providers_of(self, host: str) -> list[Provider]:
        """A copy to change, for ``fits_on``."""
        return copy.deepcopy(self._reach[host])

    def host_for(self, server: Server, count: int = 1) -> str | None:
        """The UUID of the host that it gets, as the first of so many."""
        if not self._is_loaded:
            self._load([p for host in self._hosts for p in self._reach[host]])
        host = self._select(server, count)
        # A claim stays in Placement.
        self._is_loaded = host is None
        return host

    def fits_on(
        self, server: Server, providers: Collection[Provider], revive: bool
    ) -> bool:
        """On one changed host. ``revive`` has its service enabled and up."""
        self._load(providers)
        self._is_loaded = False
        service = self._scheduler.computes[next(iter(providers)).uuid].service
        before = service.disabled, service.forced_down
        if revive:
            service.disabled = service.forced_down = False
        try:
            return self._select(server) is not None
        finally:
            service.disabled, service.forced_down = before

    def _load(self, providers: Collection[Provider]) -> None:
        """A sharing provider needs the rest of its tree."""
        roots = dict.fromkeys(self._cloud.root_of(p.uuid) for p in providers)
        held = {p.uuid: p for root in roots for p in self._trees[root]}
        held.update({provider.uuid: provider for provider in providers})
        self._scheduler.placement.load(
            dataclasses.replace(self._cloud, providers=held)
        )

    def _select(self, server: Server, count: int = 1) -> str | None:
        if not self._left:
            raise Exhausted
        self._left -= 1
        # Nova makes no request of some flavors, such as 3 CPUs on 2 nodes.
        with contextlib.suppress(*setup.REFUSALS, ValueError):
            spec = self._scheduler.spec_of(server)
            self._blind.fit(spec)
            more = [uuid_for(f'trial {n}') for n in range(1, count)]
            for choices in self._scheduler.select(spec, [server.uuid, *more]):
                return str(choices[0].compute_node_uuid)
        return None

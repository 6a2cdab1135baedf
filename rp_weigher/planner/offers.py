"""What each host could gain if some servers left, and at what likely cost."""

from collections.abc import Hashable

from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.migration import eviction_sets
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.eviction_sets import EvictionSet
from rp_weigher.sandbox.migration.eviction_sets import Price
from rp_weigher.sandbox.migration.eviction_sets import Worth
from rp_weigher.sandbox.migration.movables import RequestShape

# The most servers that leave one host at once.
MAX_CLEARED = 64


class Offers:
    def __init__(
        self,
        context: PlanContext,
        worth: Worth,
        policy: DestinationPolicy,
        wanted: int | None,
    ) -> None:
        self._context, self._cluster = context, context.cluster
        self._worth, self._policy, self._wanted = worth, policy, wanted
        self._most = min(context.moves_left, MAX_CLEARED)
        movables = context.checks.may_move(self._cluster.movables)
        self._examples = {movable.shape: movable for movable in movables}
        self._prices: dict[RequestShape, Price] = {}
        self._known: dict[Hashable, list[EvictionSet]] = {}

    def __len__(self) -> int:
        """How many times a host has been searched."""
        return len(self._known)

    def reprice(self) -> None:
        """By the room that there is now for each shape of server."""
        destinations = self._context.mover.destinations
        self._prices = {
            shape: destinations.price(movable, self._policy)
            for shape, movable in self._examples.items()
        }

    def by_host(self) -> list[list[EvictionSet]]:
        hosts = self._cluster.hosts[~self._policy.closed].tolist()
        return list(filter(None, map(self._of, hosts)))

    def _of(self, host: int) -> list[EvictionSet]:
        cluster, worth = self._cluster, self._worth
        movables = self._context.checks.may_move(cluster.on[host].values())
        prices = {movable: self._prices[movable.shape] for movable in movables}
        free = cluster.bins.free[host].tobytes()
        if (key := (host, free, frozenset(prices.items()))) not in self._known:
            self._known[key] = eviction_sets.of_host(
                cluster, host, worth, prices.get, self._most, self._wanted
            )
        return self._known[key]

"""What each host could gain if some servers left, and at what likely cost."""

from collections.abc import Hashable

from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.migration import eviction_sets
from rp_weigher.sandbox.migration.cluster_state import MovableServer
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.eviction_sets import EvictionSet
from rp_weigher.sandbox.migration.eviction_sets import Price
from rp_weigher.sandbox.migration.eviction_sets import Worth
from rp_weigher.sandbox.migration.shapes import RequestShape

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
        self._shapes = {
            movable: self._cluster.shape(movable)
            for movable in self._cluster.movables
            if not context.checks.why_fixed(movable)
        }
        self._examples = {s: movable for movable, s in self._shapes.items()}
        self._prices: dict[RequestShape, Price] = {}
        self._known: dict[Hashable, list[EvictionSet]] = {}

    def __len__(self) -> int:
        """How many times a host has been searched."""
        return len(self._known)

    def reprice(self) -> None:
        """By the room that there is now for each shape of server."""
        self._prices = {
            shape: self._context.mover.destinations.price(
                movable, self._policy
            )
            for shape, movable in self._examples.items()
        }

    def by_host(self) -> list[list[EvictionSet]]:
        hosts = self._cluster.hosts[~self._policy.closed].tolist()
        return list(filter(None, map(self._of, hosts)))

    def _of(self, host: int) -> list[EvictionSet]:
        cluster = self._cluster
        prices: dict[MovableServer, Price] = {
            movable: self._prices[self._shapes[movable]]
            for movable in cluster.on[host].values()
            if movable in self._shapes
        }
        key = (
            host,
            cluster.bins.free[host].tobytes(),
            frozenset(prices.items()),
        )
        if key not in self._known:
            self._known[key] = eviction_sets.of_host(
                cluster,
                host,
                self._worth,
                prices.get,
                self._most,
                self._wanted,
            )
        return self._known[key]

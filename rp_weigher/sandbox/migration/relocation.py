"""Finds a server another host, and first makes way for it if need be."""

from collections.abc import Hashable, Iterator, Sequence
import itertools

import numpy as np

from rp_weigher.sandbox.migration import eviction_sets
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.cluster_state import MovableServer
from rp_weigher.sandbox.migration.cluster_state import Move
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.destinations import Destinations
from rp_weigher.sandbox.migration.eviction_sets import EvictionSet
from rp_weigher.sandbox.migration.eviction_sets import Price
from rp_weigher.sandbox.migration.eviction_sets import Worth
from rp_weigher.sandbox.migration.migration_checks import MigrationChecks

# For one server: how many ways to make room are tried.
MAX_EVICTION_SETS = 12
# How many servers may make way for one.
MAX_IN_THE_WAY = 16

MAKES_WAY = 'makes way for'


class Mover:
    def __init__(self, cluster: ClusterState, checks: MigrationChecks) -> None:
        self.cluster, self.checks = cluster, checks
        self.destinations = Destinations(cluster, checks)
        self._memory = np.array(
            [movable.memory_mb for movable in cluster.movables]
        )
        self._cleared: dict[Hashable, list[EvictionSet]] = {}

    def redo(self, move: Move) -> bool:
        """The same server to the same host, if that is still possible."""
        cluster, movable, at = self.cluster, move.movable, [move.target]
        sizes = cluster.shape(movable).sizes
        return bool(
            movable.host == move.source
            and self.checks.open_hosts(movable)[move.target]
            and sizes.count(cluster.bins.free[at], cluster.hosts[at])[0]
            and self.move_to_first(movable, at, move.why)
        )

    def replay(self, mark: int, moves: Sequence[Move]) -> bool:
        """These in place of all after the mark, as far as they can be made."""
        self.cluster.undo(mark)
        return all(map(self.redo, moves))

    def restore(self, mark: int, moves: Sequence[Move]) -> None:
        if not self.replay(mark, moves):
            raise AssertionError('the same moves were made before')

    def relocate(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        why: str,
        depth: int = 0,
        most: int = MAX_IN_THE_WAY,
    ) -> bool:
        """With ``depth``, it moves others to make way, and so on that deep."""
        if self.move_to_first(
            movable,
            self.destinations.targets(movable, policy)[0].tolist(),
            why,
        ):
            return True
        return bool(depth) and self.make_way(movable, policy, why, depth, most)

    def move_to_first(
        self, movable: MovableServer, hosts: Sequence[int], why: str
    ) -> bool:
        """To the first of these, which have room, that Nova would accept."""
        cluster = self.cluster
        filtering = (
            cluster.filtering(movable)
            if hosts and not cluster.is_sketch
            else None
        )
        return any(
            cluster.move(
                Move(
                    movable,
                    movable.host,
                    host,
                    self.checks.kind(movable, host),
                    why,
                ),
                filtering,
            )
            for host in hosts
        )

    def make_way(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        why: str,
        depth: int,
        most: int = MAX_IN_THE_WAY,
    ) -> bool:
        """Up to ``most`` servers leave one host, and it goes there."""
        if self.checks.permit.is_evacuation:
            return False
        cluster, mark = self.cluster, len(self.cluster.moves)
        for_it = f'{MAKES_WAY} {movable.server.name}'
        for eviction in itertools.islice(
            self._eviction_sets(movable, policy, depth, most),
            MAX_EVICTION_SETS,
        ):
            others, before = (
                policy.without(eviction.host),
                self._worth(eviction.host, policy),
            )
            if all(
                self.relocate(each, others, for_it, depth - 1, most)
                for each in largest_first(eviction.movables)
            ):
                only = DestinationPolicy(
                    cluster.hosts != eviction.host,
                    may_worsen=policy.may_worsen,
                    may_return=policy.may_return,
                )
                if self.relocate(movable, only, why) and (
                    self._worth(eviction.host, policy) >= before
                ):
                    return True
            cluster.undo(mark)
        return False

    def _worth(self, host: int, policy: DestinationPolicy) -> int:
        """0 if the policy lets it be lost."""
        if not (policy.worth and policy.is_lossless):
            return 0
        cluster, at = self.cluster, slice(host, host + 1)
        return int(
            policy.worth.of(cluster.bins.free[at], cluster.hosts[at])[0]
        )

    def _eviction_sets(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        depth: int,
        most: int,
    ) -> Iterator[EvictionSet]:
        """The fewest servers first, and of those the smallest."""
        cluster, sizes = self.cluster, self.cluster.shape(movable).sizes
        is_open = self.destinations.open_hosts(
            movable, policy, self.checks.soft_rules(movable)
        )
        can_leave: dict[Hashable, bool] = {}

        def can_go(other: MovableServer, moves: int = depth) -> bool:
            """Perhaps, at the head of a chain of so many moves."""
            has_moved = len(other.trail) > 1 and not policy.may_return
            if has_moved or self.checks.why_fixed(other):
                return False
            if moves > 1 and most > 1:
                return True
            if (key := (cluster.shape(other), moves)) not in can_leave:
                can_leave[key] = (
                    bool(
                        len(self.destinations.targets(other, policy, True)[0])
                    )
                    if moves == 1
                    else any(
                        can_go(cluster.movables[number], moves - 1)
                        for number in self.destinations.one_away(
                            other, ~policy.closed
                        )[0]
                    )
                )
            return can_leave[key]

        # One server at a time can be tried for the whole cloud at once.
        numbers, hosts, rows = self.destinations.one_away(movable, is_open)
        if policy.worth and policy.is_lossless:
            after = policy.worth.of(sizes.take(rows, hosts), hosts)
            numbers = numbers[
                after >= policy.worth.of(cluster.bins.free[hosts], hosts)
            ]
        keys = [self._memory[numbers]]
        if policy.worth:
            # Free devices are what a search for room runs out of.
            at = cluster.where[numbers]
            shares = cluster.held[numbers] * self.destinations.shares[at]
            keys.append((shares * cluster.bins.is_device[at]).sum(axis=1))
        singles = numbers[np.lexsort(keys)]
        able = filter(can_go, (cluster.movables[number] for number in singles))
        for other in itertools.islice(
            able, MAX_EVICTION_SETS // (1 + (most > 1))
        ):
            yield EvictionSet(other.host, (other,), 1, 1)
        if most > 1:
            evictions = []
            for host in np.flatnonzero(is_open).tolist():
                able_here = frozenset(
                    filter(can_go, cluster.on[host].values())
                )
                evictions += self._evictions(movable, host, able_here, most)
            evictions = [
                eviction for eviction in evictions if eviction.cost > 1
            ]
            yield from sorted(
                evictions,
                key=lambda eviction: (eviction.cost, eviction.memory_mb),
            )

    def _evictions(
        self,
        movable: MovableServer,
        host: int,
        able: frozenset[MovableServer],
        most: int,
    ) -> list[EvictionSet]:
        cluster, shape = self.cluster, self.cluster.shape(movable)
        key = shape, host, cluster.bins.free[host].tobytes(), able, most
        if key not in self._cleared:
            worth = Worth([(shape.sizes, 1)])
            self._cleared[key] = eviction_sets.of_host(
                cluster,
                host,
                worth,
                dict.fromkeys(able, Price()).get,
                most,
                1,
            )
        return self._cleared[key]


def largest_first(movables: Sequence[MovableServer]) -> list[MovableServer]:
    return sorted(
        movables, key=lambda p: (-p.memory_mb, -p.server.flavor.vcpus)
    )

"""Finds a server another host, and first makes way for it if need be."""

from collections.abc import Callable, Hashable, Iterator, Sequence
import itertools

import numpy as np

from rp_weigher.sandbox.migration import eviction_sets
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.cluster_state import Move
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.destinations import Destinations
from rp_weigher.sandbox.migration.eviction_sets import EvictionSet
from rp_weigher.sandbox.migration.eviction_sets import Price
from rp_weigher.sandbox.migration.eviction_sets import Worth
from rp_weigher.sandbox.migration.migration_checks import MigrationChecks
from rp_weigher.sandbox.migration.movables import MovableServer

# For one server: how many ways to make room are tried.
MAX_EVICTION_SETS = 12
# How many servers may make way for one.
MAX_IN_THE_WAY = 16

MAKES_WAY = 'makes way for'


class Mover:
    def __init__(self, cluster: ClusterState, checks: MigrationChecks) -> None:
        self.cluster, self.checks = cluster, checks
        self.destinations = Destinations(cluster, checks)
        self._memory = np.array([p.memory_mb for p in cluster.movables])
        self._cleared: dict[Hashable, list[EvictionSet]] = {}

    def redo(self, move: Move) -> bool:
        """The same server to the same host, if that is still possible."""
        cluster, movable, at = self.cluster, move.movable, [move.target]
        sizes = movable.shape.sizes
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
        hosts = self.destinations.targets(movable, policy).tolist()
        if self.move_to_first(movable, hosts, why):
            return True
        return bool(depth) and self.make_way(movable, policy, why, depth, most)

    def move_to_first(
        self, movable: MovableServer, hosts: Sequence[int], why: str
    ) -> bool:
        """To the first of these, which have room, that Nova would accept."""
        cluster, filtering = self.cluster, None
        if hosts and not cluster.is_sketch:
            filtering = cluster.filtering(movable)
        moves = (
            Move(movable, movable.host, h, self.checks.kind(movable, h), why)
            for h in hosts
        )
        return any(cluster.move(move, filtering) for move in moves)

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
        evictions = self._eviction_sets(movable, policy, depth, most)
        for eviction in itertools.islice(evictions, MAX_EVICTION_SETS):
            others = policy.without(eviction.host)
            before = self._worth(eviction.host, policy)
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
        at = self.cluster.hosts[[host]]
        return int(policy.worth.of(self.cluster.bins.free[at], at)[0])

    def _eviction_sets(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        depth: int,
        most: int,
    ) -> Iterator[EvictionSet]:
        """The fewest servers first, and of those the smallest."""
        cluster, destinations = self.cluster, self.destinations
        soft_rules = self.checks.soft_rules(movable)
        is_open = destinations.open_hosts(movable, policy, soft_rules)
        can_leave: dict[Hashable, bool] = {}

        def can_go(other: MovableServer, moves: int = depth) -> bool:
            """Perhaps, at the head of a chain of so many moves."""
            has_moved = len(other.trail) > 1 and not policy.may_return
            if has_moved or self.checks.why_fixed(other):
                return False
            if moves > 1 and most > 1:
                return True
            if (key := (other.shape, moves)) in can_leave:
                return can_leave[key]
            if moves == 1:
                is_possible = (
                    len(destinations.targets(other, policy, True)) > 0
                )
            else:
                is_possible = any(
                    can_go(cluster.movables[number], moves - 1)
                    for number in destinations.one_away(other, ~policy.closed)[
                        0
                    ]
                )
            can_leave[key] = is_possible
            return is_possible

        # One server at a time can be tried for the whole cloud at once.
        numbers, hosts, rows = destinations.one_away(movable, is_open)
        if policy.worth and policy.is_lossless:
            before = policy.worth.of(cluster.bins.free[hosts], hosts)
            left = movable.shape.sizes.take(rows, hosts)
            numbers = numbers[policy.worth.of(left, hosts) >= before]
        keys = [self._memory[numbers]]
        if policy.worth:
            # Free devices are what a search for room runs out of.
            at = cluster.where[numbers]
            shares = cluster.held[numbers] * destinations.shares[at]
            keys.append((shares * cluster.bins.is_device[at]).sum(axis=1))
        singles = numbers[np.lexsort(keys)]
        able = filter(can_go, (cluster.movables[number] for number in singles))
        share = MAX_EVICTION_SETS // (1 + (most > 1))
        for other in itertools.islice(able, share):
            yield EvictionSet(other.host, (other,), 1, 1)
        if most > 1:
            larger = [
                each
                for host in np.flatnonzero(is_open).tolist()
                for each in self._evictions(movable, host, can_go, most)
                if each.cost > 1
            ]
            yield from sorted(larger, key=lambda e: (e.cost, e.memory_mb))

    def _evictions(
        self,
        movable: MovableServer,
        host: int,
        can_go: Callable[[MovableServer], bool],
        most: int,
    ) -> list[EvictionSet]:
        cluster, shape = self.cluster, movable.shape
        able = frozenset(filter(can_go, cluster.on[host].values()))
        key = shape, host, cluster.bins.free[host].tobytes(), able, most
        if key not in self._cleared:
            worth = Worth([(shape.sizes, 1)])
            prices = dict.fromkeys(able, Price())
            self._cleared[key] = eviction_sets.of_host(
                cluster, host, worth, prices.get, most, 1
            )
        return self._cleared[key]


def largest_first(movables: Sequence[MovableServer]) -> list[MovableServer]:
    return sorted(
        movables, key=lambda p: (-p.memory_mb, -p.server.flavor.vcpus)
    )

"""Finds a server another host, and first makes way for it if need be."""

from collections.abc import Hashable, Iterator, Sequence
import dataclasses
import itertools

import numpy as np

from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.migration import eviction_sets
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.cluster_state import MovableServer
from rp_weigher.sandbox.migration.cluster_state import Move
from rp_weigher.sandbox.migration.eviction_sets import EvictionSet
from rp_weigher.sandbox.migration.eviction_sets import Price
from rp_weigher.sandbox.migration.eviction_sets import Worth
from rp_weigher.sandbox.migration.host_weights import HostWeights
from rp_weigher.sandbox.migration.migration_checks import MigrationChecks
from rp_weigher.sandbox.nova import local_scheduler

# For one server: how many ways to make room are tried.
MAX_EVICTION_SETS = 12
# How many servers may make way for one.
MAX_IN_THE_WAY = 16


@dataclasses.dataclass(frozen=True)
class DestinationPolicy:
    """How to choose among the hosts that have room."""

    # The hosts that get no server.
    closed: Mask
    # A host that would lose the least of this comes first.
    worth: Worth | None = None
    # Whether a host that would lose any of it is ruled out.
    is_lossless: bool = False
    # By host; the lower comes first.
    reluctance: Floats | None = None
    # Whether the roomiest comes first, and not the fullest.
    spreads: bool = False
    # Whether the scheduler's weighers decide that. Not in a sketch.
    as_scheduler: bool = False
    # Whether a server may go where it has less of what was asked for.
    may_worsen: bool = True

    def without(self, host: int) -> 'DestinationPolicy':
        closed = self.closed.copy()
        closed[host] = True
        return dataclasses.replace(self, closed=closed)


def spreads_by_default() -> bool:
    """Whether the scheduler's own weighers lean that way."""
    options = local_scheduler.CONF.filter_scheduler
    return bool(options.ram_weight_multiplier > 0)


class Mover:
    def __init__(self, cluster: ClusterState, checks: MigrationChecks) -> None:
        self.cluster, self.checks = cluster, checks
        bins = cluster.bins
        self._shares = np.divide(
            1,
            bins.capacity,
            np.zeros(bins.free.shape),
            where=bins.capacity > 0,
        )
        zones = {
            host: each.metadata['availability_zone']
            for each in cluster.bench.cloud.aggregates
            if 'availability_zone' in each.metadata
            for host in each.hosts
        }
        self._zones = np.unique(
            [
                zones.get(each.node.compute.host.name, '')
                for each in bins.layouts
            ],
            return_inverse=True,
        )[1]
        self._weights = HostWeights(cluster.bench)
        # As for the scheduler, such a host is the last resort.
        options = local_scheduler.CONF.filter_scheduler
        self._has_failed = np.array(
            [each.node.state.failed_builds > 0 for each in bins.layouts], bool
        ) & (options.build_failure_weight_multiplier > 0)
        self._memory = np.array(
            [movable.memory_mb for movable in cluster.movables]
        )
        # How often hosts have been searched for room: a measure of effort.
        self.searches = 0
        self._cleared: dict[Hashable, list[EvictionSet]] = {}

    def targets(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        is_typical: bool = False,
    ) -> tuple[Ints, Ints]:
        """The hosts with room, best first, and the worth each would lose.

        ``is_typical`` is for any server of its shape, wherever that is.
        """
        cluster, sizes = self.cluster, self.cluster.shape(movable).sizes
        self.searches += 1
        soft_rules = self.checks.soft_rules(movable)
        is_open = (
            ~policy.closed
            if is_typical
            else self._open(movable, policy, soft_rules)
        )
        hosts = np.flatnonzero(is_open)
        hosts = hosts[sizes.count(cluster.bins.free[hosts], hosts) > 0]
        if not len(hosts):
            return hosts, hosts
        left, losses = self._losses(
            movable, policy, cluster.bins.free[hosts], hosts
        )
        shares = left * self._shares[hosts]
        devices = (shares * cluster.bins.is_device[hosts]).sum(axis=1)
        # The fuller the devices that it takes, the lower this is.
        squares = (
            cluster.bins.free[hosts] * self._shares[hosts]
        ) ** 2 - shares**2
        slack = (squares * cluster.bins.is_device[hosts]).sum(axis=1).round(9)
        rest = shares.sum(axis=1) - devices
        fit = [devices, -rest] if policy.spreads else [slack, devices + rest]
        if policy.as_scheduler and not cluster.is_sketch:
            fit = [-self._weights.of(cluster.filtering(movable), hosts)]
        keys = [
            self._has_failed[hosts],
            losses,
            *(-wish[hosts] for wish in soft_rules),
            self._zones[hosts] != self._zones[movable.host],
            self.checks.cold_hosts(movable)[hosts],
            *([] if policy.reluctance is None else [policy.reluctance[hosts]]),
            *fit,
        ]
        order = np.lexsort(keys[::-1])
        if policy.is_lossless:
            order = order[losses[order] <= 0]
        return hosts[order], losses[order]

    def price(
        self, movable: MovableServer, policy: DestinationPolicy
    ) -> Price:
        """For any server of its shape, wherever that is."""
        if len(losses := self.targets(movable, policy, is_typical=True)[1]):
            return Price(1, int(losses.min()))
        _, hosts, rows = self._one_away(movable, ~policy.closed)
        if not len(hosts):
            return Price(3)
        # The room that it takes there could have served the goal itself.
        return Price(
            2, int(self._losses(movable, policy, rows, hosts)[1].min())
        )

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
            movable, self.targets(movable, policy)[0].tolist(), why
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
        cluster, mark = self.cluster, len(self.cluster.moves)
        for_it = f'makes way for {movable.server.name}'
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
                )
                if self.relocate(movable, only, why) and (
                    self._worth(eviction.host, policy) >= before
                ):
                    return True
            cluster.undo(mark)
        return False

    def _losses(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        free: Ints,
        hosts: Ints,
    ) -> tuple[Ints, Ints]:
        """For rows that have room for it: what is left, and the worth lost."""
        left = self.cluster.shape(movable).sizes.take(free, hosts)
        if not policy.worth:
            return left, np.zeros(len(hosts), np.int64)
        both = policy.worth.of(np.vstack([free, left]), np.tile(hosts, 2))
        return left, both[: len(hosts)] - both[len(hosts) :]

    def _one_away(
        self, movable: MovableServer, is_open: Mask
    ) -> tuple[Ints, Ints, Ints]:
        """Each server whose going would let it in, its host, and the row."""
        cluster = self.cluster
        self.searches += 1
        numbers = np.flatnonzero(is_open[cluster.where])
        hosts = cluster.where[numbers]
        rows = cluster.bins.free[hosts] + cluster.held[numbers]
        fits = cluster.shape(movable).sizes.count(rows, hosts) > 0
        return numbers[fits], hosts[fits], rows[fits]

    def _worth(self, host: int, policy: DestinationPolicy) -> int:
        """0 if the policy lets it be lost."""
        if not (policy.worth and policy.is_lossless):
            return 0
        cluster, at = self.cluster, slice(host, host + 1)
        return int(
            policy.worth.of(cluster.bins.free[at], cluster.hosts[at])[0]
        )

    def _open(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        soft_rules: list[Ints],
    ) -> Mask:
        is_open = self.checks.open_hosts(movable) & ~policy.closed
        if not policy.may_worsen:
            is_open &= compare(soft_rules, movable.host) >= 0
        return is_open

    def _eviction_sets(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        depth: int,
        most: int,
    ) -> Iterator[EvictionSet]:
        """The fewest servers first, and of those the smallest."""
        cluster, sizes = self.cluster, self.cluster.shape(movable).sizes
        is_open = self._open(movable, policy, self.checks.soft_rules(movable))
        can_leave: dict[Hashable, bool] = {}

        def can_go(other: MovableServer, moves: int = depth) -> bool:
            """Perhaps, at the head of a chain of so many moves."""
            if len(other.trail) > 1 or self.checks.why_fixed(other):
                return False
            if moves > 1 and most > 1:
                return True
            if (key := (cluster.shape(other), moves)) not in can_leave:
                can_leave[key] = (
                    bool(len(self.targets(other, policy, True)[0]))
                    if moves == 1
                    else any(
                        can_go(cluster.movables[number], moves - 1)
                        for number in self._one_away(other, ~policy.closed)[0]
                    )
                )
            return can_leave[key]

        # One server at a time can be tried for the whole cloud at once.
        numbers, hosts, rows = self._one_away(movable, is_open)
        if policy.worth and policy.is_lossless:
            after = policy.worth.of(sizes.take(rows, hosts), hosts)
            numbers = numbers[
                after >= policy.worth.of(cluster.bins.free[hosts], hosts)
            ]
        keys = [self._memory[numbers]]
        if policy.worth:
            # Free devices are what a search for room runs out of.
            at = cluster.where[numbers]
            shares = cluster.held[numbers] * self._shares[at]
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


def compare(soft_rules: Sequence[Ints], host: int) -> Ints:
    """By host: 1 if it is better than this one, 0 if as good, or else -1."""
    verdict = np.zeros(len(soft_rules[0]), np.int64)
    for wish in soft_rules:
        verdict = np.where(verdict, verdict, np.sign(wish - wish[host]))
    return verdict

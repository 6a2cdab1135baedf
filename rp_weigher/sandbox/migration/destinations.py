"""Which hosts have room for a server that is to move, and the best first."""

from collections.abc import Sequence
import dataclasses
import functools

import numpy as np

from rp_weigher.sandbox.counting.bins import Bins
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.counting.sizes import Sizes
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.eviction_sets import Price
from rp_weigher.sandbox.migration.eviction_sets import Worth
from rp_weigher.sandbox.migration.migration_checks import MigrationChecks
from rp_weigher.sandbox.migration.movables import MovableServer
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.scores import ScoreCache

# For how many requests the fit on every host is kept.
_MAX_FITS = 256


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
    # Whether a server may go where it has less of what was asked for, to a
    # host under pressure, or to one that it would take past the load target.
    may_worsen: bool = True
    # Whether it may go to a host that it has left in this plan.
    may_return: bool = False

    def without(self, host: int) -> 'DestinationPolicy':
        closed = self.closed.copy()
        closed[host] = True
        return dataclasses.replace(self, closed=closed)


def spreads_by_default() -> bool:
    """Whether the scheduler's own weighers lean that way."""
    options = local_scheduler.CONF.filter_scheduler
    return bool(options.ram_weight_multiplier > 0)


class _Fit:
    """How one request would fit each host. Only changed rows are redone."""

    def __init__(
        self, bins: Bins, shares: Floats, sizes: Sizes, worth: Worth | None
    ) -> None:
        self._bins, self._shares = bins, shares
        self._sizes, self._worth = sizes, worth
        self._seen: Ints = np.full(len(shares), -1)
        self._has_room: Mask = np.zeros(len(shares), bool)
        self.losses: Ints = np.zeros(len(shares), np.int64)
        # The shares that would be left, of devices and of all else. The
        # fuller the devices that it takes, the lower the slack.
        self.devices, self.rest, self.slack = np.zeros((3, len(shares)))

    def with_room(self, hosts: Ints) -> Ints:
        """The other arrays then hold for these."""
        stamps = self._bins.stamps
        if len(stale := hosts[stamps[hosts] != self._seen[hosts]]):
            self._seen[stale] = stamps[stale]
            counts = self._sizes.count(self._bins.free[stale], stale)
            self._has_room[stale] = counts > 0
            if counts.any():
                self._measure(stale[counts > 0])
        with_room: Ints = hosts[self._has_room[hosts]]
        return with_room

    def _measure(self, hosts: Ints) -> None:
        free, is_device = self._bins.free[hosts], self._bins.is_device[hosts]
        left, self.losses[hosts] = _losses(
            self._sizes, self._worth, free, hosts
        )
        shares = left * self._shares[hosts]
        devices = self.devices[hosts] = (shares * is_device).sum(axis=1)
        squares = (free * self._shares[hosts]) ** 2 - shares**2
        self.slack[hosts] = (squares * is_device).sum(axis=1).round(9)
        self.rest[hosts] = shares.sum(axis=1) - devices


class Destinations:
    def __init__(self, cluster: ClusterState, checks: MigrationChecks) -> None:
        self.cluster, self.checks = cluster, checks
        bins = cluster.bins
        # What share of its bin one unit is.
        self.shares = np.divide(
            1,
            bins.capacity,
            np.zeros(bins.free.shape),
            where=bins.capacity > 0,
        )
        cloud = cluster.bench.cloud
        self._reserves = [
            n
            for n, host in enumerate(cloud.hosts)
            if host.uuid in cloud.to_enable
        ]
        self._scores = ScoreCache(cluster.bench.scheduler, cluster.bench.fleet)
        self._fit = functools.lru_cache(_MAX_FITS)(
            functools.partial(_Fit, bins, self.shares)
        )
        # As for the scheduler, such a host is the last resort.
        options = local_scheduler.CONF.filter_scheduler
        self.has_failed = np.array(
            [each.node.state.failed_builds > 0 for each in bins.layouts], bool
        ) & (options.build_failure_weight_multiplier > 0)
        # How often hosts have been searched for room: a measure of effort.
        self.searches = 0

    def targets(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        is_typical: bool = False,
    ) -> Ints:
        """The hosts with room, best first.

        ``is_typical`` is for any server of its shape, wherever that is.
        """
        cluster, sizes = self.cluster, movable.shape.sizes
        self.searches += 1
        soft_rules = self.checks.soft_rules(movable)
        is_open = ~policy.closed
        if not is_typical:
            is_open = self.open_hosts(movable, policy, soft_rules)
        known = self._fit(sizes, policy.worth)
        hosts = known.with_room(np.flatnonzero(is_open))
        if not len(hosts):
            return hosts
        losses, devices = known.losses[hosts], known.devices[hosts]
        if policy.as_scheduler and not cluster.is_sketch:
            fit = [-self._scores.weights(cluster.filtering(movable), hosts)]
        elif policy.spreads:
            fit = [devices, -known.rest[hosts]]
        else:
            fit = [known.slack[hosts], devices + known.rest[hosts]]
        keys = [
            self.has_failed[hosts],
            losses,
            *(-wish[hosts] for wish in soft_rules),
            self.checks.zones[hosts] != self.checks.zones[movable.host],
            self.checks.cold_hosts(movable)[hosts],
            self._idle_reserves()[hosts],
            cluster.loads.overload(movable.number)[hosts],
            *([] if policy.reluctance is None else [policy.reluctance[hosts]]),
            *fit,
        ]
        order = np.lexsort(keys[::-1])
        if policy.is_lossless:
            order = order[losses[order] <= 0]
        return np.take(hosts, order)

    def _idle_reserves(self) -> Mask:
        """The hosts that ``apply`` would have to enable."""
        is_idle = np.zeros(len(self.cluster.hosts), bool)
        is_idle[[h for h in self._reserves if not self.cluster.on[h]]] = True
        return is_idle

    def price(
        self, movable: MovableServer, policy: DestinationPolicy
    ) -> Price:
        """For any server of its shape, wherever that is."""
        sizes = movable.shape.sizes
        if len(hosts := self.targets(movable, policy, is_typical=True)):
            losses = self._fit(sizes, policy.worth).losses[hosts]
            return Price(1, int(losses.min()))
        _, hosts, rows = self.one_away(movable, ~policy.closed)
        if not len(hosts):
            return Price(3)
        # The room that it takes there could have served the goal itself.
        _, losses = _losses(sizes, policy.worth, rows, hosts)
        return Price(2, int(losses.min()))

    def one_away(
        self, movable: MovableServer, is_open: Mask
    ) -> tuple[Ints, Ints, Ints]:
        """Each server whose going would let it in, its host, and the row."""
        cluster = self.cluster
        self.searches += 1
        numbers = np.flatnonzero(is_open[cluster.where])
        hosts = cluster.where[numbers]
        rows = cluster.bins.free[hosts] + cluster.held[numbers]
        fits = movable.shape.sizes.count(rows, hosts) > 0
        return numbers[fits], hosts[fits], rows[fits]

    def open_hosts(
        self,
        movable: MovableServer,
        policy: DestinationPolicy,
        soft_rules: list[Ints],
    ) -> Mask:
        is_open = self.checks.open_hosts(movable) & ~policy.closed
        if not policy.may_return:
            is_open[movable.trail] = False
        if not policy.may_worsen:
            now = [wish[movable.host] for wish in soft_rules]
            is_open &= compare(soft_rules, now) >= 0
            is_open &= ~self.cluster.loads.too_hot_for(movable.number)
        return is_open


def _losses(
    sizes: Sizes, worth: Worth | None, free: Ints, hosts: Ints
) -> tuple[Ints, Ints]:
    """For rows that have room for it: what is left, and the worth lost."""
    left = sizes.take(free, hosts)
    if not worth:
        return left, np.zeros(len(hosts), np.int64)
    both = worth.of(np.vstack([free, left]), np.tile(hosts, 2))
    return left, both[: len(hosts)] - both[len(hosts) :]


def compare(soft_rules: Sequence[Ints], now: Sequence[int]) -> Ints:
    """By host: 1 if it is better than ``now``, 0 if as good, or else -1."""
    verdict = np.zeros(len(soft_rules[0]), np.int64)
    for wish, met in zip(soft_rules, now, strict=True):
        verdict = np.where(verdict, verdict, np.sign(wish - met))
    return verdict

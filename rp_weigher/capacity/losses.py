"""Evacuates some hosts for as long as it takes to count what is left."""

from collections.abc import Iterator, Mapping, Sequence
import contextlib
from typing import NamedTuple

import numpy as np

from rp_weigher.capacity import result
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.migration import vacating
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.migration_checks import MigrationChecks
from rp_weigher.sandbox.migration.permit import Permit
from rp_weigher.sandbox.migration.relocation import Mover
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring.fit import room


class Change(NamedTuple):
    """How the cloud differs from the one that was read."""

    lost: frozenset[int] = frozenset()
    # The hosts that took servers.
    filled: frozenset[int] = frozenset()
    # Whether a provider that hosts share has more or less free.
    touches_shared: bool = False
    # For each sharing provider's UUID and class whose usage has changed: the
    # lesser of what was free and what is.
    least_free: Mapping[tuple[str, str], int] = {}
    unknown: Sequence[gaps.Gap] = ()
    loss: result.Loss | None = None

    def kept(self, hosts: Ints) -> Ints:
        lost = np.fromiter(self.lost, np.int64)
        kept: Ints = hosts[~np.isin(hosts, lost, assume_unique=True)]
        return kept


class Losses:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._cluster = bench, ClusterState(bench)
        permit = Permit(is_evacuation=True, is_hypothetical=True)
        self._checks = MigrationChecks(self._cluster, permit)
        self._mover = Mover(self._cluster, self._checks)

    @contextlib.contextmanager
    def losing(
        self, names: Sequence[str], hosts: Sequence[int], says_why: bool = True
    ) -> Iterator[Change]:
        """Their servers are evacuated. No other server makes way."""
        cluster, before = self._cluster, self._pools_free()
        displaced = sum(len(cluster.on[host]) for host in hosts)
        unknown = int(cluster.strangers[list(hosts)].sum())
        vacating.vacate(self._mover, hosts, room.UNLIMITED)
        left = [
            p for host in hosts for _, p in sorted(cluster.on[host].items())
        ]
        stuck = [(movable, '') for movable in left]
        if says_why:
            closed = np.isin(cluster.hosts, hosts)
            stuck = self._checks.why_each_is_stuck(left, closed)
        found = cluster.gaps_in_moves() + self._bench.unseen_in(names)
        loss = result.Loss(
            ','.join(sorted(set(names))),
            displaced + unknown,
            [(movable.server.name, why) for movable, why in stuck],
            unknown,
            gaps.names(found),
        )
        if loss.unknown:
            found.append(gaps.Gap(gaps.UNLISTED, 'their evacuation'))
        lost = frozenset(hosts)
        filled = frozenset(move.target for move in cluster.moves)
        disks = self._bench.disk_pools
        changes_disks = any(
            disks.get(move.source) is not disks.get(move.target)
            for move in cluster.moves
        )
        least_free = {
            key: min(free, before[key])
            for key, free in self._pools_free().items()
            if free != before[key]
        }
        try:
            yield Change(
                lost,
                filled,
                changes_disks or bool(least_free),
                least_free,
                list(dict.fromkeys(found)),
                loss,
            )
        finally:
            cluster.undo(0)

    def _pools_free(self) -> dict[tuple[str, str], int]:
        return {
            (uuid, name): held.capacity - held.used
            for uuid, pool in self._bench.fleet.pools.items()
            for name, held in pool.provider.inventories.items()
        }

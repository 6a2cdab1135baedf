"""Counts flavors over a cloud and its parts."""

import collections
from collections.abc import Mapping, Sequence
import functools

import numpy as np

from rp_weigher import exceptions
from rp_weigher.capacity import result
from rp_weigher.cloud.data import Flavor
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox import scopes
from rp_weigher.sandbox import workbench
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.counting.counter import Room
from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.migration import vacating
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.migration_checks import MigrationChecks
from rp_weigher.sandbox.migration.migration_checks import Permit
from rp_weigher.sandbox.migration.relocation import Mover
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring.fit import room

_MAX_LIMITS = 3


def report(
    bench: Workbench,
    flavors: Sequence[str] = (),
    by: Sequence[str] = (),
    without: Sequence[str] = (),
    project_id: str | None = None,
    boots_from_volume: bool = False,
) -> result.Report:
    """With no flavor named, all of them. Raises Error."""
    wanted = [
        bench.flavor_named(n)
        for n in dict.fromkeys(flavors or bench.cloud.flavors)
    ]
    lost = bench.hosts_named(without)
    parts = {(result.CLOUD, result.CLOUD): list(range(len(bench.fleet.nodes)))}
    for level in by:
        named = scopes.parts(bench, level).items()
        parts |= {
            (level.strip().lower(), name): hosts for name, hosts in named
        }
    gone = set(lost)
    parts = {key: [h for h in parts[key] if h not in gone] for key in parts}
    loss, of_loss = _lose(bench, lost, without) if without else (None, [])
    named_gaps = list(of_loss)
    fields = workbench.request_fields(project_id, boots_from_volume)
    rows = []
    for flavor in wanted:
        try:
            counter = bench.counter(flavor, **fields)
            count = _Count(bench, flavor, counter, of_loss)
            rows += count.rows(parts)
            named_gaps += count.gaps
        except exceptions.Error as error:
            why = f'cannot tell: {error}'
            rows += [
                result.Row(
                    flavor.name, name, None, why, is_exact=False, by=level
                )
                for level, name in parts
            ]
    notes = bench.notes + gaps.notes(named_gaps)
    if not boots_from_volume and _may_spare_disk(bench, rows):
        notes.append(
            'Root disks count against DISK_GB here. For servers that boot '
            'from a volume, add --boot-from-volume.'
        )
    return result.Report(rows, notes, loss, list(without), boots_from_volume)


def _may_spare_disk(bench: Workbench, rows: list[result.Row]) -> bool:
    """Not in a cloud whose servers are known to have local root disks."""
    cloud = bench.cloud
    uses_volumes = cloud.is_snapshot and not cloud.servers
    uses_volumes |= any(s.boots_from_volume for s in cloud.servers.values())
    return uses_volumes and any(
        'DISK_GB' in row.limited_by and cloud.flavors[row.flavor].disk_gb
        for row in rows
    )


def _lose(
    bench: Workbench, hosts: list[int], names: Sequence[str]
) -> tuple[result.Loss, list[gaps.Gap]]:
    """Their servers are evacuated. No other server makes way."""
    cluster = ClusterState(bench)
    displaced = int(cluster.population()[hosts].sum())
    movables = [
        p for host in hosts for _, p in sorted(cluster.on[host].items())
    ]
    checks = MigrationChecks(cluster, Permit(is_evacuation=True))
    vacating.vacate(Mover(cluster, checks), hosts, room.UNLIMITED)
    closed = np.isin(cluster.hosts, hosts)
    stuck = checks.why_each_is_stuck(
        [p for p in movables if closed[p.host]], closed
    )
    found = cluster.gaps_in_moves() + bench.unseen_in(names)
    loss = result.Loss(
        displaced,
        [(movable.server.name, why) for movable, why in stuck],
        int(cluster.strangers[hosts].sum()),
        gaps.names(found),
    )
    if loss.unknown:
        found.append(gaps.Gap(gaps.UNLISTED, 'their evacuation'))
    return loss, found


class _Count:
    """Of one flavor."""

    def __init__(
        self,
        bench: Workbench,
        flavor: Flavor,
        counter: Counter,
        of_loss: Sequence[gaps.Gap],
    ) -> None:
        self._bench, self._flavor, self._counter = bench, flavor, counter
        self._prepared = counter.filtering.prepared
        self._of_loss = of_loss
        self._whole = functools.cache(
            functools.partial(scopes.known_whole, bench)
        )
        # All that its rows name.
        self.gaps: list[gaps.Gap] = []
        self._lacks = ''
        for what, key in bench.blind.lacking_hardware(self._prepared.spec):
            self._lacks = f'no host has {what}'
            if not bench.cloud.is_snapshot:
                self._lacks += f': describe them with {key}'

    def rows(
        self, parts: Mapping[tuple[str, str], list[int]]
    ) -> list[result.Row]:
        everywhere = np.array(parts[result.CLOUD, result.CLOUD], np.int64)
        rooms = self._counter.rooms(everywhere)
        rows = []
        for (level, name), hosts in parts.items():
            own = self._counter.shared_out(
                {h: rooms[h] for h in hosts if h in rooms}
            )
            fits = sum(each.fits for each in own.values())
            found = self._bench.gaps_in_count(
                self._counter, np.array(hosts, np.int64)
            )
            if found and level != result.CLOUD and name in self._whole(level):
                found = [g for g in found if g.cause != gaps.DOWN_CELLS]
            if not fits:
                # What is left out of a request could only remove hosts.
                found = [gap for gap in found if gap.hides_hosts]
            found += self._of_loss
            self.gaps += found
            rows.append(
                result.Row(
                    self._flavor.name,
                    name,
                    fits,
                    self._limits(own, hosts),
                    self._unusable(own, hosts),
                    not found,
                    level,
                    gaps.names(found),
                )
            )
        return rows

    def _limits(self, rooms: Mapping[int, Room], hosts: list[int]) -> str:
        """On the hosts that could take it; if none could, why not."""
        if self._lacks and not any(each.fits for each in rooms.values()):
            return self._lacks
        limits = collections.Counter(each.limit for each in rooms.values())
        limits = limits or collections.Counter(
            self._never[host] for host in hosts
        )
        if len(limits) < 2:
            return next(iter(limits), 'no host')
        return causes.tally(limits, _MAX_LIMITS)

    @functools.cached_property
    def _never(self) -> dict[int, str]:
        bench, sizes = self._bench, self._counter.sizes
        host_classes = [
            b.tolist() for b in bench.bins.host_classes if not sizes.on(b[0])
        ]
        return causes.by_host_class(
            bench.fleet, host_classes, self._counter.filtering
        )

    def _unusable(
        self, rooms: Mapping[int, Room], hosts: list[int]
    ) -> dict[str, int]:
        """On the hosts in service that have all the classes that it takes."""
        wanted = collections.Counter[str]()
        for group in self._prepared.request.groups.values():
            wanted.update(group.resources)
        left = collections.Counter[str]()
        for host in hosts:
            node = self._bench.fleet.nodes[host]
            fits = rooms[host].fits if host in rooms else 0
            classes = {name for p in node.providers for name in p.inventories}
            in_service = (
                node.compute.host.is_enabled and node.compute.host.is_up
            )
            has_all = classes >= wanted.keys() and (
                self._bench.bins.layouts[host].pools
                or not self._prepared.request.has_untracked_pci
            )
            if not (host in rooms or (in_service and has_all)):
                continue
            for name, amount in wanted.items():
                held = [
                    p.inventories[name]
                    for p in node.tree
                    if name in p.inventories
                ]
                free = sum(max(each.capacity - each.used, 0) for each in held)
                left[name] += max(free - fits * amount, 0)
            left.update(self._counter.pooled_left(host, fits))
        return {name: left[name] for name in sorted(left) if left[name]}

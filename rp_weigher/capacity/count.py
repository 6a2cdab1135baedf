"""Answers a question about a cloud's capacity."""

from collections.abc import Iterator
import itertools

from rp_weigher import exceptions
from rp_weigher.capacity import forecast
from rp_weigher.capacity import mix
from rp_weigher.capacity import result
from rp_weigher.capacity.flavor_count import FlavorCount
from rp_weigher.capacity.flavor_count import Parts
from rp_weigher.capacity.losses import Change
from rp_weigher.capacity.losses import Losses
from rp_weigher.cloud.data import Flavor
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox import progress
from rp_weigher.sandbox import scopes
from rp_weigher.sandbox import workbench
from rp_weigher.sandbox.busy_cpus import Loads
from rp_weigher.sandbox.workbench import Workbench

# Of the worst losses, so many say why each of their servers is stuck.
MAX_EXPLAINED = 3

_COUNTED_ONCE = (
    'With images_type = rbd, each host reports the whole of its Ceph pool. '
    'It counts once here, but Nova would go on booting after it is full.'
)


def report(bench: Workbench, question: result.Question) -> result.Report:
    """The workbench is left as it was. Raises Error."""
    counts = _Counts(bench, question)
    if question.without_each:
        rows, losses = _without_each(bench, counts, question.without_each)
    elif question.without:
        hosts = bench.cloud.hosts_named(question.without)
        with Losses(bench).losing(question.without, hosts) as change:
            assert change.loss
            rows, losses = counts.rows(change), [change.loss]
    else:
        rows, losses = counts.rows(Change()), []
    notes = bench.notes + counts.notes() + _on_load(bench)
    if not question.without_each:
        notes += [row.note for row in rows if row.note]
    if not question.boots_from_volume and _may_spare_disk(bench, rows):
        notes.append(
            'Root disks count against DISK_GB here. For servers that boot '
            'from a volume, add --boot-from-volume.'
        )
    return result.Report(question, rows, notes, losses)


def _on_load(bench: Workbench) -> list[str]:
    """If the hosts would be too busy before their vCPUs run out."""
    loads, nodes = Loads(bench.fleet, []), bench.fleet.nodes
    if not loads.busy.any():
        return []
    used = free = spare = 0
    for node, busy, target in zip(
        nodes, loads.busy, loads.target, strict=True
    ):
        host, held = node.compute.host, node.root.inventories.get('VCPU')
        used += held.used if held else 0
        if held and host.is_enabled and host.is_up:
            free += max(held.capacity - held.used, 0)
            spare += max(target - busy, 0)
    more = int(spare * used / loads.busy.sum())
    return [
        f'The counts go by allocations. At the use that is measured now, only '
        f'about {more} of the {free} free vCPUs fit below the load target.'
    ] * (bool(used) and more < free)


def _without_each(
    bench: Workbench, counts: '_Counts', level: str
) -> tuple[list[result.Row], list[result.Loss]]:
    losses = Losses(bench)
    domains = scopes.domains(bench, level, '--without-each')
    whole = [row.fits or 0 for row in counts.rows(Change())]
    found = []
    for name, hosts in progress.over(domains.items(), 'loss'):
        with losses.losing([name], hosts, says_why=False) as change:
            rows, loss = counts.rows(change), change.loss
        assert loss
        kept = sum(
            (row.fits or 0) / was
            for row, was in zip(rows, whole, strict=True)
            if was
        )
        found.append(((-loss.not_placed, kept, -loss.displaced), loss, rows))
    found.sort(key=lambda each: each[0])
    for _, loss, _ in found[:MAX_EXPLAINED]:
        if loss.stuck:
            with losses.losing([loss.name], domains[loss.name]) as change:
                loss.stuck = (change.loss or loss).stuck
    return [r for *_, rows in found for r in rows], [each[1] for each in found]


def _may_spare_disk(bench: Workbench, rows: list[result.Row]) -> bool:
    """Not in a cloud whose servers are known to have local root disks."""
    cloud = bench.cloud
    uses_volumes = cloud.is_snapshot and not cloud.servers
    uses_volumes |= any(s.boots_from_volume for s in cloud.servers.values())
    return uses_volumes and any(
        'DISK_GB' in row.limited_by
        and (row.flavor == result.MIX or cloud.flavors[row.flavor].disk_gb)
        for row in rows
    )


class _Counts:
    """Of every part. A zone's are for requests that ask for that zone."""

    def __init__(self, bench: Workbench, question: result.Question) -> None:
        everywhere = frozenset(range(len(bench.fleet.nodes)))
        parts = {(result.CLOUD, result.CLOUD): everywhere}
        for level in question.by:
            for name, hosts in scopes.parts(bench, level).items():
                parts[level.strip().lower(), name] = frozenset(hosts)
        self._by_zone = [
            _ZoneCounts(bench, question, dict(its), zone)
            for zone, its in itertools.groupby(
                parts.items(),
                lambda part: scopes.zone_of(bench, part[0][0], part[1]),
            )
        ]
        self._bench = bench
        # All that the rows name as unknown.
        self._gaps: dict[gaps.Gap, None] = {}

    def rows(self, change: Change) -> list[result.Row]:
        by_flavor: dict[str, list[result.Row]] = {}
        for counts in self._by_zone:
            for row in counts.rows(change):
                by_flavor.setdefault(row.flavor, []).append(row)
                self._gaps |= dict.fromkeys(row.doubts)
        return [row for rows in by_flavor.values() for row in rows]

    def notes(self) -> list[str]:
        found, notes = list(self._gaps), []
        if self._by_zone[0].takes_disk():
            pools = dict.fromkeys(self._bench.disk_pools.values())
            found += [pool.gap for pool in pools if not pool.is_certain]
            notes += [_COUNTED_ONCE] * any(p.is_certain for p in pools)
        return gaps.notes(found) + notes


class _ZoneCounts:
    """Of some parts, for requests that ask for this zone or for none."""

    def __init__(
        self,
        bench: Workbench,
        question: result.Question,
        parts: Parts,
        zone: str | None,
    ) -> None:
        self._bench, self._question = bench, question
        self._parts, self._zone = parts, zone
        names = question.flavors or (
            [] if question.mix else bench.cloud.flavors
        )
        every = dict.fromkeys([*names, *question.mix])
        self._counts = {
            name: self._count(bench.flavor_named(name))
            for name in progress.over(every, 'flavor')
        }
        self._shown = list(dict.fromkeys(names))
        self._growth = None
        if question.forecast:
            self._growth = forecast.Growth(bench, self._count)

    def takes_disk(self) -> bool:
        return any(
            isinstance(count, FlavorCount) and count.wanted['DISK_GB']
            for count in self._counts.values()
        )

    def rows(self, change: Change) -> list[result.Row]:
        rows = list(self._rows(change))
        if self._growth:
            for key, hosts in self._parts.items():
                of = self._growth.forecasts(hosts, change.lost)
                for row in rows:
                    if (row.by, row.scope) == key:
                        row.forecast = of(row.flavor)
        return rows

    def _rows(self, change: Change) -> Iterator[result.Row]:
        for name in self._shown:
            if isinstance(count := self._counts[name], str):
                yield from self._untold(name, count, change)
            else:
                yield from count.rows(change)
        sets = {}
        for name, number in self._question.mix.items():
            if isinstance(count := self._counts[name], str):
                yield from self._untold(result.MIX, count, change)
                return
            sets[count] = number
        if sets:
            yield from mix.rows(self._bench, sets, self._parts, change)

    def _count(self, flavor: Flavor) -> FlavorCount | str:
        """Or else why it cannot be counted."""
        question, bench = self._question, self._bench
        fields = workbench.request_fields(
            question.project_id, question.boots_from_volume
        )
        if self._zone:
            fields['availability_zone'] = self._zone
        try:
            return FlavorCount(
                bench, bench.counter(flavor, **fields), self._parts
            )
        except exceptions.Error as error:
            return str(error)

    def _untold(
        self, flavor: str, why: str, change: Change
    ) -> Iterator[result.Row]:
        for level, name in self._parts:
            row = result.Row(flavor, name, None, f'cannot tell: {why}')
            row.by, row.doubts, row.loss = level, change.unknown, change.loss
            yield row

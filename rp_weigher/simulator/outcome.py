"""The results of runs, and the table that compares them."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
import dataclasses
import functools
import statistics
from typing import NamedTuple

OVERCOMMITTED = 'VCPU', 'MEMORY_MB'


@dataclasses.dataclass
class Tally:
    yes: int = 0
    of: int = 0

    def add(self, is_yes: bool) -> None:
        self.yes += is_yes
        self.of += 1

    @property
    def percent(self) -> float | None:
        return 100 * self.yes / self.of if self.of else None


class Sample(NamedTuple):
    requests: int
    refused: int
    used: Mapping[str, float]  # share of capacity, by class


class Holding(NamedTuple):
    """Of one class on one host."""

    capacity: int
    used: int
    stranded: int


class HostUse(NamedTuple):
    classes: Mapping[str, Holding]
    # It is in service, and has no server.
    is_whole: bool


@dataclasses.dataclass
class Outcome:
    """Of one configuration and one seed."""

    # Requests, by flavor.
    placed: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )
    refused: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )
    before_first_refusal: int | None = None
    first_refused: str | None = None
    # Shares of capacity by class, at the end.
    stranded: Mapping[str, float] = dataclasses.field(default_factory=dict)
    preferences: Tally = dataclasses.field(default_factory=Tally)
    pressured: Tally = dataclasses.field(default_factory=Tally)
    # Of the samples of hosts' loads, in a run that replays them.
    overloaded: Tally = dataclasses.field(default_factory=Tally)
    local_devices: Tally = dataclasses.field(default_factory=Tally)
    # Counts by the fields of sandbox.bursts.Tally, in a run with bursts.
    bursts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    # By title: how groups lie over the topology levels.
    domains: Mapping[str, float] = dataclasses.field(default_factory=dict)
    scheduling_ms: float | None = None
    # By class: the most that a host had allocated for each unit that it really
    # has, just after it took a server.
    overcommit: dict[str, float] = dataclasses.field(default_factory=dict)
    timeline: list[Sample] = dataclasses.field(default_factory=list)
    notes: set[str] = dataclasses.field(default_factory=set)
    # What the cloud file lacks that could change these, in a few words each.
    unknown: list[str] = dataclasses.field(default_factory=list)
    # The rest is as at the end. Shares of capacity, by flavor and class.
    stranded_by_flavor: Mapping[tuple[str, str], float] = dataclasses.field(
        default_factory=dict
    )
    whole_hosts: int = 0
    crowded_hosts: int = 0
    hosts: list[HostUse] = dataclasses.field(default_factory=list)

    @property
    def used(self) -> Mapping[str, float]:
        return self.timeline[-1].used


# By configuration, one for each seed.
Results = Mapping[str, Sequence[Outcome]]
Cell = float | str | None
Row = tuple[Cell, ...]


def table(results: Results) -> list[Row]:
    """A row for each measure that applies, with the means over the seeds."""
    return [
        *overall(results),
        *stranding_by_flavor(results),
        *requests_by_flavor(results),
    ]


def overall(results: Results) -> list[Row]:
    return [row for row in _overall(results) if set(row[1:]) != {None}]


def stranding_by_flavor(results: Results) -> list[Row]:
    runs = _every_run(results)
    return [
        _row(
            results,
            f'{name} stranded for {flavor} (%)',
            lambda run, *key: 100 * run.stranded_by_flavor.get(key, 0),
            flavor,
            name,
        )
        for flavor, name in sorted(
            {k for r in runs for k in r.stranded_by_flavor}
        )
    ]


def requests_by_flavor(results: Results) -> list[Row]:
    return [
        _row(results, f'{title}: {name}', read, name)
        for name in flavors(results)
        for title, read in (
            ('Placed', lambda run, flavor: run.placed[flavor]),
            ('Refused', lambda run, flavor: run.refused[flavor]),
        )
    ]


def notes(results: Results) -> list[str]:
    runs = _every_run(results)
    return sorted({note for run in runs for note in run.notes})


def flavors(results: Results) -> list[str]:
    runs = _every_run(results)
    return sorted({name for run in runs for name in run.placed + run.refused})


def classes(results: Results) -> list[str]:
    """Those that some run used."""
    return sorted(
        {
            name
            for run in _every_run(results)
            for sample in run.timeline
            for name, share in sample.used.items()
            if share != run.timeline[0].used[name]
        }
    )


def mean(
    read: Callable[..., float | None], runs: Sequence[Outcome], *args: str
) -> float | None:
    """Rounded, so that the table and the verdict agree."""
    values = [value for run in runs if (value := read(run, *args)) is not None]
    return round(statistics.fmean(values), 1) if values else None


def _every_run(results: Results) -> list[Outcome]:
    return [run for runs in results.values() for run in runs]


def _row(
    results: Results, title: str, read: Callable[..., float | None], *args: str
) -> Row:
    return title, *(mean(read, runs, *args) for runs in results.values())


def _overall(results: Results) -> Iterator[Row]:
    row, runs = functools.partial(_row, results), _every_run(results)
    yield row('Requests placed', lambda run: run.placed.total())
    yield row('Requests refused', lambda run: run.refused.total())
    yield row(
        'Time that hosts are overloaded (%)',
        lambda run: run.overloaded.percent,
    )
    if any(run.refused for run in runs):
        yield row(
            'Placed before the first refusal',
            lambda run: (
                run.before_first_refusal if run.refused else run.placed.total()
            ),
        )
    yield 'First flavor refused', *map(_first_refused, results.values())
    yield row(
        'Servers lost after a late refusal', lambda r: r.bursts.get('lost')
    )
    yield row('Late refusals', lambda run: run.bursts.get('late_refusals'))
    yield row('Failed claims', lambda run: run.bursts.get('failed_claims'))
    yield row('Whole hosts free', lambda run: run.whole_hosts)
    yield row('Crowded hosts', lambda run: run.crowded_hosts)
    for name in OVERCOMMITTED:
        title = f"Busiest host's {name} overcommit"
        yield row(title, lambda run, key: run.overcommit.get(key), name)
    for name in classes(results):
        yield row(f'{name} used (%)', lambda r, n: 100 * r.used[n], name)
        yield row(
            f'{name} stranded (%)', lambda r, n: 100 * r.stranded[n], name
        )
    yield row('Preferences met (%)', lambda run: run.preferences.percent)
    yield row('Servers put on pressured hosts', lambda run: run.pressured.yes)
    yield row('Local devices (%)', lambda run: run.local_devices.percent)
    for title in dict.fromkeys(title for run in runs for title in run.domains):
        yield row(title, lambda run, key: run.domains.get(key), title)
    yield row('Scheduling time (ms)', lambda run: run.scheduling_ms)
    yield 'Unknown', *map(_unknown, results.values())


def _unknown(runs: Sequence[Outcome]) -> str | None:
    return ', '.join(sorted({n for run in runs for n in run.unknown})) or None


def _first_refused(runs: Sequence[Outcome]) -> str | None:
    found = [run.first_refused for run in runs if run.first_refused]
    return statistics.mode(found) if found else None

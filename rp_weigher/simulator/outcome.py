"""The results of runs, and the table that compares them."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
import dataclasses
import statistics
from typing import NamedTuple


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
    local_devices: Tally = dataclasses.field(default_factory=Tally)
    # Counts by the fields of sandbox.bursts.Tally, in a run with bursts.
    bursts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    # By title: how groups lie over the topology levels.
    domains: Mapping[str, float] = dataclasses.field(default_factory=dict)
    scheduling_ms: float | None = None
    timeline: list[Sample] = dataclasses.field(default_factory=list)
    notes: set[str] = dataclasses.field(default_factory=set)

    @property
    def used(self) -> Mapping[str, float]:
        return self.timeline[-1].used


# By configuration, one for each seed.
Results = Mapping[str, Sequence[Outcome]]
Cell = float | str | None


def table(results: Results) -> list[tuple[Cell, ...]]:
    """A row for each measure that applies, with the means over the seeds."""
    return [row for row in _rows(results) if set(row[1:]) != {None}]


def notes(results: Results) -> list[str]:
    runs = [run for runs in results.values() for run in runs]
    return sorted({note for run in runs for note in run.notes})


def flavors(results: Results) -> list[str]:
    runs = [run for runs in results.values() for run in runs]
    return sorted({name for run in runs for name in run.placed + run.refused})


def classes(results: Results) -> list[str]:
    """Those that some run used."""
    return sorted(
        {
            name
            for runs in results.values()
            for run in runs
            for sample in run.timeline
            for name, share in sample.used.items()
            if share != run.timeline[0].used[name]
        }
    )


def _rows(results: Results) -> Iterator[tuple[Cell, ...]]:
    def row(
        title: str, read: Callable[..., float | None], *args: str
    ) -> tuple[Cell, ...]:
        cells: list[Cell] = []
        for runs in results.values():
            values = [v for r in runs if (v := read(r, *args)) is not None]
            cells.append(
                round(statistics.fmean(values), 1) if values else None
            )
        return title, *cells

    yield row('Requests placed', lambda run: run.placed.total())
    yield row('Requests refused', lambda run: run.refused.total())
    if any(run.refused for runs in results.values() for run in runs):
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
    for name in classes(results):
        yield row(f'{name} used (%)', lambda r, n: 100 * r.used[n], name)
        yield row(
            f'{name} stranded (%)', lambda r, n: 100 * r.stranded[n], name
        )
    yield row('Preferences met (%)', lambda run: run.preferences.percent)
    yield row('Servers put on pressured hosts', lambda run: run.pressured.yes)
    yield row('Local devices (%)', lambda run: run.local_devices.percent)
    runs = [run for each in results.values() for run in each]
    for title in dict.fromkeys(title for run in runs for title in run.domains):
        yield row(title, lambda run, key: run.domains.get(key), title)
    yield row('Scheduling time (ms)', lambda run: run.scheduling_ms)
    for name in flavors(results):
        yield row(f'Placed: {name}', lambda run, n: run.placed[n], name)
        yield row(f'Refused: {name}', lambda run, n: run.refused[n], name)


def _first_refused(runs: Sequence[Outcome]) -> str | None:
    found = [run.first_refused for run in runs if run.first_refused]
    return statistics.mode(found) if found else None

"""Writes a report in Prometheus's text format."""

import calendar
from collections.abc import Callable, Mapping
import types
from typing import Any

import prometheus_client

from rp_weigher.capacity import result


class Gauges:
    """Those of one file. Every sample has the ``common`` labels."""

    def __init__(self, prefix: str, common: Mapping[str, str]) -> None:
        self._prefix, self._common = prefix, dict(common)
        self._families: list[prometheus_client.Metric] = []

    def new(self, name: str, text: str) -> Callable[..., None]:
        """Gives a function that takes a sample's value and its own labels."""
        name = f'rp_weigher_{self._prefix}_{name}'
        family = prometheus_client.Metric(name, text, 'gauge')
        self._families.append(family)
        return lambda value, **own: family.add_sample(
            name, self._common | own, value
        )

    def text(self) -> str:
        collector: Any = types.SimpleNamespace(collect=self._families.copy)
        return prometheus_client.generate_latest(collector).decode()


def text(report: result.Report, now: float) -> str:
    question = report.question
    # So that the files of several runs can share a collector's directory.
    labels = {
        'lost': ','.join(sorted(set(question.without))),
        'root_disk': 'volume' * question.boots_from_volume,
        'without_each': (question.without_each or '').strip().lower(),
        'mix': ','.join(f'{name}={n}' for name, n in question.mix.items()),
    }
    gauges = Gauges('capacity', {k: v for k, v in labels.items() if v})
    _add_rows(gauges, report)
    gauges.new('timestamp_seconds', 'When this was counted.')(now)
    if report.losses:
        displaced = gauges.new('displaced_servers', 'On the hosts left out.')
        stuck = gauges.new(
            'stuck_servers',
            'Of those, how many are not known to fit elsewhere.',
        )
        for loss in report.losses:
            displaced(loss.displaced, lost=loss.name)
            stuck(loss.not_placed, lost=loss.name)
    return gauges.text()


def _add_rows(gauges: Gauges, report: result.Report) -> None:
    fits = gauges.new('fits', 'How many more servers fit.')
    exact = gauges.new(
        'exact', '0 if the count is only an upper bound, or missing.'
    )
    unusable = gauges.new(
        'unusable', 'What is free, but cannot be used by this flavor.'
    )
    if report.question.forecast:
        runs_out = gauges.new(
            'runs_out_timestamp_seconds', 'When its growth stops fitting.'
        )
    # Of several losses, the one that leaves the least.
    rows = sorted(report.rows, key=lambda row: -(row.fits or 0))
    least = {(row.flavor, row.by, row.scope): row for row in rows}
    for _, row in sorted(least.items()):
        labels = {'flavor': row.flavor, 'by': row.by, 'scope': row.scope}
        exact(row.is_exact, **labels)
        if row.fits is not None:
            fits(row.fits, **labels)
        for name, amount in row.unusable.items():
            unusable(amount, resource_class=name, **labels)
        if row.forecast and (date := row.forecast.runs_out):
            runs_out(calendar.timegm(date.timetuple()), **labels)

"""Writes a report in Prometheus's text format."""

import calendar
from collections.abc import Iterator

from prometheus_client import core
from prometheus_client import exposition

from rp_weigher.capacity import result

_LABELS = ['flavor', 'by', 'scope']


class _Collector:
    def __init__(self, report: result.Report, now: float) -> None:
        self._report, self._now, question = report, now, report.question
        # So that the files of several runs can share a collector's directory.
        labels = {
            'lost': ','.join(sorted(set(question.without))),
            'root_disk': 'volume' * question.boots_from_volume,
            'without_each': (question.without_each or '').strip().lower(),
            'mix': ','.join(f'{name}={n}' for name, n in question.mix.items()),
        }
        self._run = {name: text for name, text in labels.items() if text}

    def collect(self) -> Iterator[core.Metric]:
        yield from self._of_rows()
        stamp = _gauge(
            'timestamp_seconds', 'When this was counted.', [*self._run]
        )
        stamp.add_metric(list(self._run.values()), self._now)
        yield stamp
        if self._report.losses:
            yield from self._of_losses()

    def _of_rows(self) -> Iterator[core.Metric]:
        names, values = [*self._run, *_LABELS], list(self._run.values())
        fits = _gauge('fits', 'How many more servers fit.', names)
        exact = _gauge(
            'exact',
            '0 if the count is only an upper bound, or missing.',
            names,
        )
        unusable = _gauge(
            'unusable',
            'What is free, but cannot be used by this flavor.',
            [*names, 'resource_class'],
        )
        runs_out = _gauge(
            'runs_out_timestamp_seconds',
            'When its growth stops fitting.',
            names,
        )
        # Of several losses, the one that leaves the least.
        rows = sorted(self._report.rows, key=lambda row: -(row.fits or 0))
        least = {(row.flavor, row.by, row.scope): row for row in rows}
        for key, row in sorted(least.items()):
            labels = [*values, *key]
            exact.add_metric(labels, row.is_exact)
            if row.fits is not None:
                fits.add_metric(labels, row.fits)
            for name, amount in row.unusable.items():
                unusable.add_metric([*labels, name], amount)
            if row.forecast and (date := row.forecast.runs_out):
                runs_out.add_metric(labels, calendar.timegm(date.timetuple()))
        yield from (fits, exact, unusable)
        if self._report.question.forecast:
            yield runs_out

    def _of_losses(self) -> Iterator[core.Metric]:
        names = list(self._run | {'lost': ''})
        displaced = _gauge(
            'displaced_servers', 'On the hosts left out.', names
        )
        stuck = _gauge(
            'stuck_servers',
            'Of those, how many are not known to fit elsewhere.',
            names,
        )
        for loss in self._report.losses:
            labels = list((self._run | {'lost': loss.name}).values())
            displaced.add_metric(labels, loss.displaced)
            stuck.add_metric(labels, loss.not_placed)
        yield from (displaced, stuck)


def text(report: result.Report, now: float) -> str:
    registry = core.CollectorRegistry()
    registry.register(_Collector(report, now))
    return exposition.generate_latest(registry).decode()


def _gauge(name: str, text: str, labels: list[str]) -> core.GaugeMetricFamily:
    return core.GaugeMetricFamily(
        f'rp_weigher_capacity_{name}', text, labels=labels
    )

"""Writes a report in Prometheus's text format."""

from collections.abc import Iterator

from prometheus_client import core
from prometheus_client import exposition

from rp_weigher.capacity import result

_LABELS = ['flavor', 'by', 'scope']


class _Collector:
    def __init__(self, report: result.Report, now: float) -> None:
        self._report, self._now = report, now
        # So that the files of several runs can share a collector's directory.
        self._run = {}
        if report.without:
            self._run['without'] = ','.join(sorted(set(report.without)))
        if report.boots_from_volume:
            self._run['root_disk'] = 'volume'

    def collect(self) -> Iterator[core.Metric]:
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
        for row in self._report.rows:
            labels = [*values, row.flavor, row.by, row.scope]
            exact.add_metric(labels, row.is_exact)
            if row.fits is not None:
                fits.add_metric(labels, row.fits)
            for name, amount in row.unusable.items():
                unusable.add_metric([*labels, name], amount)
        yield from (fits, exact, unusable)
        figures = {'timestamp_seconds': ('When this was counted.', self._now)}
        if loss := self._report.loss:
            figures['displaced_servers'] = (
                'On the hosts left out.',
                loss.displaced,
            )
            figures['stuck_servers'] = (
                'Of those, how many are not known to fit elsewhere.',
                len(loss.stuck) + loss.unknown,
            )
        for name, (text, value) in figures.items():
            gauge = _gauge(name, text, list(self._run))
            gauge.add_metric(values, value)
            yield gauge


def text(report: result.Report, now: float) -> str:
    registry = core.CollectorRegistry()
    registry.register(_Collector(report, now))
    return exposition.generate_latest(registry).decode()


def _gauge(name: str, text: str, labels: list[str]) -> core.GaugeMetricFamily:
    return core.GaugeMetricFamily(
        f'rp_weigher_capacity_{name}', text, labels=labels
    )

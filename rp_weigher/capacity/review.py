"""One HTML page for a review: what fits, the worst loss and the forecast."""

from collections.abc import Sequence
import dataclasses
import datetime
from typing import Any

from matplotlib import dates
from matplotlib.figure import Figure
import numpy as np

from rp_weigher.capacity import count
from rp_weigher.capacity import result
from rp_weigher.sandbox import scopes
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.simulator import page

MAX_PLOTTED, MAX_LOSSES, MAX_NAMED = 16, 10, 8


def render(bench: Workbench, asked: result.Report, title: str) -> str:
    """It asks what ``asked`` has not. Raises Error."""
    question = asked.question

    def ask(**changes: Any) -> result.Report:
        other = dataclasses.replace(question, **changes)
        return asked if other == question else count.report(bench, other)

    now = ask(
        by=question.by or [scopes.ZONE],
        without_each=None,
        forecast=bool(bench.cloud.history),
    )
    level = question.without_each or scopes.HOST
    lost = ask(by=(), mix={}, without_each=level, forecast=False)
    whole = [row for row in now.rows if row.by == result.CLOUD]
    dated = sorted(
        (row for row in whole if row.forecast and row.forecast.runs_out),
        key=lambda row: str(row.forecast and row.forecast.runs_out),
    )
    with page.drawing():
        fits, forecast = _fits(now.rows, whole), _forecast(dated[:MAX_PLOTTED])
    return page.render(
        'capacity/review.html',
        title=title,
        today=datetime.date.today(),
        cloud=bench.cloud,
        rows=now.rows,
        whole=whole,
        full=[row.flavor for row in whole if row.fits == 0],
        dated=dated,
        level=level,
        losses=lost.losses[:MAX_LOSSES],
        tried=len(lost.losses),
        failing=sum(bool(loss.not_placed) for loss in lost.losses),
        most_named=MAX_NAMED,
        notes=dict.fromkeys([*now.notes, *lost.notes]),
        fits=fits,
        forecast=forecast,
    )


def _fits(
    rows: Sequence[result.Row], whole: Sequence[result.Row]
) -> str | None:
    """The flavors of which the fewest fit, each with its own scale."""
    counted = [row for row in whole if row.fits is not None]
    shown = sorted(counted, key=lambda row: row.fits or 0)[:MAX_PLOTTED]
    level = next((row.by for row in rows if row.by != result.CLOUD), None)
    if not (shown and level):
        return None
    fits = {(r.flavor, r.scope): r.fits or 0 for r in rows if r.by == level}
    parts = list(dict.fromkeys(scope for _, scope in fits))
    counts = np.array(
        [[fits[r.flavor, part] for part in parts] for r in shown]
    )
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure = Figure((10, 1.2 + 0.36 * len(shown)), layout='constrained')
    axes = figure.subplots()
    for column, part in enumerate(parts):
        bars = axes.barh(
            range(len(shown)),
            shares[:, column],
            left=shares[:, :column].sum(axis=1),
            color=page.COLOURS[1:][column % (len(page.COLOURS) - 1)],
            edgecolor='white',
            label=f' {part[:30]}',
        )
        labels = np.where(
            shares[:, column] > 4, counts[:, column].astype(str), ''
        )
        axes.bar_label(bars, labels, label_type='center', color='white')
    names = [f'{row.flavor[:30]} ({row.fits:,})' for row in shown]
    axes.set_yticks(range(len(shown)), names)
    axes.set(xlim=(0, 100), xlabel=f'% of its room in each {level}')
    axes.invert_yaxis()
    if len(parts) < len(page.COLOURS):
        figure.legend(loc='outside upper center', ncols=5, frameon=False)
    return page.image(figure)


def _forecast(rows: Sequence[result.Row]) -> str | None:
    if not rows:
        return None
    figure = Figure((10, 1 + 0.36 * len(rows)), layout='constrained')
    axes = figure.subplots()
    for place, each in enumerate(row.forecast for row in rows if row.forecast):
        days = [each.earliest, each.runs_out, each.latest or each.runs_out]
        first, likely, last = dates.date2num(days)  # type: ignore[no-untyped-call]
        axes.plot(
            [first, last], [place] * 2, lw=8, alpha=0.3, c=page.COLOURS[1]
        )
        axes.plot([likely], [place], 'o', c=page.COLOURS[1])
    axes.xaxis_date()
    axes.set_yticks(range(len(rows)), [row.flavor[:30] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return page.image(figure)

"""One HTML page for a review, which opens with what needs a decision."""

from collections.abc import Mapping, Sequence
import dataclasses
import datetime
from typing import Any

from matplotlib import dates
from matplotlib.figure import Figure

from rp_weigher.capacity import count
from rp_weigher.capacity import decisions
from rp_weigher.capacity import growth
from rp_weigher.capacity import result
from rp_weigher.capacity import usage
from rp_weigher.sandbox import scopes
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring import model
from rp_weigher.simulator import page

MAX_PLOTTED, MAX_LOSSES, MAX_NAMED = 16, 10, 8
# With more parts than this, what fits in each is only listed.
MAX_COLUMNS = 8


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
    hosts, pools = usage.of_hosts(bench), usage.of_pools(bench)
    zones, hardware = usage.by_zone(hosts), usage.by_hardware(hosts)
    idle = list(decisions.idle_devices(bench, question, whole, hosts))
    groups = [
        group._replace(name=f'{what} {group.name}')
        for what, its in (
            ('the hosts of zone', zones),
            ('the hosts with', hardware if len(hardware) > 1 else ()),
            ('the storage of', pools),
        )
        for group in its
    ]
    parts = list(
        dict.fromkeys(
            (r.by, r.scope) for r in now.rows if r.by != result.CLOUD
        )
    )
    with page.drawing():
        trend = _trend(usage.trend(bench.cloud))
        forecast = _forecast(dated[:MAX_PLOTTED])
    return page.render(
        'capacity/review.html',
        title=title,
        today=datetime.date.today(),
        cloud=bench.cloud,
        decisions=[
            *decisions.of_flavors(now.rows, idle),
            *decisions.of_losses(lost.losses, level),
            *decisions.of_hosts(hosts, groups),
        ],
        zones=zones,
        hardware=hardware,
        pools=pools,
        host_classes=model.HOST_CLASSES,
        nearly_full=decisions.NEARLY_FULL,
        has_load=any(host.load is not None for host in hosts),
        idle=idle,
        rows=now.rows,
        whole=whole,
        parts=parts if 1 < len(parts) <= MAX_COLUMNS else [],
        fits={(r.flavor, r.by, r.scope): r.fits for r in now.rows},
        level=level,
        losses=lost.losses[:MAX_LOSSES],
        tried=len(lost.losses),
        failing=sum(bool(loss.not_placed) for loss in lost.losses),
        most_named=MAX_NAMED,
        notes=dict.fromkeys([*now.notes, *lost.notes]),
        trend=trend,
        forecast=forecast,
    )


def _trend(series: Mapping[str, Sequence[tuple[float, float]]]) -> str | None:
    if not series:
        return None
    figure = Figure((10, 2.8), layout='constrained')
    for number, (unit, points) in enumerate(series.items(), 1):
        axes = figure.add_subplot(1, len(series), number)
        days = [moment / growth.DAY for moment, _ in points]
        amounts = [amount for _, amount in points]
        axes.plot(days, amounts, c=page.COLOURS[1])
        axes.fill_between(days, amounts, color=page.COLOURS[1], alpha=0.12)
        axes.set(title=f'{unit} allocated', ylim=(0, None), xmargin=0)
        _label_dates(axes)
    return page.image(figure)


def _label_dates(axes: Any) -> None:
    """matplotlib counts days since the epoch."""
    calendar: Any = dates
    ticks = calendar.AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(ticks)
    axes.xaxis.set_major_formatter(calendar.DateFormatter('%d %b'))


def _forecast(rows: Sequence[result.Row]) -> str | None:
    if not rows:
        return None
    figure = Figure((10, 1.2 + 0.36 * len(rows)), layout='constrained')
    axes = figure.subplots()
    for place, each in enumerate(row.forecast for row in rows if row.forecast):
        days = [each.earliest, each.runs_out, each.latest or each.runs_out]
        first, likely, last = dates.date2num(days)  # type: ignore[no-untyped-call]
        axes.plot(
            [first, last], [place] * 2, lw=8, alpha=0.3, c=page.COLOURS[1]
        )
        axes.plot([likely], [place], 'o', c=page.COLOURS[1])
    _label_dates(axes)
    axes.set_title('The likely day on which it runs out, and the range')
    axes.set_yticks(range(len(rows)), [row.flavor[:30] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return page.image(figure)

"""One self-contained HTML page about a comparison."""

from collections.abc import Callable
import itertools
import math
import statistics

from matplotlib.axes import Axes
from matplotlib.figure import Figure
import numpy as np

from rp_weigher.simulator import comparison
from rp_weigher.simulator import host_picture
from rp_weigher.simulator import outcome
from rp_weigher.simulator import page
from rp_weigher.simulator import verdict

MAX_PLOTTED_FLAVORS = 12
MAX_PLOTTED_CLASSES = 12
# Lines often coincide, and the gaps let the earlier ones show.
DASHES = ('-', '-', (0, (3, 3)), (0, (1, 2)), (0, (5, 2, 1, 2)), (0, (6, 6)))


def render(
    title: str, plan: comparison.ComparisonPlan, results: outcome.Results
) -> str:
    with page.drawing():
        refusals, usage = _refusals(results), _usage(results)
        drawn = host_picture.draw({n: r[0].hosts for n, r in results.items()})
        hosts = drawn and page.image(drawn)
    return page.render(
        'simulator/report.html',
        title=title,
        plan=plan,
        columns=list(results),
        notes=[*plan.load.notes, *outcome.notes(results)],
        verdict=verdict.lines(results),
        requests=next(iter(results.values()))[0].timeline[-1].requests,
        measures=outcome.overall(results),
        stranding=outcome.stranding_by_flavor(results),
        flavors=outcome.requests_by_flavor(results),
        hosts=hosts,
        refusals=refusals,
        usage=usage,
    )


def _refusals(results: outcome.Results) -> str | None:
    means = {
        flavor: [
            statistics.fmean(run.refused[flavor] for run in runs)
            for runs in results.values()
        ]
        for flavor in outcome.flavors(results)
    }
    refused = sorted(
        (flavor for flavor in means if any(means[flavor])),
        key=lambda flavor: -max(means[flavor]),
    )[:MAX_PLOTTED_FLAVORS]
    if not refused:
        return None
    figure = Figure(
        (10, max(3.6, 0.16 * len(refused) * len(results))),
        layout='constrained',
    )
    over_time, by_flavor = figure.subplots(1, 2)
    _lines(over_time, results, lambda sample: sample.refused)
    over_time.set(ylabel='Refused so far')
    _legend(figure, over_time, results)
    height = 0.8 / len(results)
    for number in range(len(results)):
        bars = by_flavor.barh(
            np.arange(len(refused)) - 0.4 + height * (number + 0.5),
            [means[flavor][number] for flavor in refused],
            height,
        )
        by_flavor.bar_label(bars, fmt='%.1f', padding=3, fontsize=8)
    by_flavor.set_yticks(range(len(refused)), [name[:30] for name in refused])
    by_flavor.set_ylim(max(len(refused), 3) - 0.5, -0.5)
    by_flavor.margins(x=0.1)
    by_flavor.set(xlabel='Requests refused')
    return page.image(figure)


def _usage(results: outcome.Results) -> str | None:
    classes = outcome.classes(results)[:MAX_PLOTTED_CLASSES]
    if not classes:
        return None
    rows = math.ceil(len(classes) / 2)
    figure = Figure((10, 2.6 * rows + 0.4), layout='constrained')
    for number, name in enumerate(classes, 1):
        axes = figure.add_subplot(rows, 2, number)
        _lines(axes, results, lambda s, name=name: 100 * s.used[name])  # type: ignore[misc]
        axes.set(title=name[:45], ylabel='% used', ylim=(0, 102))
    _legend(figure, axes, results)
    return page.image(figure)


def _lines(
    axes: Axes,
    results: outcome.Results,
    read: Callable[[outcome.Sample], float],
) -> None:
    for runs, dashes in zip(results.values(), itertools.cycle(DASHES)):
        requests = [sample.requests for sample in runs[0].timeline]
        values = np.array([list(map(read, run.timeline)) for run in runs])
        (line,) = axes.plot(requests, values.mean(axis=0), ls=dashes)
        low, high = values.min(axis=0), values.max(axis=0)
        axes.fill_between(
            requests, low, high, color=line.get_color(), alpha=0.15, lw=0
        )
    axes.set(xlabel='Requests')


def _legend(figure: Figure, axes: Axes, results: outcome.Results) -> None:
    figure.legend(
        axes.lines,
        [f' {name[:30]}' for name in results],  # it hides names like _this
        loc='outside upper center',
        ncols=min(len(results), 5),
        frameon=False,
    )

"""Draws each host as a bar: what is used, what is stranded, what is free."""

import collections
from collections.abc import Mapping, Sequence
import textwrap

from matplotlib import patches
from matplotlib.axes import Axes
from matplotlib.figure import Figure
import numpy as np

from rp_weigher.scoring import model
from rp_weigher.simulator.outcome import Holding
from rp_weigher.simulator.outcome import HostUse

MAX_ROWS = 8
# With more hosts than this, a line between bars would hide them.
MAX_PARTED = 80
COLOURS = {
    'Used': '#35567a',
    'Stranded': '#e69f00',
    'Free': '#dfe5ec',
    'Whole host free': '#7fcbb0',
}

# By configuration. Every list has the cloud's hosts in one order.
Hosts = Mapping[str, Sequence[HostUse]]


def draw(hosts: Hosts) -> Figure | None:
    """A row for each class that hosts are judged by, a column a setting."""
    rows = _rows(hosts)
    if not rows:
        return None
    figure = Figure((10, 1.35 * len(rows) + 0.7), layout='constrained')
    grid = figure.subplots(len(rows), len(hosts), squeeze=False, sharey=True)
    for line, (name, indexes) in zip(grid, rows.items(), strict=True):
        for axes, listed in zip(line, hosts.values(), strict=True):
            _bars(axes, [listed[index] for index in indexes], name)
        label = '\n'.join(textwrap.wrap(name[:54], 18))
        count = f'{len(indexes):,} host{"s" * (len(indexes) > 1)}'
        line[0].set_ylabel(
            f'{label}\n{count}', rotation=0, ha='right', va='center'
        )
    for axes, name in zip(grid[0], hosts, strict=True):
        axes.set_title(name[:30])
    figure.legend(
        [patches.Patch(color=colour) for colour in COLOURS.values()],
        list(COLOURS),
        loc='outside lower center',
        ncols=len(COLOURS),
        frameon=False,
    )
    return figure


def _rows(hosts: Hosts) -> dict[str, list[int]]:
    """A host is shown by its devices, or else by what such hosts use most."""
    stock = next(iter(hosts.values()))
    rows: dict[str, list[int]] = collections.defaultdict(list)
    plain: dict[frozenset[str], list[int]] = collections.defaultdict(list)
    for index, host in enumerate(stock):
        devices = sorted(host.classes.keys() - model.HOST_CLASSES)
        for name in devices:
            rows[name].append(index)
        if not devices and (own := host.classes.keys() - {'DISK_GB'}):
            plain[frozenset(own)].append(index)
    for names, indexes in plain.items():
        used = {
            name: sum(_shares(stock[i].classes[name])[0] for i in indexes)
            for name in sorted(names, reverse=True)
        }
        rows[max(used, key=used.__getitem__)] += indexes
    largest = sorted(rows, key=lambda name: -len(rows[name]))[:MAX_ROWS]
    return {name: rows[name] for name in largest}


def _bars(axes: Axes, hosts: Sequence[HostUse], name: str) -> None:
    bars = sorted(
        ((not host.is_whole, *_shares(host.classes[name])) for host in hosts),
        reverse=True,
    )
    in_use, used, stranded = np.array(bars, dtype=float).T
    edges = np.arange(len(hosts) + 1)
    for label, heights in (
        ('Whole host free', np.ones(len(hosts))),
        ('Free', in_use),
        ('Stranded', in_use * (used + stranded)),
        ('Used', used),
    ):
        axes.stairs(
            100 * heights, edges, fill=True, color=COLOURS[label], lw=0
        )
    if len(hosts) <= MAX_PARTED:
        axes.vlines(edges[1:-1], 0, 100, color='white', lw=0.7)
    axes.set(xlim=(0, len(hosts)), ylim=(0, 100), xticks=[])
    axes.set_yticks([0, 50, 100], ['0', '50%', '100%'], fontsize=8)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _shares(held: Holding) -> tuple[float, float]:
    return held.used / held.capacity, held.stranded / held.capacity

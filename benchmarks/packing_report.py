"""Prints and plots the packing figures."""

from collections.abc import Mapping
import statistics
from typing import Any

from matplotlib.figure import Figure

from rp_weigher.simulator import page

ALLOCATED = 'GPUs allocated (%)'
# Weng et al., "Beware of Fragmentation", USENIX ATC 2023: means of ten seeds.
PUBLISHED_FGD = {
    'default': 95.39,
    'cpu250': 93.41,
    'multigpu50': 97.18,
    'gpushare60': 91.40,
    'gpuspec25': 94.74,
}

# By (experiment, variant, contestant, seed).
Results = Mapping[Any, Mapping[str, float]]


def _by_case(results: Results) -> dict[Any, dict[str, list[float]]]:
    cases: dict[Any, dict[str, list[float]]] = {}
    for run, figures in results.items():
        for name, value in figures.items():
            cases.setdefault(run[:3], {}).setdefault(name, []).append(value)
    return cases


def show(results: Results) -> None:
    for case, figures in _by_case(results).items():
        print(', '.join(case))
        for name, values in figures.items():
            print(
                f'  {name}: {statistics.fmean(values):.2f} '
                f'({min(values):.2f} to {max(values):.2f})'
            )
        if asked := sum(figures.get('multi-GPU requests', ())):
            share = 100 * sum(figures['multi-GPU placed']) / asked
            print(f'  multi-GPU placed before demand is 100%: {share:.1f}%')


def plot(results: Results, path: str) -> None:
    names = 'stock', 'default', 'FGD (published)', 'defragment'
    idle: dict[str, dict[str, float]] = {name: {} for name in names}
    for (experiment, pod_list, name), figures in _by_case(results).items():
        if experiment == 'openb':
            idle[name][pod_list] = 100 - statistics.fmean(figures[ALLOCATED])
            idle['FGD (published)'][pod_list] = 100 - PUBLISHED_FGD[pod_list]
    figure = Figure((8, 3.4), layout='constrained')
    axes = figure.subplots()
    lists = list(PUBLISHED_FGD)
    grey, blue, red, _, _, yellow = page.COLOURS
    for number, colour in enumerate([grey, blue, yellow, red]):
        name, values = list(idle.items())[number]
        bars = axes.bar(
            [lists.index(key) + 0.21 * (number - 1.5) for key in values],
            list(values.values()),
            0.2,
            label='rp-weigher' if name == 'default' else name,
            color=colour,
        )
        axes.bar_label(bars, fmt='%.1f', fontsize=8)
    axes.set_xticks(range(len(lists)), lists)
    axes.set(xlabel='Pod list', ylabel='GPUs left idle (%), lower is better')
    axes.spines[['top', 'right']].set_visible(False)
    figure.legend(loc='outside upper center', ncols=4, frameon=False)
    figure.savefig(path, dpi=110)

"""A comparison's result in one sentence."""

from collections.abc import Sequence
import statistics

from rp_weigher.simulator.outcome import Outcome
from rp_weigher.simulator.outcome import Results

_Runs = Sequence[Outcome]


def sentence(results: Results) -> str:
    """Fewer refusals win, and then more whole hosts. Stock Nova is first."""
    (_, stock), *others = results.items()
    asked = stock[0].placed.total() + stock[0].refused.total()
    name, best = min(others, key=lambda each: _mean_cost(each[1]))
    refused, _ = _mean_cost(best)
    stock_refused, _ = _mean_cost(stock)
    if refused == stock_refused == 0:
        every = f'all {asked:,} requests' if asked > 1 else 'the request'
        first = f'places {every}, as stock Nova does'
    elif refused == stock_refused:
        first = f'refuses {refused:,g} of {asked:,} requests, like stock Nova'
    else:
        first = (
            f'refuses {refused:,g} of {asked:,} requests where stock Nova '
            f'refuses {stock_refused:,g}'
        )
    figures = (
        f'{first}, and leaves {_hosts(best):,g} whole '
        f'host{"s" * (_hosts(best) != 1)} free against {_hosts(stock):,g}'
    )
    if _mean_cost(best) >= _mean_cost(stock):
        return f'Nothing does better than stock Nova: {name} {figures}.'
    # A seed draws the same workload for every configuration.
    wins = sum(_cost(a) < _cost(b) for a, b in zip(best, stock, strict=True))
    doubt = f', though it wins with only {wins} of {len(stock)} seeds'
    tied = [n for n, runs in others if _mean_cost(runs) == _mean_cost(best)]
    level = f' (level with {" and ".join(tied[1:])})' * (len(tied) > 1)
    return (
        f'The best setting is {name}{level}: it {figures}'
        f'{doubt * (wins < len(stock))}.'
    )


def _cost(run: Outcome) -> tuple[int, int]:
    return run.refused.total(), -run.whole_hosts


def _mean_cost(runs: _Runs) -> tuple[float, float]:
    """Rounded as the table is, so that the two agree."""
    refused = statistics.fmean(run.refused.total() for run in runs)
    return round(refused, 1), -_hosts(runs)


def _hosts(runs: _Runs) -> float:
    return round(statistics.fmean(run.whole_hosts for run in runs), 1)

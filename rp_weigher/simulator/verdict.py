"""Answers "should I turn it on?", with each setting's gains and risks."""

from collections.abc import Callable, Iterator, Sequence
import enum
from typing import NamedTuple

from rp_weigher.simulator import outcome
from rp_weigher.simulator.outcome import Outcome
from rp_weigher.simulator.outcome import Results
from rp_weigher.simulator.outcome import mean

_Runs = Sequence[Outcome]

# Scheduling times are rough, so they count as equal within this ratio.
_SAME_TIME = 1.2
_MAX_NAMED = 2


class _Role(enum.Enum):
    # No setting is recommended outright if this is worse with most seeds.
    RISK = enum.auto()
    BENEFIT = enum.auto()
    # It differs from run to run, so it is told, but decides nothing.
    ROUGH = enum.auto()


class _Measure(NamedTuple):
    # With a place for the figure.
    words: str
    read: Callable[[Outcome], float | None]
    role: _Role = _Role.RISK
    is_more_better: bool = False
    # Up to this, one figure is as good as another.
    harmless: float = 0


class _Difference(NamedTuple):
    text: str
    role: _Role
    is_better: bool
    # Whether it is so with more than half of the seeds.
    is_usual: bool


def lines(results: Results) -> list[str]:
    """The answer, stock Nova's figures, and a line for each other setting."""
    (_, stock), *others = results.items()
    measures = list(_measures(results))
    found = {
        name: [d for m in measures if (d := _compare(m, runs, stock))]
        for name, runs in others
    }
    return [
        _answer(results, found),
        _of_stock(stock),
        *(_of_setting(name, each) for name, each in found.items()),
    ]


def _measures(results: Results) -> Iterator[_Measure]:
    yield _Measure('{} refused in all', lambda run: run.refused.total())
    flavors = outcome.flavors(results)
    for flavor in flavors if len(flavors) > 1 else ():
        name = flavor.replace('{', '{{').replace('}', '}}')
        yield _Measure(f'{{}} of {name} refused', _refusals_of(flavor))
    yield _Measure(
        'a CPU overcommit of {} on the busiest host',
        lambda run: run.overcommit.get('VCPU'),
        harmless=1,
    )
    yield _Measure(
        'a memory overcommit of {} on the fullest host',
        lambda run: run.overcommit.get('MEMORY_MB'),
        harmless=1,
    )
    yield _Measure('{} of the hosts crowded', lambda run: run.crowded_hosts)
    yield _Measure(
        'hosts overloaded {} percent of the time',
        lambda run: run.overloaded.percent,
    )
    yield _Measure(
        '{} servers put on pressured hosts', lambda run: run.pressured.yes
    )
    benefits: dict[str, Callable[[Outcome], float | None]] = {
        '{} of the hosts empty': lambda run: run.whole_hosts,
        '{} percent of preferences met': lambda run: run.preferences.percent,
        '{} percent of devices local': lambda run: run.local_devices.percent,
    }
    for words, read in benefits.items():
        yield _Measure(words, read, _Role.BENEFIT, True)
    yield _Measure(
        '{} ms to schedule', lambda run: run.scheduling_ms, _Role.ROUGH
    )


def _refusals_of(flavor: str) -> Callable[[Outcome], float]:
    return lambda run: run.refused[flavor]


def _compare(
    measure: _Measure, runs: _Runs, stock: _Runs
) -> _Difference | None:
    ours, theirs = mean(measure.read, runs), mean(measure.read, stock)
    if ours is None or theirs is None or ours == theirs:
        return None
    if max(ours, theirs) <= measure.harmless:
        return None
    if measure.role is _Role.ROUGH:
        if max(ours, theirs) < _SAME_TIME * min(ours, theirs):
            return None
        ours, theirs = round(ours), round(theirs)
    # A seed draws the same workload for every setting.
    agreeing = sum(
        ((measure.read(one) or 0) - (measure.read(other) or 0))
        * (ours - theirs)
        > 0
        for one, other in zip(runs, stock, strict=True)
    )
    doubt = f', with {agreeing} of {len(runs)} seeds'
    doubt *= agreeing < len(runs) and measure.role is not _Role.ROUGH
    return _Difference(
        f'{measure.words.format(f"{ours:,g}")} (stock {theirs:,g}{doubt})',
        measure.role,
        (ours > theirs) == measure.is_more_better,
        2 * agreeing > len(runs),
    )


def _answer(results: Results, found: dict[str, list[_Difference]]) -> str:
    def usual(name: str, is_better: bool, *roles: _Role) -> list[str]:
        return [
            each.text
            for each in found[name]
            if each.is_usual and each.is_better == is_better
            if each.role in roles
        ]

    def cost(name: str) -> tuple[float | None, ...]:
        return (
            mean(lambda run: run.refused.total(), results[name]),
            mean(lambda run: -run.whole_hosts, results[name]),
        )

    gains = {n: usual(n, True, _Role.RISK, _Role.BENEFIT) for n in found}
    risks = {n: usual(n, False, _Role.RISK) for n in found if gains[n]}
    if not risks:
        return 'No reason to change: no setting does better than stock Nova.'
    name = min(risks, key=lambda n: (len(risks[n]), cost(n)))
    start = f'{name} gives {gains[name][0]}'
    if risks[name]:
        return (
            f'It is a trade, since every setting that gains has a risk: '
            f'{start}, but {_listed(risks[name])}.'
        )
    if worse := [each.text for each in found[name] if not each.is_better]:
        return f'Turn it on: {start}, at the cost of {_listed(worse)}.'
    return f'Turn it on: {start}, and nothing that was measured is worse.'


def _of_stock(runs: _Runs) -> str:
    asked = runs[0].placed.total() + runs[0].refused.total()
    refused = mean(lambda run: run.refused.total(), runs)
    parts = [f'{refused:,g} of {asked:,} requests refused']
    if ratio := mean(lambda run: run.overcommit.get('VCPU'), runs):
        parts.append(f'a CPU overcommit of {ratio:g} on the busiest host')
    if time := mean(lambda run: run.scheduling_ms, runs):
        parts.append(f'{time:,.0f} ms to schedule')
    return f'Stock Nova: {"; ".join(parts)}.'


def _of_setting(name: str, found: Sequence[_Difference]) -> str:
    better, worse = (
        '; '.join(d.text for d in found if d.is_better == side) or 'nothing'
        for side in (True, False)
    )
    return f'{name}. Better: {better}. Worse: {worse}.'


def _listed(texts: Sequence[str]) -> str:
    first, more = texts[:_MAX_NAMED], len(texts) - _MAX_NAMED
    return ' and '.join(first) + f', with {more} more below' * (more > 0)

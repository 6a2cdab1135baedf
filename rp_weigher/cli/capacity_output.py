"""How ``capacity`` shows its report."""

from collections.abc import Callable, Iterator
from typing import Any

from rp_weigher.capacity import result
from rp_weigher.cli import output

# Of a loss's stuck servers, a table names so many.
_MAX_NAMED = 5


def table(report: result.Report, formatter: str) -> output.Table:
    question, is_structured = report.question, formatter in output.STRUCTURED

    def unusable(row: result.Row) -> Any:
        words = (f'{name}:{n}' for name, n in row.unusable.items())
        return row.unusable if is_structured else ', '.join(words)

    def stuck(row: result.Row) -> Any:
        names = [name for name, _ in row.loss.stuck] if row.loss else []
        if formatter == 'table' and names[_MAX_NAMED:]:
            names[_MAX_NAMED:] = ['...']
        return names if is_structured else ', '.join(names)

    def date(name: str) -> Callable[[result.Row], str | None]:
        return lambda row: (day := getattr(row.forecast, name)) and str(day)

    cells: dict[str, Callable[[result.Row], Any]] = {
        'Flavor': lambda row: row.flavor,
        'Scope': lambda row: row.scope,
        'Fits': lambda row: row.fits,
        'Limited by': lambda row: row.limited_by,
        'Unusable': unusable,
        'Exact': lambda row: row.is_exact,
    }
    if question.without_each:
        cells = {'Without': lambda row: row.loss and row.loss.name, **cells}
    if question.without or question.without_each:
        cells['Displaced'] = lambda row: row.loss and row.loss.displaced
        cells['Stuck'] = lambda row: row.loss and row.loss.not_placed
    if question.without_each:
        cells['Stuck servers'] = stuck
    if question.forecast:
        cells |= {
            'Growth a day': lambda row: row.forecast and row.forecast.growth,
            'Runs out': date('runs_out'),
            'Earliest': date('earliest'),
            'Latest': date('latest'),
            'Forecast': lambda row: row.forecast and row.forecast.why,
        }
    if formatter != 'table' or any(row.unknown for row in report.rows):
        cells['Unknown'] = lambda row: ', '.join(row.unknown)
    rows = [[cell(row) for cell in cells.values()] for row in report.rows]
    if formatter == 'table':
        rows = [['' if cell is None else cell for cell in row] for row in rows]
    return output.as_text(formatter, list(cells), rows)


def verdict(report: result.Report) -> Iterator[str]:
    losses, level = report.losses, report.question.without_each
    failing = [loss for loss in losses if loss.not_placed]
    doubt = ', as far as is known' * any(loss.unchecked for loss in losses)
    if not level:
        for loss in failing:
            yield from _stuck(loss, 'those hosts')
        if losses and not failing:
            yield (
                f'Every server of those hosts fits elsewhere{doubt}: '
                f'{losses[0].displaced} in all.'
            )
    elif failing:
        yield f'Losses with stuck servers: {len(failing)} of {len(losses)}.'
        for loss in failing:
            if loss is failing[0] or any(why for _, why in loss.stuck):
                yield from _stuck(loss, loss.name)
    else:
        yield f'The servers of any one {level} fit elsewhere{doubt}.'


def _stuck(loss: result.Loss, hosts: str) -> Iterator[str]:
    if loss.stuck:
        yield (
            f'Servers of {hosts} that do not fit elsewhere: '
            f'{len(loss.stuck)} of {loss.displaced}.'
        )
    yield from (f'{name}: {why}' for name, why in loss.stuck)
    if loss.unknown:
        yield (
            f'Cannot tell for {loss.unknown} of {loss.displaced}, which the '
            f'cloud file does not list: take a new snapshot.'
        )

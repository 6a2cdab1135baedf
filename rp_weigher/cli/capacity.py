"""``rp-weigher capacity``"""

import argparse
from collections.abc import Callable, Iterator
import contextlib
import logging
import pathlib
import time
from typing import Any

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.capacity import growth
from rp_weigher.capacity import result
from rp_weigher.cli import arguments
from rp_weigher.cli import command
from rp_weigher.cli import option
from rp_weigher.sandbox.nova import offline

LOG = logging.getLogger(__name__)

HISTORY_DAYS = 90
MAX_IN_A_SET = 10_000

# Of a loss's stuck servers, a table names so many.
_MAX_NAMED = 5


def _mix(text: str) -> dict[str, int]:
    found: dict[str, int] = {}
    for item in filter(str.strip, text.split(',')):
        name, is_pair, number = (part.strip() for part in item.rpartition('='))
        if not is_pair:
            name, number = number, '1'
        servers = option.parse_whole(number, 1, MAX_IN_A_SET)
        found[name] = found.get(name, 0) + servers
    if not found:
        raise argparse.ArgumentTypeError('write it as small=4,gpu=1')
    return found


class Capacity(command.Lister):
    """Count how many more servers of each flavor fit, and say what limits it.

    It counts as the scheduler would, on a copy of the cloud. Each flavor is
    counted as if no other were booted.
    """

    options = (
        *arguments.WORKBENCH,
        option.repeated('--flavor NAME', 'count this flavor, and not all'),
        option.repeated(
            '--by zone|aggregate|LEVEL',
            'also count each such part; a level is one of '
            'resource_provider_topology_levels',
        ),
        option.repeated(
            '--without HOST_OR_AGGREGATE',
            'count what is left once its servers are evacuated',
        ),
        *arguments.REQUEST,
        option.value(
            '--prometheus FILE',
            "also write the counts in Prometheus's text format",
        ),
        option.value(
            '--mix FLAVOR=N,...',
            'count whole sets of so many servers of each flavor',
            type=_mix,
        ),
        option.value(
            '--without-each host|zone|LEVEL',
            'leave out each one in turn, and list the worst first',
        ),
        option.switch(
            '--fail-if-stuck',
            'exit with 1 if a loss leaves a server with nowhere to go',
        ),
        option.switch(
            '--forecast',
            "say when each flavor's growth stops fitting, from a snapshot's "
            f"history or a live cloud's last {HISTORY_DAYS} days",
        ),
        option.value(
            '--report FILE.html', 'also write a page for a review, with charts'
        ),
    )

    def take_action(self, args: argparse.Namespace) -> command.Table:
        _check(args)
        question = result.Question(
            args.flavor,
            args.by or (),
            args.without,
            args.project_id,
            args.boot_from_volume,
            args.mix or {},
            args.without_each,
            args.forecast,
        )
        since = None
        if args.forecast or args.report:
            since = time.time() - HISTORY_DAYS * growth.DAY
        # Without them, a host's servers are still counted in its usage.
        with_servers = bool(
            args.without or args.without_each or since or args.from_database
        )
        with contextlib.ExitStack() as stack:
            metrics, page = (
                path and stack.enter_context(files.writing(path))
                for path in (args.prometheus, args.report)
            )
            with arguments.opened_workbench(
                args, with_servers, since
            ) as bench:
                from rp_weigher.capacity import count

                report = count.report(bench, question)
                if page:
                    from rp_weigher.capacity import review

                    page.write(review.render(bench, report, _title(args)))
            if metrics:
                from rp_weigher.capacity import exposition

                metrics.write(exposition.text(report, time.time()))
        command.warn(LOG, [*_verdict(report), *report.notes])
        is_stuck = any(loss.not_placed for loss in report.losses)
        self.has_failed = args.fail_if_stuck and is_stuck
        return _table(report, args.formatter)


def _check(args: argparse.Namespace) -> None:
    arguments.require_metrics_extra(args)
    if args.report:
        offline.require_sim_extra('matplotlib')
    if args.fail_if_stuck and not (args.without or args.without_each):
        raise exceptions.Error(
            '--fail-if-stuck needs --without or --without-each'
        )
    if args.without:
        option.refuse(args, '--without', 'without_each report')
    if args.forecast:
        option.refuse(args, '--forecast', 'mix without_each')


def _title(args: argparse.Namespace) -> str:
    path = args.cloud or args.snapshot
    return pathlib.Path(path).stem if path else args.os_cloud or 'the cloud'


def _table(report: result.Report, formatter: str) -> command.Table:
    question, is_structured = report.question, formatter in command.STRUCTURED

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
    return list(cells), rows


def _verdict(report: result.Report) -> Iterator[str]:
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

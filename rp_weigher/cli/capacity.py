"""``rp-weigher capacity``"""

import argparse
import contextlib
import importlib.util
import logging
import time
from typing import Any

from cliff import lister

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.capacity import result
from rp_weigher.cli import output
from rp_weigher.cli import workbench

LOG = logging.getLogger(__name__)

_COLUMNS = ['Flavor', 'Scope', 'Fits', 'Limited by', 'Unusable', 'Exact']


class Capacity(lister.Lister):
    """Count how many more servers of each flavor fit, and say what limits it.

    It counts as the scheduler would, on a copy of the cloud. Each flavor is
    counted as if no other were booted.
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        workbench.add_arguments(parser)
        for flag, metavar, text in (
            ('--flavor', 'NAME', 'count this flavor, and not all'),
            (
                '--by',
                'zone|aggregate|LEVEL',
                'also count each such part; a level is one of '
                'resource_provider_topology_levels',
            ),
            (
                '--without',
                'HOST_OR_AGGREGATE',
                'count what is left once its servers are evacuated',
            ),
        ):
            parser.add_argument(
                flag,
                action='append',
                default=[],
                metavar=metavar,
                help=f'{text}; repeatable',
            )
        workbench.add_request(parser)
        parser.add_argument(
            '--prometheus',
            metavar='FILE',
            help="also write the counts in Prometheus's text format",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> output.Table:
        args = parsed_args
        if args.prometheus and not importlib.util.find_spec(
            'prometheus_client'
        ):
            raise exceptions.Error(
                '--prometheus needs prometheus_client: install the "metrics" '
                'extra, with pip install ".[metrics]" in the source tree'
            )
        with contextlib.ExitStack() as stack:
            file = args.prometheus and stack.enter_context(
                files.writing(args.prometheus)
            )
            # Without them, a host's servers are still counted in its usage.
            with workbench.opened(
                args, bool(args.without) or args.from_database
            ) as bench:
                from rp_weigher.capacity import count

                report = count.report(
                    bench,
                    args.flavor,
                    args.by,
                    args.without,
                    args.project_id,
                    args.boot_from_volume,
                )
            if file:
                from rp_weigher.capacity import exposition

                file.write(exposition.text(report, time.time()))
        for note in [*_verdict(report.loss), *report.notes]:
            LOG.warning('%s', output.printable(note))
        return _table(report, args.formatter)


def _verdict(loss: result.Loss | None) -> list[str]:
    if loss is None:
        return []
    if not (loss.stuck or loss.unknown):
        doubt = ', as far as is known' * bool(loss.unchecked)
        return [
            f'Every server of those hosts fits elsewhere{doubt}: '
            f'{loss.displaced} in all.'
        ]
    lines = [f'{name}: {why}' for name, why in loss.stuck]
    if loss.stuck:
        lines.insert(
            0,
            f'Servers of those hosts that do not fit elsewhere: '
            f'{len(loss.stuck)} of {loss.displaced}.',
        )
    if loss.unknown:
        lines.append(
            f'Cannot tell for {loss.unknown} of {loss.displaced}, which the '
            f'cloud file does not list: take a new snapshot.'
        )
    return lines


def _table(report: result.Report, formatter: str) -> output.Table:
    columns, of_loss = list(_COLUMNS), []
    if loss := report.loss:
        columns += ['Displaced', 'Stuck']
        of_loss = [loss.displaced, len(loss.stuck) + loss.unknown]
    is_shown = formatter != 'table' or any(r.unknown for r in report.rows)
    rows = [
        [
            row.flavor,
            row.scope,
            row.fits,
            row.limited_by,
            row.unusable
            if formatter in output.STRUCTURED
            else ', '.join(f'{name}:{n}' for name, n in row.unusable.items()),
            row.is_exact,
            *of_loss,
            *[', '.join(row.unknown)] * is_shown,
        ]
        for row in report.rows
    ]
    return output.as_text(formatter, columns + ['Unknown'] * is_shown, rows)

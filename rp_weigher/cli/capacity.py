"""``rp-weigher capacity``"""

import argparse
import contextlib
import logging
import pathlib
import time
from typing import Any

from cliff import lister

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.capacity import growth
from rp_weigher.capacity import result
from rp_weigher.cli import arguments
from rp_weigher.cli import capacity_output
from rp_weigher.cli import output
from rp_weigher.cli import workbench
from rp_weigher.sandbox.nova import offline

LOG = logging.getLogger(__name__)

HISTORY_DAYS = 90
MAX_IN_A_SET = 10_000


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
        parser.add_argument(
            '--mix',
            type=_mix,
            default={},
            metavar='FLAVOR=N,...',
            help='count whole sets of so many servers of each flavor',
        )
        parser.add_argument(
            '--without-each',
            metavar='host|zone|LEVEL',
            help='leave out each one in turn, and list the worst first',
        )
        parser.add_argument(
            '--fail-if-stuck',
            action='store_true',
            help='exit with 1 if a loss leaves a server with nowhere to go',
        )
        parser.add_argument(
            '--forecast',
            action='store_true',
            help="say when each flavor's growth stops fitting, from a "
            f"snapshot's history or a live cloud's last {HISTORY_DAYS} days",
        )
        parser.add_argument(
            '--report',
            metavar='FILE.html',
            help='also write a page for a review, with charts',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> output.Table:
        args = parsed_args
        _check(args)
        question = result.Question(
            args.flavor,
            args.by or (),
            args.without,
            args.project_id,
            args.boot_from_volume,
            args.mix,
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
            with workbench.opened(args, with_servers, since) as bench:
                from rp_weigher.capacity import count

                report = count.report(bench, question)
                if page:
                    from rp_weigher.capacity import review

                    page.write(review.render(bench, report, _title(args)))
            if metrics:
                from rp_weigher.capacity import exposition

                metrics.write(exposition.text(report, time.time()))
        for note in [*capacity_output.verdict(report), *report.notes]:
            LOG.warning('%s', output.printable(note))
        self._is_stuck = any(loss.not_placed for loss in report.losses)
        return capacity_output.table(report, args.formatter)

    def run(self, parsed_args: argparse.Namespace) -> int:
        super().run(parsed_args)
        return int(parsed_args.fail_if_stuck and self._is_stuck)


def _mix(text: str) -> dict[str, int]:
    found: dict[str, int] = {}
    for item in filter(str.strip, text.split(',')):
        name, is_pair, number = (part.strip() for part in item.rpartition('='))
        if not is_pair:
            name, number = number, '1'
        found[name] = found.get(name, 0) + arguments.whole(1, MAX_IN_A_SET)(
            number
        )
    if not found:
        raise argparse.ArgumentTypeError('write it as small=4,gpu=1')
    return found


def _check(args: argparse.Namespace) -> None:
    arguments.require_metrics_extra(args)
    if args.report:
        offline.require_sim_extra('matplotlib')
    if args.fail_if_stuck and not (args.without or args.without_each):
        raise exceptions.Error(
            '--fail-if-stuck needs --without or --without-each'
        )
    if args.without:
        arguments.refuse(args, '--without', 'without_each report')
    if args.forecast:
        arguments.refuse(args, '--forecast', 'mix without_each')


def _title(args: argparse.Namespace) -> str:
    path = args.cloud or args.snapshot
    return pathlib.Path(path).stem if path else args.os_cloud or 'the cloud'

"""``rp-weigher explain``"""

import argparse
from collections.abc import Iterable
import contextlib
import dataclasses
import logging
from typing import Any

from cliff import lister

from rp_weigher import exceptions
from rp_weigher.cli import arguments
from rp_weigher.cli import explain_server
from rp_weigher.cli import output
from rp_weigher.clients import placement
from rp_weigher.clients import sign_in
from rp_weigher.cloud.data import Flavor
from rp_weigher.explain import log_summary
from rp_weigher.explain import past
from rp_weigher.explain import result
from rp_weigher.explain import table
from rp_weigher.explain.query import read
from rp_weigher.explain.query import run
from rp_weigher.sandbox import progress
from rp_weigher.sandbox.nova import offline

LOG = logging.getLogger(__name__)

_LIMIT = 10
_SERVER_OPTIONS = (
    'config_file flavor vcpus ram disk property device_group '
    'availability_zone project_id boot_from_volume mix hint '
    'group_policy member server port'
)
_OF_A_REPLAY = f'{_SERVER_OPTIONS} snapshot cloud from_database add enable'


class Explain(lister.Lister):
    """Say which host and devices a server would get, or why it gets none.

    It runs Nova's scheduler on a copy of the cloud, and claims nothing. With
    --request-id it shows a past decision; with --query, the candidates that
    satisfy a Placement query.
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        arguments.add_cloud(parser)
        parser.add_argument(
            '--host',
            action='append',
            default=[],
            help='say why not this host; repeatable',
        )
        parser.add_argument(
            '--limit',
            type=arguments.whole(),
            default=_LIMIT,
            metavar='N',
            help='show the best N hosts and N of those removed; 0 shows all '
            '(default: %(default)s)',
        )
        explain_server.add_options(parser.add_argument_group('the server'))
        other = parser.add_argument_group('other questions')
        other.add_argument(
            '--request-id',
            metavar='ID',
            help="show the recorded decision for a request, or a server's "
            'UUID',
        )
        arguments.add_files(
            other,
            '--records',
            "the scheduler's log, to sum up or for --request-id: text or "
            'JSON, '
            '*.gz, *.xz, *.bz2, or - for standard input',
        )
        other.add_argument(
            '--query',
            help='list the candidates for a Placement query, which may have '
            'affinity rules and dotted groups',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> output.Table:
        args = parsed_args
        self._explanations: list[result.Explanation] = []
        if args.for_tenant and not args.server:
            raise exceptions.Error('--for-tenant needs --server')
        if args.query is not None:
            arguments.refuse(args, '--query', _SERVER_OPTIONS)
            arguments.refuse(
                args, '--query', 'request_id records host from_database'
            )
            if (args.add or args.enable) and not (args.cloud or args.snapshot):
                raise exceptions.Error(
                    'with --query, --add and --enable need --cloud'
                )
            laid_out, notes = _candidates(args)
            self._say(args, notes)
            return output.as_text(args.formatter, *laid_out)
        if args.request_id is not None:
            arguments.refuse(args, '--request-id', _OF_A_REPLAY)
            explanations = _recorded(args)
        elif args.records and not (args.mix or args.server):
            arguments.refuse(
                args, 'a summary of --records', f'{_OF_A_REPLAY} host'
            )
            return self._summary(args)
        else:
            with progress.shown('Asking the scheduler'):
                explanations = [explain_server.replayed(args)]
        self._explanations = [
            each if args.host else table.cut(each, args.limit)
            for each in explanations
        ]
        if args.formatter in output.STRUCTURED:
            laid_out = table.structured(self._explanations)
        else:
            laid_out = table.flat(
                self._explanations, args.formatter == 'table'
            )
        return output.as_text(args.formatter, *laid_out)

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Any, data: Any
    ) -> int:
        """A table has a block for each request."""
        blocks, stdout = table.by_request(self._explanations), self.app.stdout
        if parsed_args.for_tenant:
            print(
                output.printable(self._explanations[0].for_tenant), file=stdout
            )
            return 0
        has_blocks = (
            parsed_args.formatter == 'table' and parsed_args.request_id
        )
        for heading, block in blocks.items():
            if has_blocks:
                print(
                    output.printable(f'Request: {heading}'),
                    file=stdout,
                    flush=True,
                )
            start = f'{heading}: ' * (len(blocks) > 1 and not has_blocks)
            notes = dict.fromkeys(start + n for e in block for n in e.notes)
            self._say(parsed_args, notes)
            if has_blocks and any(each.rows for each in block):
                cells = output.as_text('table', *table.flat(block, True))
                super().produce_output(parsed_args, *cells)
        if not has_blocks:
            super().produce_output(parsed_args, column_names, data)
        return 0

    def _say(self, args: argparse.Namespace, notes: Iterable[str]) -> None:
        """Other formats are for programs, which must get only the rows."""
        for note in map(output.printable, notes):
            if args.formatter == 'table':
                print(note, file=self.app.stdout, flush=True)
            else:
                LOG.warning('%s', note)

    def _summary(self, args: argparse.Namespace) -> output.Table:
        summary = log_summary.Summary(args.records)
        self._say(args, summary.notes())
        separator = '\n' if args.formatter == 'table' else ' '
        laid_out = summary.table(
            args.formatter in output.STRUCTURED, separator
        )
        return output.as_text(args.formatter, *laid_out)


def _recorded(args: argparse.Namespace) -> list[result.Explanation]:
    if not args.records:
        raise exceptions.Error(
            "--request-id needs --records, with the scheduler's log"
        )
    explanations = past.explain(args.request_id, args.records)
    for each in explanations if args.host else ():
        known = {row.host.lower(): row for row in each.rows}
        asked = [
            known.get(host.lower())
            or result.HostRow(host, result='unknown', why=past.NOT_RECORDED)
            for host in args.host
        ]
        chosen = [r for r in each.rows[:1] if r.rank and r not in asked]
        each.rows = chosen + asked
    return explanations


def _candidates(args: argparse.Namespace) -> tuple[table.Table, list[str]]:
    query = read(args.query)
    with contextlib.ExitStack() as stack:
        cloud = arguments.cloud_from_file(args)
        if cloud is None:
            client = sign_in.connect(args.os_cloud)[0]
        else:
            offline.require_sim_extra('placement')
            from rp_weigher.sandbox.placement import local_placement

            names = Flavor('', extra_specs=query.custom_names())
            local = stack.enter_context(local_placement.LocalPlacement())
            local.load(dataclasses.replace(cloud, flavors={'': names}))
            client = placement.Client(local.client)
        matches, notes = run(client, query)
    columns = ['Root', 'Groups', 'Allocations']
    if args.formatter in output.STRUCTURED:
        return (columns, [list(match) for match in matches]), notes
    separator = '\n' if args.formatter == 'table' else '; '
    rows = [
        [
            match.root,
            separator.join(
                f'{group or "(no suffix)"}: {", ".join(providers)}'
                for group, providers in match.groups.items()
            ),
            separator.join(table.amounts(match.allocations)),
        ]
        for match in matches
    ]
    return (columns, rows), notes

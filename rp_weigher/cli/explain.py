"""``rp-weigher explain``"""

import argparse
from collections.abc import Iterable
import contextlib
import dataclasses
import logging
from typing import Any

from rp_weigher import exceptions
from rp_weigher.cli import arguments
from rp_weigher.cli import command
from rp_weigher.cli import explain_server
from rp_weigher.cli import option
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

_SERVER_OPTIONS = (
    'config_file flavor vcpus ram disk property device_group '
    'availability_zone project_id boot_from_volume mix hint '
    'group_policy member server port'
)
_OF_A_REPLAY = f'{_SERVER_OPTIONS} snapshot cloud from_database add enable'


class Explain(command.Lister):
    """Say which host and devices a server would get, or why it gets none.

    It runs Nova's scheduler on a copy of the cloud, and claims nothing. With
    --request-id it shows a past decision; with --query, the candidates that
    satisfy a Placement query.
    """

    options = (
        *arguments.CLOUD,
        option.repeated('--host', 'say why not this host'),
        option.whole(
            '--limit N',
            'show the best N hosts and N of those removed; 0 shows all',
            default=10,
        ),
        option.section('the server', *explain_server.OPTIONS),
        option.section(
            'other questions',
            option.value(
                '--request-id ID',
                "show the recorded decision for a request, or a server's UUID",
            ),
            option.repeated(
                '--records FILE',
                "the scheduler's log, to sum up or for --request-id: text or "
                'JSON, *.gz, *.xz, *.bz2, or - for standard input',
            ),
            option.value(
                '--query',
                'list the candidates for a Placement query, which may have '
                'affinity rules and dotted groups',
            ),
        ),
    )

    def take_action(self, args: argparse.Namespace) -> command.Table:
        self._explanations: list[result.Explanation] = []
        if args.for_tenant and not args.server:
            raise exceptions.Error('--for-tenant needs --server')
        if args.query is not None:
            laid_out, notes = _candidates(args)
            self._note(args, notes)
            return laid_out
        if args.request_id is not None:
            option.refuse(args, '--request-id', _OF_A_REPLAY)
            explanations = _recorded(args)
        elif args.records and not (args.mix or args.server):
            option.refuse(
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
        if args.formatter in command.STRUCTURED:
            return table.structured(self._explanations)
        return table.flat(self._explanations, args.formatter == 'table')

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Any, data: Any
    ) -> int:
        """A table has a block for each request."""
        args, stdout = parsed_args, self.app.stdout
        if args.for_tenant:
            self.say(self._explanations[0].for_tenant, to=stdout)
            return 0
        blocks = table.by_request(self._explanations)
        has_blocks = args.formatter == 'table' and args.request_id
        for heading, block in blocks.items():
            if has_blocks:
                self.say(f'Request: {heading}', to=stdout)
            start = f'{heading}: ' * (len(blocks) > 1 and not has_blocks)
            notes = dict.fromkeys(start + n for e in block for n in e.notes)
            self._note(args, notes)
            if has_blocks and any(each.rows for each in block):
                super().produce_output(args, *table.flat(block, True))
        if not has_blocks:
            super().produce_output(args, column_names, data)
        return 0

    def _note(self, args: argparse.Namespace, notes: Iterable[str]) -> None:
        """Other formats are for programs, which must get only the rows."""
        if args.formatter == 'table':
            self.say(*notes, to=self.app.stdout)
        else:
            command.warn(LOG, notes)

    def _summary(self, args: argparse.Namespace) -> command.Table:
        summary = log_summary.Summary(args.records)
        self._note(args, summary.notes())
        separator = '\n' if args.formatter == 'table' else ' '
        return summary.table(args.formatter in command.STRUCTURED, separator)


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
    others = f'{_SERVER_OPTIONS} request_id records host from_database'
    option.refuse(args, '--query', others)
    if (args.add or args.enable) and not (args.cloud or args.snapshot):
        raise exceptions.Error('with --query, --add and --enable need --cloud')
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
    if args.formatter in command.STRUCTURED:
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

"""``rp-weigher explain``"""

import argparse
import contextlib
import dataclasses
import logging
from typing import Any

from cliff import lister

from rp_weigher import exceptions
from rp_weigher.cli import arguments
from rp_weigher.cli import output
from rp_weigher.clients import placement
from rp_weigher.clients import sign_in
from rp_weigher.cloud.data import Flavor
from rp_weigher.conf import nova_conf
from rp_weigher.explain import live_details
from rp_weigher.explain import past
from rp_weigher.explain import request
from rp_weigher.explain import result
from rp_weigher.explain import table
from rp_weigher.explain.query import read
from rp_weigher.explain.query import run
from rp_weigher.sandbox.nova import offline
from rp_weigher.scoring import model
from rp_weigher.scoring.specs import hints

LOG = logging.getLogger(__name__)

_LIMIT = 10
_SERVER_OPTIONS = (
    'config_file flavor vcpus ram disk property device_group '
    'availability_zone project_id boot_from_volume mix hint '
    'group_policy member server port'
)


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
        _add_server_options(parser.add_argument_group('the server'))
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
            "the scheduler's log, for --request-id or --mix: text or JSON, "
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
        if args.query is not None:
            _refuse(args, '--query', _SERVER_OPTIONS)
            _refuse(args, '--query', 'request_id records host from_database')
            return output.as_text(args.formatter, *_candidates(args))
        if args.request_id is not None:
            _refuse(
                args,
                '--request-id',
                f'{_SERVER_OPTIONS} snapshot cloud from_database',
            )
            explanations = _recorded(args)
        else:
            if not args.mix:
                _refuse(args, 'a flavor', 'records')
            explanations = [_replayed(args)]
        if not args.host:
            explanations = [table.cut(e, args.limit) for e in explanations]
        for note in dict.fromkeys(n for e in explanations for n in e.notes):
            LOG.warning('%s', output.printable(note))
        if args.formatter in output.STRUCTURED:
            laid_out = table.structured(explanations)
        else:
            laid_out = table.flat(explanations, args.formatter == 'table')
        return output.as_text(args.formatter, *laid_out)


def _add_server_options(group: argparse._ArgumentGroup) -> None:
    arguments.add_files(
        group,
        '--config-file',
        "the scheduler's nova.conf, or a directory of *.conf",
    )
    group.add_argument(
        '--server',
        metavar='UUID',
        help='ask as this server of the cloud did; the options below change '
        'its request',
    )
    group.add_argument(
        '--port',
        action='append',
        default=[],
        metavar='UUID',
        help='with --server and a live cloud: a port that the failed boot was '
        'given; repeatable',
    )
    group.add_argument('--flavor', metavar='NAME', help="one of the cloud's")
    for name, unit in (('vcpus', 'N'), ('ram', 'MIB'), ('disk', 'GIB')):
        group.add_argument(
            f'--{name}',
            type=arguments.whole(),
            metavar=unit,
            help="instead of the flavor's, or with no flavor",
        )
    group.add_argument(
        '--property',
        action='append',
        default=[],
        metavar='KEY=VALUE',
        help="an extra spec, on top of the flavor's; repeatable",
    )
    group.add_argument(
        '--device-group',
        action='append',
        default=[],
        metavar='GROUP',
        help='a group of the Cyborg device profile, such as '
        'resources:FPGA=1,trait:CUSTOM_X=required; repeatable',
    )
    group.add_argument(
        '--availability-zone', metavar='ZONE', help='boot in this zone'
    )
    group.add_argument(
        '--project-id', metavar='ID', help='boot in this project'
    )
    group.add_argument(
        '--boot-from-volume',
        action='store_true',
        help="do not count the flavor's root disk",
    )
    group.add_argument(
        '--hint',
        action='append',
        default=[],
        metavar='KEY=VALUE',
        help='a scheduler hint; repeatable',
    )
    group.add_argument(
        '--group-policy',
        choices=model.GROUP_POLICIES,
        help='boot in a server group of this policy',
    )
    group.add_argument(
        '--member',
        action='append',
        default=[],
        metavar='HOST',
        help='the group already has a server on this host; repeatable',
    )
    group.add_argument(
        '--mix',
        metavar='ID',
        help='for defragment: the mix that a decision names, from --records',
    )


def _refuse(args: argparse.Namespace, mode: str, names: str) -> None:
    for name in names.split():
        if getattr(args, name):
            raise exceptions.Error(
                f'--{name.replace("_", "-")} does not go with {mode}: leave '
                f'one out'
            )


def _replayed(args: argparse.Namespace) -> result.Explanation:
    if 0 in (args.vcpus, args.ram) or not (
        args.server or args.flavor or (args.vcpus and args.ram)
    ):
        raise exceptions.Error(
            'say what to explain: give --flavor, or --vcpus and --ram of 1 or '
            'more; or else --server, --request-id or --query'
        )
    if not args.config_file:
        raise exceptions.Error(
            "give --config-file, with the scheduler's nova.conf"
        )
    conf = nova_conf.NovaConf(args.config_file)
    if args.mix and not args.records:
        raise exceptions.Error(
            "--mix needs --records, with the scheduler's log"
        )
    mix = past.find_mix(args.mix, args.records) if args.mix else None
    if args.member and not args.group_policy:
        raise exceptions.Error('--member needs --group-policy')
    with exceptions.naming('--hint'):
        given_hints = [hints.parse_pair(text) for text in args.hint]
    groups = [request.device_group(text) for text in args.device_group]
    offline.require_sim_extra('nova', 'placement')
    is_live = not (args.cloud or args.snapshot or args.from_database)
    if args.port and not (args.server and is_live):
        raise exceptions.Error('--port needs --server, and --os-cloud')
    # A hint can name a server or a group.
    cloud = arguments.cloud(args, with_servers=bool(args.server or args.hint))
    sizes = {'vcpus': args.vcpus, 'ram_mb': args.ram, 'disk_gb': args.disk}
    existing = request.find_server(cloud, args.server) if args.server else None
    notes: list[str] = []
    if existing and is_live:
        nova = sign_in.connect(args.os_cloud)[1]
        existing, notes = live_details.complete(existing, nova, args.port)
    base = existing.flavor if existing else None
    server = request.ExplainedServer(
        request.flavor(cloud, args.flavor, sizes, args.property, base),
        groups,
        args.availability_zone,
        args.project_id,
        args.boot_from_volume,
        given_hints,
        args.group_policy,
        args.member,
        existing,
    )
    from rp_weigher.explain import replay

    explanation = replay.explain(cloud, conf, server, args.host, mix)
    explanation.notes += notes
    return explanation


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


def _candidates(args: argparse.Namespace) -> table.Table:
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
    for note in notes:
        LOG.warning('%s', note)
    columns = ['Root', 'Groups', 'Allocations']
    if args.formatter in output.STRUCTURED:
        return columns, [list(match) for match in matches]
    separator = '\n' if args.formatter == 'table' else '; '
    return columns, [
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

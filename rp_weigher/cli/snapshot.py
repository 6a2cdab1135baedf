"""``rp-weigher snapshot``"""

import argparse
from collections.abc import Sequence
import datetime
from typing import Any

from cliff import show

from rp_weigher import files
from rp_weigher.cli import arguments
from rp_weigher.clients import sign_in
from rp_weigher.cloud import anonymize
from rp_weigher.cloud import capture
from rp_weigher.cloud import snapshot


class Snapshot(show.ShowOne):
    """Save a cloud's providers, hosts, aggregates and flavors in one file.

    It only reads from the cloud.
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument('file', help='the JSON file to write')
        arguments.add_live_cloud(parser)
        parser.add_argument(
            '--anonymize',
            action='store_true',
            help='replace the names and UUIDs of hosts, providers, '
            'aggregates, zones, projects and flavors',
        )
        parser.add_argument(
            '--concurrency',
            type=arguments.whole(1, capture.MAX_CONCURRENCY),
            default=capture.CONCURRENCY,
            metavar='N',
            help=f'requests at a time, 1 to {capture.MAX_CONCURRENCY} '
            f'(default: %(default)s)',
        )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[Sequence[str], Sequence[Any]]:
        now = datetime.datetime.now(datetime.timezone.utc).isoformat(
            timespec='seconds'
        )
        with files.writing(parsed_args.file, private=True) as file:
            cloud = capture.cloud(
                *sign_in.connect(parsed_args.os_cloud), parsed_args.concurrency
            )
            if parsed_args.anonymize:
                cloud = anonymize.cloud(cloud)
            file.write(snapshot.dumps(cloud, now))
        summary = {
            'file': parsed_args.file,
            'taken_at': now,
            'hosts': len(cloud.hosts),
            'providers': len(cloud.providers),
            'aggregates': len(cloud.aggregates),
            'flavors': len(cloud.flavors),
        }
        return list(summary), list(summary.values())

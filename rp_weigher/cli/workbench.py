"""What ``capacity`` and ``plan`` share: their cloud and their nova.conf."""

import argparse
from collections.abc import Iterator
import contextlib
from typing import TYPE_CHECKING

from rp_weigher.cli import arguments
from rp_weigher.cli import load_from
from rp_weigher.conf import nova_conf
from rp_weigher.sandbox import progress
from rp_weigher.sandbox.nova import offline

if TYPE_CHECKING:
    from rp_weigher.sandbox.workbench import Workbench


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_cloud(parser)
    arguments.add_files(
        parser,
        '--config-file',
        "the scheduler's nova.conf, or a directory of *.conf",
    )
    load_from.add_argument(parser)


def add_request(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--project-id',
        metavar='ID',
        help='count for this project (default: one with no hosts of its own)',
    )
    parser.add_argument(
        '--boot-from-volume',
        action='store_true',
        help="count servers whose root disk is a volume, not the flavor's",
    )


@contextlib.contextmanager
def opened(
    args: argparse.Namespace,
    with_servers: bool = True,
    since: float | None = None,
) -> Iterator['Workbench']:
    conf = nova_conf.NovaConf(args.config_file)
    offline.require_sim_extra('nova', 'placement', 'numpy')
    with progress.shown('Working'):
        cloud = arguments.cloud(args, with_servers, since)
        from rp_weigher.sandbox import workbench

        with workbench.opened(cloud, conf) as bench:
            yield bench

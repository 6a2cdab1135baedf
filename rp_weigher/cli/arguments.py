"""The command-line options that several commands have."""

import argparse
from collections.abc import Callable
import contextlib
import importlib.util
import logging

from rp_weigher import exceptions
from rp_weigher.cli import load_from
from rp_weigher.clients import sign_in
from rp_weigher.cloud import additions
from rp_weigher.cloud import capture
from rp_weigher.cloud import capture_placement
from rp_weigher.cloud import loader
from rp_weigher.cloud import snapshot
from rp_weigher.cloud.data import MAX_UNIT, Cloud
from rp_weigher.sandbox.nova import offline

LOG = logging.getLogger(__name__)


def whole(low: int = 0, high: int = MAX_UNIT) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(
                f'use a whole number from {low} to {high}'
            )
        return int(text)

    return parse


def number(low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if low <= float(text) <= high:
                return float(text)
        raise argparse.ArgumentTypeError(
            f'use a number from {low:g} to {high:g}'
        )

    return parse


def add_files(
    parser: argparse._ActionsContainer,
    flag: str,
    text: str,
    required: bool = False,
) -> None:
    parser.add_argument(
        flag,
        action='append',
        default=[],
        metavar='FILE',
        help=f'{text}; repeatable',
        required=required,
    )


class OneFile(argparse.Action):
    """argparse would drop all but the last in silence."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if (earlier := getattr(namespace, self.dest)) not in (None, values):
            LOG.warning(
                '%s takes one file, so %r is not read.', option_string, earlier
            )
        setattr(namespace, self.dest, values)


def refuse(args: argparse.Namespace, mode: str, names: str) -> None:
    """Raises Error if one of these options is given."""
    for name in names.split():
        if getattr(args, name):
            raise exceptions.Error(
                f'--{name.replace("_", "-")} does not go with {mode}: leave '
                f'one out'
            )


def require_metrics_extra(args: argparse.Namespace) -> None:
    if args.prometheus and not importlib.util.find_spec('prometheus_client'):
        raise exceptions.Error(
            '--prometheus needs prometheus_client: install the "metrics" '
            'extra, with pip install ".[metrics]" in the source tree'
        )


def add_cloud_file(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        '--cloud',
        action=OneFile,
        metavar='FILE',
        help='a snapshot, or a description in a .yaml file',
    )


def add_live_cloud(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        '--os-cloud',
        metavar='NAME',
        help='a cloud in clouds.yaml (default: OS_CLOUD, or else the other '
        'OS_* variables)',
    )


def add_database(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        '--from-database',
        action='store_true',
        help='read the live cloud from the databases that --config-file '
        'names, with the NUMA nodes and PCI devices that no API shows',
    )


def add_cloud(parser: argparse.ArgumentParser) -> argparse._ActionsContainer:
    """A live cloud or a file. Returns the group, for further choices.

    The command must also have ``--config-file``.
    """
    group = parser.add_mutually_exclusive_group()
    add_live_cloud(group)
    add_database(group)
    add_cloud_file(group)
    group.add_argument(
        '--snapshot',
        action=OneFile,
        metavar='FILE',
        help='a snapshot, whatever its name',
    )
    add_additions(parser)
    return group


def add_additions(parser: argparse._ActionsContainer) -> None:
    add_files(
        parser, '--add', 'a description whose hosts and flavors join the cloud'
    )
    parser.add_argument(
        '--enable',
        action='append',
        default=[],
        metavar='HOST_OR_AGGREGATE',
        help='count these disabled hosts, such as a reserve, as enabled; '
        'repeatable',
    )


def extended(cloud: Cloud, args: argparse.Namespace) -> Cloud:
    """As the options of add_additions say."""
    additions.add(cloud, args.add)
    return additions.enable(cloud, args.enable)


def cloud_from_file(args: argparse.Namespace) -> Cloud | None:
    """None if the options mean a live cloud."""
    if args.snapshot is not None:
        return extended(snapshot.load(args.snapshot), args)
    if args.cloud is not None:
        return extended(loader.load(args.cloud), args)
    return None


def cloud(
    args: argparse.Namespace,
    with_servers: bool = True,
    since: float | None = None,
) -> Cloud:
    """The one that the options of add_cloud name.

    A live cloud is read much sooner without its servers.
    """
    if found := cloud_from_file(args):
        return _with_load(found, args)
    return extended(live_cloud(args, with_servers, since=since), args)


def _with_load(cloud: Cloud, args: argparse.Namespace) -> Cloud:
    if path := getattr(args, 'load_from', None):
        load_from.add_to(cloud, path)
    return cloud


def live_cloud(
    args: argparse.Namespace,
    with_servers: bool = True,
    concurrency: int = capture_placement.CONCURRENCY,
    since: float | None = None,
) -> Cloud:
    if not args.from_database:
        services = sign_in.connect(args.os_cloud)
        found = capture.cloud(*services, concurrency, with_servers, since)
        return _with_load(found, args)
    if not args.config_file:
        raise exceptions.Error(
            "--from-database needs --config-file, with the scheduler's "
            'nova.conf'
        )
    offline.require_sim_extra('nova')
    from rp_weigher.databases import capture as from_database

    found = from_database.cloud(
        args.config_file, concurrency, with_servers, since
    )
    return _with_load(found, args)

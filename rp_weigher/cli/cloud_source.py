"""The options that say which cloud a command looks at."""

import argparse

from rp_weigher.cloud import loader
from rp_weigher.cloud import snapshot
from rp_weigher.cloud.data import Cloud


def add_file_option(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        '--cloud',
        metavar='FILE',
        help='a snapshot, or a description in a .yaml file',
    )


def add_live_option(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        '--os-cloud',
        metavar='NAME',
        help='a cloud in clouds.yaml (default: OS_CLOUD, or else the other '
        'OS_* variables)',
    )


def add_options(parser: argparse.ArgumentParser) -> argparse._ActionsContainer:
    """A live cloud or a file. Returns the group, for further choices."""
    group = parser.add_mutually_exclusive_group()
    add_live_option(group)
    add_file_option(group)
    group.add_argument(
        '--snapshot', metavar='FILE', help='a snapshot, whatever its name'
    )
    return group


def from_file(args: argparse.Namespace) -> Cloud | None:
    """None if the options mean a live cloud."""
    if args.snapshot is not None:
        return snapshot.load(args.snapshot)
    return None if args.cloud is None else loader.load(args.cloud)

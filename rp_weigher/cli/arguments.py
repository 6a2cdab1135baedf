"""The command-line options that several commands have."""

import argparse
from collections.abc import Callable

from rp_weigher.cloud import loader
from rp_weigher.cloud import snapshot
from rp_weigher.cloud.data import MAX_UNIT, Cloud


def whole(low: int = 0, high: int = MAX_UNIT) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(
                f'use a whole number from {low} to {high}'
            )
        return int(text)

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


def add_cloud_file(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        '--cloud',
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


def add_cloud(parser: argparse.ArgumentParser) -> argparse._ActionsContainer:
    """A live cloud or a file. Returns the group, for further choices."""
    group = parser.add_mutually_exclusive_group()
    add_live_cloud(group)
    add_cloud_file(group)
    group.add_argument(
        '--snapshot', metavar='FILE', help='a snapshot, whatever its name'
    )
    return group


def cloud_from_file(args: argparse.Namespace) -> Cloud | None:
    """None if the options mean a live cloud."""
    if args.snapshot is not None:
        return snapshot.load(args.snapshot)
    return None if args.cloud is None else loader.load(args.cloud)

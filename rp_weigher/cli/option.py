"""The kinds of command-line option. Each adds itself to a parser."""

import argparse
from collections.abc import Callable
import contextlib
import logging
from typing import Any

from rp_weigher import exceptions
from rp_weigher.cloud.data import MAX_UNIT

LOG = logging.getLogger(__name__)

Option = Callable[[argparse._ActionsContainer], object]


def switch(flag: str, text: str) -> Option:
    return lambda to: to.add_argument(flag, action='store_true', help=text)


def value(usage: str, text: str, **details: Any) -> Option:
    """``usage`` is such as ``--save FILE``; ``details`` are argparse's."""
    flag, _, metavar = usage.partition(' ')
    if details.get('default') not in (None, []):
        text += ' (default: %(default)s)'
    return lambda to: to.add_argument(
        flag, metavar=metavar or None, help=text, **details
    )


def repeated(usage: str, text: str, **details: Any) -> Option:
    text += '; repeatable'
    return value(usage, text, action='append', default=[], **details)


def whole(
    usage: str,
    text: str,
    low: int = 0,
    high: int = MAX_UNIT,
    default: int | None = None,
) -> Option:
    return value(
        usage, text, type=lambda s: parse_whole(s, low, high), default=default
    )


def parse_whole(text: str, low: int, high: int) -> int:
    if not text.isdecimal() or not low <= int(text) <= high:
        raise argparse.ArgumentTypeError(
            f'use a whole number from {low} to {high}'
        )
    return int(text)


def number(
    usage: str, text: str, low: float, high: float, **details: Any
) -> Option:
    def parse(given: str) -> float:
        with contextlib.suppress(ValueError):
            if low <= float(given) <= high:
                return float(given)
        raise argparse.ArgumentTypeError(
            f'use a number from {low:g} to {high:g}'
        )

    return value(usage, text, type=parse, **details)


def one_of(*options: Option, required: bool = False) -> Option:
    return lambda to: add(
        to.add_mutually_exclusive_group(required=required), *options
    )


def section(title: str, *options: Option) -> Option:
    return lambda to: add(to.add_argument_group(title), *options)


def add(parser: argparse._ActionsContainer, *options: Option) -> None:
    for each in options:
        each(parser)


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

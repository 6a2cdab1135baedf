"""What all commands do alike: take options, print safely, and exit.

The names that a cloud's users chose must not act as anything else.
"""

import argparse
from collections.abc import Iterable, Sequence
import logging
from typing import Any, TextIO

from cliff import command
from cliff import lister

from rp_weigher import exceptions
from rp_weigher.cli import option

Table = tuple[Sequence[str], Sequence[Sequence[Any]]]

STRUCTURED = ('json', 'yaml')


class Command(command.Command):
    options: Sequence[option.Option] = ()
    # Set it to exit with 1, though there is a result to show.
    has_failed = False

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        option.add(parser, *self.options)
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        super().run(parsed_args)
        return int(self.has_failed)

    def say(self, *lines: str, to: TextIO | None = None) -> None:
        """By default on standard error, after all that has been printed."""
        self.app.stdout.flush()
        for line in map(exceptions.printable, lines):
            print(line, file=to or self.app.stderr, flush=True)

    def hush_warnings(self, but: logging.Logger | None = None) -> None:
        """Stock Nova's complaints are part of a comparison, not a fault."""
        if not self.app_args or self.app_args.verbose_level <= 1:
            logging.getLogger().setLevel(logging.ERROR)
            if but:
                but.setLevel(logging.WARNING)


class Lister(Command, lister.Lister):
    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Any, data: Any
    ) -> int:
        form = parsed_args.formatter
        rows = [tuple(_as_text(cell, form) for cell in row) for row in data]
        return super().produce_output(parsed_args, column_names, rows)


def warn(log: logging.Logger, notes: Iterable[str]) -> None:
    for note in notes:
        log.warning('%s', exceptions.printable(note))


def _as_text(value: Any, formatter: str) -> Any:
    """No terminal escapes, and in CSV no spreadsheet formulas."""
    if formatter in STRUCTURED or not isinstance(value, str):
        return value
    text = '\n'.join(map(exceptions.printable, value.split('\n')))
    is_formula = text.lstrip().startswith(('=', '+', '-', '@'))
    return f"'{text}" if formatter == 'csv' and is_formula else text

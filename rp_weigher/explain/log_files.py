"""Reads a scheduler's log, as its logger, Docker or journald wrote it."""

import bz2
from collections.abc import Iterator
import contextlib
import gzip
import json
import lzma
import os
import re
import sys
from typing import Any
import zlib

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.documents import schema
from rp_weigher.records import decision_records

# A longer line is read in pieces, and so is never taken for a record.
MAX_LINE = 1024 * 1024
# Such as use_json, inside Docker's JSON, inside a shipper's.
MAX_WRAPPINGS = 3

_OPENERS: dict[str, Any] = {
    '.gz': gzip.open,
    '.xz': lzma.open,
    '.bz2': bz2.open,
}
_DOCKER = '{"log":'
_JOURNAL = re.compile(r'"MESSAGE" ?: ?(null|\[)')
_TIME = re.compile(r'(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)')
_DECODE = json.JSONDecoder().raw_decode


class LogFile:
    """Iterating gives each message, with the number of its line."""

    def __init__(self, path: str) -> None:
        self.path = path
        # Why some messages could not be read, if that is so.
        self.problem = ''

    def __iter__(self) -> Iterator[tuple[int, str]]:
        start = ''
        for number, line in self._lines():
            if line.startswith(_DOCKER):
                # Docker cuts a message into entries of 16 KiB.
                line = start + _docker_message(line)
                start = ''
                if not line.endswith('\n') and len(line) < MAX_LINE:
                    start = line
                    continue
            elif match := _JOURNAL.search(line):
                line = self._journal_message(line, match.start(1))
            elif '\0' in line:
                self.problem = (
                    f'{self.path} is not UTF-8 text: give text, or a name '
                    f'that ends in {", ".join(_OPENERS)}; for other kinds, '
                    f'pipe the text to --records -'
                )
            yield number, line
        if start:
            yield number, start

    def _lines(self) -> Iterator[tuple[int, str]]:
        path = self.path
        opener = _OPENERS.get(os.path.splitext(path)[1].lower(), open)
        try:
            with (
                files.explaining('read', path),
                contextlib.nullcontext(sys.stdin.buffer)
                if path == '-'
                else opener(path, 'rb') as file,
            ):
                number = 1
                while data := file.readline(MAX_LINE):
                    for line in data.splitlines(keepends=True):
                        yield number, line.decode('utf-8-sig', 'replace')
                        number += line.endswith((b'\n', b'\r'))
        except (EOFError, zlib.error, lzma.LZMAError) as error:
            raise exceptions.Error(f'cannot read {path}: {error}') from None

    def _journal_message(self, line: str, start: int) -> str:
        """One with colours is a list of bytes, and a long one is null."""
        try:
            data = bytes(_DECODE(line, start)[0])
        except (ValueError, TypeError, RecursionError):
            self.problem = (
                f'journalctl left long or coloured messages out of '
                f'{self.path}: run it with "--all -o json", or with "-o cat"'
            )
            return line
        return data.decode('utf-8', 'replace')


def record_at(text: str, place: str) -> decision_records.Record:
    """Raises ValueError if it is damaged, and Error if we cannot read it."""
    record: decision_records.Record = _json_at(text)
    with exceptions.naming(place):
        schema.refuse_newer(
            record, 'decision record', decision_records.VERSION
        )
        schema.refuse_numeric_date(record, 'time')
    return record


def _json_at(text: str) -> Any:
    """The object that the text starts with, even from inside JSON strings.

    Raises ValueError.
    """
    try:
        for _ in range(MAX_WRAPPINGS):
            if text.startswith('{\\'):
                text = _DECODE(f'"{text}')[0]
        return _DECODE(text)[0]
    except RecursionError:
        raise ValueError('it is nested too deeply') from None


def time_in(text: str) -> str | None:
    """The first that a line's prefix has, in the logger's own time zone."""
    found = _TIME.search(text)
    return f'{found[1]}T{found[2]}' if found else None


def _docker_message(line: str) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(message := _DECODE(line)[0]['log'], str):
            return message
    return line

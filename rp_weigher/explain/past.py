"""Finds a request's decision records in the scheduler's log."""

from collections.abc import Iterator, Sequence
import contextlib
import gzip
import json
import sys
from typing import Any
import zlib

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.documents import schema
from rp_weigher.explain import result
from rp_weigher.records import decision_records
from rp_weigher.records import mix_records
from rp_weigher.scoring import mixes

# A longer line is read in pieces, and so is never taken for a record.
MAX_LINE = 1024 * 1024

NOT_RECORDED = (
    'it is not in the record: it ranked lower, or Placement or a filter left '
    'it out'
)

_OPTIONAL_TEXT = schema.or_null(schema.TEXT)
_HOST = schema.record(
    host=schema.TEXT,
    weight=schema.or_null(schema.NUMBER),
    terms=schema.map_of(schema.NUMBER),
    reasons=schema.map_of(schema.TEXT),
    devices=schema.map_of(schema.map_of(schema.whole())),
)
_RECORD = schema.record(
    version={'const': 1},
    request_id=_OPTIONAL_TEXT,
    instance=_OPTIONAL_TEXT,
    decided_by=_OPTIONAL_TEXT,
    hosts=schema.list_of(_HOST),
    hosts_ranked=schema.whole(),
    removed=schema.map_of(schema.list_of(schema.TEXT)),
    hosts_removed=schema.whole(),
)


def explain(wanted: str, paths: Sequence[str]) -> list[result.Explanation]:
    """One for each decision about a request ID, or a server's UUID."""
    wanted = wanted.strip().lower()
    found: dict[str, decision_records.Record] = {}
    damaged = []
    for path in paths:
        for number, line in _lines(path):
            if decision_records.MARKER in line and wanted in line:
                place = f'{path}, line {number}'
                record = _parse(line, place)
                if record is None:
                    damaged.append(
                        f'{place}: the decision record is cut short or '
                        f'damaged; check the limit on the length of log lines'
                    )
                elif _is_about(record, wanted):
                    # The same line may be in a log and in a copy of it.
                    found[json.dumps(record)] = record
    if not found:
        raise exceptions.Error(
            damaged[0]
            if damaged
            else f'no decision record for {wanted!r} in {", ".join(paths)}: '
            f'give the log of every scheduler, in UTF-8, and check that '
            f'[filter_scheduler] resource_provider_decision_records was true'
        )
    explanations = [_explanation(record) for record in found.values()]
    explanations[0].notes += damaged
    return explanations


def find_mix(wanted: str, paths: Sequence[str]) -> mixes.Mix:
    """By the ID that the reasons of ``defragment`` give."""
    start = f'{mix_records.MARKER}{wanted.strip().lower()} '
    problem = (
        f'no mix {wanted!r} in {", ".join(paths)}: give the log that has the '
        f'decision, and the hour before it, in UTF-8'
    )
    for path in paths:
        for number, line in _lines(path):
            if start in line:
                try:
                    return mix_records.from_line(line)
                except ValueError as error:
                    problem = f'{path}, line {number}: {error}'
    raise exceptions.Error(problem)


def _is_about(record: decision_records.Record, wanted: str) -> bool:
    return record['instance'] == wanted or (
        record['request_id'] in (wanted, f'req-{wanted}')
    )


def _lines(path: str) -> Iterator[tuple[int, str]]:
    opener: Any = gzip.open if path.endswith('.gz') else open
    try:
        with (
            files.explaining('read', path),
            contextlib.nullcontext(sys.stdin.buffer)
            if path == '-'
            else opener(path, 'rb') as file,
        ):
            number = 1
            while data := file.readline(MAX_LINE):
                yield number, data.decode('utf-8', 'replace')
                number += data.endswith(b'\n')
    except (EOFError, zlib.error) as error:
        raise exceptions.Error(f'cannot read {path}: {error}') from None


def _parse(line: str, place: str) -> decision_records.Record | None:
    text = line.partition(decision_records.MARKER)[2]
    decode = json.JSONDecoder().raw_decode
    try:
        # With use_json, or from "journalctl -o json", it is inside a string.
        if text.startswith('{\\"'):
            text = decode(f'"{text}')[0]
        record: decision_records.Record = decode(text)[0]
    except (ValueError, RecursionError):
        return None
    with exceptions.naming(place):
        schema.refuse_newer(
            record, 'decision record', decision_records.VERSION
        )
    try:
        schema.check(record, _RECORD)
    except ValueError:
        return None
    return record


def _explanation(record: decision_records.Record) -> result.Explanation:
    rows = [
        result.Row(
            host['host'],
            host['weight'],
            host['terms'],
            host['reasons'],
            host['devices'],
        )
        for host in record['hosts']
    ]
    result.rank(rows, record['decided_by'])
    removed = [
        result.Row(host, why=cause)
        for cause, hosts in record['removed'].items()
        for host in hosts
    ]
    notes = [] if rows else ['No valid host.']
    for kind, listed in (('ranked', rows), ('removed', removed)):
        if (total := record[f'hosts_{kind}']) > len(listed):
            notes.append(
                f'The record holds {len(listed)} of {total} {kind} hosts.'
            )
    return result.Explanation(rows + removed, notes, record['instance'])

"""Sums up the decision records of whole logs, in bounded memory."""

import collections
from collections.abc import Sequence
from typing import Any

from rp_weigher import exceptions
from rp_weigher.explain import log_files
from rp_weigher.explain import table
from rp_weigher.records import decision_records
from rp_weigher.records.decision_records import Record

COLUMNS = ['Outcome', 'Flavor', 'Operation', 'Cause', 'Count', 'Examples']
PLACED, REFUSED, DISAGREED = 'placed', 'refused', 'disagreed'
MAX_EXAMPLES, MAX_ROWS = 3, 10_000
# A record that is among the last so many is not counted again.
_REMEMBERED = 4096
_UNKNOWN, _OTHER = '(not recorded)', '(others)'

_Key = tuple[str, str, str, str]


class Summary:
    """Raises Error."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._counts = collections.Counter[_Key]()
        self._examples = collections.defaultdict[_Key, list[str]](list)
        self._recent: dict[tuple[Any, ...], None] = {}
        self._times: list[str] = []
        self._problems: list[str] = []
        self._damaged = self._shadowed = 0
        # By rule: what we would have done instead, the first time.
        self._instead: dict[str, str] = {}
        for path in paths:
            self._read(log_files.LogFile(path))
        if not self._counts:
            raise exceptions.Error(
                next(iter(self._problems), None)
                or f'no decision record in {", ".join(paths)}: give the log '
                f'of every scheduler, and check that '
                f'{decision_records.OPTION} was true'
            )

    def table(self, is_structured: bool, separator: str) -> table.Table:
        order = [PLACED, REFUSED, DISAGREED].index
        keys = sorted(
            self._counts, key=lambda k: (order(k[0]), -self._counts[k], k)
        )
        shown = list if is_structured else separator.join
        return COLUMNS, [
            [*key, self._counts[key], shown(self._examples[key])]
            for key in keys
        ]

    def notes(self) -> list[str]:
        totals = collections.Counter[str]()
        for (outcome, *_), count in self._counts.items():
            totals[outcome] += count
        placed, differed = totals[PLACED], totals[DISAGREED]
        span = ' from {} to {}'.format(*self._times) if self._times else ''
        notes = [
            f'Servers placed{span}: {placed}, of which {self._shadowed} in '
            f'shadow mode. Requests refused: {totals[REFUSED]}.'
        ]
        if placed:
            notes.append(
                f'rp-weigher and Nova disagreed on {differed} of those '
                f'servers ({differed / placed:.1%}).'
            )
        notes += self._instead.values()
        if self._damaged:
            notes.append(
                f'Records that are cut short or damaged, and not counted: '
                f'{self._damaged}.'
            )
        return notes + self._problems

    def _read(self, log: log_files.LogFile) -> None:
        for number, line in log:
            before, is_record, text = line.partition(decision_records.MARKER)
            if not is_record:
                continue
            # A schema would take ten times as long as all the rest.
            try:
                place = f'{log.path}, line {number}'
                record = log_files.record_at(text, place)
                self._add(
                    record, record.get('time') or log_files.time_in(before)
                )
            except (ValueError, LookupError, TypeError, AttributeError):
                self._damaged += 1
        self._problems += filter(None, [log.problem])

    def _add(self, record: Record, time: str | None) -> None:
        request, refusal = record['request_id'], record.get('refusal')
        # A large refusal has several records, and a log may be given twice.
        identity = request, record['instance'], time, bool(refusal)
        if identity in self._recent:
            return
        flavor = str(record.get('flavor') or _UNKNOWN)
        operation = str(record.get('operation') or _UNKNOWN)
        example = str(request or record['instance'])
        if refusal:
            cause = decision_records.stage(refusal['stages'][-1]).describe()
            self._count((REFUSED, flavor, operation, cause), example)
        else:
            rule = self._disagreement(record, example)
            self._count((PLACED, flavor, operation, ''), example)
            if rule:
                self._count((DISAGREED, flavor, operation, rule), example)
        self._recent[identity] = None
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]
        if isinstance(time, str):
            self._times = [
                min([time, *self._times]),
                max([time, *self._times]),
            ]

    def _disagreement(self, record: Record, example: str) -> str | None:
        """The rule that made our choice differ from Nova's, if one did."""
        if not (shadow := record.get('shadow')):
            return (
                str(record['decided_by']) if record.get('disagrees') else None
            )
        rule = str(shadow['decided_by']) if shadow['differs'] else None
        if (
            rule
            and rule not in self._instead
            and len(self._instead) < MAX_EXAMPLES
        ):
            words = decision_records.shadow_in_words(shadow)
            self._instead[rule] = f'For example, in {example}, {words}.'
        self._shadowed += 1
        return rule

    def _count(self, key: _Key, example: str) -> None:
        if key not in self._counts and len(self._counts) >= MAX_ROWS:
            key = key[0], _OTHER, _OTHER, _OTHER
        self._counts[key] += 1
        examples = self._examples[key]
        if len(examples) < MAX_EXAMPLES and example not in examples:
            examples.append(example)

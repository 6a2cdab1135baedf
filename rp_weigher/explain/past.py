"""Finds a request's decision records in the scheduler's log."""

from collections.abc import Sequence
import json
import re

from rp_weigher import exceptions
from rp_weigher.documents import schema
from rp_weigher.explain import log_files
from rp_weigher.explain import operations
from rp_weigher.explain import result
from rp_weigher.records import decision_records
from rp_weigher.records import mix_records
from rp_weigher.records.decision_records import OPTION
from rp_weigher.records.decision_records import Record
from rp_weigher.scoring import mixes
from rp_weigher.scoring.results import decision
from rp_weigher.scoring.results import refusal

# How the scheduler's lines about a server read, with records on or off.
_PLAIN_LINES = ' goes to ', ': no valid host; '
_NAMELESS = re.compile(r'"instance\\*":null')

NOT_RECORDED = (
    'it is not in the record: it ranked lower, or Placement or a filter left '
    'it out'
)

_OPTIONAL_TEXT = schema.or_null(schema.TEXT)
_HOST = schema.record(
    'host weight terms reasons devices',
    host=schema.TEXT,
    weight=schema.or_null(schema.NUMBER),
    terms=schema.map_of(schema.NUMBER),
    weighers=schema.map_of(schema.NUMBER),
    reasons=schema.map_of(schema.TEXT),
    devices=schema.map_of(schema.map_of(schema.whole())),
)
_STAGE = schema.record(
    cause=schema.TEXT, name=schema.TEXT, hosts=schema.whole()
)
_RECORD = schema.record(
    'version request_id instance decided_by hosts hosts_ranked removed '
    'hosts_removed',
    version={'const': 1},
    request_id=_OPTIONAL_TEXT,
    instance=_OPTIONAL_TEXT,
    decided_by=_OPTIONAL_TEXT,
    hosts=schema.list_of(_HOST),
    hosts_ranked=schema.whole(),
    removed=schema.map_of(schema.list_of(schema.TEXT)),
    hosts_removed=schema.whole(),
    shadow=schema.record(
        decided_by=schema.TEXT,
        hosts=schema.list_of(_HOST, least=1),
        differs=_OPTIONAL_TEXT,
        reasons=schema.list_of(schema.TEXT),
    ),
    servers=schema.list_of(schema.TEXT),
    time=_OPTIONAL_TEXT,
    flavor=_OPTIONAL_TEXT,
    operation=_OPTIONAL_TEXT,
    refusal=schema.record(
        stages=schema.list_of(_STAGE, least=1),
        servers_asked=schema.whole(),
        servers_placed=schema.whole(),
        hard_rules=schema.map_of(schema.TEXT),
    ),
)


def explain(wanted: str, paths: Sequence[str]) -> list[result.Explanation]:
    """One for each decision about a request ID, or a server's UUID."""
    search = _Search(wanted.strip().lower())
    for path in paths:
        search.read(log_files.LogFile(path))
    if not search.found:
        raise exceptions.Error(search.why_none(paths))
    explanations, placed = [], set()
    for record in sorted(search.found.values(), key=lambda r: r['time'] or ''):
        # Older records do not say. A server that has a host is being moved.
        known = 'move' if record['instance'] in placed else 'boot or move'
        explanations.append(_explanation({'operation': known} | record))
        if record['hosts']:
            placed.add(record['instance'])
    explanations[0].notes += search.damaged
    return explanations


class _Search:
    """Also gathers what may say why there is no record."""

    def __init__(self, wanted: str) -> None:
        self.found: dict[str, Record] = {}
        self.damaged: list[str] = []
        self._wanted = wanted
        self._unread: list[str] = []
        self._others = 0
        self._has_nameless = False
        # Where the scheduler speaks of it in a line that is no record.
        self._mention = ''

    def read(self, log: log_files.LogFile) -> None:
        for number, line in log:
            if decision_records.MARKER in line:
                self._others += 1
                self._has_nameless |= _NAMELESS.search(line) is not None
                if self._wanted in line:
                    self._take(line, f'{log.path}, line {number}')
            elif self._wanted in line and any(s in line for s in _PLAIN_LINES):
                self._mention = f'{log.path}, line {number}'
        if log.problem:
            self._unread.append(log.problem)

    def why_none(self, paths: Sequence[str]) -> str:
        if self.damaged:
            return self.damaged[0]
        start = f'no decision record for {self._wanted!r}'
        if self._unread:
            return f'{start}: {self._unread[0]}'
        start += f' in {", ".join(paths)}'
        if self._mention:
            return (
                f"{start}, only the scheduler's own line at {self._mention}: "
                f'read that, and for the next time see that {OPTION} is true '
                f'and that rp_weigher.decisions logs at INFO'
            )
        if not self._others:
            return (
                f'{start}, nor any other: give the log of every scheduler, '
                f'and check that {OPTION} was true'
            )
        advice = (
            f'{start}, among {self._others} other(s): check the ID, and give '
            f'the log of every scheduler, with the rotated ones'
        )
        if self._has_nameless:
            advice += '; some refusals there name only their request ID'
        return advice

    def _take(self, line: str, place: str) -> None:
        wanted = self._wanted
        before, _, text = line.partition(decision_records.MARKER)
        try:
            record = log_files.record_at(text, place)
            schema.check(record, _RECORD)
        except ValueError:
            self.damaged.append(
                f'{place}: the decision record is cut short or damaged; '
                f'check the limit on the length of log lines'
            )
            return
        if wanted in record.pop('servers', ()):
            record['instance'] = wanted
        if record['instance'] == wanted or (
            record['request_id'] in (wanted, f'req-{wanted}')
        ):
            # The same line may be in a log and in a copy of it.
            time = log_files.time_in(before)
            self.found[json.dumps(record)] = {'time': time} | record


def find_mix(wanted: str, paths: Sequence[str]) -> mixes.Mix:
    """By the ID that the reasons of ``defragment`` give."""
    start = f'{mix_records.MARKER}{wanted.strip().lower()} '
    problem = (
        f'no mix {wanted!r} in {", ".join(paths)}: give the log that has the '
        f'decision, and the hour before it, in UTF-8'
    )
    for path in paths:
        log = log_files.LogFile(path)
        for number, line in log:
            if start in line:
                try:
                    return mix_records.from_line(line)
                except ValueError as error:
                    problem = f'{path}, line {number}: {error}'
        problem = log.problem or problem
    raise exceptions.Error(problem)


def _explanation(record: Record) -> result.Explanation:
    rows = _rows(record)
    removed = [
        result.HostRow(host, why=cause)
        for cause, hosts in record['removed'].items()
        for host in hosts
    ]
    notes = [] if rows else ['No valid host.']
    if 'shadow' in record:
        notes.append(decision_records.shadow_note(record['shadow']))
    if 'refusal' in record:
        notes += _refusal_notes(record['refusal'])
    for kind, listed in (('ranked', rows), ('removed', removed)):
        if (total := record[f'hosts_{kind}']) > len(listed):
            notes.append(
                f'The record holds {len(listed)} of {total} {kind} hosts.'
            )
    made = result.Explanation(rows + removed, notes, record['instance'])
    made.operation = operations.Operation(
        record['operation'],
        record['time'],
        record['request_id'],
        flavor=record.get('flavor'),
    )
    return made


def _rows(ranking: Record) -> list[result.HostRow]:
    rows = [
        result.HostRow(
            host['host'],
            host['weight'],
            decision.with_weighers(host['terms'], host.get('weighers', {})),
            host['reasons'],
            host['devices'],
        )
        for host in ranking['hosts']
    ]
    result.rank(rows, ranking['decided_by'])
    return rows


def _refusal_notes(refused: Record) -> list[str]:
    stages = list(map(decision_records.stage, refused['stages']))
    summary = refusal.summary(stages, len(stages))
    notes = [f'{summary[:1].upper()}{summary[1:]}.']
    if stages[-1].cause is refusal.Cause.PLACEMENT and refused['hard_rules']:
        rules = '; '.join(map(' = '.join, refused['hard_rules'].items()))
        notes.append(f'The query may have enforced a hard rule: {rules}.')
    if (asked := refused['servers_asked']) > 1:
        notes.append(
            f'The request was for {asked} servers, all or none, and '
            f'{refused["servers_placed"]} had found a host.'
        )
    return notes

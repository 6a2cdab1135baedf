"""Reads a workload from CSV."""

from collections.abc import Collection, Iterator, Mapping
import csv
import datetime
import io
import logging
import re

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.cloud.data import Cloud
from rp_weigher.scoring.specs import hints
from rp_weigher.simulator import workload

LOG = logging.getLogger(__name__)

MAX_MIB = 128
COLUMNS = (
    'time',
    'flavor',
    'servers',
    'lifetime',
    'host',
    'pressure',
    'group',
    'policy',
    'hints',
)

_SEPARATORS = ',;\t|'
_NUMBER = re.compile(r'\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?')
# Where semicolons separate the columns, a point often marks thousands.
_MAYBE_THOUSANDS = re.compile(r'[1-9][0-9]{0,2}\.[0-9]{3}')


def load(path: str, cloud: Cloud) -> workload.Trace:
    text = files.read(path, MAX_MIB)
    hosts = {host.name for host in cloud.hosts}
    hosts |= {cloud.providers[host.uuid].name for host in cloud.hosts}
    events: list[workload.Event] = []
    dated = set()
    for line, row in _rows(path, text):
        try:
            if len(events) == workload.MAX_REQUESTS:
                raise ValueError(f'use at most {workload.MAX_REQUESTS} rows')
            time = float(len(events))
            if 'time' in row:
                time = _time(row['time'])
                dated.add(not _NUMBER.fullmatch(row['time']))
            if len(dated) > 1:
                raise ValueError('time mixes numbers and dates: use one kind')
            events.append(_event(row, time, cloud.flavors, hosts))
        except ValueError as error:
            raise exceptions.Error(f'{path}, line {line}: {error}') from None
    trace = workload.Trace(events)
    if not trace.requests:
        raise exceptions.Error(f'{path} has no row with a flavor')
    return trace


def _rows(path: str, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """What comes before the header, such as a title, is passed over."""
    lines = io.StringIO(text, newline='')
    for above, line in enumerate(lines, 1):  # noqa: B007
        separator = max(_SEPARATORS, key=line.count)
        header = [
            cell.strip(' "\t\r\n\xa0').lower()
            for cell in line.split(separator)
        ]
        if 'flavor' in header:
            break
    else:
        raise exceptions.Error(
            f'{path} has no header with a "flavor" column; the columns are '
            f'{", ".join(COLUMNS)}'
        )
    reader = csv.reader(
        lines, delimiter=separator, skipinitialspace=True, strict=True
    )
    may_mislead = separator == ';'
    try:
        for name in filter(None, header):
            if name not in COLUMNS:
                raise csv.Error(exceptions.no_such('column', name, COLUMNS))
            if header.count(name) > 1:
                raise csv.Error(f'the column {name!r} is there twice')
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells[len(header) :]):
                raise csv.Error('it has more cells than the header')
            if any(cells):
                cells += [''] * (len(header) - len(cells))
                row = dict(zip(header, cells, strict=False))
                number = above + reader.line_num
                may_mislead = may_mislead and not _warn(path, number, row)
                yield number, row
    except csv.Error as error:
        raise exceptions.Error(
            f'{path}, line {above + reader.line_num}: {error}'
        ) from None


def _warn(path: str, line: int, row: Mapping[str, str]) -> bool:
    """Whether the row has a number that can be read in two ways."""
    for column in ('time', 'lifetime', 'servers'):
        if _MAYBE_THOUSANDS.fullmatch(text := row.get(column, '')):
            LOG.warning(
                '%s, line %d: %s %s is read as %g. If such points mark '
                'thousands, take them out.',
                *(path, line, column, text, float(text)),
            )
            return True
    return False


def _event(
    row: Mapping[str, str],
    time: float,
    flavors: Collection[str],
    hosts: Collection[str],
) -> workload.Event:
    lifetime = _number(row, 'lifetime') if row.get('lifetime') else None
    flavor, host = row['flavor'], row.get('host', '')
    if flavor and not host and not row.get('pressure'):
        servers = _number(row, 'servers') if row.get('servers') else 1
        if servers % 1 or not 1 <= servers <= workload.MAX_SERVERS:
            raise ValueError(
                f'servers is {row["servers"]!r}: use a whole number from 1 '
                f'to {workload.MAX_SERVERS}'
            )
        flavor = _known('flavor', flavor, flavors)
        return workload.Boot(
            time,
            flavor,
            int(servers),
            lifetime,
            _group(row),
            tuple(map(hints.parse_pair, row.get('hints', '').split())),
        )
    if flavor or not host or not row.get('pressure'):
        raise ValueError('give either a flavor, or a host and its pressure')
    trait = workload.pressure_trait(row['pressure'])
    return workload.Pressure(
        time, _known('host', host, hosts), trait, lifetime
    )


def _group(row: Mapping[str, str]) -> workload.Group | None:
    if row.get('group') and not row.get('policy'):
        raise ValueError('give the policy of its group too')
    if not row.get('policy'):
        return None
    policy = workload.group_policy(row['policy'])
    return workload.Group(policy, row.get('group') or None)


def _known(what: str, name: str, known: Collection[str]) -> str:
    if name not in known:
        raise ValueError(exceptions.no_such(what, name, known))
    return name


def _number(row: Mapping[str, str], column: str) -> float:
    if not _NUMBER.fullmatch(row[column]):
        raise ValueError(
            f'{column} is {row[column][:40]!r}: write a number of 0 or more, '
            f'such as 1500 or 2.5'
        )
    return float(row[column])


def _time(text: str) -> float:
    if _NUMBER.fullmatch(text):
        return float(text)
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f'time is {text[:40]!r}: write a number, such as 1500 or 2.5, or '
            f'a date, such as 2025-01-31T14:00:00'
        ) from None
    return moment.replace(
        tzinfo=moment.tzinfo or datetime.timezone.utc
    ).timestamp()

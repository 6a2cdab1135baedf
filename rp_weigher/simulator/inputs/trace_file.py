"""Reads a workload from CSV."""

from collections.abc import Collection, Iterator, Mapping, Sequence
import csv
import difflib
import io
import re

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.cloud.data import Cloud
from rp_weigher.scoring.specs import hints
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs import times
from rp_weigher.simulator.inputs.unknown_flavors import UnknownFlavors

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

# As "openstack server list" names them.
_OTHER_NAMES = {'flavor name': 'flavor', 'created at': 'time'}
# A column this like a missing one is a slip, not another program's column.
_ALIKE = 0.8
_MAX_NAMED = 12
_SEPARATORS = ',;\t|'
# Where commas do not separate the columns, a point often marks thousands.
_MAYBE_THOUSANDS = re.compile(r'[1-9][0-9]{0,2}\.[0-9]{3}')


def load(
    path: str,
    cloud: Cloud,
    skip_unknown: bool = False,
    time_format: str | None = None,
) -> workload.Trace:
    table = _Table(path)
    notes = table.notes()
    if 'time' in table.columns and not time_format:
        time_format, doubt = table.choose_time_format()
        notes += doubt
    hosts = {host.name for host in cloud.hosts}
    hosts |= {cloud.providers[host.uuid].name for host in cloud.hosts}
    flavors = UnknownFlavors(cloud.flavors, skip_unknown)
    events: list[workload.Event] = []
    for number, (line, row) in enumerate(table.rows()):
        try:
            time = float(number)
            if 'time' in row:
                time = times.read(row['time'], time_format or times.NUMBER)
            if row.get('host') or row.get('pressure'):
                events.append(_pressure(row, time, hosts))
            elif flavors.keeps(row['flavor']):
                events.append(_boot(row, time))
        except ValueError as error:
            raise exceptions.Error(f'{path}, line {line}: {error}') from None
    trace = workload.Trace(events, notes + flavors.notes('row(s)'))
    if not trace.requests:
        raise exceptions.Error(f'{path} has no row with a flavor of the cloud')
    return trace


class _Table:
    """What comes before the header, such as a title, is passed over."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file = io.StringIO(files.read(path, MAX_MIB), newline='')
        for above, line in enumerate(self._file, 1):  # noqa: B007
            self._separator = max(_SEPARATORS, key=line.count)
            self._header = [
                ' '.join(cell.strip(' "\t\r\n\xa0').lower().split())
                for cell in line.split(self._separator)
            ]
            if {'flavor', 'flavor name'}.intersection(self._header):
                break
        else:
            raise exceptions.Error(
                f'{path} has no header with a "flavor" column; the columns '
                f'are {", ".join(COLUMNS)}'
            )
        self._above, self._start = above, self._file.tell()
        with exceptions.naming(f'{path}, line {above}'):
            self.columns = _find_columns(self._header)

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each with the number of its line."""
        self._file.seek(self._start)
        reader = csv.reader(
            self._file,
            delimiter=self._separator,
            skipinitialspace=True,
            strict=True,
        )
        width = len(self._header)
        stripped = ([cell.strip() for cell in cells] for cells in reader)
        try:
            for number, cells in enumerate(filter(any, stripped)):
                if number == workload.MAX_REQUESTS:
                    raise csv.Error(f'use at most {number} rows')
                if any(cells[width:]):
                    raise csv.Error('it has more cells than the header')
                cells += [''] * (width - len(cells))
                row = {name: cells[at] for name, at in self.columns.items()}
                yield self._above + reader.line_num, row
        except csv.Error as error:
            raise exceptions.Error(
                f'{self._path}, line {self._above + reader.line_num}: {error}'
            ) from None

    def choose_time_format(self) -> tuple[str, list[str]]:
        """With a note, if the cells can be read in two ways."""
        cells = {line: row['time'] for line, row in self.rows()}
        if not cells:
            return times.NUMBER, []
        form, doubt = times.choose(list(cells.values()))
        note = f'{self._path}, line {min(cells)}: {doubt}'
        return form, [note] if doubt else []

    def notes(self) -> list[str]:
        notes = []
        unread = [
            repr(name[:40])
            for at, name in enumerate(self._header)
            if name and at not in self.columns.values()
        ]
        if unread:
            notes.append(
                f'{self._path}: these columns are not read: '
                f'{", ".join(unread[:_MAX_NAMED])}.'
            )
        if self._separator != ',' and (doubt := self._thousands()):
            notes.append(doubt)
        return notes

    def _thousands(self) -> str | None:
        for line, row in self.rows():
            for column in ('time', 'lifetime', 'servers'):
                if _MAYBE_THOUSANDS.fullmatch(text := row.get(column, '')):
                    return (
                        f'{self._path}, line {line}: {column} {text} is read '
                        f'as {float(text):g}. If such points mark thousands, '
                        f'take them out.'
                    )
        return None


def _find_columns(header: Sequence[str]) -> dict[str, int]:
    """Where each of ours is."""
    found: dict[str, int] = {}
    for at, name in enumerate(header):
        if _OTHER_NAMES.get(name, name) not in header:
            name = _OTHER_NAMES[name]
        if name in COLUMNS and found.setdefault(name, at) != at:
            raise ValueError(f'the column {name!r} is there twice')
    missing = [name for name in COLUMNS if name not in found]
    for name in header:
        if difflib.get_close_matches(name, missing, 1, _ALIKE):
            raise ValueError(exceptions.no_such('column', name, missing))
    if 'pressure' not in found:
        found.pop('host', None)  # it says where a listed server runs
    return found


def _boot(row: Mapping[str, str], time: float) -> workload.Boot:
    servers = _number(row, 'servers')
    if servers is None:
        servers = 1
    if servers % 1 or not 1 <= servers <= workload.MAX_SERVERS:
        raise ValueError(
            f'servers is {row["servers"]!r}: use a whole number from 1 to '
            f'{workload.MAX_SERVERS}'
        )
    return workload.Boot(
        time,
        row['flavor'],
        int(servers),
        _number(row, 'lifetime'),
        _group(row),
        tuple(map(hints.parse_pair, row.get('hints', '').split())),
    )


def _pressure(
    row: Mapping[str, str], time: float, hosts: Collection[str]
) -> workload.Pressure:
    if row['flavor'] or not row.get('host') or not row.get('pressure'):
        raise ValueError('give either a flavor, or a host and its pressure')
    trait = workload.pressure_trait(row['pressure'])
    if row['host'] not in hosts:
        raise ValueError(exceptions.no_such('host', row['host'], hosts))
    return workload.Pressure(
        time, row['host'], trait, _number(row, 'lifetime')
    )


def _group(row: Mapping[str, str]) -> workload.WorkloadGroup | None:
    if row.get('group') and not row.get('policy'):
        raise ValueError('give the policy of its group too')
    if not row.get('policy'):
        return None
    policy = workload.group_policy(row['policy'])
    return workload.WorkloadGroup(policy, row.get('group') or None)


def _number(row: Mapping[str, str], column: str) -> float | None:
    if not row.get(column):
        return None
    if not times.IS_NUMBER(row[column]):
        raise ValueError(
            f'{column} is {row[column][:40]!r}: write a number of 0 or more, '
            f'such as 1500 or 2.5'
        )
    return float(row[column])

"""Reads a workload from CSV."""

from collections.abc import Collection, Iterator, Mapping, Sequence
import csv
import difflib
import io

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.cloud import description_values
from rp_weigher.cloud.data import Cloud
from rp_weigher.scoring.specs import hints
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs import cells
from rp_weigher.simulator.workload import UnknownFlavors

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
    'zone',
    'sriov_ports',
)

# As "openstack server list" names them.
_OTHER_NAMES = {'flavor name': 'flavor', 'created at': 'time'}
# A column this like a missing one is a slip, not another program's column.
_ALIKE = 0.8
_MAX_NAMED = 12
_SEPARATORS = ',;\t|'
_TOTALS = ('total', 'totals', 'grand total', 'sum')


def load(
    path: str,
    cloud: Cloud,
    skip_unknown: bool = False,
    time_format: str | None = None,
) -> workload.Trace:
    table = _Table(path)
    time_format = table.settle_meanings(time_format)
    hosts = {host.name for host in cloud.hosts}
    hosts |= {cloud.providers[host.uuid].name for host in cloud.hosts}
    flavors = UnknownFlavors(cloud.flavors, skip_unknown)
    zones, networks = cloud.zones(), cloud.physical_networks()
    events: list[workload.Event] = []
    for number, (line, row) in enumerate(table.rows()):
        try:
            time = float(number)
            if 'time' in row:
                time = cells.time(row['time'], time_format)
            if row.get('host') or row.get('pressure'):
                events.append(_pressure(row, time, hosts))
            elif flavors.keeps(row['flavor']):
                events.append(_boot(row, time, zones, networks))
        except ValueError as error:
            raise exceptions.Error(f'{path}, line {line}: {error}') from None
    trace = workload.Trace(events, table.notes() + flavors.notes('row(s)'))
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
        stripped = ([text.strip() for text in texts] for texts in reader)
        try:
            for number, texts in enumerate(filter(any, stripped)):
                if number == workload.MAX_REQUESTS:
                    raise csv.Error(f'use at most {number} rows')
                if any(texts[width:]):
                    raise csv.Error('it has more cells than the header')
                texts += [''] * (width - len(texts))
                row = {name: texts[at] for name, at in self.columns.items()}
                is_total = texts[0].lower().rstrip(':') in _TOTALS
                if row['flavor'] or row.get('pressure') or not is_total:
                    yield self._above + reader.line_num, row
        except csv.Error as error:
            raise exceptions.Error(
                f'{self._path}, line {self._above + reader.line_num}: {error}'
            ) from None

    def settle_meanings(self, time_format: str | None) -> str:
        """The format of its times. Refuses a column that has two meanings."""
        names = [
            n for n in ('time', 'lifetime', 'servers') if n in self.columns
        ]
        columns: dict[str, list[str]] = {name: [] for name in names}
        for _, row in self.rows():
            for name, texts in columns.items():
                texts.append(row[name])
        with exceptions.naming(self._path):
            for name, texts in columns.items():
                if self._separator != ',':
                    cells.check_points(name, texts)
            if columns.get('time') and not time_format:
                return cells.time_format(columns['time'])
        return time_format or cells.NUMBER

    def notes(self) -> list[str]:
        unread = [
            repr(name[:40])
            for at, name in enumerate(self._header)
            if name and at not in self.columns.values()
        ]
        named = ', '.join(unread[:_MAX_NAMED])
        return [f'{self._path}: these columns are not read: {named}.'] * bool(
            unread
        )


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


def _boot(
    row: Mapping[str, str],
    time: float,
    zones: Collection[str],
    networks: Collection[str],
) -> workload.Boot:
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
        zone=description_values.known('zone', row['zone'], zones)
        if row.get('zone')
        else None,
        sriov_ports=description_values.physical_networks(
            row.get('sriov_ports', '').split(), networks
        ),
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
    return cells.number(column, row[column]) if row.get(column) else None

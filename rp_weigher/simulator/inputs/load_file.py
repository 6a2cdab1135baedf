"""Reads servers' use of CPUs over time from CSV."""

import csv
import io

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs import cells

MAX_MIB = 128
_SEPARATORS = ',;\t|'
# Rows are taken to be evenly spaced, so such a column is passed over.
_TIMES = 'time', 'timestamp', 'date'


def load(path: str, step: float) -> workload.LoadSeries:
    """Under a header, each column is a series of percentages."""
    text = files.read(path, MAX_MIB)
    first = next(filter(str.strip, text.splitlines()), '')
    reader = csv.reader(
        io.StringIO(text, newline=''),
        delimiter=max(_SEPARATORS, key=first.count),
        skipinitialspace=True,
    )
    lines = filter(any, ([cell.strip() for cell in row] for row in reader))
    try:
        header = next(lines, [])
        if header and all(n.replace('.', '').isdecimal() for n in header):
            raise ValueError('add a first row that names each series')
        rows = [_shares(header, row) for row in lines]
    except (ValueError, csv.Error) as error:
        raise exceptions.Error(
            f'{path}, line {reader.line_num}: {error}'
        ) from None
    if not any(share > 0.01 for row in rows for share in row):
        raise exceptions.Error(
            f'{path} has no value above 1: give a column of percentages for '
            f'each series, such as 35 for 35%'
        )
    return workload.LoadSeries(rows, step)


def _shares(header: list[str], row: list[str]) -> list[float]:
    if any(row[len(header) :]):
        raise ValueError('it has more cells than the header')
    shares = []
    for name, text in zip(header, row + [''] * len(header), strict=False):
        if name and name.lower() not in _TIMES:
            percent = cells.number(name[:40], text.removesuffix('%').strip())
            if percent > 100:
                raise ValueError(f'{name[:40]} is {text}: write at most 100')
            shares.append(percent / 100)
    return shares

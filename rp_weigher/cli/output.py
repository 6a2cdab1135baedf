"""Keeps the names that a cloud's users chose from acting as anything else."""

from collections.abc import Iterable, Sequence
from typing import Any

from rp_weigher.exceptions import printable as printable

Table = tuple[Sequence[str], list[tuple[Any, ...]]]

STRUCTURED = ('json', 'yaml')


def as_text(
    formatter: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]
) -> Table:
    """No terminal escapes, and in CSV no spreadsheet formulas."""

    def cell(value: Any) -> Any:
        if formatter in STRUCTURED or not isinstance(value, str):
            return value
        text = '\n'.join(map(printable, value.split('\n')))
        is_formula = text.lstrip().startswith(('=', '+', '-', '@'))
        return f"'{text}" if formatter == 'csv' and is_formula else text

    return columns, [tuple(map(cell, row)) for row in rows]

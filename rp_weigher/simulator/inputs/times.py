"""Reads a trace's column of times, which may be numbers or dates."""

from collections.abc import Sequence
import datetime
import re

from dateutil import parser as dates

NUMBER, DATE, SPREADSHEET = FORMATS = ('number', 'date', 'spreadsheet')

IS_NUMBER = re.compile(
    r'\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?'
).fullmatch

# The day, and perhaps the hour and minute, and the second.
_COMPACT = re.compile(r'((?:19|20)[0-9]{6})([0-9]{4}|[0-9]{6})?')
# A spreadsheet counts days. These are its numbers for 1970, 2000 and 2060.
_EPOCH_DAY = 25569
_LIKELY_DAYS = (36526, 58441)
_DAY = 24 * 60 * 60


def choose(cells: Sequence[str]) -> tuple[str, str | None]:
    """The column's format and, if it is in doubt, words on its first cell."""
    first = cells[0]
    if not IS_NUMBER(first):
        return DATE, None
    if all(map(_is_compact_date, cells)):
        return DATE, (
            f'time {first} is read as the date {_shown(read(first, DATE))}. '
            f'If it is a plain number, give --time-format {NUMBER}.'
        )
    low, high = _LIKELY_DAYS
    if all(IS_NUMBER(cell) and low <= float(cell) < high for cell in cells):
        return NUMBER, (
            f'time {first} is read as a plain number, in the unit of the '
            f"lifetimes. If it is a spreadsheet's number for "
            f'{_shown(read(first, SPREADSHEET))}, give --time-format '
            f'{SPREADSHEET}.'
        )
    return NUMBER, None


def read(text: str, form: str) -> float:
    """A date is given in seconds. Raises ValueError."""
    if form != DATE and IS_NUMBER(text):
        days = float(text) - _EPOCH_DAY
        return days * _DAY if form == SPREADSHEET else float(text)
    seconds = _date(text)
    if form == DATE and seconds is not None:
        return seconds
    if seconds is not None or IS_NUMBER(text):
        raise ValueError(
            f'time is {text[:40]!r}, so the column mixes numbers and dates, '
            f'or does not match --time-format: use one kind'
        )
    raise ValueError(
        f'time is {text[:40]!r}: write a number, such as 1500 or 2.5, or a '
        f'date, such as 2025-01-31T14:00:00'
    )


def _date(text: str) -> float | None:
    if compact := _COMPACT.fullmatch(text):
        text = 'T'.join(filter(None, compact.groups()))
    elif IS_NUMBER(text):
        return None
    try:
        # ISO 8601 has no space before the zone, but many programs write one.
        moment = dates.isoparse(re.sub(r' (?=[-+Z])', '', text))
        zone = moment.tzinfo or datetime.timezone.utc
        return float(moment.replace(tzinfo=zone).timestamp())
    except (ValueError, OverflowError):
        return None


def _is_compact_date(text: str) -> bool:
    return bool(_COMPACT.fullmatch(text)) and _date(text) is not None


def _shown(seconds: float) -> str:
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return f'{moment + datetime.timedelta(seconds=30):%Y-%m-%d %H:%M}'

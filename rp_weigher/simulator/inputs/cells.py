"""Reads a trace's numbers and times. A cell with two meanings is refused."""

from collections.abc import Collection
import contextlib
import datetime
import re

from dateutil import parser as dates

NUMBER, DATE, SPREADSHEET = 'number', 'date', 'spreadsheet'
DAY_FIRST, MONTH_FIRST = 'day-first', 'month-first'
TIME_FORMATS = NUMBER, DATE, DAY_FIRST, MONTH_FIRST, SPREADSHEET

_IS_NUMBER = re.compile(
    r'\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?'
).fullmatch
_MAY_MARK_THOUSANDS = re.compile(r'[1-9][0-9]{0,2}[.,][0-9]{3}').fullmatch
# The day, and perhaps the hour and minute, and the second.
_COMPACT = re.compile(r'((?:19|20)[0-9]{6})([0-9]{4}|[0-9]{6})?')
# A spreadsheet counts days. These are its numbers for 1970, 2000 and 2060.
_EPOCH_DAY = 25569
_LIKELY_DAYS = (36526, 58441)
_DAY = 24 * 60 * 60
# In milliseconds this is 1973, and in seconds the year 5138.
_LIKELY_MILLISECONDS = 1e11
# dateutil takes what a text lacks from a default, so two show what it lacks.
_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3)


def number(column: str, text: str) -> float:
    """Raises ValueError, as the functions below do."""
    if _IS_NUMBER(text):
        return float(text)
    if _MAY_MARK_THOUSANDS(text):
        raise _two_numbers(column, text, 'write it with no comma')
    raise ValueError(
        f'{column} is {text[:40]!r}: write a number of 0 or more, such as '
        f'1500 or 2.5, with no thousands separator or decimal comma'
    )


def check_points(column: str, texts: Collection[str]) -> None:
    """Where commas do not part the columns, a point may mark thousands."""
    pointed = [text for text in texts if '.' in text]
    if pointed and all(map(_MAY_MARK_THOUSANDS, pointed)):
        raise _two_numbers(
            column,
            pointed[0],
            'take out the points that mark thousands, or keep decimal points '
            'by saving the file with commas between the columns',
        )


def time_format(texts: list[str]) -> str:
    """The one that a column's cells leave possible."""
    first = texts[0]
    if not (_IS_NUMBER(first) or _MAY_MARK_THOUSANDS(first)):
        return DATE
    if _IS_NUMBER(first) and float(first) >= _LIKELY_MILLISECONDS:
        raise ValueError(
            f'time {first[:40]} could be milliseconds: write seconds, or give '
            f'--time-format {NUMBER} if lifetimes and --load-step are in the '
            f'same unit'
        )
    low, high = _LIKELY_DAYS
    if all(_COMPACT.fullmatch(text) and _dates(text, DATE) for text in texts):
        other = DATE
    elif all(_IS_NUMBER(text) and low <= float(text) < high for text in texts):
        other = SPREADSHEET
    else:
        return NUMBER
    raise ValueError(
        f'time {first} could be a plain number or the date '
        f'{_shown(time(first, other))}: give --time-format {NUMBER} or '
        f'--time-format {other}'
    )


def time(text: str, form: str) -> float:
    """A date is given in seconds."""
    if form in (NUMBER, SPREADSHEET):
        if _IS_NUMBER(text) or not _dates(text, DATE):
            found = number('time', text)
            return found if form == NUMBER else (found - _EPOCH_DAY) * _DAY
    elif len(readings := _dates(text, form)) == 1:
        return readings[0]
    elif readings:
        raise ValueError(
            f'time {text[:40]!r} could be {_shown(readings[0])} or '
            f'{_shown(readings[1])}: give --time-format {DAY_FIRST} or '
            f'--time-format {MONTH_FIRST}, or write it as 2025-01-31'
        )
    elif form == DATE and not _IS_NUMBER(text):
        raise ValueError(
            f'time is {text[:40]!r}: write a number, such as 1500 or 2.5, or '
            f'a whole date, such as 2025-01-31T14:00:00+01:00'
        )
    raise ValueError(
        f'time is {text[:40]!r}, so the column mixes kinds of time, or does '
        f'not match --time-format: use one kind'
    )


def _dates(text: str, form: str) -> list[float]:
    """Every moment that it could mean."""
    if compact := _COMPACT.fullmatch(text):
        text = 'T'.join(filter(None, compact.groups()))
    elif _IS_NUMBER(text):
        return []
    # ISO 8601 has one meaning, and is far quicker to read.
    with contextlib.suppress(ValueError, OverflowError):
        return [_seconds(dates.isoparse(text))]
    orders = [(False, False), (True, False), (False, True)]
    if re.match(r'[0-9]{4}', text):
        orders = [(False, True)]
    elif form != DATE:
        orders = [(form == DAY_FIRST, False)]
    # dateutil takes UTC+1 to be an hour behind UTC, as POSIX does.
    text = re.sub(r'(UTC|GMT)(?=[-+])', '', text)
    try:
        pairs = [
            [
                dates.parse(
                    text,
                    default=default,
                    dayfirst=day_first,
                    yearfirst=year_first,
                    tzinfos=_offset,
                )
                for default in _DEFAULTS
            ]
            for day_first, year_first in orders
        ]
        found = {_seconds(one) for one, other in pairs if one == other}
    except (ValueError, ArithmeticError):
        return []
    # It also swaps a day and a month that do not fit the order it is given.
    if form != DATE and (lead := re.match(r'([0-9]{1,2})[-./][0-9]', text)):
        moment = pairs[0][0]
        if int(lead[1]) != (moment.day if form == DAY_FIRST else moment.month):
            return []
    return sorted(found)


def _offset(name: str | None, seconds: int | None) -> int:
    """A name such as CST stands for several zones."""
    if name and seconds is None:
        raise ValueError(name)
    return seconds or 0


def _seconds(moment: datetime.datetime) -> float:
    zone = moment.tzinfo or datetime.timezone.utc
    return moment.replace(tzinfo=zone).timestamp()


def _two_numbers(column: str, text: str, fix: str) -> ValueError:
    whole, part = re.split('[.,]', text)
    return ValueError(
        f'{column} {text} could be {whole}{part} or '
        f'{float(f"{whole}.{part}"):g}: {fix}'
    )


def _shown(seconds: float) -> str:
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return f'{moment:%Y-%m-%d}'

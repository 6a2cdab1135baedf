"""Reads ``--until``."""

import datetime
import re

from dateutil import parser as dates

from rp_weigher import exceptions

_CLOCK = re.compile(r'([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?')
_DATE_AND_TIME = re.compile(r'\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*')
_DAY = datetime.timedelta(days=1)
# For so long after a window's end, its time of day still means that window.
_GRACE = datetime.timedelta(hours=8)


def end(text: str, now: float, last_end: float | None = None) -> float:
    """In seconds since the epoch. With no zone, it is this machine's time.

    A time of day is its next occurrence. But if the last run's window has
    just ended at that time, a restart must not work on through the day.
    """
    text = text.strip()
    if clock := _CLOCK.fullmatch(text):
        local = datetime.datetime.fromtimestamp(now)
        hour, minute, second = (int(part or 0) for part in clock.groups())
        at = datetime.time(hour, minute, second)
        past = datetime.datetime.combine(local.date(), at)
        past -= _DAY * (past > local)
        is_same = past.timestamp() == last_end and local - past < _GRACE
        return (past if is_same else past + _DAY).timestamp()
    try:
        if _DATE_AND_TIME.fullmatch(text):
            moment = dates.isoparse(re.sub(r' (?=[-+Z])', '', text))
            return float(moment.timestamp())
    except (ValueError, OverflowError):
        pass
    raise exceptions.Error(
        f'--until: cannot read {text[:40]!r}: write a time, such as 06:00, or '
        f'a date and a time, such as "2027-01-31 06:00"'
    )


def spoken(moment: float) -> str:
    local = datetime.datetime.fromtimestamp(moment).astimezone()
    return f'{local:%Y-%m-%d %H:%M %Z}'

"""Tells from two outputs of ``uptime`` whether a host has rebooted."""

import re

_UPTIME = re.compile(
    r'\bup\s+(?:(?P<days>\d+)\s+days?(?:\(s\))?,\s*)?'
    r'(?:(?P<hours>\d+):(?P<rest>\d+)|(?P<minutes>\d+)\s+min)'
)
# It counts whole minutes, and Nova may show a reading that is a minute old.
_MARGIN_SECONDS = 120


def seconds(text: str | None) -> int | None:
    if not (found := _UPTIME.search(text or '')):
        return None
    days, hours, rest, minutes = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + rest + minutes) * 60


def shows_reboot(before: str | None, now: str | None, elapsed: float) -> bool:
    """``elapsed`` is the number of seconds between the two."""
    up = seconds(now)
    # Nova keeps showing the last reading of a host that has gone down.
    if up is None or now == before:
        return False
    return up < max(seconds(before) or 0, elapsed - _MARGIN_SECONDS)

"""One thing that a check found."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

ERROR, WARNING = 'error', 'warning'

_MAX_NAMED = 8


class Finding(NamedTuple):
    level: str
    # The option, flavor or aggregate that it is about.
    subject: str
    problem: str


Findings = Iterator[Finding]


def error(subject: str, problem: str) -> Finding:
    """Something does not work as it is written."""
    return Finding(ERROR, subject, problem)


def warning(subject: str, problem: str) -> Finding:
    """It works, but perhaps not as meant."""
    return Finding(WARNING, subject, problem)


def named(those: Iterable[str]) -> str:
    """The first few."""
    listed = sorted(those)
    more = ', ...' * (len(listed) > _MAX_NAMED)
    return ', '.join(listed[:_MAX_NAMED]) + more

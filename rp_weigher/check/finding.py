"""One thing that a check found."""

from typing import NamedTuple

ERROR, WARNING = 'error', 'warning'


class Finding(NamedTuple):
    level: str
    # The option, flavor or aggregate that it is about.
    subject: str
    problem: str


def error(subject: str, problem: str) -> Finding:
    """Something does not work as it is written."""
    return Finding(ERROR, subject, problem)


def warning(subject: str, problem: str) -> Finding:
    """It works, but perhaps not as meant."""
    return Finding(WARNING, subject, problem)

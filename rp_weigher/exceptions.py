"""Errors that are meant for a person to read."""

from collections.abc import Collection, Iterator
import contextlib
import difflib

_MAX_LISTED = 12
_MAX_NAME_LENGTH = 255


class Error(Exception):
    """Says what is wrong, where, and how to fix it, in one line."""


class ConfigError(Error):
    """An option has a value that cannot be used."""


class SpecError(Error):
    """A flavor extra spec cannot be used."""


class UnsupportedNova(Error):
    """The installed Nova differs from the ones this plugin can wrap."""


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Turns a ValueError into an Error that says where the value is."""
    try:
        yield
    except ValueError as error:
        raise Error(f'{place}: {error}') from None


def closest(
    name: str, known: Collection[str], cutoff: float = 0.6
) -> str | None:
    """What a misspelt name probably meant, whatever its case."""
    by_lower = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None


def no_such(what: str, name: str, known: Collection[str]) -> str:
    """Says that there is no such thing, and what there is."""
    name = name[:_MAX_NAME_LENGTH]
    start = f'there is no {what} {name!r}'
    if close := closest(name, known):
        return f'{start}: did you mean {close!r}?'
    listed = ', '.join(map(repr, sorted(known)[:_MAX_LISTED])) or 'none'
    more = ', ...' if len(known) > _MAX_LISTED else ''
    return f'{start}; known: {listed}{more}'


def printable(text: str) -> str:
    """With line breaks and terminal escapes spelt out."""
    if text.isprintable():
        return text
    return ''.join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

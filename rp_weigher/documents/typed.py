"""Stores dataclasses as JSON. msgspec reads them, by their annotations.

A JSON Schema could check as much, but is too slow for tens of thousands of
servers. Only the tools import this: the scheduler runs without msgspec.
"""

from collections.abc import Collection
import dataclasses
import functools
import re
from typing import Annotated, Any, TypeVar

import msgspec

from rp_weigher.documents import schema

T = TypeVar('T')

# The largest whole number that every JSON parser keeps exact.
LARGEST = 2**53
# In seconds this is after the year 9999, and in milliseconds it is in 1978.
_LATEST = 2.6e11

# For msgspec's words, ours.
_WORDS = {
    f'`float` <= {_LATEST}': (
        'seconds since 1970 (if these are milliseconds, divide them by 1000)'
    ),
    '`array` of length': 'a list of',
    '`array`': 'a list',
    '`bool`': 'true or false',
    '`float`': 'a number',
    '`int`': 'a whole number',
    '`object`': 'keys and values',
    '`str`': 'text',
}


def between(least: float, most: float = LARGEST) -> msgspec.Meta:
    return msgspec.Meta(ge=least, le=most)


def matching(pattern: str, wanted: str) -> msgspec.Meta:
    whole = rf'\A(?:{pattern})\Z'
    _WORDS[f'`str` matching regex {whole!r}'] = wanted
    return msgspec.Meta(pattern=whole)


def one_of(*words: str) -> msgspec.Meta:
    return matching('|'.join(map(re.escape, words)), ' or '.join(words))


Count = Annotated[int, between(0)]
Positive = Annotated[int, between(1)]
Number = Annotated[float, between(0)]
# Seconds since the epoch.
Time = Annotated[float, between(0, _LATEST)]


def read(document: Any, kind: type[T]) -> T:
    """Ignores unknown keys. Raises ValueError, which names the place."""
    try:
        # Not strict, since JSON does not tell 8 from 8.0.
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(_explain(str(error), document, kind)) from None


def to_json(value: Any, always: Collection[str] = ()) -> Any:
    """For the ``default`` of ``json.dumps``. It leaves out the defaults."""
    if isinstance(value, set):
        return sorted(value)
    kind: type = type(value)
    return {
        name: held
        for name, default in _defaults(kind).items()
        if (held := getattr(value, name)) != default or name in always
    }


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    return {
        field.name: field.default
        if field.default_factory is dataclasses.MISSING
        else field.default_factory()
        for field in dataclasses.fields(kind)
    }


def _explain(message: str, document: Any, kind: type) -> str:
    """As ``schema.check`` would say it."""
    problem, _, path = message.partition(' - at ')
    steps: list[str | int] = []
    found = document
    for name, index in re.findall(r'\.(\w+)|\[(\d+|\.\.\.)\]', path):
        if index == '...':
            steps.append(_key_at_fault(problem, steps, found, kind))
        else:
            steps.append(name or int(index))
        found = found[steps[-1]]
    if path.startswith('`key`'):
        found = _key_at_fault(problem, steps, found, kind)
        steps.append(found)
    place = schema.place(steps)
    if missing := re.search('missing required field `(.*)`', problem):
        return f'{place}: add the key {missing[1]!r}'
    wanted = problem.removeprefix('Expected ').partition(', got ')[0]
    wanted = wanted.replace(' | null', '')
    for theirs in sorted(_WORDS, key=len, reverse=True):
        wanted = wanted.replace(theirs, _WORDS[theirs])
    shown = 'nothing' if found is None else repr(found)[:60]
    return f'{place}: found {shown}; write {wanted}'


def _key_at_fault(
    problem: str, steps: list[str | int], items: dict[str, Any], kind: type
) -> str:
    """msgspec does not name a mapping's key, so each is tried alone."""
    for key, value in items.items():
        alone: Any = {key: value}
        for step in reversed(steps):
            alone = [alone] if isinstance(step, int) else {step: alone}
        try:
            msgspec.convert(alone, kind, strict=False)
        except msgspec.ValidationError as error:
            if str(error).startswith(f'{problem} - at '):
                break
    return key

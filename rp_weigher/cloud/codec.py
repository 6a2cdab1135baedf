"""Turns dataclasses into JSON values and back, by their annotations.

Reading checks as it converts. A JSON Schema could check as much, but takes
over ten times as long, which tells on tens of thousands of servers.
"""

from collections.abc import Callable, Collection, Mapping
import dataclasses
import functools
import re
import types
import typing
from typing import Any

Read = Callable[[Any], Any]

# The largest whole number that every JSON parser keeps exact.
LARGEST = 2**53


class Mismatch(ValueError):
    """Names its place in the document. Lists count from 1."""

    def __init__(self, problem: str) -> None:
        self._problem, self._place = problem, ''

    def under(self, part: str | int) -> 'Mismatch':
        step = f'[{part + 1}]' if isinstance(part, int) else f'.{part}'
        self._place = step + self._place
        return self

    def __str__(self) -> str:
        place = ' '.join(self._place.lstrip('.').split())[:200]
        return f'{place or "top level"}: {self._problem}'


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a dataclass is stored, where its annotations do not say."""

    # Fields that are always written, and must be there, default or not.
    always: Collection[str] = ()
    # By field: the key, if it is not the field's name.
    keys: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # By field: reads the innermost values, in place of their type's reader.
    leaves: Mapping[str, Read] = dataclasses.field(default_factory=dict)


def whole(least: int = 0, most: int = LARGEST) -> Read:
    """JSON does not tell 8 from 8.0."""

    def read(value: Any) -> int:
        is_number = type(value) in (int, float)
        if is_number and least <= value <= most and value == int(value):
            return int(value)
        raise _found(value, f'a whole number from {least} to {most}')

    return read


def number(most: float = LARGEST) -> Read:
    def read(value: Any) -> float:
        if type(value) in (int, float) and 0 <= value <= most:
            return float(value)
        raise _found(value, f'a number from 0 to {most:g}')

    return read


def matching(pattern: str, wanted: str) -> Read:
    fits = re.compile(pattern).fullmatch

    def read(value: Any) -> str:
        if isinstance(value, str) and fits(value):
            return value
        raise _found(value, wanted)

    return read


def one_of(*words: str) -> Read:
    return matching('|'.join(map(re.escape, words)), ' or '.join(words))


class Codec:
    """Keys that it does not know are ignored, and defaults are left out."""

    def __init__(self, layouts: Mapping[type, Layout]) -> None:
        self._layouts = layouts

    def to_json(self, value: Any) -> Any:
        """For the ``default`` of ``json.dumps``: it converts one level."""
        if isinstance(value, set):
            return sorted(value)
        kind: type = type(value)
        layout = self._layouts.get(kind, _PLAIN)
        return {
            layout.keys.get(name, name): held
            for name, default in _defaults(kind).items()
            if (held := getattr(value, name)) != default
            or name in layout.always
        }

    def reader(self, kind: Any, leaf: Read | None = None) -> Read:
        """The function raises Mismatch."""
        if dataclasses.is_dataclass(kind):
            return self._record(kind)
        origin, args = typing.get_origin(kind), typing.get_args(kind)
        if origin is None:
            return leaf or _LEAVES[kind]
        first = self.reader(args[0], None if origin is dict else leaf)
        if origin is types.UnionType:
            return lambda value: None if value is None else first(value)
        if origin is dict:
            return _mapping(args[0] is int, self.reader(args[1], leaf))
        return _sequence(origin, first, len(args) if origin is tuple else None)

    def _record(self, kind: Any) -> Read:
        layout = self._layouts.get(kind, _PLAIN)
        fields = {
            layout.keys.get(f.name, f.name): (
                f.name,
                self.reader(f.type, layout.leaves.get(f.name)),
            )
            for f in dataclasses.fields(kind)
        }
        needed = {
            key
            for key, (name, _) in fields.items()
            if name in layout.always
            or _defaults(kind)[name] is dataclasses.MISSING
        }

        def read(value: Any) -> Any:
            if not needed <= _object(value).keys():
                raise Mismatch(f'add the key {min(needed - value.keys())!r}')
            values = {}
            try:
                for key, held in value.items():
                    if field := fields.get(key):
                        values[field[0]] = field[1](held)
            except Mismatch as error:
                raise error.under(key) from None
            return kind(**values)

        return read


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    return {
        field.name: field.default
        if field.default_factory is dataclasses.MISSING
        else field.default_factory()
        for field in dataclasses.fields(kind)
    }


def _sequence(make: Any, read_item: Read, length: int | None) -> Read:
    def read(value: Any) -> Any:
        if not isinstance(value, list) or length not in (None, len(value)):
            raise _found(value, f'a list of {length}' if length else 'a list')
        items: list[Any] = []
        try:
            for item in value:
                items.append(read_item(item))
        except Mismatch as error:
            raise error.under(len(items)) from None
        return make(items)

    return read


def _mapping(has_number_keys: bool, read_item: Read) -> Read:
    def read(value: Any) -> Any:
        items = {}
        for key, item in _object(value).items():
            try:
                name = int(_DIGITS(key)) if has_number_keys else key
                items[name] = read_item(item)
            except Mismatch as error:
                raise error.under(key) from None
        return items

    return read


def _exactly(kind: type, wanted: str) -> Read:
    def read(value: Any) -> Any:
        if type(value) is kind:
            return value
        raise _found(value, wanted)

    return read


def _found(value: Any, wanted: str) -> Mismatch:
    shown = 'nothing' if value is None else repr(value)[:60]
    return Mismatch(f'found {shown}; write {wanted}')


_PLAIN = Layout()
_DIGITS = matching('[1-9][0-9]{0,14}', 'a whole number above 0 as the key')
_object = _exactly(dict, 'keys and values')
_LEAVES: dict[type, Read] = {
    bool: _exactly(bool, 'true or false'),
    float: number(),
    int: whole(),
    str: _exactly(str, 'text'),
}

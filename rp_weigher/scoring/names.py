"""Trait and class names, weights and globs, as people write them."""

from collections.abc import Callable, Iterable
import fnmatch
import math
import re
from typing import TypeVar

import os_resource_classes
import os_traits

MAX_WEIGHT = 100

_PRESSURE = 'PRESSURE_'
_CUSTOM_PRESSURE = 'CUSTOM_PRESSURE_'
_OUR_TRAIT = re.compile(r'(CUSTOM|PRESSURE)_[A-Z0-9_]+')
_STANDARD_TRAITS = frozenset(os_traits.get_traits())

_Answer = TypeVar('_Answer')


def canonical(trait: str) -> str:
    """``PRESSURE_X`` and ``CUSTOM_PRESSURE_X`` are one trait."""
    return f'CUSTOM_{trait}' if trait.startswith(_PRESSURE) else trait


def spellings(trait: str) -> frozenset[str]:
    trait = canonical(trait)
    if trait.startswith(_CUSTOM_PRESSURE):
        return frozenset({trait, trait.removeprefix('CUSTOM_')})
    return frozenset({trait})


def parse_trait(text: str) -> str:
    trait = text.strip().upper()
    if trait not in _STANDARD_TRAITS and not _OUR_TRAIT.fullmatch(trait):
        raise ValueError(
            f'{text.strip()!r} is not a trait: use a name from os-traits, '
            f'CUSTOM_<NAME> or PRESSURE_<NAME>, with commas between names'
        )
    return canonical(trait)


def could_name_a_class(pattern: str) -> bool:
    return pattern.startswith(('CUSTOM', '*', '?', '[')) or bool(
        fnmatch.filter(os_resource_classes.STANDARDS, pattern)
    )


def parse_number(text: str | float, low: float, high: float) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        raise ValueError(
            f'{text!r} is not a number from {low:.0f} to {high:.0f}'
        )
    return number


def parse_weight(text: str) -> float:
    return parse_number(text, 0, MAX_WEIGHT)


class Lookup(dict[str, _Answer]):
    """``lookup[name]`` calls the function once for each name."""

    def __init__(self, function: Callable[[str], _Answer]) -> None:
        self._function = function

    def __missing__(self, name: str) -> _Answer:
        answer = self[name] = self._function(name)
        return answer


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, glob) for glob in globs)

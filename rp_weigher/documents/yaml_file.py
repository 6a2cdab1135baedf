"""Reads YAML that a person wrote, without YAML's traps."""

import math
import re
from typing import Any

import yaml

from rp_weigher import exceptions
from rp_weigher import files

MAX_MIB = 1
MAX_DEPTH = 16
MAX_VALUES = 200_000  # with every alias expanded


class _Loader(yaml.SafeLoader):
    """Keys stay text, and none may be repeated."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value if node.id == 'mapping' else ():
            if key.id == 'scalar' and not key.tag.endswith(':merge'):
                if key.value in seen:
                    raise _marked(f'{key.value!r} is given twice', key)
                seen.add(key.value)
                key.tag = 'tag:yaml.org,2002:str'
        return super().construct_mapping(node, deep)


def _number(given: str) -> int | float | str:
    """YAML would read 010 as 8, and 8086:15 as a number in base 60."""
    text = given.replace('_', '')
    if re.fullmatch(r'[-+]?[0-9]{1,18}', text):
        return int(text)
    try:
        return number if math.isfinite(number := float(text)) else text
    except ValueError:
        return given


for _tag in ('int', 'float'):
    _Loader.add_constructor(
        f'tag:yaml.org,2002:{_tag}', lambda _, node: _number(node.value)
    )
_Loader.add_constructor(
    'tag:yaml.org,2002:timestamp', lambda _, node: node.value
)


def is_yaml(path: str) -> bool:
    return path.lower().endswith(('.yaml', '.yml'))


def load(path: str) -> Any:
    text = files.read(path, MAX_MIB)
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f', line {mark.line + 1}' if mark else ''
        cause = ', '.join(filter(None, [error.context, error.problem]))
        raise exceptions.Error(f'{path}{line}: bad YAML: {cause}') from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        cause = ' '.join(str(error).split())
        raise exceptions.Error(f'{path}: bad YAML: {cause}') from None


def unquoted(value: Any, schema: dict[str, Any]) -> Any:
    """Reads "8" and "true" as if unquoted, where the schema takes no text."""
    if isinstance(value, list):
        return [unquoted(item, schema.get('items', {})) for item in value]
    if isinstance(value, dict):
        known = schema.get('properties', {})
        rest = schema.get('additionalProperties') or {}
        return {k: unquoted(v, known.get(k, rest)) for k, v in value.items()}
    kinds = schema.get('type', 'string')
    if not isinstance(value, str) or 'string' in kinds:
        return value
    text = value.strip().lower()
    if 'boolean' in kinds:
        return {'true': True, 'false': False}.get(text, value)
    # In a whole number, the point of "2.000" may mark thousands.
    is_plain = 'number' in kinds or not re.search(r'\.[0-9]{3}$', text)
    number = _number(text) if is_plain else text
    return value if isinstance(number, str) else number


def _marked(problem: str, at: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=at.start_mark)


def _check_size(text: str) -> None:
    values = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise _marked('an alias is inside its own anchor', event)
            values += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += 1
        if len(opened) > MAX_DEPTH:
            raise _marked(f'it nests over {MAX_DEPTH} levels deep', event)
        if values > MAX_VALUES:
            raise _marked(f'it has over {MAX_VALUES} values', event)

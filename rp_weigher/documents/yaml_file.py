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

    def construct_number(self, node: Any) -> Any:
        """YAML would read 010 as 8, and 8086:15 as a number in base 60."""
        text = node.value.replace('_', '')
        if re.fullmatch(r'[-+]?[0-9]{1,18}', text):
            return int(text)
        try:
            return number if math.isfinite(number := float(text)) else text
        except ValueError:
            return node.value


for _tag in ('int', 'float'):
    _Loader.add_constructor(
        f'tag:yaml.org,2002:{_tag}', _Loader.construct_number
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

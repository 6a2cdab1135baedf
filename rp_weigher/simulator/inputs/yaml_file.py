"""Reads and checks the YAML that describes a cloud or a workload."""

from collections.abc import Mapping
import math
import re
from typing import Any

import jsonschema
import yaml

from rp_weigher import exceptions
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs import input_text

VERSION = 1
MAX_BYTES = input_text.MIB
MAX_DEPTH = 16
MAX_VALUES = 200_000  # with every alias expanded
MAX_HOSTS = 20_000
MAX_DEVICES = 512  # in one entry

Json = dict[str, Any]


def _whole(low: int, high: int = 2**31 - 1) -> Json:
    return {'type': 'integer', 'minimum': low, 'maximum': high}


def _record(required: str = '', **keys: Json) -> Json:
    return {
        'type': 'object',
        'properties': keys,
        'required': required.split(),
        'additionalProperties': False,
    }


def _map(values: Json, least: int = 0) -> Json:
    return {
        'type': 'object',
        'additionalProperties': values,
        'minProperties': least,
    }


def _list(items: Json, least: int = 0) -> Json:
    return {'type': 'array', 'items': items, 'minItems': least}


_NAME: Json = {'type': 'string', 'minLength': 1, 'maxLength': 180}
_POSITIVE: Json = {'type': 'number', 'exclusiveMinimum': 0, 'maximum': 1e12}
_TEXTS = _map({'type': ['string', 'number', 'boolean']})
_DEVICE = _record(
    count=_whole(1, MAX_DEVICES),
    resources=_map(_whole(1), 1),
    traits=_list(_NAME),
    pci=_NAME,
    numa_node=_whole(0),
)
_HOST = _record(
    'name resources',
    name=_NAME,
    count=_whole(1, MAX_HOSTS),
    resources=_map(_whole(1), 1),
    allocation_ratios=_map({**_POSITIVE, 'maximum': 1000}),
    traits=_list(_NAME),
    aggregates=_list(_NAME),
    numa_nodes=_whole(1, 64),
    devices=_list(_DEVICE),
)
_FLAVOR = _record(
    'vcpus ram_mb',
    vcpus=_whole(1, 65536),
    ram_mb=_whole(1),
    disk_gb=_whole(0),
    extra_specs=_TEXTS,
)
_SHARE = {
    **_POSITIVE,
    **_record(
        weight=_POSITIVE,
        servers=_whole(1, workload.MAX_SERVERS),
        lifetime=_POSITIVE,
    ),
    'type': ['number', 'object'],
}
_PRESSURE = _record(
    'kind share',
    kind=_NAME,
    share={**_POSITIVE, 'maximum': 1},
    duration=_whole(1),
)
_SCHEMA = _record(
    version=_whole(1),
    hosts=_list(_HOST, 1),
    aggregates=_map(_TEXTS),
    flavors=_map(_FLAVOR),
    workload=_record(
        'requests',
        requests=_whole(1, workload.MAX_REQUESTS),
        mix=_map(_SHARE, 1),
        lifetime=_POSITIVE,
        pressure=_list(_PRESSURE),
    ),
)
_TYPES = {
    'array': 'a list',
    'boolean': 'true or false',
    'integer': 'a whole number',
    'number': 'a number',
    'object': 'keys and values',
    'string': 'text (in quotes, if it looks like a number)',
}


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


def load(path: str) -> Json:
    text = input_text.read(path, MAX_BYTES)
    try:
        _check_size(text)
        document = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = (
            f', line {error.problem_mark.line + 1}'
            if error.problem_mark
            else ''
        )
        cause = ', '.join(filter(None, [error.context, error.problem]))
        raise exceptions.Error(f'{path}{line}: bad YAML: {cause}') from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        cause = ' '.join(str(error).split())
        raise exceptions.Error(f'{path}: bad YAML: {cause}') from None
    if not isinstance(document, dict):
        raise exceptions.Error(
            f'{path} has no "hosts:", "flavors:" or "workload:" section'
        )
    version = document.get('version')
    if isinstance(version, int) and version > VERSION:
        raise exceptions.Error(
            f'{path} has version {str(version)[:20]}, and this release reads '
            f'{VERSION}: upgrade rp-weigher'
        )
    for problem in jsonschema.Draft7Validator(_SCHEMA).iter_errors(document):
        where = ''.join(
            f'[{part + 1}]' if isinstance(part, int) else f'.{part}'
            for part in problem.absolute_path
        )
        raise exceptions.Error(
            f'{path}: {where.lstrip(".") or "top level"}: {_explain(problem)}'
        )
    return document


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


def _explain(problem: Any) -> str:
    schema: Mapping[str, Any] = problem.schema
    if problem.validator == 'additionalProperties':
        extra = min(problem.instance.keys() - schema['properties'].keys())
        return input_text.unknown('key', extra, schema['properties'])
    if problem.validator == 'type':
        kinds = schema['type']
        kinds = [kinds] if isinstance(kinds, str) else kinds
        found = problem.instance
        shown = 'nothing' if found is None else repr(found)[:60]
        return f'found {shown}; write {" or ".join(map(_TYPES.get, kinds))}'  # type: ignore[arg-type]
    if problem.validator == 'required':
        missing = [k for k in schema['required'] if k not in problem.instance]
        extras = problem.instance.keys() - schema['properties'].keys()
        if extras:
            return input_text.unknown('key', min(extras), schema['properties'])
        return f'add the key {missing[0]!r}'
    return str(problem.message)[-200:]

"""Builds JSON Schemas, and says in plain words how a document breaks one."""

from collections.abc import Iterable
import re
from typing import Any

import jsonschema

from rp_weigher import exceptions

Schema = dict[str, Any]

TEXT: Schema = {'type': 'string'}
NAME: Schema = {**TEXT, 'minLength': 1, 'maxLength': 180}
NUMBER: Schema = {'type': 'number'}
POSITIVE: Schema = {**NUMBER, 'exclusiveMinimum': 0, 'maximum': 1e12}
SWITCH: Schema = {'type': 'boolean'}

_TYPES = {
    'array': 'a list',
    'boolean': 'true or false',
    'integer': 'a whole number',
    'null': 'null',
    'number': 'a number',
    'object': 'keys and values',
    'string': 'text (in quotes, if it looks like a number)',
}


def whole(least: int = 0, most: int = 2**31 - 1) -> Schema:
    """As in JSON, 8.0 is whole too."""
    return {'type': 'integer', 'minimum': least, 'maximum': most}


def or_null(schema: Schema) -> Schema:
    return {**schema, 'type': [schema['type'], 'null']}


def list_of(items: Schema, least: int = 0, most: int | None = None) -> Schema:
    limit = {} if most is None else {'maxItems': most}
    return {'type': 'array', 'items': items, 'minItems': least, **limit}


def map_of(values: Schema, least: int = 0) -> Schema:
    return {
        'type': 'object',
        'additionalProperties': values,
        'minProperties': least,
    }


def record(required: str | None = None, /, **keys: Schema) -> Schema:
    """Ignores other keys, which a later release may have written.

    ``required`` has spaces between its names; by default all keys are.
    """
    needed = list(keys) if required is None else required.split()
    return {'type': 'object', 'properties': keys, 'required': needed}


def closed_record(required: str, /, **keys: Schema) -> Schema:
    """Refuses other keys: in a file that people type, they are mistakes."""
    return {**record(required, **keys), 'additionalProperties': False}


def check(document: Any, schema: Schema) -> None:
    """Raises ValueError, naming the place."""
    validator = jsonschema.Draft202012Validator(schema)
    for problem in validator.iter_errors(document):
        raise ValueError(
            f'{place(problem.absolute_path)}: {_explain(problem)}'
        )


def place(steps: Iterable[str | int]) -> str:
    """Such as hosts[1].name. Lists count from 1."""
    path = ''.join(
        f'[{step + 1}]' if isinstance(step, int) else f'.{step}'
        for step in steps
    )
    return ' '.join(path.lstrip('.').split())[:200] or 'top level'


def refuse_newer(document: Any, what: str, newest: int) -> None:
    """Raises ValueError. Call it first: a newer document may look wrong."""
    version = document.get('version') if isinstance(document, dict) else None
    if isinstance(version, int) and version > newest:
        raise ValueError(
            f'it is a version {str(version)[:20]} {what}, and this release '
            f'reads up to version {newest}: upgrade rp-weigher'
        )


def refuse_numeric_date(document: Any, key: str) -> None:
    """Raises ValueError. The key may be missing."""
    found = str(document.get(key) if isinstance(document, dict) else None)
    if re.fullmatch(r'[-+.\d]+(e[-+]?\d+)?', found):
        raise ValueError(
            f'{key}: found the number {found[:60]}, which could be seconds or '
            f'milliseconds; write a date, such as "2027-01-31T14:00:00Z"'
        )


def _explain(problem: Any) -> str:
    schema, found = problem.schema, problem.instance
    match problem.validator:
        case 'required' | 'additionalProperties':
            known = schema['properties']
            extras = found.keys() - known.keys()
            # A misspelt key is also a missing one.
            if extras and 'additionalProperties' in schema:
                return exceptions.no_such('key', min(map(str, extras)), known)
            missing = [key for key in schema['required'] if key not in found]
            return f'add the key {missing[0]!r}'
        case 'type':
            kinds = schema['type']
            kinds = [kinds] if isinstance(kinds, str) else kinds
            shown = 'nothing' if found is None else repr(found)[:60]
            wanted = ' or '.join(_TYPES[kind] for kind in kinds)
            return f'found {shown}; write {wanted}'
        case 'maxItems':
            return f'use at most {schema["maxItems"]} items'
    return str(problem.message)[-200:]

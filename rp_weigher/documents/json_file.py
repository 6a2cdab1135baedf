"""Reads a JSON file that one of our commands wrote."""

import json
from typing import Any

from rp_weigher import exceptions
from rp_weigher import files


def load(path: str, max_mib: int, fix: str) -> Any:
    """``fix`` says how to make the file again."""
    text = files.read(path, max_mib)
    try:
        # As text, NaN and Infinity fail a schema like any other word.
        return json.loads(text, parse_constant=str)
    except json.JSONDecodeError as error:
        cause = f'is cut short, or is not JSON (line {error.lineno})'
    except (RecursionError, ValueError):
        cause = 'is not JSON, nests too deeply, or holds too long a number'
    raise exceptions.Error(f'{path} {cause}: copy it afresh, or {fix}')

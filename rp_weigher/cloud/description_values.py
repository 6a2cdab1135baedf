"""Values that several sections of a description have."""

from collections.abc import Collection, Mapping
from typing import Any

from rp_weigher import exceptions

Json = Mapping[str, Any]


def names_of(entry: Json) -> list[str]:
    """With ``count: N``, NAME-1 to NAME-N."""
    if 'count' not in entry:
        return [entry['name']]
    return [f'{entry["name"]}-{n + 1}' for n in range(int(entry['count']))]


def texts(values: Json) -> dict[str, str]:
    return {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in values.items()
    }


def known(what: str, name: str, names: Collection[str]) -> str:
    if name not in names:
        raise ValueError(exceptions.no_such(what, name, names))
    return name

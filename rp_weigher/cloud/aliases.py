"""Made-up names and UUIDs that sort as the real ones do.

Order settles ties between hosts and devices, so it must survive.
"""

from collections.abc import Callable
from uuid import UUID


class Aliases:
    """Ask for every name, call ``settle``, and ask again for the answers."""

    def __init__(self, make: Callable[[int, int], str]) -> None:
        self._make = make
        self._aliases: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        return self._aliases.setdefault(name, '') if name else name

    def __contains__(self, name: str) -> bool:
        return name in self._aliases

    def or_none(self, name: str | None) -> str | None:
        return name and self(name)

    def settle(self) -> None:
        digits = len(str(len(self._aliases)))
        for number, name in enumerate(sorted(self._aliases), 1):
            self._aliases[name] = self._make(number, digits)


def names(kind: str) -> Aliases:
    return Aliases(lambda number, digits: f'{kind}-{number:0{digits}}')


def uuids() -> Aliases:
    return Aliases(lambda number, _: str(UUID(int=number, version=4)))

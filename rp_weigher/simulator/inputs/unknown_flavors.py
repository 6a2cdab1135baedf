"""What becomes of a request for a flavor that the cloud does not have."""

import collections
from collections.abc import Collection

from rp_weigher import exceptions

_MAX_NAMED = 10
_MAX_NAME_LENGTH = 60


class UnknownFlavors:
    def __init__(self, known: Collection[str], skips: bool) -> None:
        self._known = known
        self._skips = skips
        self._skipped: collections.Counter[str] = collections.Counter()

    def keeps(self, name: str) -> bool:
        """Raises ValueError for an unknown flavor, unless it skips those."""
        if name in self._known:
            return True
        if not self._skips:
            raise ValueError(
                f'{exceptions.no_such("flavor", name, self._known)} '
                f'(--skip-unknown-flavors leaves such requests out)'
            )
        self._skipped[name[:_MAX_NAME_LENGTH]] += 1
        return False

    def notes(self, what: str) -> list[str]:
        if not self._skipped:
            return []
        named = ', '.join(
            f'{name!r} ({count})'
            for name, count in self._skipped.most_common(_MAX_NAMED)
        )
        more = ', ...' * (len(self._skipped) > _MAX_NAMED)
        return [
            f'Skipped {self._skipped.total()} {what} with an unknown flavor: '
            f'{named}{more}.'
        ]

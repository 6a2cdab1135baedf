"""What a worker remembers of the members that are on their way to a host."""

from collections.abc import Collection, Hashable
import time
from typing import Generic, TypeVar

from rp_weigher.scoring.domains.members import Member

KEEP_SECONDS = 600
MAX_ENTRIES = 20_000

_Key = TypeVar('_Key', bound=Hashable)
_Value = TypeVar('_Value')


class _Expiring(Generic[_Key, _Value]):
    """Safe across threads, as each step is one operation on a dictionary."""

    def __init__(self) -> None:
        self._entries: dict[_Key, tuple[float, _Value]] = {}

    def get(self, key: _Key) -> _Value | None:
        entry = self._entries.get(key)
        return entry[1] if entry and time.monotonic() < entry[0] else None

    def put(self, key: _Key, value: _Value) -> None:
        if len(self._entries) >= MAX_ENTRIES:
            self._entries.clear()
        self._entries[key] = time.monotonic() + KEEP_SECONDS, value


class MemberCache:
    def __init__(self) -> None:
        # By member that was being built: the providers of its claim.
        self.providers = _Expiring[str, Collection[str]]()
        # The claims that have outlasted a refusal's wait.
        self.final = _Expiring[Member, bool]()

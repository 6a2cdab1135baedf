"""What a worker remembers of the members that are on their way to a host."""

from collections.abc import Collection, Hashable, Mapping
import time
from typing import Generic, NamedTuple, TypeVar

from rp_weigher.scoring.domains.members import Member

KEEP_SECONDS = 600
MAX_ENTRIES = 20_000
# Each has a generation for every host.
MAX_GROUPS = 16

_Key = TypeVar('_Key', bound=Hashable)
_Value = TypeVar('_Value')


class _Expiring(Generic[_Key, _Value]):
    """Safe across threads, as each step is one operation on a dictionary."""

    def __init__(self, most: int = MAX_ENTRIES) -> None:
        self._most = most
        self._entries: dict[_Key, tuple[float, _Value]] = {}

    def get(self, key: _Key) -> _Value | None:
        entry = self._entries.get(key)
        return entry[1] if entry and time.monotonic() < entry[0] else None

    def put(self, key: _Key, value: _Value) -> None:
        if len(self._entries) >= self._most:
            self._entries.clear()
        self._entries[key] = time.monotonic() + KEEP_SECONDS, value


class CachedGroup(NamedTuple):
    # By root provider, as they were before any of the claims was read.
    generations: Mapping[str, int]
    # By member that was being built.
    providers: Mapping[str, Collection[str]]


class MemberCache:
    def __init__(self) -> None:
        # By member that was being built: the providers of its claim.
        self.providers = _Expiring[str, Collection[str]]()
        # By group's UUID, for hard rules, which may rest on nothing stale.
        self.groups = _Expiring[str, CachedGroup](MAX_GROUPS)
        # The claims that have outlasted a refusal's wait.
        self.final = _Expiring[Member, bool]()

"""Gives Nova a host's other devices when every claim has failed.

Concurrent requests all want the same part-used device. Nova tries one
candidate a host, so the losers would get NoValidHost beside free devices.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

# Extra claims for one server. Each is a call that Nova makes to Placement.
MAX_CLAIMS = 16


class Hosts(list[Any]):
    """Nova's sorted hosts. Iterating goes on for as long as claims fail."""

    def __init__(
        self, states: Sequence[Any], rerank: Callable[[Any], None]
    ) -> None:
        super().__init__(states)
        self._rerank: Callable[[Any], None] | None = rerank

    def settle(self) -> None:
        """A claim has succeeded; this is a plain list from now on."""
        self._rerank = None

    def __iter__(self) -> Iterator[Any]:
        if self._rerank is None:
            return super().__iter__()
        return self._with_second_choices(self._rerank)

    def _with_second_choices(
        self, rerank: Callable[[Any], None]
    ) -> Iterator[Any]:
        queue = self[:]
        yield from queue
        claims = 0
        for state in queue:  # it grows as we go
            if claims < MAX_CLAIMS and _drop_failed(state):
                claims += 1
                rerank(state)
                queue.append(state)
                yield state


def _drop_failed(state: Any) -> bool:
    """Drops it, and if possible all that use any of its devices."""
    if len(state.allocation_candidates) < 2:
        return False
    failed, *others = state.allocation_candidates
    contested = failed['allocations'].keys() - {state.uuid}
    state.allocation_candidates = [
        each for each in others if contested.isdisjoint(each['allocations'])
    ] or others
    return True

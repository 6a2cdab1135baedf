"""Whether a host's providers can serve all of a query's groups at once."""

import collections
from collections.abc import Hashable, Mapping, Sequence
import dataclasses

from rp_weigher.cloud.data import Provider
from rp_weigher.sandbox.placement import memory_placement
from rp_weigher.sandbox.placement.memory_placement import Providers
from rp_weigher.sandbox.placement.memory_placement import is_subtree

# After this many, the groups are taken to fit together.
MAX_DEAD_ENDS = 20_000


@dataclasses.dataclass
class GroupNeed:
    """A suffixed group, or one class of the unsuffixed one."""

    suffix: str
    resources: dict[str, int]
    # They meet as many of its conditions as can be met, room apart.
    suitable: Providers

    def able(self) -> Providers:
        found = self.suitable
        for name, amount in self.resources.items():
            found = memory_placement.with_room(found, name, amount)
        return found


class Matching:
    """Decides whether a candidate exists, without listing candidates.

    Unlike the scheduler's search it remembers dead ends, so it can prove
    that there is none where the search would give up.
    """

    def __init__(
        self,
        needs: Sequence[GroupNeed],
        isolates: bool = False,
        subtrees: Sequence[Sequence[str]] = (),
        parents: Mapping[str, str | None] | None = None,
    ) -> None:
        # A subtree is then judged as early as can be.
        order = [suffix for subtree in subtrees for suffix in subtree]
        self._needs = sorted(
            needs,
            key=lambda n: order.index(n.suffix) if n.suffix in order else -1,
        )
        self._able = [need.able() for need in self._needs]
        self._isolates = isolates
        self._subtrees = [set(subtree) for subtree in subtrees]
        self._parents = parents or {}
        self._chosen: dict[str, str] = {}
        self._taken = collections.Counter[tuple[str, str]]()
        self._dead_ends: set[Hashable] = set()

    def succeeds(self) -> bool:
        return self._has_enough() and self._place(0)

    def _has_enough(self) -> bool:
        """Counts places for the needs that are alike."""
        alike = collections.Counter(
            (
                self._isolates and bool(need.suffix),
                tuple(need.resources.items()),
                tuple(each.uuid for each in able),
            )
            for need, able in zip(self._needs, self._able, strict=True)
        )
        held = {p.uuid: p.inventories for able in self._able for p in able}
        for (isolated, resources, uuids), count in alike.items():
            places = 0
            for uuid in uuids:
                room = [1 if isolated else count]
                for name, amount in resources:
                    stock = held[uuid][name]
                    free = min(stock.capacity - stock.used, stock.max_unit)
                    room.append(free // amount)
                places += min(room)
            if places < count:
                return False
        return True

    def _place(self, index: int) -> bool:
        if index == len(self._needs) or len(self._dead_ends) > MAX_DEAD_ENDS:
            return True
        state = self._state(index)
        if state in self._dead_ends:
            return False
        need = self._needs[index]
        for provider in self._able[index]:
            if self._takes(need, provider):
                self._account(need, provider, 1)
                if self._keeps_subtrees(need) and self._place(index + 1):
                    return True
                self._account(need, provider, -1)
        self._dead_ends.add(state)
        return False

    def _state(self, index: int) -> Hashable:
        """All that bears on the needs that are left."""
        chosen = self._chosen
        unfinished = {
            (suffix, chosen[suffix])
            for subtree in self._subtrees
            if not subtree <= chosen.keys()
            for suffix in subtree & chosen.keys()
        }
        return (
            index,
            frozenset((+self._taken).items()),
            frozenset(unfinished),
            frozenset(chosen.values() if self._isolates else ()),
        )

    def _takes(self, need: GroupNeed, provider: Provider) -> bool:
        is_used = provider.uuid in self._chosen.values()
        return not (self._isolates and need.suffix and is_used) and all(
            memory_placement.can_hold(
                provider, name, amount + self._taken[provider.uuid, name]
            )
            for name, amount in need.resources.items()
        )

    def _account(self, need: GroupNeed, provider: Provider, sign: int) -> None:
        for name, amount in need.resources.items():
            self._taken[provider.uuid, name] += sign * amount
        if need.suffix and sign > 0:
            self._chosen[need.suffix] = provider.uuid
        else:
            self._chosen.pop(need.suffix, None)

    def _keeps_subtrees(self, need: GroupNeed) -> bool:
        return all(
            is_subtree({self._chosen[s] for s in subtree}, self._parents)
            for subtree in self._subtrees
            if need.suffix in subtree and subtree <= self._chosen.keys()
        )

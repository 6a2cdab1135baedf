"""Finds a group's members, from Nova's databases and Placement together."""

from collections.abc import Collection, Iterator, Mapping, Sequence
import functools
import random
import time
from typing import Any, NamedTuple

from rp_weigher.nova_plugin.groups import consumers
from rp_weigher.nova_plugin.groups import locations
from rp_weigher.nova_plugin.groups.member_cache import MemberCache
from rp_weigher.nova_plugin.groups.member_records import UNSCHEDULED
from rp_weigher.nova_plugin.groups.member_records import MemberRecords
from rp_weigher.nova_plugin.groups.member_records import Record
from rp_weigher.scoring.domains.members import Member
from rp_weigher.scoring.domains.members import Stage

# In seconds.
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.8
_WAIT_FOR_AN_ALTERNATE = 5.0
# Up to so many members that are being built, Placement is asked about each.
FEW = 8
# Only a compute node's own provider has this.
_MEMORY = 'MEMORY_MB'


def pauses(seconds: float) -> Iterator[None]:
    """Yields after ever longer sleeps, which add up to about so many."""
    pause = _FIRST_PAUSE
    while seconds > 0:
        # So that two requests do not keep in step.
        time.sleep(pause * random.uniform(0.5, 1.5))
        seconds -= pause
        pause = min(2 * pause, _LONGEST_PAUSE)
        yield


class Reading(NamedTuple):
    # All that the group lists.
    uuids: frozenset[str]
    # Without the request's own servers.
    others: frozenset[Member]
    # Where the request's own server is, if this is a move.
    own: frozenset[Member]
    # How many others wait to be scheduled.
    coming: int


class MemberReader:
    """Serves one request. Raises if something does not answer."""

    def __init__(
        self,
        records: MemberRecords,
        placement: consumers.Consumers,
        group: Any,
        placing: Collection[str],
        levels: Sequence[str],
        cache: MemberCache,
    ) -> None:
        self.cache = cache
        self._records = records
        self._placement = placement
        self._locate = functools.cache(
            functools.partial(locations.location, records.host_manager, levels)
        )
        self._group = group
        self.placing = frozenset(placing)
        # By compute node; None for any other provider.
        self._hosts: dict[str, str | None] = {}
        # By member that is being built: its providers, when last read.
        self._built: dict[str, Collection[str]] = {}
        # Those of them that an earlier request read.
        self._cached: set[str] = set()
        self._may_use_cache = True

    def forget(self) -> None:
        """The next reading asks for every claim, even those that are final."""
        self._built, self._cached, self._may_use_cache = {}, set(), False

    def check_cached(self, nodes: Collection[str]) -> None:
        """Forgets the members that have come to these nodes, or left them."""
        if len(nodes) >= len(self._cached):
            wrong = set(self._cached)
        else:
            wrong = set()
            for node in nodes:
                here = {u for u in self._cached if node in self._built[u]}
                wrong |= here ^ (self._placement.on(node) & self._cached)
        self._cached -= wrong
        for uuid in wrong:
            self._built[uuid] = ()

    def read(self, waits_for_alternates: bool) -> Reading:
        """A member that a host has refused has no claim for a moment.

        Its alternates are in the domain that it had, so a hard rule must wait
        to see which that is.
        """
        waits = pauses(_WAIT_FOR_AN_ALTERNATE * waits_for_alternates)
        while True:
            uuids = frozenset(self._records.members(self._group))
            records = self._records.records(uuids)
            # An alternate may be in a domain that a hard rule has to know of.
            self._find_many(records, may_use_cache=not waits_for_alternates)
            claims = {
                uuid: self._claim(uuid, record)
                for uuid, record in records.items()
                if record.claim is not None and uuid not in self.placing
            }
            unclaimed = [uuid for uuid in claims if not claims[uuid]]
            if not (waits_for_alternates and self._any_built(unclaimed)):
                break
            if next(waits, False) is False:
                break
        found = frozenset(self._members(records, claims))
        own = frozenset(each for each in found if each.uuid in self.placing)
        coming = sum(records[uuid] == UNSCHEDULED for uuid in unclaimed)
        return Reading(uuids, found - own, own, coming)

    def _find_many(
        self, records: Mapping[str, Record], may_use_cache: bool
    ) -> None:
        """Spares a call for each, where many members are being built."""
        unknown = [
            uuid
            for uuid, record in sorted(records.items())
            if record.is_being_built
            and not (uuid in self._built or uuid in self.placing)
        ]
        if len(unknown) <= FEW:
            return
        for uuid in unknown if may_use_cache and self._may_use_cache else ():
            if providers := self.cache.providers.get(uuid):
                self._built[uuid] = providers
                self._cached.add(uuid)
        # One host's list names all that are there. That pays while they share.
        while len(left := [u for u in unknown if u not in self._built]) > FEW:
            held = self._placement.allocations(left[0])
            nodes = [p for p, a in held.items() if _MEMORY in a['resources']]
            here = self._placement.on(nodes[0]) & {*left} if nodes else set()
            for uuid in here:
                self._note_claim(uuid, nodes[:1])
            if len(here) < 2:
                break

    def _note_claim(self, uuid: str, providers: Collection[str]) -> None:
        self._built[uuid] = tuple(providers)
        self.cache.providers.put(uuid, self._built[uuid])

    def _claim(self, uuid: str, record: Record) -> Collection[str]:
        if not record.is_being_built:
            return self._placement.allocations(uuid)
        # It can only change for an alternate, which is in the same domains.
        if not self._built.get(uuid):
            self._note_claim(uuid, self._placement.allocations(uuid))
        return self._built[uuid]

    def _any_built(self, uuids: Collection[str]) -> bool:
        """Read anew, since one may have got that far in the meantime."""
        records = self._records.records(uuids).values() if uuids else ()
        return any(record.is_being_built for record in records)

    def _members(
        self,
        records: Mapping[str, Record],
        claims: Mapping[str, Collection[str]],
    ) -> Iterator[Member]:
        if new := set().union(*claims.values()) - self._hosts.keys():
            self._hosts |= dict.fromkeys(new) | self._records.hosts(new)
        for uuid, record in records.items():
            providers = claims.get(uuid, ())
            claimed = set(filter(None, map(self._hosts.get, providers)))
            if providers and not claimed:
                raise RuntimeError(f'no cell has the host of {uuid}')
            stages = dict.fromkeys(
                claimed - record.evacuated_from, record.claim or Stage.CLAIMED
            )
            stages |= dict.fromkeys(record.ends, Stage.SCHEDULED)
            if record.host:
                stages[record.host] = Stage.ARRIVED
            for host, stage in stages.items():
                yield Member(uuid, self._locate(host), stage)

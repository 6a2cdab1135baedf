"""Finds a group's members, from Nova's databases and Placement together."""

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence
import functools
import random
import time
from typing import Any, NamedTuple

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.groups import consumers
from rp_weigher.nova_plugin.groups import locations
from rp_weigher.nova_plugin.groups.member_cache import CachedGroup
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
        self._group_uuid = convert.field(group, 'uuid')
        self.placing = frozenset(placing)
        # By compute node; None for any other provider.
        self._hosts: dict[str, str | None] = {}
        # By member that is being built: its providers, when last read.
        self._built: dict[str, Collection[str]] = {}
        # Those of them that an earlier request read.
        self._cached: set[str] = set()
        self._may_use_cache = True
        # Those that are being built, and that a reading has left out.
        self.unlocated: set[str] = set()
        # By root provider, once a hard rule has needed them.
        self._generations: Mapping[str, int] | None = None

    def forget(self) -> None:
        """The next reading asks for every claim, even those that are final."""
        self._built, self._cached, self._may_use_cache = {}, set(), False
        self.unlocated = set()

    def check_cached(self, nodes: Collection[str]) -> None:
        """Forgets the members that have come to these nodes, or left them.

        The next reading asks where they are.
        """
        doubted = self._cached | self.unlocated
        if len(nodes) >= len(doubted):
            wrong = doubted
        else:
            wrong = set()
            for node in nodes:
                here = {u for u in self._cached if node in self._built[u]}
                wrong |= here ^ (self._placement.on(node) & doubted)
        self.unlocated -= wrong
        self._cached -= wrong
        for uuid in wrong:
            self._built[uuid] = ()

    def read(
        self, waits_for_alternates: bool, may_leave_out: bool = False
    ) -> Reading:
        """A member that a host has refused has no claim for a moment.

        Its alternates are in the domain that it had, so a hard rule must wait
        to see which that is. ``may_leave_out`` lets it leave members
        ``unlocated``, until ``check_cached`` finds them on a claimed node.
        """
        waits = pauses(_WAIT_FOR_AN_ALTERNATE * waits_for_alternates)
        while True:
            uuids = frozenset(self._records.members(self._group))
            records = self._records.records(uuids)
            left = self._find_many(records, waits_for_alternates)
            if may_leave_out and len(left) > 2 * FEW:
                # The worker learns where a few more are with each request.
                self.unlocated = set(left[FEW:])
            claims = {
                uuid: self._claim(uuid, record)
                for uuid, record in records.items()
                if record.claim is not None
                and uuid not in self.placing
                and not (record.is_being_built and uuid in self.unlocated)
            }
            unclaimed = [uuid for uuid in claims if not claims[uuid]]
            if not (waits_for_alternates and self._any_built(unclaimed)):
                break
            if next(waits, False) is False:
                break
        if self._generations and self._group_uuid:
            built = {u: held for u, held in self._built.items() if held}
            cached = CachedGroup(self._generations, built)
            self.cache.groups.put(self._group_uuid, cached)
        found = frozenset(self._members(records, claims))
        own = frozenset(each for each in found if each.uuid in self.placing)
        coming = sum(records[uuid] == UNSCHEDULED for uuid in unclaimed)
        return Reading(uuids, found - own, own, coming)

    def _find_many(
        self, records: Mapping[str, Record], has_hard_rule: bool
    ) -> list[str]:
        """Spares a call for each, where many members are being built.

        Returns those that it has not found.
        """
        settled = self._built.keys() | self.placing | self.unlocated
        unknown = [
            uuid
            for uuid, record in sorted(records.items())
            if record.is_being_built and uuid not in settled
        ]
        if len(unknown) <= FEW:
            return unknown
        # An alternate may be in a domain that a hard rule has to know of.
        if has_hard_rule:
            self._follow_claims(set(unknown))
        elif self._may_use_cache:
            for uuid in unknown:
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
        return [uuid for uuid in unknown if uuid not in self._built]

    def _follow_claims(self, unknown: set[str]) -> None:
        """Takes what an earlier request read, and each claim made since.

        A member can only have gone to a host whose generation has risen.
        """
        # The generations must be older than every claim that is kept.
        if self._built or not (self._may_use_cache and self._group_uuid):
            return
        self._generations = now = self._placement.generations()
        if not (cached := self.cache.groups.get(self._group_uuid)):
            return
        known = {u: p for u, p in cached.providers.items() if u in unknown}
        changed = {p for p in now if now[p] != cached.generations.get(p)}
        if len(changed) < len(known):
            self._built = self._claims_on(changed, unknown, known)

    def _claims_on(
        self,
        changed: Collection[str],
        members: set[str],
        known: Mapping[str, Collection[str]],
    ) -> dict[str, Collection[str]]:
        """A member that is not found there is where it was, or is unknown."""
        found = collections.defaultdict(set)
        for provider in changed:
            for uuid in self._placement.on(provider) & members:
                found[uuid].add(provider)
        stayed = {u: p for u, p in known.items() if {*p}.isdisjoint(changed)}
        return {**stayed, **found}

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

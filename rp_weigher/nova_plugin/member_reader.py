"""Finds a group's members, from Nova's databases and Placement together."""

from collections.abc import Collection, Iterator, Mapping, Sequence
import functools
import random
import time
from typing import Any, NamedTuple

from rp_weigher.nova_plugin import consumers
from rp_weigher.nova_plugin import groups
from rp_weigher.nova_plugin.member_records import UNSCHEDULED
from rp_weigher.nova_plugin.member_records import MemberRecords
from rp_weigher.nova_plugin.member_records import Record
from rp_weigher.scoring.domains.members import Member
from rp_weigher.scoring.domains.members import Stage

# In seconds.
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.8
_WAIT_FOR_AN_ALTERNATE = 5.0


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
    ) -> None:
        self._records = records
        self._placement = placement
        self._locate = functools.cache(
            functools.partial(groups.location, records.host_manager, levels)
        )
        self._group = group
        self.placing = frozenset(placing)
        # By compute node; None for any other provider.
        self._hosts: dict[str, str | None] = {}
        # By member that is being built: its providers, when last read.
        self._built: dict[str, Collection[str]] = {}

    def forget(self) -> None:
        """The next reading asks for every claim, even those that are final."""
        self._built = {}

    def read(self, waits_for_alternates: bool) -> Reading:
        """A member that a host has refused has no claim for a moment.

        Its alternates are in the domain that it had, so a hard rule must wait
        to see which that is.
        """
        waits = pauses(_WAIT_FOR_AN_ALTERNATE * waits_for_alternates)
        while True:
            uuids = frozenset(self._records.members(self._group))
            records = self._records.records(uuids)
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

    def _claim(self, uuid: str, record: Record) -> Collection[str]:
        if not record.is_being_built:
            return self._placement.allocations(uuid)
        # It can only change for an alternate, which is in the same domains.
        if not self._built.get(uuid):
            self._built[uuid] = self._placement.allocations(uuid)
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

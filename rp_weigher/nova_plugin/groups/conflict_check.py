"""Makes a group's overlapping requests end as if they had come in turn.

A request claims first, and then reads the other members again. Of two that
conflict, at least one therefore sees the other, and releases its claim. If
each sees the other, the lower UUID waits a moment for the higher to release.
"""

import collections
from collections.abc import Callable, Collection, Sequence
import dataclasses
import itertools
from typing import Any

from nova import objects

from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.nova_plugin.groups import member_reader
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.domains import members
from rp_weigher.scoring.domains.members import Conflict
from rp_weigher.scoring.domains.members import Location
from rp_weigher.scoring.domains.members import Member
from rp_weigher.scoring.domains.members import Stage
from rp_weigher.scoring.fit import room
from rp_weigher.scoring.results import listeners

# In seconds: how long a claim that may be released is given to be so.
WAIT_BEFORE_RELEASING = 1.5
WAIT_BEFORE_REFUSING = 10.0
# A race is lost only to another member's claim, so a burst of N members takes
# about N rounds at worst.
MAX_RACES = 64
# A multi-create claims for all its servers again, for a mere preference.
MAX_SOFT_RACES_OF_SEVERAL = 2


class GroupConflictCheck:
    """Serves one request that has a server group."""

    def __init__(
        self,
        reader: member_reader.MemberReader,
        request: model.Request,
        notifier: listeners.Notifier,
        is_shadowed: bool,
    ) -> None:
        self._reader = reader
        self._request = request
        self._first_uuid = min(reader.placing)
        self._notifier = notifier
        self._is_shadowed = is_shadowed
        self._has_hard_rule = bool(domain_rules.hard(request))
        group = request.server_group
        self._is_affinity = bool(group and group.policy == 'affinity')
        self._races = 0
        # Whether the last attempt's claims were not to be kept.
        self.has_given_way = False
        self._last_retried_for: object = None
        # Claims that have outlasted a wait, and so are taken for final.
        self._final: frozenset[Member] = frozenset()
        self._by_host: dict[str, set[str]] = {}
        # By compute service: the first of its HostStates in this attempt.
        self._first_nodes: dict[str, Any] = {}
        # What the next attempt goes by.
        self._known: member_reader.Reading

    def start(self) -> bool:
        """Whether the members could be read. If not, use nothing else here."""
        request, group = self._request, self._request.server_group
        # Then all that matters is who is on the host that it claims.
        may_leave_out = (
            group is not None
            and group.policy == 'anti-affinity'
            and request.servers == 1
            and not domain_rules.matter(request)
        )
        try:
            self._known = self._reader.read(self._has_hard_rule, may_leave_out)
        except Exception as error:
            self._report(error)
            return False
        return True

    @property
    def follows_claims(self) -> bool:
        """Under affinity: whether its host is one that none has reached."""
        stages = {each.stage for each in self._known.others | self._known.own}
        return (
            self._is_affinity
            and not self._is_shadowed
            and bool(stages)
            and Stage.ARRIVED not in stages
        )

    def tell_request(self, request: model.Request) -> model.Request:
        """As an attempt begins."""
        self.has_given_way = False
        known, group = self._known, request.server_group
        assert group
        # Members that start together must rank their alternates alike.
        is_unplaced = self.follows_claims and not self._has_hard_rule
        group = group._replace(
            members=known.uuids,
            placed=[] if is_unplaced else members.placed(known.others),
            coming=known.coming,
            leaves=next((each.location.path for each in known.own), None),
        )
        return dataclasses.replace(request, server_group=group)

    def tell_spec(self, spec: Any) -> None:
        """For Nova's affinity filter."""
        if self._is_shadowed:
            return
        self._first_nodes.clear()
        self._by_host = collections.defaultdict(set)
        for member in self._known.others:
            self._by_host[member.location.host].add(member.uuid)
        group = spec.instance_group
        group.members = sorted(self._known.uuids)
        group.hosts = sorted(
            _affinity_hosts(self._known)
            if self._is_affinity
            else self._by_host
        )
        group.obj_reset_changes(['hosts', 'members'])

    def tell_host(self, summaries: Summaries, state: Any) -> None:
        """For Nova's anti-affinity filter, and the soft policies' weighers."""
        if self._is_shadowed:
            return
        if (first := self._first_nodes.get(state.host)) is not None:
            # A service's nodes share one list, so a claim counts for all.
            state.instances = first.instances
            return
        self._first_nodes[state.host] = state
        own = {member.uuid for member in self._known.own}
        listed = self._known.uuids.intersection(state.instances) - own
        here = self._by_host.get(state.host, set())
        if self._reader.unlocated:
            here = here | self._stand_ins(summaries, state)
        if listed != here:
            # Not in place: the HostManager may keep that dictionary.
            state.instances = {
                uuid: instance
                for uuid, instance in state.instances.items()
                if uuid not in listed
            } | {uuid: objects.Instance(uuid=uuid) for uuid in here}

    def may_keep(
        self,
        chosen: Sequence[Location],
        offered: Collection[Location],
        nodes: Collection[str],
    ) -> bool:
        """Once all is claimed on ``nodes``. If not, the next attempt knows."""
        try:
            self._reader.check_cached(nodes)
        except Exception:
            self._reader.forget()
        choices = members.Choices(
            self._request,
            self._known.others,
            chosen,
            offered,
            self._is_shadowed,
        )
        waits = member_reader.pauses(WAIT_BEFORE_RELEASING)
        while now := self._read():
            conflict = choices.conflict(now.others)
            if not conflict:
                break
            ahead = frozenset(m for m in now.others if not self._yields(m))
            if choices.conflict(ahead):
                return self._give_way(now, conflict, len(chosen))
            if next(waits, False) is False:
                self._final |= _claims(now)
                return self._give_way(
                    self._settled(now), conflict, len(chosen)
                )
        return True

    def is_worth_retrying(
        self, may_block: Callable[[Collection[str]], bool]
    ) -> bool:
        """After a failed attempt: whether other members may be the cause.

        Their claims may have closed a host or taken its room, and have been
        released since. So a refusal waits until they are final, unless
        ``may_block`` says that claims on their hosts cannot be the cause.
        """
        if self.has_given_way:
            return self._races <= MAX_RACES
        before = self._known
        self._reader.forget()
        waits = member_reader.pauses(WAIT_BEFORE_REFUSING)
        while (now := self._read()) and _claims(now):
            if not _ends(before) <= _ends(now):
                break
            if not may_block({each.location.host for each in _claims(now)}):
                break
            if next(waits, False) is False:
                # Its conductor may have died, and the next need not wait.
                for member in _claims(now):
                    self._reader.cache.final.put(member, True)
                now = self._settled(now)
                break
        if not now or not (_is_busy(before) or _is_busy(now)):
            return False
        seen = _ends(now), _affinity_hosts(now)
        if seen == self._last_retried_for or self._races >= MAX_RACES:
            return False
        self._races += 1
        self._known, self._last_retried_for = now, seen
        return True

    def _stand_ins(self, summaries: Summaries, state: Any) -> set[str]:
        """Members for a host where those that are unlocated may well be."""
        group = self._request.server_group
        if not group or state.uuid not in summaries:
            return set()
        host = convert_hosts.host(
            state, {state.uuid: summaries[state.uuid]}, False
        )
        if not room.builds_in_flight(self._request, host):
            return set()
        return set(itertools.islice(self._reader.unlocated, group.per_host))

    def _give_way(
        self, now: member_reader.Reading, conflict: Conflict, servers: int
    ) -> bool:
        """Returns whether the claims are kept after all."""
        is_costly = conflict == Conflict.PREFERENCE and servers > 1
        limit = MAX_SOFT_RACES_OF_SEVERAL if is_costly else MAX_RACES
        if self._races >= limit and conflict != Conflict.RULE:
            return True
        self._races += 1
        self._known, self.has_given_way = now, True
        return False

    def _yields(self, member: Member) -> bool:
        return member.stage == Stage.CLAIMED and member.uuid > self._first_uuid

    def _read(self) -> member_reader.Reading | None:
        try:
            return self._settled(self._reader.read(self._has_hard_rule))
        except Exception as error:
            self._report(error)
            return None

    def _settled(self, now: member_reader.Reading) -> member_reader.Reading:
        others = frozenset(
            each._replace(stage=Stage.SCHEDULED)
            if each in self._final or self._reader.cache.final.get(each)
            else each
            for each in now.others
        )
        return now._replace(others=others)

    def _report(self, error: Exception) -> None:
        what = f"where the server group's members are: {error!r}"
        self._notifier.faulted(listeners.Where.GROUP_MEMBERS, what, error)


def _is_busy(reading: member_reader.Reading) -> bool:
    stages = {member.stage for member in reading.others}
    return bool(reading.coming or stages - {Stage.ARRIVED})


def _claims(reading: member_reader.Reading) -> set[Member]:
    return {each for each in reading.others if each.stage == Stage.CLAIMED}


def _affinity_hosts(reading: member_reader.Reading) -> set[str]:
    """Nova's affinity holds a server to its own host too."""
    return members.affinity_hosts(reading.others | reading.own)


def _ends(reading: member_reader.Reading) -> set[tuple[str, str]]:
    return members.ends(reading.others)

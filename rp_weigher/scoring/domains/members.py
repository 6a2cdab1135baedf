"""Where a server group's other members are, and whether a choice suits that.

Requests overlap, so the members that a choice was made for may not be the
ones that there are once it is claimed.
"""

import collections
from collections.abc import Collection, Iterable, Sequence
import dataclasses
import enum
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.domains.domain_rules import Census
from rp_weigher.scoring.domains.preference import Preference

# How Nova's task states for a resize, a migration and an evacuation begin.
MOVING_TASKS = 'resize', 'migrating', 'rebuild'
# The statuses of a migration that will not move its server any more.
ENDED_MIGRATIONS = {'confirmed', 'reverted', 'completed', 'done'}
ENDED_MIGRATIONS |= {'error', 'failed', 'cancelled'}


class Stage(enum.IntEnum):
    # Its scheduler may still release the claim.
    CLAIMED = 0
    # The conductor has it. Also the source of a move that can be reverted.
    SCHEDULED = 1
    # It is the instance's host.
    ARRIVED = 2


class Location(NamedTuple):
    # The name of a compute service, as Nova's policies have it.
    host: str
    path: model.Path


class Member(NamedTuple):
    """A server that is moving is one of these at each end."""

    uuid: str
    location: Location
    stage: Stage


class Conflict(enum.IntEnum):
    """What a choice would go against."""

    NONE = 0
    PREFERENCE = 1
    # Nova's own hard policy, which the compute node checks again.
    POLICY = 2
    # A hard domain rule, which nothing else checks.
    RULE = 3


def placed(members: Iterable[Member]) -> list[model.MembersOnHost]:
    ends = collections.defaultdict[str, list[model.Path]](list)
    for member in members:
        ends[member.uuid].append(member.location.path)
    return [
        model.MembersOnHost(path, 1, 1, tuple(others))
        for path, *others in ends.values()
    ]


def furthest_on(members: Collection[Member]) -> list[Member]:
    """Under affinity these set the host, since the others must follow."""
    stage = max((member.stage for member in members), default=None)
    return [member for member in members if member.stage == stage]


def affinity_hosts(members: Collection[Member]) -> set[str]:
    leaders = sorted(furthest_on(members), key=lambda member: member.uuid)
    if leaders and leaders[0].stage == Stage.CLAIMED:
        # Of claims that disagree, that of the lowest UUID is kept.
        del leaders[1:]
    return {member.location.host for member in leaders}


@dataclasses.dataclass
class Choices:
    """Those of one attempt, which were made for the members ``before``."""

    request: model.Request
    before: frozenset[Member]
    # By server.
    chosen: Sequence[Location]
    # The hosts that passed the filters.
    offered: Collection[Location]
    # In shadow mode nothing else is ours to enforce.
    only_hard_rules: bool = False

    def conflict(self, now: frozenset[Member]) -> Conflict:
        if self._breaks_a_rule(now):
            return Conflict.RULE
        if self.only_hard_rules:
            return Conflict.NONE
        if self._breaks_the_policy(now):
            return Conflict.POLICY
        if ends(now) != ends(self.before) and (
            self._better(now) - self._better(self.before)
        ):
            return Conflict.PREFERENCE
        return Conflict.NONE

    @property
    def _group(self) -> model.ServerGroup:
        assert self.request.server_group
        return self.request.server_group

    def _with(self, members: Iterable[Member]) -> model.Request:
        group = self._group._replace(placed=placed(members))
        return dataclasses.replace(self.request, server_group=group)

    def _breaks_a_rule(self, now: frozenset[Member]) -> bool:
        rules = domain_rules.hard(self.request)
        census = Census(self._with(now))
        for _, path in self.chosen if rules else ():
            if not all(census.allows(rule, path) for rule in rules):
                return True
            census.add(path)
        return False

    def _breaks_the_policy(self, now: frozenset[Member]) -> bool:
        """Not by what was known before: a forced host skips the filters."""
        ours = collections.Counter(host for host, _ in self.chosen)
        if self._group.policy == 'anti-affinity':
            had, has = _by_host(self.before), _by_host(now)
            return any(
                has[host] > max(had[host], self._group.per_host - count)
                for host, count in ours.items()
            )
        if self._group.policy != 'affinity' or not now:
            return False
        leaders = furthest_on(now)
        hosts = {member.location.host for member in leaders}
        if leaders[0].stage == Stage.CLAIMED:
            # Any of them may be final already.
            return hosts != ours.keys()
        return not hosts >= ours.keys() and hosts != affinity_hosts(
            self.before
        )

    def _better(self, members: frozenset[Member]) -> set[tuple[int, str]]:
        """Each server's number, with each host that would suit it better."""
        group, rules = self._group, domain_rules.hard(self.request)
        if group.policy == 'affinity':
            return set()
        policy = model.group_policy(group.policy)
        sign, is_soft = policy.sign, bool(policy.weigher)
        domains, counts = (
            Preference(self._with(members), sign),
            _by_host(members),
        )

        def standing(host: str, path: model.Path) -> tuple[int, ...]:
            return sign * is_soft * counts[host], *domains.of(path)

        better = set()
        for number, ours in enumerate(self.chosen):
            own = standing(*ours)
            better |= {
                (number, host)
                for host, path in self.offered
                if standing(host, path) > own
                and counts[host] < policy.most_on_a_host(group.per_host)
                and all(domains.census.allows(rule, path) for rule in rules)
            }
            counts[ours.host] += 1
            domains.census.add(ours.path)
        return better


def ends(members: Iterable[Member]) -> set[tuple[str, str]]:
    return {(member.uuid, member.location.host) for member in members}


def _by_host(members: Iterable[Member]) -> collections.Counter[str]:
    return collections.Counter(host for _, host in ends(members))

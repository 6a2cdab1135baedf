"""Keeps a server group's policy above everything that we assume."""

from collections.abc import Hashable, Iterable, Sequence

from rp_weigher.scoring import model
from rp_weigher.scoring import room
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules import traits

# By policy: the weigher of Nova's that serves it, and +1 if it draws the
# members together. Nova's filter serves hard affinity.
POLICIES = {
    'affinity': (None, 1),
    'soft-affinity': ('soft_affinity', 1),
    'soft-anti-affinity': ('soft_anti_affinity', -1),
}
# One more would outweigh a trait.
MAX_STEPS = 2


class ServerGroupRule(rule.Rule):
    """-1 for each better standing that another host has, down to -2.

    A host's standing is its count of members. Under affinity it is then its
    room for those to come, since packing would split the group.

    A host is compared only with those that are level with it on traits and
    failed builds, as those come first.
    """

    # Above locality, devices and one of the flavor's own rules together.
    worth = 300.0
    symmetric = True
    reads = rule.Reads.AMOUNTS

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        group = request.server_group
        self._weigher, self._sign = POLICIES.get(
            group.policy if group else '', (None, 0)
        )
        self._servers_left = request.servers
        # By host.
        self._steps: dict[str, int] = {}
        self._candidates: dict[str, Sequence[model.Candidate]] = {}
        self._rooms: dict[str, int] = {}

    def applies(self) -> bool:
        if self._weigher is None:
            return bool(self._sign)
        return self.policy.nova_multipliers.get(self._weigher, 0) > 0

    def survey(self, hosts: Sequence[Sequence[model.Candidate]]) -> None:
        by_traits = traits.TraitsRule(self.request, self.policy)
        minds_failures = self.policy.nova_multipliers.get('build_failure')
        levels: dict[Hashable, list[model.Host]] = {}
        for candidates in hosts:
            host = candidates[0].host
            self._candidates[host.uuid] = candidates
            points = max(map(by_traits.score, candidates))
            level = points, minds_failures and host.failed_builds
            levels.setdefault(level, []).append(host)
        for peers in levels.values():
            standings = self._standings(peers)
            better = sorted(set(standings), reverse=True)
            for host, standing in zip(peers, standings, strict=True):
                self._steps[host.uuid] = min(better.index(standing), MAX_STEPS)

    def stale_after(self, claimed: model.Candidate) -> Iterable[str]:
        self._servers_left -= 1
        self._rooms.clear()
        return self._steps

    def score(self, candidate: model.Candidate) -> float:
        uuid = candidate.host.uuid
        fits = min(self._rooms.get(uuid, 1), self._servers_left)
        if self._steps[uuid] or fits < 2:
            return -self._steps[uuid]
        # The wrong devices would leave no room for the rest of the request.
        others = self._candidates[uuid]
        return -(room.of_host(self.request, others, fits, candidate) < fits)

    def reason(self, candidate: model.Candidate) -> str:
        text = f'{self._members(candidate.host)} of its server group'
        if self._sign < 0:
            return text
        fits = room.at_most(self.request, candidate.host)
        return f'{text}, room for at most {fits}'

    def _standings(self, hosts: list[model.Host]) -> list[tuple[int, ...]]:
        counts = [self._sign * self._members(host) for host in hosts]
        if self._sign < 0:
            return [(count,) for count in counts]
        most, limit = max(counts), max(self._servers_left, room.AMPLE)
        rooms = {
            host.uuid: room.of_host(
                self.request, self._candidates[host.uuid], limit
            )
            for host, count in zip(hosts, counts, strict=True)
            if count == most
        }
        self._rooms |= rooms
        roomy = room.half_of_most(rooms.values())
        fitting = [rooms.get(host.uuid, 0) for host in hosts]
        return [
            (count, min(fits, self._servers_left), fits >= roomy)
            for count, fits in zip(counts, fitting, strict=True)
        ]

    def _members(self, host: model.Host) -> int:
        return host.derived(_count, self.request.server_group)


def _count(host: model.Host, group: model.ServerGroup | None) -> int:
    return len(group.members.intersection(host.servers)) if group else 0
